"""The metrics that rank experiments, computed from per-class counts."""

import numpy as np

from patternbench.core.options import Metric


def count_by_class(actual: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Return ``(3, n_classes)`` counts: true positives, ``actual`` labels, and ``predicted`` labels other than -1."""
    label_arrays = (actual[actual == predicted], actual, predicted[predicted >= 0])
    return np.array([np.bincount(labels, minlength=n_classes) for labels in label_arrays])


def score_counts(metric: Metric, counts: np.ndarray) -> np.ndarray:
    """Return ``metric`` for ``counts`` of shape ``(..., 3, n_classes)``, averaged over classes as in scikit-learn."""
    true_positives, support, prediction_counts = np.moveaxis(counts, -2, 0)  # each (..., n_classes)
    if metric == "accuracy":
        return true_positives.sum(axis=-1) / support.sum(axis=-1)
    # Recall divides the true positives by the support; F1 by the mean of the support and the prediction count.
    denominators = support if metric == "balanced_accuracy" else (support + prediction_counts) / 2
    is_defined = denominators > 0
    return (true_positives / np.where(is_defined, denominators, 1)).sum(axis=-1) / is_defined.sum(axis=-1)


def score_predictions(metric: Metric, actual: np.ndarray, predicted: np.ndarray) -> float:
    """Compute a classification metric.

    Parameters
    ----------
    metric : {"accuracy", "balanced_accuracy", "macro_f1"}
        The metric.
    actual, predicted : ndarray of shape (n_samples,)
        Class indices. A prediction of -1 means unknown, and counts as an error.

    Returns
    -------
    float
        The score, between 0 and 1.

    Examples
    --------
    >>> score_predictions("balanced_accuracy", np.array([0, 0, 1]), np.array([0, -1, 1]))
    0.75
    """
    n_classes = int(max(actual.max(), predicted.max())) + 1
    return float(score_counts(metric, count_by_class(actual, predicted, n_classes)))
