"""Converting a classifier's scores to calibrated confidences."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from patternbench.core.estimator import select_best_class
from patternbench.core.options import PositiveFloat

_MAX_FITTED_CLASSES = 12  # lower-ranked classes have a negligible effect on the loss


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling: a class's confidence is proportional to exp(−(gap / temperature) ^ power).

    The gap is the best score minus the class's score. The mapping is monotonic, so no prediction changes.

    Parameters
    ----------
    temperature : float
        Scale of the gaps. Larger values give more uniform confidences.
    power : float
        Exponent of the scaled gaps. Values below 1 suit heavy-tailed scores, such as those of `Bayes`.

    Examples
    --------
    >>> Calibration(temperature=2.0)(np.array([[3.0, 1.0]])).round(2)
    array([[0.73, 0.27]])
    """

    temperature: PositiveFloat = 1.0
    power: PositiveFloat = 1.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Return confidences for ``scores``, both ``(n_samples, n_classes)``. A row of ``-inf`` gives zeros."""
        return self._compute_confidences(_compute_gaps(scores))

    def _compute_confidences(self, gaps: np.ndarray) -> np.ndarray:
        weights = np.exp(-((gaps / self.temperature) ** self.power))
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> Self:
        """Minimise the binary log loss of the top-1 confidence.

        Parameters
        ----------
        scores : ndarray of shape (n_samples, n_classes)
            Scores of held-out samples.
        labels : ndarray of shape (n_samples,)
            Their class indices.

        Returns
        -------
        Calibration
            The best of a grid over ``power``, each with a line search over ``temperature``.
        """
        predicted = select_best_class(scores)
        has_prediction = predicted >= 0
        is_correct = (predicted == labels)[has_prediction]
        gaps = np.sort(_compute_gaps(scores[has_prediction]))[:, :_MAX_FITTED_CLASSES]
        margins = gaps[:, 1:2]  # (n_predicted, 1), or (n_predicted, 0) with one class
        margins = margins[np.isfinite(margins) & (margins > 0)]
        if not len(margins):
            return cls()
        # Platt's smoothed targets: 30 correct predictions out of 30 give 0.97, not 1.
        target = np.where(is_correct, (is_correct.sum() + 1) / (is_correct.sum() + 2), 1 / ((~is_correct).sum() + 2))

        def compute_loss(candidate: Self) -> float:
            confidence = candidate._compute_confidences(gaps)[:, 0].clip(1e-9, 1 - 1e-9)
            return -float(target @ np.log(confidence) + (1 - target) @ np.log1p(-confidence))

        candidates = []
        for power in (0.4, 0.6, 0.8, 1.0, 1.3):
            best = cls(float(np.median(margins)), power)
            for factor in (64, 8, 2.8, 1.7, 1.3, 1.14, 1.07, 1.03):
                neighbours = [cls(best.temperature * step, power) for step in (1, factor, 1 / factor)]
                best = min(neighbours, key=compute_loss)
            candidates.append(best)
        return min(candidates, key=compute_loss)


def _compute_gaps(scores: np.ndarray) -> np.ndarray:
    best_scores = scores.max(axis=1, keepdims=True)  # (n_samples, 1)
    return np.where(np.isfinite(best_scores), best_scores, 0) - scores.astype(np.float64)
