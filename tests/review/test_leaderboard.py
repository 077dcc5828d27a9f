"""The result records, and the order of the leaderboards."""

import json

import pytest

from helpers.projects import ROOT
from patternbench.core.exceptions import InputError
from patternbench.datasets.summary import DatasetSummary
from patternbench.evaluation.record import EvaluationRecord
from patternbench.pipeline import project
from patternbench.report.leaderboard import format_leaderboards
from patternbench.report.results import Results
from patternbench.utils.fs import write_json

FIXTURES = ROOT / "tests/format_1"


def test_leaderboard_ranks_by_validation_score_only():
    results = Results.from_files(project.read_params(FIXTURES), lambda path: (FIXTURES / path.name).read_bytes())
    assert not results.is_ingested("digits")
    record = results.records.pop("bayes")
    for name, validation_score, test_score in [
        ("unvalidated", None, 1.0),
        ("zero", 0.0, 0.9),
        ("first_tied", 0.8, 0.6),
        ("second_tied", 0.8, 0.7),
        ("best", 0.9, 0.5),
    ]:
        scores = {"accuracy": test_score, "errors": 0, "unknown": 0, "n_test": 90}
        if validation_score is not None:
            scores["validation_accuracy"] = validation_score
        results.records[name] = record.model_copy(update={"scores": scores})

    expected = ["best", "first_tied", "second_tied", "zero", "unvalidated"]
    assert list(results.rank_experiments("digits")) == expected
    output = format_leaderboards(results)
    assert "Ranked by validation accuracy." in output
    assert sorted(expected, key=output.index) == expected


@pytest.mark.parametrize(
    ("cls", "path"),
    [(DatasetSummary, "datasets/digits/summary.json"), (EvaluationRecord, "experiments/net/evaluation.json")],
)
def test_records_round_trip_byte_for_byte(reproduced_project, tmp_path, cls, path):
    content = (reproduced_project.root / "results" / path).read_bytes()
    write_json(tmp_path / "record.json", cls.parse_json(content, path).to_document())
    assert (tmp_path / "record.json").read_bytes() == content


def test_inconsistent_record_error_names_the_field_and_values():
    document = json.loads((FIXTURES / "evaluation.json").read_bytes())
    document["scores"]["errors"] = 77
    document["mistakes"] = {}
    with pytest.raises(InputError, match=r"a\.json is damaged .*mistakes: expected 77 entries, got 0"):
        EvaluationRecord.parse_json(json.dumps(document).encode(), "a.json")
