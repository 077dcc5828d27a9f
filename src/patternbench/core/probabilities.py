"""Converting scores on any scale, including infinite ones, to probabilities and margins."""

import numpy as np

MAX_SCALE_SAMPLES = 64
"""The number of samples whose scores are enough for `estimate_score_scale`."""
_MEDIAN_LOG_ODDS = 3.0  # 95% to 5% between the two best classes
_INFINITE_LOG_ODDS = 10.0  # a much larger value would dominate a calibration curve


def estimate_score_scale(scores: np.ndarray) -> float:
    """Return the score difference that counts as one unit of log odds, from typical ``scores`` ``(n, classes)``.

    Examples
    --------
    >>> estimate_score_scale(np.array([[0.0, 600.0, -50.0]]))
    200.0
    """
    best_two = np.sort(np.array(scores, np.float64, ndmin=2))[:, -2:]
    margins = np.diff(best_two[np.isfinite(best_two).all(axis=1)])
    margins = margins[margins > 0]
    return float(np.median(margins)) / _MEDIAN_LOG_ODDS if margins.size else 1.0


def compute_probabilities(scores: np.ndarray, scale: float) -> np.ndarray:
    """Return the softmax of ``scores / scale``, both ``(n, classes)``. A row of ``-inf`` is uniform.

    Examples
    --------
    >>> compute_probabilities(np.array([[2.0, -np.inf], [-np.inf, -np.inf]]), 1.0).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    exponentials = np.exp(_subtract_best(scores).astype(np.float64) / scale)
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def compute_margins(scores: np.ndarray, scale: float) -> np.ndarray:
    """Return each of the ``scores`` ``(n, classes)`` minus the best score of the other classes.

    The result is finite: ``-inf`` counts as a multiple of ``scale`` below the lowest finite score of its row.

    Examples
    --------
    >>> compute_margins(np.array([[5.0, 3.0, -np.inf], [-np.inf, -np.inf, -np.inf]]), 1.0).tolist()
    [[2.0, -2.0, -12.0], [0.0, 0.0, 0.0]]
    """
    margins = _subtract_best(scores)
    is_infinite = np.isinf(margins)
    lowest = margins.min(axis=1, keepdims=True, where=~is_infinite, initial=0)
    margins = np.where(is_infinite, lowest - _INFINITE_LOG_ODDS * scale, margins)
    if margins.shape[1] > 1:
        margins[np.arange(len(margins)), margins.argmax(axis=1)] -= np.partition(margins, -2, axis=1)[:, -2]
    return margins


def _subtract_best(scores: np.ndarray) -> np.ndarray:
    """Return ``scores`` minus the maximum of each row. An infinite maximum also becomes 0."""
    scores = np.asarray(scores, np.result_type(np.asarray(scores), np.float32))
    best = scores.max(axis=1, keepdims=True)
    return np.subtract(scores, best, out=np.zeros(scores.shape, scores.dtype), where=scores != best)
