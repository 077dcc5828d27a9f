"""The numerical part of an audit: likely wrong labels and outliers."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from patternbench.core.arrays import flat, map_in_chunks
from patternbench.datasets.ingest import neighbours
from patternbench.datasets.split import Split
from patternbench.model.calibration import Calibration
from patternbench.model.config import ExperimentConfig
from patternbench.training.cross_validation import cross_validate, split_folds
from patternbench.training.folds import make_fold_masks
from patternbench.training.trainer import fit_model
from patternbench.utils.cache import FeatureCache
from patternbench.utils.progress import track_progress

FOLD_COUNT = 5
MIN_SUGGESTION_ODDS = 10
"""A label is reported if another class is this many times as probable."""
_NEIGHBOUR_COUNT = 10
_MAX_DIMENSIONS = 256
_FENCE_FACTOR = 2  # interquartile ranges above the third quartile, as in Tukey's fences
_MIN_DISTANCE_RATIO = 1.5


@dataclass(frozen=True)
class LabelAudit:
    """The out-of-fold evidence about each sample's label.

    Attributes
    ----------
    ranking : ndarray of shape (n_checked,)
        The indices of the samples that could be checked, least probable label first.
    label_probabilities, suggestion_probabilities : ndarray of shape (n_samples,)
        The probabilities of the given class and of the most probable class; 0 for unchecked samples.
    suggestions : ndarray of shape (n_samples,)
        The most probable class.
    """

    ranking: np.ndarray
    label_probabilities: np.ndarray
    suggestion_probabilities: np.ndarray
    suggestions: np.ndarray

    def select_suspects(self) -> np.ndarray:
        """Return the part of ``ranking`` for which another class is `MIN_SUGGESTION_ODDS` times as probable."""
        is_suspect = self.suggestion_probabilities > MIN_SUGGESTION_ODDS * self.label_probabilities
        return self.ranking[is_suspect[self.ranking]]


def audit_labels(config: ExperimentConfig, data: Split, first_step_index: int = 0) -> LabelAudit:
    """Rank the labels of ``data`` by their calibrated probability under models that were fitted without them.

    Parameters
    ----------
    config : ExperimentConfig
        The steps and the classifier to cross-validate.
    data : Split
        The samples. Each of its groups stays in one fold. A sample is unchecked if the other folds lack its class.
    first_step_index : int, default=0
        As in `fit_model`.

    Returns
    -------
    LabelAudit

    Examples
    --------
    >>> from patternbench.datasets import public
    >>> data = public.parse_settings({"source": "digits"}).create_dataset().train
    >>> data.labels[7] = (data.labels[7] + 5) % 10
    >>> int(audit_labels(ExperimentConfig("digits", "bayes"), data).ranking[0])
    7
    """
    labels = data.labels
    masks = make_fold_masks(labels, data.groups, FOLD_COUNT, seed=0)
    masks = [mask for mask in masks if len(np.unique(labels[~mask])) > 1]
    scores = np.full((len(labels), len(data.metadata.classes)), -np.inf)
    is_checked = np.zeros(len(labels), bool)
    for mask in masks:
        is_checked[mask] = np.isin(labels[mask], labels[~mask])
    if masks:
        fit = partial(fit_model, config, feature_cache=FeatureCache(), first_step_index=first_step_index)
        folds = split_folds(data, track_progress(masks, "validating", unit="fold"))
        result = cross_validate(lambda fold: fit(fold.train), folds)
        scores[np.concatenate([np.flatnonzero(mask) for mask in masks])] = result.class_scores
    is_checked &= np.isfinite(scores.max(axis=1))
    scores[~is_checked] = -np.inf

    checked = np.flatnonzero(is_checked)
    probabilities = Calibration.fit(scores[checked], labels[checked])(scores)
    label_probabilities = probabilities[np.arange(len(labels)), labels]
    margins = scores[checked, labels[checked]] - scores[checked].max(axis=1)  # orders probabilities that underflow
    ranking = checked[np.lexsort([margins, label_probabilities[checked]])]
    return LabelAudit(ranking, label_probabilities, probabilities.max(axis=1), scores.argmax(axis=1))


def find_outliers(features: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the samples that are far from their nearest neighbours in other groups. Labels are not used.

    Parameters
    ----------
    features : ndarray of shape (n_samples, ...)
        The samples, after preprocessing.
    groups : ndarray of shape (n_samples,)
        Group indices, so that the copies of an outlier do not hide it.

    Returns
    -------
    indices : ndarray of shape (n_outliers,)
        The outliers, most distant first.
    ratios : ndarray of shape (n_outliers,)
        Their mean distance to their neighbours, divided by the median of that distance over all samples.

    Examples
    --------
    >>> features = np.random.default_rng(0).normal(size=(200, 20))
    >>> features[3] += 4
    >>> find_outliers(features, np.arange(200))[0].tolist()
    [3]
    """
    distances = compute_neighbour_distances(_reduce_dimensions(flat(features)), groups)
    positive_distances = distances[distances > 0]
    if not len(positive_distances):
        return np.zeros(0, int), np.zeros(0)
    lower, median, upper = np.percentile(positive_distances, [25, 50, 75])
    cutoff = max(upper + _FENCE_FACTOR * (upper - lower), _MIN_DISTANCE_RATIO * median)
    indices = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances > cutoff)]
    return indices, distances[indices] / median


def compute_neighbour_distances(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean Euclidean distance from each of ``vectors`` ``(n, d)`` to its neighbours in other ``groups``.

    The distance is 0 for a vector that has no neighbour.
    """
    centred = (vectors - vectors.mean(axis=0)).astype(np.float32)
    # The index compares directions. With a large constant coordinate, angles approximate Euclidean distances.
    offset = 10 * np.linalg.norm(centred, axis=1).mean() or 1
    directions = np.column_stack([centred, np.full(len(centred), offset, np.float32)])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    cells = neighbours.create_cells(directions)
    queries = np.ones(len(vectors), bool)
    indices, similarities = neighbours.find_neighbours(directions, cells, queries, groups, _NEIGHBOUR_COUNT)
    is_found = similarities >= -1
    distances = np.column_stack([np.linalg.norm(centred - centred[column], axis=1) for column in indices.T])
    return distances.sum(axis=1, where=is_found) / np.maximum(is_found.sum(axis=1), 1)


def _reduce_dimensions(vectors: np.ndarray) -> np.ndarray:
    """Apply a random projection, which preserves the ratios of distances to within a few percent."""
    if vectors.shape[1] <= _MAX_DIMENSIONS:
        return vectors
    projection = np.random.default_rng(0).standard_normal((vectors.shape[1], _MAX_DIMENSIONS), np.float32)
    return map_in_chunks(lambda chunk: chunk.astype(np.float32) @ projection, vectors)
