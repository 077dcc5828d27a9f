"""The cross-validation loop that training, tuning and the selection of starter experiments share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from patternbench.core.estimator import select_best_class
from patternbench.datasets.split import Split
from patternbench.model.model import Model
from patternbench.training.scoring import score_predictions


@dataclass
class Fold:
    """One partition of a training split. ``index`` counts the folds from 0."""

    index: int
    train: Split
    validation: Split


@dataclass
class CrossValidationResult:
    """The out-of-fold predictions of all folds, concatenated in fold order.

    Attributes
    ----------
    class_scores : ndarray of shape (n_validation_samples, n_classes)
        Each sample's scores from the model that was fitted without it.
    labels : ndarray of shape (n_validation_samples,)
        The true class indices.
    score : float
        The data set's metric over all these samples.
    last_model : Model
        The model of the last fold.
    """

    class_scores: np.ndarray
    labels: np.ndarray
    score: float
    last_model: Model


def split_folds(data: Split, validation_masks: Iterable[np.ndarray]) -> Iterator[Fold]:
    """Yield a fold of ``data`` for each of ``validation_masks``, copying the samples lazily."""
    for index, mask in enumerate(validation_masks):
        yield Fold(index, data[~mask], data[mask])


def cross_validate(fit_fold: Callable[[Fold], Model], folds: Iterable[Fold]) -> CrossValidationResult:
    """Fit a model on each fold, and score that fold's validation samples.

    Parameters
    ----------
    fit_fold : callable
        Returns a model fitted on the ``train`` split of the fold that it receives.
    folds : iterable of Fold
        At least one fold.

    Returns
    -------
    CrossValidationResult
    """
    fold_scores = []
    fold_labels = []
    for fold in folds:
        model = fit_fold(fold)
        fold_scores.append(model.predict_scores(fold.validation.images))
        fold_labels.append(fold.validation.labels)
        del fold  # free its samples before the next fold is copied
    class_scores = np.concatenate(fold_scores)
    labels = np.concatenate(fold_labels)
    score = score_predictions(model.metadata.metric, labels, select_best_class(class_scores))
    return CrossValidationResult(class_scores, labels, score, model)
