"""Elastic contour matching.

Each point of an outline is described by the positions of the outline's segments in that point's
tangent frame (height functions, after Wang, Bai, You, Liu and Latecki, with the tangential coordinate
added). The descriptor is invariant to translation, scale and rotation. A circular correlation ranks
all prototypes and starting points rigidly; the best pairs are then aligned by dynamic time warping,
which tolerates articulation and stretching.
"""

from collections.abc import Callable

import numpy as np

from patternbench.classifiers.structural.outline import smooth_outline
from patternbench.kernels import jit
from patternbench.kernels.simd import allocate, load, load_scalar, store, zeros

_POINT_COUNT = 96
_SEGMENT_COUNT = 16

# Rigid search
_START_STRIDE = 2  # between the starting points that are tried
_POINT_STRIDE = 4  # between the points that are compared
_SHORTLIST_SIZE = 40  # prototypes passed on to dynamic time warping
_START_COUNT = 2  # starting points passed on per prototype

# Dynamic time warping
_BAND_RADIUS = 10  # maximum offset between aligned points
_VECTOR_WIDTH = 24  # the band's width, rounded up to whole SIMD vectors
_WARP_PENALTY = 0.25  # cost of changing the offset by one point
_MAX_POINT_COST = 1.5
_WRAPPED_INDICES = np.arange(-_BAND_RADIUS, _POINT_COUNT - _BAND_RADIUS + _VECTOR_WIDTH) % _POINT_COUNT


def _compute_segment_weights() -> np.ndarray:
    """Return the weights ``(points, segments, points)`` that give the segment centroids relative to each start."""
    offsets = (np.arange(_POINT_COUNT) - np.arange(_POINT_COUNT)[:, np.newaxis]) % _POINT_COUNT
    midpoints = (np.arange(_SEGMENT_COUNT) + 0.5) * _POINT_COUNT / _SEGMENT_COUNT
    # Boundary points are split between two segments, so the weights are symmetric under reversal.
    weights = np.clip(_POINT_COUNT / _SEGMENT_COUNT / 2 + 0.5 - np.abs(offsets[:, None] - midpoints[:, None]), 0, 1)
    weights[offsets[:, None].repeat(_SEGMENT_COUNT, axis=1) == 0] = 0
    return (weights / weights.sum(axis=2, keepdims=True)).astype(np.complex64)


_SEGMENT_WEIGHTS = _compute_segment_weights()


def describe_outline(outline: np.ndarray) -> np.ndarray:
    """Return ``(points, 2 · segments)``: the normal, then the tangential coordinates of the segment centroids."""
    points = smooth_outline(outline - outline.mean(axis=0), _POINT_COUNT).astype(np.complex64)
    tangents = np.roll(points, -1) - np.roll(points, 1)
    rotations = np.exp(-1j * np.angle(tangents))
    centroids = (_SEGMENT_WEIGHTS @ points - points[:, np.newaxis]) * rotations[:, np.newaxis]  # (points, segments)
    centroids /= np.abs(centroids).mean(axis=0) + 1e-9  # equal weight for near and distant segments
    return np.hstack([centroids.imag, centroids.real]).astype(np.float32)


def _mirror_descriptor(descriptor: np.ndarray) -> np.ndarray:
    normal, tangential = np.hsplit(descriptor[::-1], 2)
    return np.hstack([normal[:, ::-1], -tangential[:, ::-1]])


def build_distance_function(prototypes: np.ndarray, mirror: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function for the mean cost per point of the best alignment with each of ``prototypes``.

    Prototypes outside the shortlist get infinity. With ``mirror``, the query's mirror image is a second view.
    """
    score_rigidly = _build_rigid_scorer(prototypes)
    wrapped_prototypes = allocate(len(prototypes), 2 * _SEGMENT_COUNT, len(_WRAPPED_INDICES))
    wrapped_prototypes[:] = prototypes[:, _WRAPPED_INDICES].swapaxes(1, 2)

    def compute_distances(query: np.ndarray) -> np.ndarray:
        views = np.array([query, _mirror_descriptor(query)] if mirror else [query])
        scores = score_rigidly(views)  # (starts, views, prototypes)
        shortlist = np.argsort(-scores.max(axis=(0, 1)), kind="stable")[:_SHORTLIST_SIZE]

        scores = scores[..., shortlist].T  # (shortlist, views, starts)
        is_peak = (scores >= np.roll(scores, 1, axis=2)) & (scores >= np.roll(scores, -1, axis=2))
        order = np.argsort(np.where(is_peak, -scores, np.inf).reshape(len(shortlist), -1), kind="stable")
        view_indices, starts = np.divmod(order[:, :_START_COUNT], _POINT_COUNT // _START_STRIDE)

        distances = np.full(len(prototypes), np.inf)
        scratch = np.empty((2, _VECTOR_WIDTH), np.float32)
        _align_outlines(views, wrapped_prototypes, shortlist, view_indices, starts * _START_STRIDE, distances, scratch)
        return distances

    return compute_distances


def _build_rigid_scorer(prototypes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function for a · b − ‖b‖² / 2, which increases as ‖a − b‖ decreases, for views a and prototypes b.

    A change of starting point is a circular shift of a, so one product of Fourier transforms scores all starts.
    """
    subsampled = prototypes[:, ::_POINT_STRIDE]
    half_norms = np.square(subsampled).sum(axis=(1, 2)) / 2
    spectra = np.fft.rfft(subsampled.transpose(1, 2, 0), axis=0).conj().copy()  # (frequencies, features, prototypes)

    def score_rigidly(views: np.ndarray) -> np.ndarray:
        # Starts between two subsampled points are treated as additional views.
        phases = views[:, ::_START_STRIDE].swapaxes(0, 1).reshape(_POINT_COUNT // _POINT_STRIDE, -1, views.shape[2])
        products = np.fft.irfft(np.fft.rfft(phases, axis=0) @ spectra, axis=0)
        return products.reshape(_POINT_COUNT // _START_STRIDE, len(views), -1) - half_norms

    return score_rigidly


@jit.compile_kernel
def _align_outlines(
    views: np.ndarray, prototypes: np.ndarray, shortlist: np.ndarray, view_indices: np.ndarray, starts: np.ndarray,
    distances: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Write the dynamic time warping cost of each prototype in ``shortlist`` to ``distances``.

        D(i, j) = cost(i, j) + min(D(i−1, j−1), D(i−1, j) + penalty, D(i, j−1) + penalty)

    ``totals[k]`` is D at j = i + k − band radius. Both outlines are closed, so j wraps around, and the
    path may start and end anywhere in the band.
    """
    squared_distances = scratch[0]
    totals = scratch[1]
    penalty = np.float32(_WARP_PENALTY)
    max_cost = np.float32(_MAX_POINT_COST)
    band_width = 2 * _BAND_RADIUS + 1
    for rank, prototype in enumerate(shortlist):
        for attempt in range(_START_COUNT):
            query = views[view_indices[rank, attempt]]
            for k in range(band_width + 1):
                totals[k] = 0 if k < band_width else np.inf
            for i in range(_POINT_COUNT):
                point = query[(i + starts[rank, attempt]) % _POINT_COUNT]
                _compute_squared_distances(point, prototypes[prototype], i, squared_distances)
                previous = np.float32(np.inf)  # D(i, j−1)
                for k in range(band_width):
                    cost = min(np.sqrt(squared_distances[k]), max_cost)
                    totals[k] = min(cost + min(totals[k], totals[k + 1] + penalty), previous + (cost + penalty))
                    previous = totals[k]
            for k in range(band_width):
                distances[prototype] = min(distances[prototype], totals[k] / _POINT_COUNT)


@jit.compile_inline
def _compute_squared_distances(point: np.ndarray, prototype: np.ndarray, first_column: int, out: np.ndarray) -> None:
    """Write the squared distances from ``point`` to `_VECTOR_WIDTH` columns of ``prototype`` to ``out``."""
    total = zeros(_VECTOR_WIDTH)
    for feature in range(2 * _SEGMENT_COUNT):
        offset = feature * len(_WRAPPED_INDICES) + first_column
        difference = load(prototype, offset, total) - load_scalar(point, feature)
        total += difference * difference
    store(out, 0, total, _VECTOR_WIDTH)
