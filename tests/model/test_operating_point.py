import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import recall_score

from patternbench.core.exceptions import OptionError
from patternbench.core.options import build_from_options
from patternbench.evaluation.error_rates import compute_error_rates
from patternbench.evaluation.evaluate import evaluate_model
from patternbench.evaluation.record import EvaluationRecord
from patternbench.model.config import ExperimentConfig
from patternbench.model.operating_point import OperatingPoint
from patternbench.prediction.predictor import Predictor
from patternbench.report.operating_point import iter_warnings
from patternbench.training.trainer import train_model

TARGET = {"negative_class": 8, "max_miss_rate": 0.002}


def fit_threshold(defect_probabilities, labels, max_miss_rate):
    probabilities = np.column_stack([1 - defect_probabilities, defect_probabilities])
    return OperatingPoint.fit(probabilities, labels, None, ["good", "crack"], "good", max_miss_rate)


@pytest.fixture(scope="module")
def model(digits):
    return train_model(ExperimentConfig("digits", "min_distance", operating_point=TARGET), digits.train)


def test_the_expected_miss_rate_on_new_defects_meets_the_target():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], [500, 50])
    # For uniform probabilities, the miss rate on new defects equals the threshold.
    points = [fit_threshold(rng.random(len(labels)), labels, 0.1) for _ in range(1000)]
    assert 0.085 < np.mean([point.threshold for point in points]) <= 0.1
    assert max(point.validation_miss_rate for point in points) <= 0.1


def test_separable_classes_get_a_threshold_in_their_gap():
    point = fit_threshold(np.array([0.0, 0.1, 0.9, 0.95, 0.99]), np.array([0, 0, 1, 1, 1]), 0.5)
    assert point.threshold == pytest.approx(0.525)
    assert point.validation_miss_rate == point.validation_false_alarm_rate == 0


def test_a_zero_threshold_flags_a_sample_that_matches_only_the_negative_class():
    point = fit_threshold(np.zeros(2), np.array([0, 1]), 0.01)
    assert point.select_classes(np.array([[0, -np.inf]]), np.array([[1.0, 0.0]]), ["good", "crack"]).tolist() == [1]


def test_rates_match_scikit_learn_and_scipy_and_widen_with_groups():
    rng = np.random.default_rng(0)
    actual = rng.integers(0, 3, 90)
    predicted = rng.integers(-1, 3, 90)
    rates = compute_error_rates(actual, predicted, 1)
    assert rates["miss_rate"].value == pytest.approx(1 - recall_score(actual != 1, predicted != 1))
    assert rates["false_alarm_rate"].value == pytest.approx(1 - recall_score(actual == 1, predicted == 1))
    grouped = compute_error_rates(actual.repeat(5), predicted.repeat(5), 1, np.arange(90).repeat(5))
    for name, rate in rates.items():
        expected = binomtest(rate.errors, rate.samples).proportion_ci(method="wilson")
        assert rate.interval == pytest.approx(tuple(expected), abs=1e-5)
        assert grouped[name].interval == pytest.approx(rate.interval, abs=0.01)
    assert list(compute_error_rates(np.ones(3, int), np.ones(3, int), 1)) == ["false_alarm_rate"]


def test_prediction_and_evaluation_apply_the_threshold(model, digits):
    answers = list(Predictor(model).answers(digits.test.images, top=3))
    assert all(answer.top[0] == (answer.label, answer.confidence) for answer in answers)
    assert any(answer.top[1][0] == "8" and answer.top[1][1] > answer.confidence for answer in answers)
    is_passed = np.array([answer.label == "8" for answer in answers])
    record = evaluate_model(model, digits.test)
    assert record["scores"]["miss_rate"] == pytest.approx(is_passed[digits.test.labels != 8].mean(), abs=1e-6)
    assert record == evaluate_model(model, digits.test, model.compute_predictions(digits.test.images))
    plain_record = evaluate_model(replace(model, operating_point=None), digits.test)
    assert not {"operating_point", "error_rates", "miss_rate"} & {*plain_record, *plain_record["scores"]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"max_miss_rate": 0.1}, []),
        ({"max_miss_rate": 0.1, "validation_defect_groups": 34}, ["too few defects"]),
        ({"max_miss_rate": 0.1, "threshold": 0.0}, ["costs nearly all good parts"]),
        ({"max_miss_rate": 0.01, "threshold": 1.0}, ["not met"]),
    ],
)
def test_warnings(model, digits, changes, expected):
    point = replace(model.operating_point, **{"threshold": 0.3, "validation_false_alarm_rate": 0.0} | changes)
    record = EvaluationRecord.model_validate(evaluate_model(replace(model, operating_point=point), digits.test))
    for phrase, warning in zip(expected, iter_warnings(record, str), strict=True):
        assert phrase in warning


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"operating_point": TARGET | {"negative_class": "good"}}, r"operating_point\.negative_class.*good"),
        ({"operating_point": TARGET | {"max_miss_rate": 5}}, r"operating_point\.max_miss_rate: got 5"),
        ({"operating_point": {}}, "negative_class: is required"),
        ({"validation": {"folds": 0}}, "folds=0"),
        ({}, "holds out 0 samples of '8'"),
    ],
)
def test_invalid_settings_are_rejected(digits, keys, message):
    block = {"dataset": "digits", "classifier": "min_distance", "operating_point": TARGET} | keys
    one_group_per_class = replace(digits.train, groups=digits.train.labels)
    with pytest.raises(OptionError, match=message):
        train_model(build_from_options(ExperimentConfig, block), one_group_per_class)


def test_the_pipeline_reports_the_rates_and_draws_the_curve(project):
    project.edit("  nearest:\n", f"  nearest:\n    operating_point: {json.dumps(TARGET)}\n")
    project.repro()
    scores = json.loads(project.read("metrics.json"))["nearest"]
    assert scores["false_alarm_rate_lower"] < scores["false_alarm_rate"] < scores["false_alarm_rate_upper"]
    page = project.read("results/README.md")
    assert "precision_recall.png" in page and "too few defects" in page
    assert f"{scores['false_alarm_rate']:.1%} (" in project.run("patternbench", "leaderboard")
