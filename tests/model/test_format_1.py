"""Files of format 1 must load, with the same predictions, in every later release. Never regenerate them."""

import json

import numpy as np
import pytest

import patternbench
from helpers.projects import ROOT
from patternbench.core.exceptions import InputError
from patternbench.datasets import archive
from patternbench.pipeline import project
from patternbench.report.results import Results

FIXTURES = ROOT / "tests/format_1"
EXPECTED = json.loads((FIXTURES / "answers.json").read_text())


def test_every_classifier_has_a_fixture():
    assert set(EXPECTED) == {path.parent.name for path in ROOT.glob("src/patternbench/classifiers/*/__init__.py")}


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_models_give_the_stored_predictions(name):
    predictor = patternbench.load(FIXTURES / f"{name}.npz")
    answers = list(predictor.answers(np.load(FIXTURES / "queries.npz")[predictor.model.config.dataset]))
    assert [answer.label for answer in answers] == EXPECTED[name]["labels"]
    assert [answer.confidence for answer in answers] == pytest.approx(EXPECTED[name]["confidences"], abs=0.03)


def test_stored_records_are_parsed():
    results = Results.from_files(project.read_params(FIXTURES), lambda path: (FIXTURES / path.name).read_bytes())
    assert results.collect_metrics()["bayes"] == json.loads((FIXTURES / "evaluation.json").read_text())["scores"]
    assert len(results.summaries["digits"].test_images) == results.collect_metrics()["bayes"]["n_test"] == 90


def test_a_newer_format_is_rejected(tmp_path):
    header, arrays = archive.read_archive(FIXTURES / "bayes.npz", "a model")
    archive.write_archive(tmp_path / "a.npz", header | {"format_version": 4}, arrays)
    with pytest.raises(InputError, match=r"has format 4.*Upgrade patternbench"):
        patternbench.load(tmp_path / "a.npz")
