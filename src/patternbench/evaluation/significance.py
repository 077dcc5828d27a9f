"""Paired significance tests between two sets of predictions on the same images."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtr, ndtri

from patternbench.core import arrays
from patternbench.core.options import Metric
from patternbench.training import scoring

RESAMPLE_COUNT = 20_000
SEED_VARIANCE_FACTOR = 2.0
"""Multiplies the variance of a difference when training is stochastic. At 1, 10% of seed changes are significant."""
_TIE_TOLERANCE = 1e-10


@dataclass
class PairedTestResult:
    """The outcome of `run_paired_test`. The field names are keys of ``compare --format json``."""

    test: str
    """The name of the statistical test."""
    difference: float
    interval: tuple[float, float]
    """``difference`` plus and minus the test's critical value. It excludes 0 exactly if the test is significant."""
    p_value: float
    detectable: float
    """The minimum detectable difference at the significance level, given the number of discordant predictions."""


@dataclass
class PairedTest:
    """A test whose significance level is not chosen yet, because a correction may depend on ``p_value``."""

    name: str
    difference: float
    p_value: float
    find_critical_value: Callable[[float], float]
    """Maps ``alpha`` to the value that ``abs(difference)`` exceeds exactly if ``p_value <= alpha``."""
    resolution: float = 0.0
    """The distance from the critical value to the smallest significant difference."""

    def compute_result(self, alpha: float) -> PairedTestResult:
        """Return the outcome, with the interval and the minimum detectable difference at the level ``alpha``."""
        critical_value = self.find_critical_value(alpha)
        interval = (max(self.difference - critical_value, -1), min(self.difference + critical_value, 1))
        detectable = min(round(critical_value + self.resolution, 12), 1)
        return PairedTestResult(self.name, self.difference, interval, self.p_value, detectable)


def compute_mcnemar_p_value(fixed_count: int, broken_count: int) -> float:
    """Return the exact two-sided p-value of McNemar's test for the two counts of discordant pairs."""
    discordant_count = fixed_count + broken_count
    if not discordant_count:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(fixed_count, broken_count), discordant_count, 0.5)))


def rescale_p_value(p_value: float, variance_factor: float) -> float:
    """Return the two-sided normal p-value of the same difference with ``variance_factor`` times the variance."""
    if variance_factor == 1:
        return p_value
    return 2 * float(ndtr(ndtri(p_value / 2) / math.sqrt(variance_factor)))


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Adjust ``p_values`` by Holm's step-down method, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted.tolist()


def correct_paired_tests(
    tests: list[PairedTest], variance_factors: list[float], alpha: float
) -> list[tuple[PairedTestResult, float]]:
    """Return the result and the adjusted p-value of each of ``tests``, after `rescale_p_value` and Holm's method.

    The intervals have both corrections, so each excludes 0 exactly if its adjusted p-value is at most ``alpha``.
    """
    pairs = list(zip(tests, variance_factors, strict=True))
    adjusted_p_values = apply_holm_correction([rescale_p_value(test.p_value, factor) for test, factor in pairs])
    # Holm's method rejects exactly the p-values that are at most the level of the step at which it stops.
    final_level = alpha / max(sum(p_value > alpha for p_value in adjusted_p_values), 1)
    results = [test.compute_result(rescale_p_value(final_level, 1 / factor)) for test, factor in pairs]
    return list(zip(results, adjusted_p_values, strict=True))


def run_paired_test(
    metric: Metric, actual: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray | None, alpha: float
) -> PairedTestResult:
    """Test whether two sets of predictions differ in score.

    Uses McNemar's exact test for accuracy on independent samples, and otherwise a paired permutation test.

    Parameters
    ----------
    metric : Metric
        The score to compare.
    actual, before, after : ndarray of shape (n,)
        The true class indices, and the two sets of predictions.
    groups : ndarray of shape (n,) or None
        Group of each sample, or None if the samples are independent.
    alpha : float
        The significance level of the interval and of the minimum detectable difference.

    Returns
    -------
    PairedTestResult
        Its ``difference`` is the score of ``after`` minus that of ``before``.

    Examples
    --------
    >>> actual = np.zeros(4, int)
    >>> result = run_paired_test("accuracy", actual, np.array([0, 1, 1, 1]), actual, None, 0.05)
    >>> result.difference, round(result.p_value, 2)
    (0.75, 0.25)
    """
    return create_paired_test(metric, actual, before, after, groups).compute_result(alpha)


def create_paired_test(
    metric: Metric, actual: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray | None
) -> PairedTest:
    """Like `run_paired_test`, but defer the choice of the significance level."""
    if groups is None and metric == "accuracy":
        return _create_mcnemar_test(before == actual, after == actual)
    group_indices = np.arange(len(actual)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return _create_permutation_test(metric, actual, before, after, group_indices)


def _create_mcnemar_test(was_correct: np.ndarray, is_correct: np.ndarray) -> PairedTest:
    sample_count = len(is_correct)
    fixed_count = int((is_correct & ~was_correct).sum())
    broken_count = int((was_correct & ~is_correct).sum())

    def find_critical_value(alpha: float) -> float:
        """Return half an image less than the smallest significant imbalance between the two counts."""
        imbalance = 1
        while True:
            smaller_count = max(fixed_count + broken_count - imbalance, 0) // 2
            if compute_mcnemar_p_value(smaller_count + imbalance, smaller_count) <= alpha:
                return (imbalance - 0.5) / sample_count
            imbalance += 1

    difference = (fixed_count - broken_count) / sample_count
    p_value = compute_mcnemar_p_value(fixed_count, broken_count)
    return PairedTest("exact McNemar", difference, p_value, find_critical_value, resolution=0.5 / sample_count)


def _create_permutation_test(
    metric: Metric, actual: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> PairedTest:
    """Under the null hypothesis, each group's ``before`` and ``after`` predictions are exchangeable."""
    difference = scoring.score_predictions(metric, actual, after) - scoring.score_predictions(metric, actual, before)
    if metric == "macro_f1":
        null_differences, changed_count = _permute_class_counts(metric, actual, before, after, groups)
    else:
        null_differences, changed_count = _permute_additive_score(metric, actual, before, after, groups)
    null_distribution = np.sort(np.abs(null_differences))[::-1] + _TIE_TOLERANCE
    null_deviation = math.sqrt(np.mean(null_distribution**2))
    pseudocount = 0 if _is_enumerable(changed_count) else 1  # a Monte Carlo test also counts the observed permutation
    permutation_count = len(null_distribution) + pseudocount
    min_p_value = min(2.0 ** (1 - changed_count), 1)  # the observed permutation and its complement

    extreme_count = int((null_distribution >= abs(difference)).sum())
    p_value = (extreme_count + pseudocount) / permutation_count
    if not extreme_count:  # corrected levels can be below the resolution of the resamples, so use the normal tail
        p_value = min(p_value, 2 * float(ndtr(-abs(difference) / null_deviation)))

    def find_critical_value(alpha: float) -> float:
        if alpha < min_p_value:  # too few groups changed for any difference to be significant
            required_fraction = math.ceil(1 - math.log2(alpha)) / (int(groups.max()) + 1)
            return max(float(null_distribution[0]), abs(difference) + _TIE_TOLERANCE, required_fraction)
        max_extreme_count = math.floor(alpha * permutation_count) - pseudocount
        if max_extreme_count < 0:
            return max(float(null_distribution[0]), -null_deviation * float(ndtri(alpha / 2)))
        return float(null_distribution[max_extreme_count])

    return PairedTest("paired permutation", difference, max(p_value, min_p_value), find_critical_value)


def _permute_additive_score(
    metric: Metric, actual: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the permuted differences of a weighted sum over samples, and the number of groups that affect it."""
    support = np.bincount(actual)
    denominators = len(actual) if metric == "accuracy" else support[actual] * np.count_nonzero(support)
    gains = np.bincount(groups, ((after == actual).astype(int) - (before == actual)) / denominators)  # (groups,)
    gains = gains[np.abs(gains) > 1e-14]
    chunks = [gains.sum() - 2 * (gains @ is_swapped) for is_swapped in _iter_swaps(len(gains), len(gains))]
    return np.concatenate(chunks), len(gains)


def _permute_class_counts(
    metric: Metric, actual: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the permuted differences of any metric, and the number of groups that affect it."""
    from scipy.sparse import csc_array

    class_count = int(max(actual.max(), before.max(), after.max())) + 1
    old_counts = scoring.count_by_class(actual, before, class_count)  # (3, classes)
    new_counts = scoring.count_by_class(actual, after, class_count)

    def count_by_group(predicted: np.ndarray) -> csc_array:
        """Return the true positives and the predictions. The support is omitted, since no swap changes it."""
        is_correct = predicted == actual
        is_known = predicted >= 0
        rows = np.concatenate([predicted[is_correct], 2 * class_count + predicted[is_known]])
        columns = np.concatenate([groups[is_correct], groups[is_known]])
        return csc_array((np.ones(len(rows), np.float32), (rows, columns)), (3 * class_count, int(groups.max()) + 1))

    deltas = count_by_group(after) - count_by_group(before)
    deltas = deltas[:, np.flatnonzero(abs(deltas).sum(axis=0))].tocsr()  # (3 * classes, changed groups)
    chunks = []
    for is_swapped in _iter_swaps(deltas.shape[1], sum(deltas.shape)):
        shifts = (deltas @ is_swapped).T.reshape(-1, 3, class_count)  # (permutations, 3, classes)
        new_scores = scoring.score_counts(metric, new_counts - shifts)
        old_scores = scoring.score_counts(metric, old_counts + shifts)
        chunks.append(new_scores - old_scores)
    return np.concatenate(chunks), deltas.shape[1]


def _is_enumerable(group_count: int) -> bool:
    return group_count <= math.log2(RESAMPLE_COUNT)


def _iter_swaps(group_count: int, permutation_size: int) -> Iterator[np.ndarray]:
    """Yield all swaps, or `RESAMPLE_COUNT` random ones, as bits of shape ``(group_count, permutations)``.

    ``permutation_size`` is the number of values that the caller allocates for each permutation.
    """
    is_enumerable = _is_enumerable(group_count)
    permutations = np.arange(2**group_count if is_enumerable else RESAMPLE_COUNT)
    rng = np.random.default_rng(0)
    for chunk in arrays.iter_chunks(len(permutations), permutation_size + 1):
        bitmasks = permutations[chunk]
        if is_enumerable:
            yield bitmasks >> np.arange(group_count)[:, np.newaxis] & 1
        else:
            bit_count = group_count * len(bitmasks)
            random_bytes = np.frombuffer(rng.bytes(bit_count // 8 + 1), np.uint8)
            yield np.unpackbits(random_bytes, count=bit_count).reshape(group_count, -1)
