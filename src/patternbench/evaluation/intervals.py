"""95% confidence intervals that account for groups of correlated test images."""

import math
from collections.abc import Iterator

import numpy as np

from patternbench.core import arrays
from patternbench.core.options import Metric
from patternbench.training import scoring

Z_95 = 1.959964
"""The standard normal quantile of a two-sided 95% interval."""


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return the Wilson score interval of ``proportion``. ``sample_size`` may be fractional."""
    denominator = 1 + Z_95**2 / sample_size
    centre = (proportion + Z_95**2 / (2 * sample_size)) / denominator
    variance = proportion * (1 - proportion) / sample_size + Z_95**2 / (4 * sample_size**2)
    half_width = Z_95 * math.sqrt(variance) / denominator
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def iter_group_counts(
    actual: np.ndarray, predicted: np.ndarray, groups: np.ndarray, class_count: int
) -> Iterator[np.ndarray]:
    """Yield `scoring.count_by_class` of each group, in chunks of shape ``(groups, 3, class_count)``.

    ``groups`` must be numbered consecutively from 0.
    """
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(groups.max() + 2))
    group_count = len(starts) - 1
    for chunk in arrays.iter_chunks(group_count, 3 * class_count):
        indices = order[starts[chunk.start] : starts[min(chunk.stop, group_count)]]
        # Offset each group's labels into a separate range, so that one call counts all groups.
        offsets = (groups[indices] - chunk.start) * class_count
        offset_predicted = np.where(predicted[indices] < 0, -1, predicted[indices] + offsets)
        counts = scoring.count_by_class(actual[indices] + offsets, offset_predicted, offsets[-1] + class_count)
        yield counts.reshape(3, -1, class_count).swapaxes(0, 1)  # (3, groups * classes) -> (groups, 3, classes)


def score_leave_one_out(
    metric: Metric, actual: np.ndarray, predicted: np.ndarray, groups: np.ndarray, class_count: int
) -> np.ndarray:
    """Return ``metric`` with each of ``groups`` omitted in turn, with shape ``(groups,)``."""
    total_counts = scoring.count_by_class(actual, predicted, class_count)  # (3, classes)
    chunks = iter_group_counts(actual, predicted, groups, class_count)
    return np.concatenate([scoring.score_counts(metric, total_counts - counts) for counts in chunks])


def compute_jackknife_variance(estimates: np.ndarray) -> float:
    """Return the jackknife variance of a statistic from its leave-one-out ``estimates``."""
    return float((len(estimates) - 1) * estimates.var())


def compute_interval(
    metric: Metric, actual: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None
) -> tuple[float, float]:
    """Compute the 95% Wilson interval of a score.

    With groups, or a metric other than accuracy, the effective sample size is derived from the jackknife variance.

    Parameters
    ----------
    metric : Metric
        The name of the score.
    actual, predicted : ndarray of shape (n,)
        True and predicted class indices. A prediction of -1 is unknown.
    groups : ndarray of shape (n,) or None
        Group of each sample, or None if the samples are independent.

    Returns
    -------
    lower, upper : float
        The bounds of the interval.

    Examples
    --------
    >>> lower, upper = compute_interval("accuracy", np.zeros(12, int), np.zeros(12, int), None)
    >>> round(lower, 2), round(upper, 2)
    (0.76, 1.0)
    """
    score = scoring.score_predictions(metric, actual, predicted)
    if groups is None and metric == "accuracy":
        return compute_wilson_interval(score, len(actual))
    if groups is None:
        groups = np.arange(len(actual))
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    if len(first_indices) == 1:
        return compute_wilson_interval(score, 1)

    sample_size: float = len(first_indices)
    if metric != "accuracy":  # the smallest classes dominate the variance of a mean over classes
        groups_per_class = np.unique(actual[first_indices], return_counts=True)[1]
        sample_size = len(groups_per_class) ** 2 / (1 / groups_per_class).sum()
    class_count = int(max(actual.max(), predicted.max())) + 1
    variance = compute_jackknife_variance(score_leave_one_out(metric, actual, predicted, group_indices, class_count))
    if variance > 1e-15 and 0 < score < 1:
        sample_size = min(sample_size, score * (1 - score) / variance)
    return compute_wilson_interval(score, sample_size)
