"""Pairing of test images across relabelled images and renamed classes."""

from patternbench.datasets.summary import DatasetSummary
from patternbench.evaluation.record import EvaluationRecord
from patternbench.review.data_changes import DatasetVersion
from patternbench.review.pairing import Pairing


def create_result(rows):
    """Return a record and a data set for comma-separated ``HASH ACTUAL PREDICTED`` rows."""
    fields = [row.split() for row in rows.split(",")]
    names = sorted({name for _, *labels in fields for name in labels})
    summary = DatasetSummary(
        settings={},
        description="",
        fingerprint="0",
        classes=[{"class": name, "train": 1, "test": 1} for name in names],
        test_images=[f"{image_hash} {names.index(actual)}" for image_hash, actual, _ in fields],
    )
    mistakes = {index: names.index(row[2]) for index, row in enumerate(fields) if row[1] != row[2]}
    return EvaluationRecord.model_construct(mistakes=mistakes), DatasetVersion(summary)


def list_pairs(base_rows, head_rows):
    """Return ``ACTUAL BEFORE AFTER`` for each paired image."""
    pairing = Pairing.from_records(*create_result(base_rows), *create_result(head_rows))
    rows = zip(pairing.actual, pairing.before, pairing.after, strict=True)
    return [" ".join(map(pairing.get_class_name, row)) for row in rows]


def test_a_relabelled_image_is_scored_against_the_head_label():
    assert list_pairs("1 ant ant, 2 ant bee", "1 ant ant, 2 bee bee, 3 bee ant") == ["ant ant ant", "bee bee bee"]


def test_predictions_of_a_renamed_class_are_renamed():
    assert list_pairs("1 ant ant, 2 bee ant", "2 bee bee, 1 fly fly") == ["bee fly bee", "fly fly fly"]


def test_a_class_split_in_two_is_not_renamed():
    assert list_pairs("1 ant ant, 2 ant ant", "1 cow cow, 2 fly fly") == ["cow ant cow", "fly ant fly"]


def test_a_class_merged_into_an_existing_one_is_not_renamed():
    assert list_pairs("1 ant ant, 2 bee bee", "1 bee bee, 2 bee bee") == ["bee ant bee", "bee bee bee"]


def test_duplicates_prefer_the_same_class():
    assert list_pairs("1 ant ant, 1 bee cow", "1 cow cow, 1 ant bee") == ["cow cow cow", "ant ant bee"]


def test_duplicates_across_renamed_classes_are_paired_by_their_new_names():
    pairs = list_pairs("1 ant ant, 2 ant ant, 1 bee ant, 3 bee bee", "1 cow fly, 3 cow cow, 1 fly fly, 2 fly fly")
    assert pairs == ["cow fly fly", "cow cow cow", "fly fly fly", "fly fly fly"]


def test_disjoint_test_splits_have_no_pairs():
    assert list_pairs("1 ant ant", "2 bee bee") == []
