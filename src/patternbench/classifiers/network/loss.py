"""Softmax and cross-entropy, with the gradient that starts back-propagation."""

import math

import numpy as np

from patternbench.kernels import jit


@jit.compile_kernel
def compute_cross_entropy(
    scores: np.ndarray, labels: np.ndarray, class_weights: np.ndarray, smoothing: float, gradient: np.ndarray
) -> tuple[float, int]:
    """Return the batch's summed loss and correct count, and fill ``gradient`` for the mean loss.

    loss = −Σ t log p and ∂loss/∂scores = p − t, where p = softmax(scores) and the target t is
    1 − smoothing on the true class, plus smoothing / class_count on every class.
    ``scores`` and ``gradient`` have shape ``(sample_count, class_count)``.
    """
    sample_count, class_count = scores.shape
    total_loss = 0.0
    correct_count = 0
    for i in range(sample_count):
        argmax = 0
        for c in range(class_count):
            argmax = c if scores[i, c] > scores[i, argmax] else argmax
        correct_count += argmax == labels[i]
        normaliser = 0.0
        for c in range(class_count):
            # Clamping at -40 avoids denormal gradients, which are slow on most CPUs.
            gradient[i, c] = math.exp(max(scores[i, c] - scores[i, argmax], np.float32(-40)))
            normaliser += gradient[i, c]
        log_normaliser = scores[i, argmax] + math.log(normaliser)
        weight = class_weights[labels[i]]
        for c in range(class_count):
            target = smoothing / class_count + (1 - smoothing) * (c == labels[i])
            total_loss += weight * target * (log_normaliser - scores[i, c])
            gradient[i, c] = weight * (gradient[i, c] / normaliser - target) / sample_count
    return total_loss, correct_count
