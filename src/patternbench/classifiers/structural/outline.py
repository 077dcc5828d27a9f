"""Segmentation of an image's largest shape, and resampling of its outline."""

from typing import NamedTuple

import cv2
import numpy as np

from patternbench.core import arrays
from patternbench.kernels import jit

_MIN_SIDE = 256  # smaller images are enlarged, for a smooth outline
_MAX_SIDE = 768  # larger images are reduced, for speed
_MIN_SEPARABILITY = 0.68  # Otsu's threshold explains 64% of the variance of Gaussian noise
_MAX_LINE_WIDTH = 2.5  # in pixels, of the bounding box of a rasterised straight line


class Shape(NamedTuple):
    """The ``outline`` of a shape, in image coordinates, and the foreground ``mask`` at ``scale`` times that size."""

    outline: np.ndarray
    mask: np.ndarray
    scale: float


def extract_outline(image: np.ndarray, threshold: int | None) -> np.ndarray | None:
    """Return the x, y coordinates ``(points, 2)`` of the outline that `extract_shape` finds, or None."""
    shape = extract_shape(image, threshold)
    return None if shape is None else shape.outline


def extract_shape(image: np.ndarray, threshold: int | None) -> Shape | None:
    """Return the largest shape in ``image``, or None.

    Pixels above ``threshold`` are foreground. If it is None, Otsu's method splits the pixels into two
    classes, and the foreground is the class that covers less of the border and corners.
    """
    luma = _compute_luma(arrays.convert_to_uint8(image))
    scale = 1.0
    if threshold is None:
        scale = min(max(*luma.shape, _MIN_SIDE), _MAX_SIDE) / max(luma.shape)
        mask = _segment_foreground(luma, scale)
    else:
        mask = (luma > threshold).view(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) == 0 or mask.all():
        return None
    points = ((largest[:, 0] + 0.5) / scale - 0.5).astype(np.float32)
    is_enlarged_and_thin = scale > 1 and min(cv2.minAreaRect(points)[1]) < _MAX_LINE_WIDTH
    if is_enlarged_and_thin and not _has_area(_segment_foreground(luma, 1.0)):
        return None  # a point or a line, to which only the enlargement gave an area
    return Shape(points, mask, scale)


def _compute_luma(image: np.ndarray) -> np.ndarray:
    if image.shape[2:] == (3,):
        red, green, blue = cv2.split(image)
        if np.array_equal(red, green) and np.array_equal(red, blue):  # silhouettes are often stored as RGB
            return red
    return arrays.convert_to_grey(image[np.newaxis])[0]


def _has_area(mask: np.ndarray) -> bool:
    """Return whether a shape in ``mask`` is more than one pixel thick."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return any(map(cv2.contourArea, contours))


def _segment_foreground(luma: np.ndarray, scale: float) -> np.ndarray:
    """Return the foreground mask of ``luma`` resized by ``scale``; all 0 if the image is only noise."""
    # Blur only noisy images, in which many adjacent pixels differ: blurring would erase thin structures.
    differences = cv2.absdiff(luma[:, 1:], luma[:, :-1]) if luma.shape[1] > 1 else luma
    is_noisy = np.count_nonzero(differences > 4) > differences.size / 4
    if is_noisy:
        luma = cv2.GaussianBlur(luma, (0, 0), min(0.6 + float(differences.mean()) / 30, 2.5))
    if scale != 1:
        size = np.maximum(1, np.rint(np.array(luma.shape[::-1]) * scale)).astype(int).tolist()
        luma = cv2.resize(luma, size, interpolation=cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA)
    _, mask = cv2.threshold(luma, 0, 1, cv2.THRESH_OTSU)

    mean, deviation = (statistic.item() for statistic in cv2.meanStdDev(luma))
    if (is_noisy or deviation < 4) and _compute_split_variance(luma, mask, mean) <= _MIN_SEPARABILITY * deviation**2:
        return np.zeros_like(mask)
    corners = mask[[0, 0, -1, -1], [0, -1, 0, -1]]
    is_background_dark = arrays.get_border_pixels(mask[np.newaxis]).mean() + corners.mean() <= 1
    return mask if is_background_dark else 1 - mask


def _compute_split_variance(luma: np.ndarray, mask: np.ndarray, mean: float) -> float:
    """Return the between-class variance of ``luma``, which has ``mean``, for the two classes of ``mask``."""
    bright_fraction = cv2.countNonZero(mask) / mask.size
    return bright_fraction * (cv2.mean(luma, mask)[0] - mean) ** 2 / max(1 - bright_fraction, 1e-9)


def smooth_outline(points: np.ndarray, point_count: int) -> np.ndarray:
    """Return ``point_count`` evenly spaced points x + iy on the low-pass filtered outline ``points``.

    The filter removes pixel aliasing, which lengthens slanted edges by up to 8%.
    """
    oversampled = np.empty(4 * point_count, complex)
    _resample_outline(np.ascontiguousarray(points, float).view(complex).ravel(), oversampled)
    wrapped = np.concatenate([oversampled[-2:], oversampled, oversampled[:2]])
    filtered = (wrapped[:-4] + 2 * (wrapped[1:-3] + wrapped[2:-2] + wrapped[3:-1]) + wrapped[4:]) * 0.125
    resampled = np.empty(point_count, complex)
    _resample_outline(filtered, resampled)
    return resampled


@jit.compile_kernel
def _resample_outline(points: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with evenly spaced points on the closed outline ``points``, both x + iy."""
    perimeter = 0.0
    for index in range(len(points)):
        perimeter += _measure_length(points[index] - points[index - 1])
    spacing = perimeter / len(out)
    out[:] = points[0]
    count = 1
    arc_length = 0.0
    for index, start in enumerate(points):
        edge = points[index + 1 - len(points)] - start  # the negative index wraps around
        edge_length = _measure_length(edge)
        while count < len(out) and count * spacing < arc_length + edge_length:
            out[count] = start + edge * ((count * spacing - arc_length) / edge_length)
            count += 1
        arc_length += edge_length


@jit.compile_inline
def _measure_length(vector: complex) -> float:
    return np.sqrt(vector.real**2 + vector.imag**2)  # faster than abs, which guards against overflow
