"""Ridge regression from descriptors to class indicators."""

import numpy as np

_PENALTY = 0.03


def fit_weights(descriptors: np.ndarray, labels: np.ndarray, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights W ``(features, classes)`` and the intercepts b that minimise ‖XW + b − Y‖² + λ‖W‖².

    X is ``descriptors``, and Y is the one-hot encoding of ``labels``. The smaller of the two equivalent linear
    systems is solved. A class without descriptors gets the intercept ``-inf``.
    """
    mean = descriptors.mean(axis=0)
    X = descriptors - mean
    Y = np.equal.outer(labels, np.arange(class_count)).astype(np.float32)
    frequencies = Y.mean(axis=0)
    Y -= frequencies
    is_dual = len(X) < X.shape[1]
    gram = X @ X.T if is_dual else X.T @ X
    gram[np.diag_indices_from(gram)] += _PENALTY
    weights = X.T @ np.linalg.solve(gram, Y) if is_dual else np.linalg.solve(gram, X.T @ Y)
    return weights, np.where(frequencies > 0, frequencies - mean @ weights, -np.inf)
