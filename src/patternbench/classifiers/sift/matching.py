"""Lowe's ratio test, by exhaustive search."""

import numpy as np

from patternbench.core import arrays


def apply_ratio_test(sources: np.ndarray, targets: np.ndarray, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Match each descriptor in ``sources`` to its nearest in ``targets``, if d₁ < ``ratio`` · d₂.

    d₁ and d₂ are the distances to the two nearest targets. Returns the source and target indices of the matches.
    """
    if len(targets) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    nearest = np.zeros(len(sources), int)
    is_match = np.zeros(len(sources), bool)
    augmented_targets = _augment_targets(targets)
    for chunk in arrays.iter_chunks(len(sources), len(targets) + 1):
        distances = _augment_sources(sources[chunk]) @ augmented_targets.T  # squared, (chunk, targets)
        nearest[chunk] = distances.argmin(axis=1)
        minima = (np.arange(len(distances)), nearest[chunk])
        first = distances[minima]
        distances[minima] = np.inf
        second = distances.min(axis=1)
        is_match[chunk] = first < ratio**2 * second
    return np.flatnonzero(is_match), nearest[is_match]


def _augment_sources(descriptors: np.ndarray) -> np.ndarray:
    """Map each a to (−2a, ‖a‖², 1), whose dot product with an augmented target b is ‖a − b‖²."""
    values = descriptors.astype(np.float32)
    return np.column_stack([-2 * values, (values**2).sum(axis=1), np.ones(len(values), np.float32)])


def _augment_targets(descriptors: np.ndarray) -> np.ndarray:
    """Map each b to (b, 1, ‖b‖²)."""
    values = descriptors.astype(np.float32)
    return np.column_stack([values, np.ones(len(values), np.float32), (values**2).sum(axis=1)])
