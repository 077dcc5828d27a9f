"""Probes: quick validation of a starter on a subsample of the training split. None depends on the clock."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from patternbench.core import arrays
from patternbench.core.estimator import select_best_class
from patternbench.datasets.split import Split
from patternbench.evaluation.intervals import compute_interval
from patternbench.model.config import ExperimentConfig
from patternbench.training import folds, trainer
from patternbench.training.cross_validation import Fold, cross_validate
from patternbench.training.scoring import score_predictions

type Block = dict[str, Any]
FOLD_COUNT = 3


@dataclass(frozen=True)
class ProbeResult:
    """A validation score, the bounds of its 95% interval, and the majority class's score on the same samples."""

    score: float
    lower: float
    upper: float
    baseline: float

    def is_at_baseline(self) -> bool:
        """Return whether the interval shows no gain over the baseline, and is narrow enough to exclude a large one."""
        return self.lower <= self.baseline and self.upper < self.baseline + 0.25 * (1 - self.baseline)

    def is_behind(self, best_score: float, odds_ratio: float) -> bool:
        """Return whether ``best_score`` is above the interval, with over ``odds_ratio`` times the odds of `score`."""
        return self.upper < best_score and best_score * (1 - self.score) > odds_ratio * self.score * (1 - best_score)


def select_per_class(labels: np.ndarray, max_count: int, min_per_class: int) -> np.ndarray:
    """Return indices of evenly spaced samples: of each class, an equal part of ``max_count`` or ``min_per_class``."""
    per_class = max(min_per_class, max_count // len(np.unique(labels)))
    return np.concatenate([arrays.subsample_evenly(indices, per_class) for indices in arrays.by_class(labels)])


def make_probe_masks(data: Split) -> list[np.ndarray]:
    """Return the validation masks that all probes share; none if no class has two groups."""
    return folds.make_fold_masks(data.labels, data.groups, FOLD_COUNT, seed=1)


def apply_steps(steps: list[Any], data: Split) -> Split:
    """Return ``data`` transformed by ``steps``, which must be stateless, since they see the samples of all folds."""
    config = ExperimentConfig("", "min_distance", preprocess=steps)
    return replace(data, images=trainer.fit_steps(config.create_steps(), data.images))


def run_probe(
    block: Block,
    data: Split,
    fold_count: int = FOLD_COUNT,
    max_train_count: int | None = None,
    max_validation_count: int | None = None,
) -> ProbeResult | None:
    """Validate the experiment ``block`` on ``fold_count`` grouped folds of ``data``; None if there is no fold.

    ``max_train_count`` and ``max_validation_count`` limit the samples of each fold. At least three training samples
    of each class remain.
    """
    masks = make_probe_masks(data)[:fold_count]
    if not masks:
        return None
    validation_indices = [
        arrays.subsample_evenly(np.flatnonzero(mask), max_validation_count or len(mask)) for mask in masks
    ]

    def make_fold(index: int) -> Fold:
        train_indices = np.flatnonzero(~masks[index])
        if max_train_count:
            train_indices = train_indices[select_per_class(data.labels[train_indices], max_train_count, 3)]
        return Fold(index, data[train_indices], data[validation_indices[index]])

    config = ExperimentConfig("", **block)
    result = cross_validate(lambda fold: trainer.fit_model(config, fold.train), map(make_fold, range(len(masks))))
    metric = data.metadata.metric
    groups = None if data.groups is None else data.groups[np.concatenate(validation_indices)]
    lower, upper = compute_interval(metric, result.labels, select_best_class(result.class_scores), groups)
    majority_predictions = np.full_like(result.labels, np.bincount(result.labels).argmax())
    return ProbeResult(result.score, lower, upper, score_predictions(metric, result.labels, majority_predictions))
