"""The threshold that separates one negative class from all the others, which are called defects."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from patternbench.core.options import Count, OpenUnitFloat, UnitFloat


def compute_defect_probabilities(probabilities: np.ndarray, negative_label: int) -> np.ndarray:
    """Return each sample's total probability outside ``negative_label``, or 1 if no class matches it."""
    # A sum keeps the small values that 1 - p would round to 0.
    totals = np.delete(probabilities, negative_label, axis=1).sum(axis=1)
    return np.where(probabilities.any(axis=1), np.minimum(totals, 1), 1)


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold on the probability of a defect, and its error rates on the data that selected it.

    Attributes
    ----------
    negative_class : str
        The name of the class without a defect.
    max_miss_rate : float
        The target for the fraction of defects that are predicted as ``negative_class``.
    threshold : float
        A sample is flagged if its probability of a defect is at least this.
    validation_defect_groups : int
        The number of independent groups among the validation defects.
    validation_miss_rate, validation_false_alarm_rate : float
        The fractions of the validation defects that are not flagged, and of the negatives that are.

    Examples
    --------
    >>> probabilities = np.array([[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]])
    >>> point = OperatingPoint.fit(probabilities, np.array([0, 1, 1]), None, ["good", "crack"], "good", 0.01)
    >>> point.threshold, point.validation_miss_rate
    (0.2, 0.0)
    """

    negative_class: str
    max_miss_rate: OpenUnitFloat
    threshold: UnitFloat
    validation_defect_groups: Count
    validation_miss_rate: UnitFloat
    validation_false_alarm_rate: UnitFloat

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray | None,
        classes: list[str],
        negative_class: str,
        max_miss_rate: float,
    ) -> Self:
        """Choose the threshold from held-out ``probabilities``. ``labels`` must have negatives and defects.

        A new defect ranks below the k-th lowest of n held-out defects with probability k / (n + 1). The largest k
        that meets ``max_miss_rate``, or else 1, gives an upper bound. The threshold is halfway from that bound
        to the next lower negative, a margin that adds no false alarm on the held-out data.
        """
        negative_label = classes.index(negative_class)
        is_defect = labels != negative_label
        defect_probabilities = compute_defect_probabilities(probabilities, negative_label)
        defects = np.sort(defect_probabilities[is_defect])
        negatives = defect_probabilities[~is_defect]
        rank = max(math.floor(max_miss_rate * (len(defects) + 1)), 1)
        upper_bound = defects[rank - 1]
        threshold = float(upper_bound + negatives[negatives < upper_bound].max(initial=0)) / 2
        return cls(
            negative_class,
            max_miss_rate,
            threshold,
            validation_defect_groups=len(defects if groups is None else np.unique(groups[is_defect])),
            validation_miss_rate=round(float(np.mean(defects < threshold)), 6),
            validation_false_alarm_rate=round(float(np.mean(negatives >= threshold)), 6),
        )

    def select_classes(self, scores: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> np.ndarray:
        """Return the index of the best defect class for each flagged sample, and of the negative class for the rest."""
        negative_label = classes.index(self.negative_class)
        defect_labels = np.delete(np.arange(len(classes)), negative_label)
        best_defects = defect_labels[scores[:, defect_labels].argmax(axis=1)]
        is_flagged = compute_defect_probabilities(probabilities, negative_label) >= self.threshold
        return np.where(is_flagged, best_defects, negative_label)
