"""Weights of training samples and of classes."""

from typing import Any

import numpy as np

from patternbench.core.exceptions import InputError
from patternbench.core.options import ClassWeight


def validate_sample_weight(sample_weight: Any, sample_count: int) -> np.ndarray:
    """Return ``sample_weight`` as float64 ``(sample_count,)``, or raise `InputError` if it is invalid."""
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight: expected numbers; {error}") from None
    if weights.shape != (sample_count,):
        raise InputError(f"sample_weight: expected shape ({sample_count},), got {weights.shape}")
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        raise InputError(f"sample_weight: expected finite values of at least 0, got {weights[~is_valid][0]}")
    if not weights.any():
        raise InputError("sample_weight: expected at least one positive weight, got only zeros")
    return weights


def compute_class_weights(
    y: np.ndarray, class_weight: ClassWeight, classes: np.ndarray, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """Compute one weight per class, normalised to a mean of 1 over the samples.

    Parameters
    ----------
    y : ndarray of shape (n,)
        Class indices. Every class occurs.
    class_weight : "balanced", dict or None
        ``"balanced"`` gives all classes the same total weight. A dict gives relative weights by label (default
        1).
    classes : ndarray of shape (classes,)
        Class labels.
    sample_weight : ndarray of shape (n,), optional
        Positive multiplicity of each sample.

    Returns
    -------
    ndarray of shape (classes,)
        Class weights.

    Examples
    --------
    >>> compute_class_weights(np.array([0, 0, 1]), "balanced", np.array(["good", "bad"]))
    array([0.75, 1.5 ])
    """
    counts = np.bincount(y, sample_weight)
    if class_weight == "balanced":
        return counts.mean() / counts
    weight_by_label = class_weight if isinstance(class_weight, dict) else {}
    weights = np.array([weight_by_label.get(label, 1.0) for label in classes.tolist()])
    return weights * (counts.sum() / (weights @ counts))
