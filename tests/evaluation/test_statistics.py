"""Scores, intervals, paired tests, folds and confidence, against independent implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from patternbench.core.estimator import softmax
from patternbench.evaluation import intervals, significance
from patternbench.evaluation.evaluate import compute_calibration_error
from patternbench.model.calibration import Calibration
from patternbench.training import folds, scoring

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 4)), min_size=1, max_size=40))
def test_scores_match_scikit_learn(pairs):
    actual, predicted = np.array(pairs).T
    labels = sorted({*actual, *predicted} - {-1})
    assert scoring.score_predictions("balanced_accuracy", actual, predicted) == pytest.approx(
        metrics.balanced_accuracy_score(actual, predicted)
    )
    assert scoring.score_predictions("macro_f1", actual, predicted) == pytest.approx(
        metrics.f1_score(actual, predicted, labels=labels, average="macro")
    )


@pytest.mark.parametrize(("correct_count", "sample_count"), [(480, 540), (0, 7), (12, 12)])
def test_interval_matches_scipy_wilson_interval(correct_count, sample_count):
    expected = stats.binomtest(correct_count, sample_count).proportion_ci(method="wilson")
    actual = np.zeros(sample_count, int)
    predicted = (np.arange(sample_count) >= correct_count).astype(int)
    assert intervals.compute_interval("accuracy", actual, predicted, None) == pytest.approx(expected, abs=1e-6)


def test_duplicates_in_a_group_do_not_narrow_the_interval():
    actual = np.zeros(30, int)
    predicted = (np.arange(30) < 6).astype(int)
    interval = intervals.compute_interval("accuracy", actual.repeat(10), predicted.repeat(10), np.arange(30).repeat(10))
    assert interval == pytest.approx(intervals.compute_interval("accuracy", actual, predicted, None), abs=0.01)


@given(st.integers(0, 300), st.integers(1, 300))
def test_mcnemar_is_the_exact_binomial_test(fixed, broken):
    assert significance.compute_mcnemar_p_value(fixed, broken) == pytest.approx(
        stats.binomtest(fixed, fixed + broken).pvalue
    )


def test_holm_correction_is_monotonic_and_keeps_the_order():
    assert significance.apply_holm_correction([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_minimum_detectable_difference_is_six_discordant_images():
    actual = np.zeros(100, int)
    result = significance.run_paired_test("accuracy", actual, actual, actual, None, 0.05)
    assert result.detectable == 0.06  # 2 / 2⁶ < 5% < 2 / 2⁵


@pytest.mark.parametrize(
    ("metric", "group_count", "tolerance"), [("balanced_accuracy", 9, 1e-9), ("accuracy", 40, 0.03)]
)
def test_permutation_test_matches_scipy(metric, group_count, tolerance):
    rng = np.random.default_rng(1)
    actual = rng.integers(3, size=group_count * 4)
    groups = np.arange(group_count).repeat(4)
    predictions = [
        np.where(rng.random(len(actual)) < fraction, actual, rng.integers(3, size=len(actual)))
        for fraction in (0.55, 0.7)
    ]

    def compute_difference(first, second):
        permuted = [np.where(mask.astype(bool)[groups], predictions[1], predictions[0]) for mask in (first, second)]
        before, after = (scoring.score_predictions(metric, actual, predicted) for predicted in permuted)
        return after - before

    masks = (np.zeros(group_count), np.ones(group_count))
    expected = stats.permutation_test(
        masks, compute_difference, permutation_type="samples", n_resamples=3000, random_state=0
    )
    result = significance.run_paired_test(metric, actual, *predictions, groups, 0.05)
    assert result.difference == pytest.approx(expected.statistic)
    assert result.p_value == pytest.approx(expected.pvalue, abs=tolerance)
    assert result.interval[0] < result.difference < result.interval[1]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=60))
def test_folds_never_split_a_group(pairs):
    labels, groups = np.array(pairs).T
    masks = folds.make_fold_masks(labels, groups, 3, 0)
    assert np.max(sum(masks)) <= 1
    for mask in (*masks, folds.make_holdout_mask(labels, groups, 0.3, 0)):
        assert not set(groups[mask]) & set(groups[~mask])


def test_calibration_corrects_overconfidence_and_keeps_the_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (8000, 5))
    labels = (softmax(logits).cumsum(axis=1) < rng.random((8000, 1))).sum(axis=1)
    confidences = Calibration.fit(9 * logits[:3000], labels[:3000])(9 * logits[3000:])
    assert (confidences.argmax(axis=1) == logits[3000:].argmax(axis=1)).all()
    is_correct = confidences.argmax(axis=1) == labels[3000:]
    assert compute_calibration_error(confidences.max(axis=1), is_correct) < 0.03
    assert compute_calibration_error(softmax(9 * logits[3000:]).max(axis=1), is_correct) > 0.2


def test_rescaled_p_value_matches_a_normal_with_larger_variance():
    norm = stats.norm
    assert significance.rescale_p_value(2 * norm.sf(3), 2) == pytest.approx(2 * norm.sf(3, scale=2**0.5))
    assert significance.rescale_p_value(significance.rescale_p_value(0.05, 1 / 2), 2) == pytest.approx(0.05)
    assert (significance.rescale_p_value(0.0, 2), significance.rescale_p_value(1.0, 2)) == (0, 1)
