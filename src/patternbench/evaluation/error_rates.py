"""The miss rate and the false-alarm rate of predictions, with one class as the negative."""

import numpy as np

from patternbench.evaluation.intervals import compute_interval
from patternbench.evaluation.record import ErrorRate


def compute_error_rates(
    actual: np.ndarray, predicted: np.ndarray, negative_label: int, groups: np.ndarray | None = None
) -> dict[str, ErrorRate]:
    """Count the defects that are predicted as negative, and the negatives that are not.

    Parameters
    ----------
    actual, predicted : ndarray of shape (n,)
        True and predicted class indices. A prediction of -1 is unknown, and counts as flagged.
    negative_label : int
        The index of the class without a defect.
    groups : ndarray of shape (n,), optional
        The group of each sample, for the intervals.

    Returns
    -------
    dict
        ``miss_rate`` if ``actual`` has defects, and ``false_alarm_rate`` if it has negatives.

    Examples
    --------
    >>> rates = compute_error_rates(np.array([0, 0, 1, 2]), np.array([0, -1, -1, 1]), negative_label=0)
    >>> rates["miss_rate"].value, rates["false_alarm_rate"].value
    (0.0, 0.5)
    """
    is_defect = actual != negative_label
    is_error = is_defect != (predicted != negative_label)
    return {
        name: _estimate_rate(is_error[mask], None if groups is None else groups[mask])
        for name, mask in (("miss_rate", is_defect), ("false_alarm_rate", ~is_defect))
        if mask.any()
    }


def _estimate_rate(is_error: np.ndarray, groups: np.ndarray | None) -> ErrorRate:
    # The mean of an indicator is its accuracy against a constant 1.
    lower, upper = compute_interval("accuracy", np.ones(len(is_error), int), is_error.astype(int), groups)
    return ErrorRate(
        errors=int(is_error.sum()),
        samples=len(is_error),
        groups=len(is_error if groups is None else np.unique(groups)),
        interval=(round(lower, 6), round(upper, 6)),
    )
