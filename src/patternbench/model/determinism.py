"""Detecting classifiers whose scores are random, for which comparing two sets of scores is meaningless."""

from collections.abc import Callable

import numpy as np


def is_reproducible(scores: np.ndarray, compute_scores: Callable[[], np.ndarray]) -> bool:
    """Return whether ``compute_scores()`` equals ``scores`` up to floating-point rounding."""
    return np.allclose(compute_scores(), scores, rtol=1e-3, atol=1e-6, equal_nan=True)
