"""Evaluating one trial. This is the only code that runs on a worker, and it receives only the training split."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from patternbench.core.exceptions import InputError
from patternbench.core.options import validate_options
from patternbench.datasets.split import Split
from patternbench.model.config import ExperimentConfig, list_estimator_modules
from patternbench.model.model import Model
from patternbench.training import trainer
from patternbench.training.cross_validation import Fold, cross_validate, split_folds
from patternbench.utils.modules import hash_modules, list_submodules

_MAX_CACHED_FEATURE_BYTES = 2**28


@dataclass
class Trial:
    """A configuration to evaluate."""

    config: ExperimentConfig
    values: dict[str, Any] = field(default_factory=dict)
    """The sampled options, by name. Empty for the baseline trial, which has the experiment's current options."""
    pruning_thresholds: list[float] = field(default_factory=list)
    """By epoch. The trial is pruned once its best validation score so far is below the threshold."""


@dataclass
class TrialResult:
    """The result of the trial with these ``values``. Only a complete trial has a ``score``."""

    values: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    score: float | None = None
    learning_curve: list[float] = field(default_factory=list)
    """The first fold's validation score by epoch, if the classifier reports it."""
    error: str | None = None


class TrialPruned(Exception):
    """Raised by the epoch callback to stop a fit."""


@cache
def hash_trial_code(classifier: str) -> str:
    """Hash the source files that determine the score of a trial of ``classifier``."""
    steps = list_submodules("preprocessing")  # a search space may include any of them
    return hash_modules([__name__, *list_estimator_modules(classifier, steps)])


class TrialEvaluator:
    """Cross-validates trials on ``data``, with one fold for each of ``validation_masks``.

    The leading stateless steps run on all of ``data``, and their most recent outputs are cached. The other
    steps are fitted inside each fold, and reused while consecutive trials have the same steps.
    """

    def __init__(self, data: Split, validation_masks: list[np.ndarray]) -> None:
        self.data = data
        self.validation_masks = validation_masks
        self._cached_folds: dict[str, list[Fold]] = {}
        self._cached_features: dict[str, Split] = {}  # from the most to the least recently used

    def evaluate_trial(self, trial: Trial) -> TrialResult:
        """Return the result of ``trial``. An exception gives a failed result, so that the search continues."""
        result = TrialResult(trial.values, "complete")
        classifier_config = replace(trial.config, preprocess=None)

        def epoch_callback(history: dict[str, list[float]]) -> None:
            curve = list(history.get(f"validation_{self.data.metadata.metric}", ()))
            result.learning_curve = curve
            thresholds = trial.pruning_thresholds
            if 0 < len(curve) <= len(thresholds) and max(curve) < thresholds[len(curve) - 1]:
                raise TrialPruned

        def fit_fold(fold: Fold) -> Model:
            if fold.index == 0:
                return trainer.fit_model(classifier_config, fold.train, fold.validation, epoch_callback)
            return trainer.fit_model(classifier_config, fold.train)

        try:
            validate_options(trial.config)
            result.score = cross_validate(fit_fold, self._get_preprocessed_folds(trial.config)).score
        except TrialPruned:
            result.state = "pruned"
        except Exception as error:
            result.state = "failed"
            result.error = str(error) if isinstance(error, InputError) else repr(error)
        return result

    def _get_preprocessed_folds(self, config: ExperimentConfig) -> list[Fold]:
        key = json.dumps(config.preprocess)
        folds = self._cached_folds.get(key)
        if folds is None:
            self._cached_folds = {}  # free them before the next are copied
            stateless_count = trainer.count_stateless_steps(config)
            feature_folds = split_folds(self._get_features(config, stateless_count), self.validation_masks)
            folds = [_preprocess_fold(config, fold, stateless_count) for fold in feature_folds]
            self._cached_folds = {key: folds}  # one assignment, since a Dask worker may run several threads
        return folds

    def _get_features(self, config: ExperimentConfig, stateless_count: int) -> Split:
        """Return the output of the first ``stateless_count`` steps of ``config``."""
        key = json.dumps((config.preprocess or [])[:stateless_count])
        features = self._cached_features.get(key)
        if features is None:
            _, _, features = trainer.apply_stateless_steps(config, self.data)
        entries = {key: features} | self._cached_features
        while sum(split.images.nbytes for split in entries.values()) > _MAX_CACHED_FEATURE_BYTES:
            entries.popitem()
        self._cached_features = entries
        return features


def _preprocess_fold(config: ExperimentConfig, fold: Fold, first_step_index: int) -> Fold:
    steps = config.create_steps()[first_step_index:]
    train_features = trainer.fit_steps(steps, fold.train.images, first_step_index)
    validation_features = fold.validation.images
    for step in steps:
        validation_features = step.transform(validation_features)
    train = replace(fold.train, images=train_features)
    validation = replace(fold.validation, images=validation_features)
    return Fold(fold.index, train, validation)
