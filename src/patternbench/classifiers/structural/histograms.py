"""Histograms of point pairs: one fixed-length vector per shape, invariant to translation, scale and rotation.

Two points of an outline are described by the length of the chord between them, and by the angles between the chord
and the two tangents. The descriptor concatenates four blocks, which fail on different shapes:

1. Pairs at fixed distances along the outline: details and limbs at each scale, wherever articulation moves them.
2. All pairs, after normalising the aspect ratio: the layout of a shape that may be stretched.
3. All pairs, after a morphological closing: the layout without thin cuts.
4. The polar Fourier spectrum of the foreground: holes, inner contours and rotational symmetry.
"""

import math

import cv2
import numpy as np

from patternbench.classifiers.structural.outline import Shape, smooth_outline
from patternbench.kernels import jit

_ANGLE_BINS = 12
_SUPPLEMENTARY_BINS = _ANGLE_BINS // 2 - np.arange(_ANGLE_BINS)  # the bin of π − angle, for each bin
# Reflection exchanges the two angles of a pair. These are the flat indices of the bins that it exchanges.
_UPPER_BINS = np.dot([_ANGLE_BINS, 1], np.triu_indices(_ANGLE_BINS))
_LOWER_BINS = np.dot([1, _ANGLE_BINS], np.triu_indices(_ANGLE_BINS))

_ARC_POINT_COUNT = 256
_ARC_OFFSETS = 2 ** np.arange(1, 8)[:, np.newaxis]  # in points, up to half of the outline
_ARC_END_INDICES = (np.arange(_ARC_POINT_COUNT) + _ARC_OFFSETS) % _ARC_POINT_COUNT
_ARC_LENGTH_BINS = 3

_LAYOUT_POINT_COUNT = 96
_LAYOUT_OFFSETS = np.arange(3, _LAYOUT_POINT_COUNT // 2, 6)[:, np.newaxis]
_LAYOUT_END_INDICES = (np.arange(_LAYOUT_POINT_COUNT) + _LAYOUT_OFFSETS) % _LAYOUT_POINT_COUNT
_LAYOUT_LENGTH_BINS = 8
_MAX_CHORD = 2.2  # in mean chord lengths

_CLOSING_SIDE = 40  # the shape is scaled to the area of a square with this side, in pixels
_CLOSING_RADIUS = 5
_CLOSING_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _CLOSING_RADIUS + 1,) * 2)

_RING_COUNT = 12
_HARMONIC_COUNT = 12
_SECTOR_COUNT = 64
_MAX_REMAP_SIDE = 32766  # a limit of OpenCV


def describe_shape(shape: Shape, mirror: bool) -> np.ndarray:
    """Return the descriptor ``(features,)`` of ``shape``. With ``mirror``, its mirror image has the same one."""
    outline = shape.outline
    moments = cv2.moments(outline)
    arc_histograms = _count_arc_pairs(outline)
    stretched_histogram = _count_all_pairs(_normalise_aspect_ratio(outline, moments))
    closed_histogram = _count_all_pairs(_close_cuts(outline, moments["m00"]))
    blocks = [arc_histograms, stretched_histogram, closed_histogram]
    if mirror:
        blocks = [block.reshape(-1, _ANGLE_BINS**2) for block in blocks]
        blocks = [block.take(_UPPER_BINS, axis=1) + block.take(_LOWER_BINS, axis=1) for block in blocks]
    blocks.append(_compute_polar_spectrum(shape, moments))
    # After the square root, each block has unit length, and Euclidean distance is Hellinger distance.
    return np.sqrt(np.concatenate([block.ravel() / (float(block.sum()) + 1e-9) for block in blocks], dtype=np.float32))


def _count_arc_pairs(outline: np.ndarray) -> np.ndarray:
    """Return a histogram ``(offsets, lengths, angles, angles)``. Lengths are fractions of the arc's length."""
    lengths, directions, tangents = _measure_chords(outline, _ARC_END_INDICES)
    lengths /= _ARC_OFFSETS
    histograms = np.zeros((len(_ARC_OFFSETS), _ARC_LENGTH_BINS, _ANGLE_BINS, _ANGLE_BINS), np.float32)
    _accumulate_pairs(lengths, directions, tangents, _ARC_END_INDICES, histograms)
    return histograms


def _count_all_pairs(outline: np.ndarray) -> np.ndarray:
    """Return a histogram ``(1, lengths, angles, angles)``. Short chords have narrower length bins."""
    lengths, directions, tangents = _measure_chords(outline, _LAYOUT_END_INDICES)
    lengths = np.sqrt(lengths * (lengths.size / _MAX_CHORD / lengths.sum()))
    histogram = np.zeros((1, _LAYOUT_LENGTH_BINS, _ANGLE_BINS, _ANGLE_BINS), np.float32)
    _accumulate_pairs(lengths, directions, tangents, _LAYOUT_END_INDICES, histogram)
    # The offsets cover half of the outline. The other half has the same pairs with start and end exchanged.
    return histogram + histogram[..., _SUPPLEMENTARY_BINS, _SUPPLEMENTARY_BINS[:, np.newaxis]]


def _measure_chords(outline: np.ndarray, end_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Resample ``outline``, and measure the chords from each point to its ``end_indices`` ``(offsets, points)``.

    Return their lengths in point spacings, their directions, and the directions ``(points,)`` of the tangents.
    """
    points = smooth_outline(outline, end_indices.shape[1]).astype(np.complex64)
    wrapped = np.concatenate([points[-1:], points, points[:1]])
    spacing = np.abs(points - wrapped[:-2]).sum() / len(points)
    chords = points.take(end_indices) - points
    return np.abs(chords) / spacing, np.angle(chords), np.angle(wrapped[2:] - wrapped[:-2])


@jit.compile_kernel
def _accumulate_pairs(
    lengths: np.ndarray, directions: np.ndarray, tangents: np.ndarray, end_indices: np.ndarray, histograms: np.ndarray
) -> None:
    """Add each chord to its 8 nearest bins, by linear interpolation. ``lengths`` are clipped to 1.

    ``histograms`` has one histogram for each row of ``lengths``, or one for all rows.
    """
    last_length_bin = histograms.shape[1] - 1
    for row in range(len(lengths)):
        histogram = histograms[row % len(histograms)]
        for start in range(len(tangents)):
            length = last_length_bin * (lengths[row, start] if lengths[row, start] < 1 else 1)
            length_bin = min(int(length), last_length_bin - 1)
            start_bins = _interpolate_angle(directions[row, start] - tangents[start])
            end_bins = _interpolate_angle(tangents[end_indices[row, start]] - directions[row, start])
            for i in range(2):
                for j in range(2):
                    start_bin, start_weight = start_bins[i]
                    end_bin, end_weight = end_bins[j]
                    weight = start_weight * end_weight
                    histogram[length_bin, start_bin, end_bin] += weight * (length_bin + 1 - length)
                    histogram[length_bin + 1, start_bin, end_bin] += weight * (length - length_bin)


@jit.compile_inline
def _interpolate_angle(angle: float) -> tuple[tuple[np.uint32, float], tuple[np.uint32, float]]:
    """Return the index and the weight of each of the two bins nearest to ``angle``, which is within ±2π."""
    position = (angle / (2 * np.pi) + 2) * _ANGLE_BINS
    lower = np.uint32(position)  # unsigned indices need no test for negative values
    fraction = position - lower
    return (np.uint32(lower % _ANGLE_BINS), 1 - fraction), (np.uint32((lower + 1) % _ANGLE_BINS), fraction)


def _normalise_aspect_ratio(outline: np.ndarray, moments: dict[str, float]) -> np.ndarray:
    """Stretch ``outline`` so that its region has equal variance in all directions (Cholesky whitening)."""
    determinant = moments["mu20"] * moments["mu02"] - moments["mu11"] ** 2
    whitener = np.array([[math.sqrt(abs(determinant)), -moments["mu11"]], [0, moments["mu20"]]])
    return outline @ whitener


def _close_cuts(outline: np.ndarray, area: float) -> np.ndarray:
    """Return ``outline``, rescaled, after filling the concavities that `_CLOSING_DISC` cannot enter."""
    left, top, width, height = cv2.boundingRect(outline)
    scale = _CLOSING_SIDE / max(math.sqrt(area), max(width, height) / 4)  # limits the canvas for thin shapes
    margin = _CLOSING_RADIUS + 2
    canvas = np.zeros((int(height * scale) + 2 * margin, int(width * scale) + 2 * margin), np.uint8)
    cv2.fillPoly(canvas, [np.rint((outline - (left, top)) * scale + margin).astype(np.int32)], 1)
    closed = cv2.morphologyEx(canvas, cv2.MORPH_CLOSE, _CLOSING_DISC)
    contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=cv2.contourArea)[:, 0]


def _create_polar_grid() -> np.ndarray:
    """Return points x + iy in the unit disc, 2 by 2 for each sector and ring."""
    radii = (np.arange(2 * _RING_COUNT) + 0.5) / (2 * _RING_COUNT)
    angles = np.linspace(0, 2 * np.pi, 2 * _SECTOR_COUNT, endpoint=False)
    return np.outer(np.exp(1j * angles), radii).astype(np.complex64)


_POLAR_GRID = _create_polar_grid()


def _compute_polar_spectrum(shape: Shape, moments: dict[str, float]) -> np.ndarray:
    """Return the Fourier magnitudes ``(harmonics, rings)`` of the foreground, within twice its radius of gyration."""
    centroid = complex(moments["m10"], moments["m01"]) / moments["m00"]
    radius = 2 * math.sqrt(abs(moments["mu20"] + moments["mu02"]) / moments["m00"])
    grid = _POLAR_GRID * (radius * shape.scale) + ((centroid + 0.5 + 0.5j) * shape.scale - (0.5 + 0.5j))
    stride = max(shape.mask.shape) // _MAX_REMAP_SIDE + 1
    coordinates = grid.view(np.float32).reshape(*grid.shape, 2) / stride
    samples = cv2.remap(shape.mask[::stride, ::stride], coordinates, None, cv2.INTER_NEAREST)
    rings = cv2.resize(samples.astype(np.float32), (_RING_COUNT, _SECTOR_COUNT), interpolation=cv2.INTER_AREA)
    return np.abs(np.fft.rfft(rings, axis=0)[:_HARMONIC_COUNT])
