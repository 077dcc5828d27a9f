"""Recognising inputs that are unlike all training data."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from patternbench.core.arrays import by_class, iter_chunks, map_in_chunks, subsample_evenly
from patternbench.model.texture import describe_textures, get_transposed_columns
from patternbench.utils.parallel import map_in_threads

BLANK_REASON = "blank image"
DISTANT_REASON = "unlike the training images"

_MAX_SAMPLES = 2000
_MIN_SAMPLES_PER_CLASS = 50
_MAX_TRANSPOSED = 200
_MIN_GROUPS = 20  # fewer do not show how much new images vary
_MAX_BLANK_CONTRAST = 4.0
_AXIS_COUNT = 64
_FOLD_COUNT = 4
_WHITENING_RIDGE = 0.01
# The cuts leave room for drift. They accept held-out steel surfaces that are turned by a right angle.
_MARGIN = 1.15  # times the 99th percentile of the held-out distances
_EMBEDDING_SPREADS = 3.5  # times the difference between their 90th percentile and their median, above the median
# A silhouette's texture follows its size: halving it gives up to 1.6 times the cut, and photos give 2.5 or more.
_SILHOUETTE_MARGIN = 1.7


@dataclass
class NoveltyDetector:
    """Rejects blank images, and images that are further from the training data than held-out ones are.

    The texture distance is the Mahalanobis distance from an image's texture, or its transpose's, to the nearest
    training image's. The embedding distance is that to the subspace of the principal axes. Either one rejects.

    Attributes
    ----------
    min_contrast : float
        An image with a lower contrast is blank. 0 if the training data has blank images.
    max_texture_distance, max_embedding_distance : float or None
        The cuts. None if there are too few training images, or no embeddings.
    texture_mean, texture_whitener, textures : ndarray or None
        The mean ``(features,)``, the whitening matrix, and the whitened training textures ``(n, features)``.
    embedding_mean, embedding_axes : ndarray or None
        The mean ``(features,)``, and an orthonormal basis ``(features, components)`` of the principal axes.
    """

    min_contrast: float
    max_texture_distance: float | None = None
    texture_mean: Any = None
    texture_whitener: Any = None
    textures: Any = None
    max_embedding_distance: float | None = None
    embedding_mean: Any = None
    embedding_axes: Any = None

    def __post_init__(self) -> None:
        if not all(np.isfinite(value).all() for value in vars(self).values() if value is not None):
            raise ValueError("the novelty detector has NaN or infinity; expected finite values")

    @classmethod
    def fit(
        cls,
        images: np.ndarray,
        embeddings: np.ndarray | None,
        groups: np.ndarray | None,
        embed: Callable[[np.ndarray], Any] | None = None,
        labels: np.ndarray | None = None,
    ) -> Self:
        """Fit on training ``images``. Each one's distances are measured with its whole group held out.

        Square grey images, as of an inspected surface, have no fixed orientation. With ``embed``, the function
        that gave ``embeddings``, some of them are therefore also embedded transposed.
        """
        indices = subsample_evenly(np.arange(len(images)), _MAX_SAMPLES)
        if labels is not None:  # an even sample of a large split may miss a rare class
            per_class = int(np.clip(_MAX_SAMPLES // (labels.max() + 1), 1, _MIN_SAMPLES_PER_CLASS))
            indices = np.union1d(
                indices, np.concatenate([subsample_evenly(members, per_class) for members in by_class(labels)])
            )
        detector = cls(min(_MAX_BLANK_CONTRAST, float(measure_contrasts(images).min()) / 2))
        _, group_indices = np.unique(indices if groups is None else groups[indices], return_inverse=True)
        group_count = group_indices.max() + 1
        if group_count < _MIN_GROUPS:
            return detector
        allowance = 1 + 10 / group_count  # few groups underestimate a percentile

        chunks = [indices[chunk] for chunk in iter_chunks(len(indices), images[0].size)]
        textures = np.concatenate(
            list(map_in_threads(lambda chunk: describe_textures(images[chunk]), chunks, "textures"))
        )
        high, extreme = np.quantile(detector._fit_textures(textures, group_indices), [0.99, 0.999])
        margin = _SILHOUETTE_MARGIN if _are_silhouettes(images[subsample_evenly(indices, 32)]) else 1
        detector.max_texture_distance = float(margin * allowance * max(_MARGIN * high, extreme))
        if embeddings is not None and np.ptp(embeddings[indices], axis=0).any():  # identical images give no cut
            embeddings = embeddings[indices]
            if embed and images.ndim == 3 and images.shape[1] == images.shape[2]:
                checksums = [zlib.crc32(images[index].tobytes()) for index in indices]
                selected = np.argsort(checksums)[:_MAX_TRANSPOSED]  # added images hardly change this sample
                embeddings = np.concatenate([embeddings, embed(images[indices[selected]].transpose(0, 2, 1))])
                group_indices = np.concatenate([group_indices, group_indices[selected]])
            median, upper, high = np.quantile(detector._fit_embeddings(embeddings, group_indices), [0.5, 0.9, 0.99])
            cut = max(median + _EMBEDDING_SPREADS * (upper - median), _MARGIN * high)
            detector.max_embedding_distance = float(allowance * cut)
        return detector

    def explain_rejections(self, images: np.ndarray, embeddings: np.ndarray | None) -> np.ndarray:
        """Return why each of ``images`` is unknown, or ``""`` if it is not."""
        is_distant = np.zeros(len(images), bool)
        if self.max_texture_distance:
            is_distant |= (
                map_in_chunks(self._measure_texture_distances, images, min(2**18, 1024 * images[0].size))
                > self.max_texture_distance
            )
        if self.max_embedding_distance:
            distances = _measure_residuals(embeddings - self.embedding_mean, self.embedding_axes)
            is_distant |= distances > self.max_embedding_distance
        is_blank = measure_contrasts(images) < self.min_contrast
        return np.where(is_blank, BLANK_REASON, np.where(is_distant, DISTANT_REASON, ""))

    def _measure_texture_distances(self, images: np.ndarray) -> np.ndarray:
        textures = describe_textures(images)
        orientations = np.stack([textures, textures[:, get_transposed_columns(textures.shape[1])]])
        whitened = (orientations - self.texture_mean) @ self.texture_whitener  # (2, n, features)
        return _measure_pair_distances(whitened, self.textures).min(axis=(0, 2))

    def _fit_embeddings(self, embeddings: np.ndarray, groups: np.ndarray) -> np.ndarray:
        distances = np.empty(len(embeddings))
        for fold in range(_FOLD_COUNT):
            is_held_out = groups % _FOLD_COUNT == fold
            mean, axes = _find_principal_axes(embeddings[~is_held_out])
            distances[is_held_out] = _measure_residuals(embeddings[is_held_out] - mean, axes)
        self.embedding_mean, self.embedding_axes = _find_principal_axes(embeddings)
        return distances

    def _fit_textures(self, textures: np.ndarray, groups: np.ndarray) -> np.ndarray:
        self.texture_mean = textures.mean(axis=0)
        centred = textures - self.texture_mean
        deviations = centred.std(axis=0) + 0.01
        standardised = (centred / deviations).astype(np.float64)
        variances, vectors = np.linalg.eigh(standardised.T @ standardised / len(textures))
        whitener = vectors / np.sqrt(variances + _WHITENING_RIDGE) / deviations[:, np.newaxis]
        self.texture_whitener = whitener.astype(np.float32)
        self.textures = centred @ self.texture_whitener
        distances = _measure_pair_distances(self.textures, self.textures)
        distances[groups[:, np.newaxis] == groups] = np.inf
        return distances.min(axis=1)


def measure_contrasts(images: np.ndarray) -> np.ndarray:
    """Return each image's standard deviation about its mean colour.

    Examples
    --------
    >>> measure_contrasts(np.array([[[7, 7]], [[0, 10]]], np.uint8))
    array([0., 5.], dtype=float32)
    """

    def measure_chunk(chunk: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(chunk, 3, 1) if chunk.ndim == 4 else chunk[:, np.newaxis]  # (n, channels, height, width)
        return np.sqrt(planes.astype(np.float32, order="C").var(axis=(2, 3)).mean(axis=1))

    return map_in_chunks(measure_chunk, images, 2**18)


def _are_silhouettes(images: np.ndarray) -> bool:
    """Return whether most ``images`` are black and white, with intermediate values only along the edges."""
    dark_counts = np.count_nonzero(images.reshape(len(images), -1) < 32, axis=1)
    bright_counts = np.count_nonzero(images.reshape(len(images), -1) > 223, axis=1)
    intermediate_counts = images[0].size - dark_counts - bright_counts
    return bool(np.mean(4 * intermediate_counts < np.minimum(dark_counts, bright_counts)) > 0.5)


def _find_principal_axes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and an orthonormal basis of the leading principal axes, by subspace iteration."""
    mean = vectors.mean(axis=0)
    centred = vectors - mean
    axis_count = min(_AXIS_COUNT, len(vectors) // 4, vectors.shape[1] // 4)
    axes = np.random.default_rng(0).standard_normal((vectors.shape[1], axis_count), np.float32)
    for _ in range(4):
        axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
    return mean, axes


def _measure_residuals(centred: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(centred - centred @ axes @ axes.T, axis=1)


def _measure_pair_distances(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    squares = np.vecdot(queries, queries)[..., np.newaxis] + np.vecdot(references, references)
    return np.sqrt((squares - 2 * queries @ references.T).clip(0))
