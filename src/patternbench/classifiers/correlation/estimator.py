"""Matching by correlation."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from patternbench.classifiers.correlation.search import iter_correlation_blocks, warp_prototypes
from patternbench.core import arrays
from patternbench.core.estimator import Classifier
from patternbench.core.exceptions import OptionError
from patternbench.core.options import Count, FiniteFloat, PositiveFloat, Seed
from patternbench.core.probabilities import MAX_SCALE_SAMPLES, estimate_score_scale
from patternbench.utils import progress

_COEFFICIENT_SCALE = 0.025  # the difference in γ that counts as one unit of log odds


@dataclass(eq=False, kw_only=True)
class Correlation(Classifier):
    """Assign an image f to the class of the prototype w with the highest correlation coefficient.

    With fₛ the window of f under w at shift s, the coefficient is

        γ(s) = Σ (w − w̄)(fₛ − f̄ₛ) / √(Σ (w − w̄)² · Σ (fₛ − f̄ₛ)²).

    It is maximised over all shifts, rotations and scales. An image that is larger than the prototypes
    is searched at every position. A constant window or prototype has no coefficient and never matches.
    See Gonzalez and Woods, *Digital Image Processing*, chapter 12.

    Parameters
    ----------
    prototypes : int, default=10
        Maximum number of k-means prototypes per class.
    shift : int, optional
        Maximum shift in each direction, in pixels. The default is 1/14 of the shorter side.
    rotations : list of float, optional
        Prototype rotations to search, in degrees. The default is ``[0]``.
    scales : list of float, optional
        Prototype scale factors to search. The default is ``[1]``.
    normalise : bool, default=True
        Whether to score by γ. If false, the score is Σ w fₛ, which favours bright prototypes.
    seed : int, default=0
        Seed for the initial k-means centres.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, height, width, channels)
        Prototypes, sorted by class.
    labels_ : ndarray of shape (n_prototypes,)
        Class index of each prototype.
    shift_ : int
        The effective value of ``shift``.

    Examples
    --------
    >>> X = np.array([np.eye(5), np.fliplr(np.eye(5))])
    >>> classifier = Correlation().fit(X, np.array(["falling", "rising"]))
    >>> larger_and_brighter = np.pad(np.eye(5), (1, 6)) * 40 + 100
    >>> classifier.predict(larger_and_brighter[np.newaxis]).tolist()
    ['falling']
    """

    prototypes: Count = 10
    shift: Annotated[int, Field(ge=0, le=256)] | None = None
    rotations: Annotated[list[FiniteFloat], Field(min_length=1, max_length=360)] | None = None
    scales: Annotated[list[PositiveFloat], Field(min_length=1, max_length=32)] | None = None
    normalise: bool = True
    seed: Seed = 0

    is_stochastic = True
    learns_score_scale = False
    search_space: ClassVar[dict[str, Any]] = {
        "prototypes": {"low": 1, "high": 100, "log": True},
        "shift": {"low": 0, "high": 3},
    }

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        if X.ndim == 2 and (self.shift or self.rotations or self.scales):
            raise OptionError("", f"shift, rotations and scales need images, got vectors of shape {X.shape}")
        X = _reshape_to_images(X)
        self.shift_ = min(X.shape[1:3]) // 14 if self.shift is None else int(self.shift)
        rng = np.random.default_rng(self.seed)
        class_prototypes = [self._compute_prototypes(X[indices], rng) for indices in arrays.by_class(y)]
        self.prototypes_ = np.concatenate(class_prototypes).astype(np.float32)
        self.labels_ = np.repeat(np.arange(len(self.classes_)), [len(prototypes) for prototypes in class_prototypes])

    def _compute_prototypes(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the k-means cluster means of one class's ``images``, or the images if there are at most k."""
        if len(images) <= self.prototypes:
            return images
        if self.shift_:
            images = _align_centroids(images, self.shift_)
        clusters = np.zeros(len(images), int)
        if self.prototypes > 1:
            from scipy.cluster.vq import kmeans2

            # Between centred unit vectors, the squared distance is 2 − 2γ.
            vectors = arrays.flat(images).astype(np.float32)
            vectors -= vectors.mean(axis=1, keepdims=True)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
            initial_centres = vectors[rng.permutation(len(vectors))[: self.prototypes]]
            with warnings.catch_warnings(action="ignore"):  # empty clusters are dropped below
                _, clusters = kmeans2(vectors, initial_centres, iter=8)
        return np.array([images[clusters == cluster].mean(axis=0) for cluster in np.unique(clusters)])

    def _scores(self, X: np.ndarray) -> np.ndarray:
        X = _reshape_to_images(X)
        peaks = np.full((len(X), len(self.prototypes_)), -np.inf, np.float32)
        poses = [(angle, scale) for angle in self.rotations or [0] for scale in self.scales or [1]]
        for angle, scale in progress.track_progress(poses, "searching", unit="pose"):
            prototypes = warp_prototypes(self.prototypes_, angle, scale)
            for block, surfaces in iter_correlation_blocks(X, prototypes, self.shift_, self.normalise):
                peaks[block] = np.maximum(peaks[block], surfaces.max(axis=(0, 2)))
        class_starts = np.searchsorted(self.labels_, range(len(self.classes_)))
        return np.maximum.reduceat(peaks, class_starts, axis=1)  # (n, prototypes) -> (n, classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of `Classifier.predict_proba` in float32, the precision of the scores."""
        return super().predict_proba(X).astype(np.float32)

    def _get_score_scale(self) -> float:
        if self.normalise:
            return _COEFFICIENT_SCALE
        return estimate_score_scale(self._scores(arrays.subsample_evenly(self.prototypes_, MAX_SCALE_SAMPLES)))

    def compute_surface(self, image: np.ndarray, prototype_index: int, shift: int) -> np.ndarray:
        """Return the scores ``(y shifts, x shifts)`` of one prototype on ``image``, padded by ``shift`` pixels."""
        prototypes = self.prototypes_[prototype_index : prototype_index + 1]
        images = _reshape_to_images(image[np.newaxis])
        [(_, surfaces)] = iter_correlation_blocks(images, prototypes, shift, self.normalise)
        return surfaces[:, 0, :, 0]

    def _validate_input(self, X: Any) -> np.ndarray:
        """Also accept images that are larger than the prototypes."""
        self._require_fitted()
        training_shape = tuple(self.input_shape_)
        if len(training_shape) == 1:
            return super()._validate_input(X)
        X = self._convert_input(X)
        has_same_channels = X.ndim == len(training_shape) + 1 and X.shape[3:] == training_shape[2:]
        if has_same_channels and X.shape[1] >= training_shape[0] and X.shape[2] >= training_shape[1]:
            return X
        return super()._validate_input(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on two features, the coefficient can only be ±1
        return tags


def _reshape_to_images(X: np.ndarray) -> np.ndarray:
    """Reshape ``X`` to ``(n, height, width, channels)``; a vector is an image one pixel high."""
    return X.reshape(len(X), 1, -1, 1) if X.ndim == 2 else X.reshape(*X.shape[:3], -1)


def _align_centroids(images: np.ndarray, max_shift: int) -> np.ndarray:
    """Translate each image by up to ``max_shift`` whole pixels towards the mean centroid, for sharper prototypes."""
    moments = arrays.compute_ink_moments(images)
    height, width = images.shape[1:3]
    dy, dx = (np.rint(moments[axis] - moments[axis].mean()).clip(-max_shift, max_shift).astype(int) for axis in "yx")
    rows = np.add.outer(dy, np.arange(height)).clip(0, height - 1)  # (n, height)
    columns = np.add.outer(dx, np.arange(width)).clip(0, width - 1)  # (n, width)
    return images[np.arange(len(images))[:, None, None], rows[:, :, None], columns[:, None, :]]
