"""Agreement between the intervals and the verdicts of paired tests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from patternbench.evaluation import significance


@st.composite
def draw_paired_test(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sample_count = draw(st.sampled_from([1, 5, 12, 30, 80, 200]))
    actual = rng.integers(3, size=sample_count)
    before, after = (
        np.where(rng.random(sample_count) < draw(st.floats(0, 1)), rng.integers(-1, 3, sample_count), actual)
        for _ in range(2)
    )
    groups = draw(st.sampled_from([None, *(rng.integers(count, size=sample_count) for count in (1, 8, 17))]))
    metric = draw(st.sampled_from(["accuracy", "balanced_accuracy", "macro_f1"]))
    return significance.create_paired_test(metric, actual, before, after, groups)


@settings(deadline=None, max_examples=150)
@given(st.lists(st.tuples(draw_paired_test(), st.sampled_from([1, 2])), max_size=4), st.sampled_from([0.05, 1e-3]))
def test_interval_excludes_zero_exactly_if_the_corrected_test_is_significant(pairs, alpha):
    tests = [test for test, _ in pairs]
    for result, p_value in significance.correct_paired_tests(tests, [factor for _, factor in pairs], alpha):
        lower, upper = result.interval
        assert -1 <= lower <= result.difference <= upper <= 1
        assert (lower > 0 or upper < 0) == (p_value <= alpha)


@pytest.mark.parametrize(("fixed_rate", "broken_rate"), [(0.05, 0.05), (0.04, 0), (0.3, 0.1)])
def test_interval_covers_the_true_difference(fixed_rate, broken_rate):
    probabilities = [fixed_rate, broken_rate, 1 - fixed_rate - broken_rate]
    covered_count = 0
    for outcomes in np.random.default_rng(0).choice(3, (1000, 200), p=probabilities):
        result = significance.run_paired_test("accuracy", np.zeros(200), outcomes == 0, outcomes == 1, None, 0.05)
        covered_count += result.interval[0] <= fixed_rate - broken_rate <= result.interval[1]
    assert covered_count >= 940


def test_large_regression_is_significant_among_many_seeded_comparisons():
    actual = np.arange(200) % 2
    test = significance.create_paired_test("balanced_accuracy", actual, actual, np.zeros(200, int), None)
    for result, p_value in significance.correct_paired_tests([test] * 30, [2] * 30, 0.05):
        assert p_value < 0.001 and result.interval[1] < 0


def test_macro_f1_permutation_test_matches_scipy():
    rng = np.random.default_rng(0)
    actual, before, after = rng.integers(4, size=(3, 30))
    after[:15] = actual[:15]
    groups = np.arange(30) % 6

    def compute_difference(first, second):
        permuted = (np.where(mask[groups] > 0, after, before) for mask in (first, second))
        old_score, new_score = (f1_score(actual, predicted, average="macro") for predicted in permuted)
        return new_score - old_score

    expected = stats.permutation_test((np.zeros(6), np.ones(6)), compute_difference, permutation_type="samples")
    result = significance.run_paired_test("macro_f1", actual, before, after, groups, 0.05)
    assert (result.difference, result.p_value) == pytest.approx((expected.statistic, expected.pvalue))
