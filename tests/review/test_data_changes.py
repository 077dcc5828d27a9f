"""Counts of changed images, and names of fixed and broken files, in compare and history."""

import csv
import json

import numpy as np
import pytest

from helpers.projects import Project, run_command
from helpers.synthetic_images import save_image
from patternbench.datasets.sample_index import SampleIndex
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.datasets.summary import DatasetSummary, format_test_images
from patternbench.review import comparison, history, page, render
from patternbench.review.data_changes import DatasetVersion, SplitChange, compare_datasets

PARAMS = """\
datasets:
  ingest:
    images: {path: data/images}
experiments:
  nearest: {dataset: images, classifier: min_distance, validation: {folds: 0}}
"""
DESCRIPTION = "training images 3 added, 2 removed, 12 relabelled; test images 2 added, 1 removed, 1 relabelled"


def create_version(train, test):
    """Return a data set from two strings of samples, each a one-digit identity and a one-letter class."""
    names = sorted({name for _, name in (train + " " + test).split()})
    identities = {name: [identity for identity, label in train.split() if label == name] for name in names}
    summary = DatasetSummary(
        settings={},
        description="",
        fingerprint="0",
        classes=[{"class": name, "train": len(identities[name]), "test": 1} for name in names],
        test_images=[f"{identity} {names.index(name)}" for identity, name in test.split()],
    )
    return DatasetVersion(summary, SampleIndex(fingerprint="0", train=identities, test_paths=None))


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ("3b 2a 1a", "9b 8a", ""),
        ("1a 1a 2a 3b", "8a 9b", "training images 1 added"),
        ("1a 2b 3b", "8a", "training images 1 relabelled; test images 1 removed"),
        ("1a 2a 3c", "8a 9c", "class b renamed to c"),
        ("1a 2a 3a", "8a 9a", "training images 1 relabelled; test images 1 relabelled"),
        (
            "1a 3b",
            "2a 8a 9b",
            "training images 1 removed; test images 1 added; 1 of these moved between the splits",
        ),
    ],
)
def test_changes_are_counted_by_split(train, test, expected):
    assert (
        compare_datasets(create_version("1a 2a 3b", "8a 9b"), create_version(train, test)).format_counts() == expected
    )


def test_without_an_index_the_training_split_has_only_sizes():
    base = DatasetVersion(create_version("1a 3b", "8a").summary)
    change = compare_datasets(base, create_version("1a 2a 3b", "8b"))
    assert change.train == SplitChange(2, 3)
    assert change.format_counts() == "training images 2 -> 3; test images 1 relabelled"


def test_removing_a_group_changes_no_other_line_of_the_summary():
    def format_lines(identities, groups):
        labels = np.zeros(len(groups), int)
        split = Split(labels, labels, DatasetMetadata(["a"]), np.array(groups), np.array(identities, "S32"))
        return format_test_images(split, {})

    identities = ["ffffffff", "0000000a", "0000000b", "12345678"]
    lines = format_lines(identities, [0, 1, 2, 1])
    assert format_lines(identities[1:], [0, 1, 0]) == lines[1:]
    groups = [line.split()[2] for line in lines]
    assert len(set(groups)) == 3 and groups[1] == groups[3]


@pytest.fixture(scope="module")
def edited_project(digits, tmp_path_factory):
    """Three runs: the first, one with params that leave the scores unchanged, and one with edited images."""
    project = Project(tmp_path_factory.mktemp("edited") / "project")
    images = project.root / "data/images"

    def add_images(split_name, indices):
        for index in indices:
            path = images / f"{split_name}/{digits.train.labels[index]}/<i>é`{index}.png"
            save_image(digits.train.get_display_image(index), path)

    add_images("train", range(150))
    add_images("test", range(150, 250))
    run_command("patternbench", "init", project.root, "--data", images)
    project.write("params.yaml", PARAMS)
    project.repro(program="patternbench")
    project.commit("Run")
    project.edit("{folds: 0}", "{folds: 2}")
    project.edit("data/images}", "data/images, on_error: skip}")
    project.repro(program="patternbench")
    project.commit("Validate")

    add_images("train", range(250, 253))
    add_images("test", range(253, 255))
    for split_name, removed_count, relabelled_count in (("train", 2, 12), ("test", 1, 1)):
        for path in sorted(images.glob(f"{split_name}/0/*"))[:removed_count]:
            path.unlink()
        for path in sorted(images.glob(f"{split_name}/[12]/*"))[::2][:relabelled_count]:
            path.rename(images / split_name / "3" / path.name)
    project.repro(program="patternbench")
    project.commit("Edit the images")
    return project


def test_a_clone_without_data_counts_images_and_names_files(edited_project, tmp_path):
    result = comparison.compare_revisions(edited_project.clone(tmp_path / "clone").root, "HEAD~", "HEAD", None)
    [change] = json.loads(render.render_json(result))["changed"]
    assert change["data"]["train"] == {"before": 150, "after": 151, "added": 3, "removed": 2, "relabelled": 12}
    assert len(change["broken_files"]) == change["broken"] > 0

    paths = [edited_project.root / "data/images" / entry["path"] for entry in change["broken_files"]]
    answers = csv.DictReader(
        edited_project.run("patternbench", "predict", "nearest", *paths, "--format", "csv").splitlines()
    )
    for entry, path, answer in zip(change["broken_files"], paths, answers, strict=True):
        assert entry["before"] == entry["label"] == path.parent.name != entry["after"] == answer["label"]

    path = change["broken_files"][0]["path"]
    assert f"Data: {DESCRIPTION}" in render.render_text(result) and f"Broken: {path}" in render.render_text(result)
    assert f"Broken: `` {path} ``" in render.render_markdown(result)
    html = page.render_html(result)
    assert path.replace("<i>", "&lt;i&gt;") in html and "<i>" not in html


def test_gallery_captions_name_the_files(edited_project):
    result = comparison.compare_revisions(edited_project.root, "HEAD~", None, None)
    pairing = result.changes[0].pairing
    assert page.render_html(result).count("<b>test/") == (pairing.is_fixed | pairing.is_broken).sum()


def test_results_without_an_index_still_compare(edited_project, tmp_path):
    clone = edited_project.clone(tmp_path / "clone")
    (clone.root / "results/datasets/images/samples.json").unlink()
    [change] = comparison.compare_revisions(clone.root, "HEAD~", None, None).changes
    assert change.test and change.pairing.paths
    assert change.data.format_counts().startswith("training images 150 -> 151; test images 2 added")


def test_history_blames_the_data_and_not_an_earlier_params_change(edited_project):
    first, last = history.find_result_changes(edited_project.root, None)
    assert (first.commit_subject, first.data) == ("Run", None)
    assert (last.commit_subject, last.params, last.data.format_counts()) == ("Edit the images", {}, DESCRIPTION)
    assert DESCRIPTION in edited_project.run("patternbench", "history", "nearest")
