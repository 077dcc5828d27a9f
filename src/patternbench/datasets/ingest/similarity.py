"""Descriptors that propose near-duplicates, and the pairwise tests that verify them.

Intensities are compared on a logarithmic scale, where a change of exposure is an offset that the filters remove.
"""

from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np
from scipy import fft

_SIDE = 64  # of the images that `compute_aligned_distance` compares
_MARGIN = 6  # ignored on each side, since copies are cropped differently
_COARSE_SIDE = 32  # of the images that `estimate_shifts` compares
_MAX_COARSE_SHIFT = 4
_FLAT_FRACTION = 0.3  # an image is mostly flat if this much of its coarse texture is zero
_BATCH_SIZE = 256
_LOG_INTENSITY = np.log(np.arange(256, dtype=np.float32) + 16)  # the offset limits the noise in dark regions

_MIN_PIXEL_CORRELATION = 0.995
_MIN_COARSE_CORRELATION = 0.35
_MIN_FLAT_COARSE_CORRELATION = 0.8  # for two mostly flat images, which nearly always exceed the lower threshold
_MIN_TEXTURE_CORRELATION = 0.35
_COVERAGES = (0.2, 0.5, 0.7, 0.8)
_GRADIENT_TOLERANCES = (0.003, 0.025, 0.2, 0.25)  # the largest 1 - correlation at each of _COVERAGES


def convert_to_grey(images: np.ndarray, max_side: int = _SIDE) -> np.ndarray:
    """Return uint8 ``images`` ``(n, height, width[, channels])`` as squares ``(n, side, side)``, without colour."""
    side = min(max_side, max(images.shape[1:3]))
    if images.shape[1:] == (side, side):
        return images
    squares = np.empty((len(images), side, side), np.uint8)
    for index, image in enumerate(images):
        resized = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        squares[index] = resized if resized.ndim == 2 else cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)
    return squares


def compute_layout_descriptors(images: np.ndarray) -> np.ndarray:
    """Return unit vectors ``(n, 64)`` of each image's lowest DCT coefficients."""
    frequencies = np.arange(8)
    basis = np.cos(np.pi * np.outer(frequencies, _get_pixel_centres(images))) * _create_window(images)
    weights = np.hypot(frequencies[:, np.newaxis], frequencies)
    return _map_batches(lambda batch: _normalise(basis @ _centre_intensities(batch) @ basis.T * weights), images)


def compute_spectrum_descriptors(images: np.ndarray) -> np.ndarray:
    """Return unit vectors ``(n, 66)`` of each image's lowest Fourier magnitudes, which a shift hardly changes."""
    frequencies = np.arange(-5, 6)
    basis = np.exp(2j * np.pi * np.outer(frequencies, _get_pixel_centres(images))) * _create_window(images)
    basis = basis.astype(np.complex64)
    weights = np.hypot(frequencies[5:, np.newaxis], frequencies) ** 1.3

    def describe_batch(batch: np.ndarray) -> np.ndarray:
        magnitudes = np.abs(basis[5:] @ _centre_intensities(batch) @ basis.T)
        roots = np.sqrt(magnitudes * weights)
        return _normalise(roots - roots.mean(axis=(1, 2), keepdims=True))

    return _map_batches(describe_batch, images)


def compute_pixel_distances(images: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the correlation distance of each of ``pairs`` ``(2, m)``, scaled to be below 1 for near-duplicates."""

    def correlate_batch(batch: np.ndarray) -> np.ndarray:
        pixels = images[batch.ravel()].astype(np.float32)
        vectors = _normalise(pixels - pixels.mean(axis=(1, 2), keepdims=True))
        return np.vecdot(vectors[::2], vectors[1::2])

    return (1 - _map_batches(correlate_batch, pairs.T)) / (1 - _MIN_PIXEL_CORRELATION)


def compute_coarse_textures(images: np.ndarray) -> np.ndarray:
    """Return the int8 input ``(n, 32, 32)`` of `estimate_shifts`."""
    textures = np.empty((len(images), _COARSE_SIDE, _COARSE_SIDE), np.int8)
    window = np.sqrt(np.outer(_create_window(textures), _create_window(textures)))
    for index, image in enumerate(images):
        resized = cv2.resize(image, (_COARSE_SIDE, _COARSE_SIDE), interpolation=cv2.INTER_AREA)
        texture = _extract_texture(cv2.LUT(resized, _LOG_INTENSITY), 7)
        textures[index] = 18 * texture * window  # a texture value is at most 7
    return textures


def estimate_shifts(textures: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the shift ``(x, y)`` that best aligns each of ``pairs`` ``(2, m)``, or NaN if none aligns the textures."""
    offsets = np.arange(-_MAX_COARSE_SHIFT, _MAX_COARSE_SHIFT + 1)

    def align_batch(batch: np.ndarray) -> np.ndarray:
        unique, inverse = np.unique(batch, return_inverse=True)
        spectra = fft.rfft2(_normalise(textures[unique]).reshape(-1, _COARSE_SIDE, _COARSE_SIDE))
        surfaces = fft.irfft2(spectra[inverse[:, 0]].conj() * spectra[inverse[:, 1]])
        correlations = surfaces[:, offsets[:, np.newaxis], offsets].reshape(len(batch), len(offsets) ** 2)
        rows, columns = np.divmod(correlations.argmax(axis=1), len(offsets))
        shifts = np.column_stack([offsets[columns], offsets[rows]]) * (_SIDE / _COARSE_SIDE)
        is_flat = np.mean(textures[unique] == 0, axis=(1, 2)) > _FLAT_FRACTION
        thresholds = np.where(is_flat[inverse].all(axis=1), _MIN_FLAT_COARSE_CORRELATION, _MIN_COARSE_CORRELATION)
        shifts[correlations.max(axis=1) < thresholds] = np.nan
        return shifts

    return _map_batches(align_batch, pairs.T)


def compute_aligned_distance(first: np.ndarray, second: np.ndarray, shift: np.ndarray) -> float:
    """Return the distance of two images after alignment, scaled to be below 1 for near-duplicates.

    The gradient directions must agree, which separates similar objects on different backgrounds. So must the fine
    texture, which separates different surfaces under the same lighting. ``shift`` is from `estimate_shifts`.
    """
    template = _extract_features(first)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    features = _extract_features(second)
    warp = np.column_stack([np.eye(2), shift + _MARGIN]).astype(np.float32)
    distance = _compare_features(template, features, warp)
    if distance >= 1:
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.003)
        with suppress(cv2.error):  # raised if the alignment diverges
            cv2.findTransformECC(template[..., 0], features[..., 0], warp, cv2.MOTION_AFFINE, criteria)
            distance = _compare_features(template, features, warp)
    return distance


def _compare_features(template: np.ndarray, features: np.ndarray, warp: np.ndarray) -> float:
    aligned = cv2.warpAffine(features, warp, template.shape[:2], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    products = np.array(cv2.mean(template * aligned))
    template_energy = np.array(cv2.mean(template * template)) + 1e-9
    aligned_energy = np.array(cv2.mean(aligned * aligned)) + 1e-9
    if products[0] < _MIN_TEXTURE_CORRELATION * np.sqrt(template_energy[0] * aligned_energy[0]):
        return np.inf
    # Approximately the fraction of the area that is not flat. Mostly flat images, such as silhouettes, often match
    # by chance, so their tolerance is smaller.
    coverage = np.sqrt(template_energy[1:].sum() * aligned_energy[1:].sum())
    tolerance = np.interp(coverage, _COVERAGES, _GRADIENT_TOLERANCES)
    return float((1 - products[1:].sum() / coverage) / tolerance)


def _extract_features(image: np.ndarray) -> np.ndarray:
    """Return ``(64, 64, 3)``: the texture, and the x and y of the gradient direction, which is zero where flat."""
    intensities = cv2.resize(cv2.LUT(image, _LOG_INTENSITY), (_SIDE, _SIDE))
    smoothed = cv2.GaussianBlur(intensities, (5, 5), 1)
    x = cv2.Sobel(smoothed, cv2.CV_32F, 1, 0, ksize=1)
    y = cv2.Sobel(smoothed, cv2.CV_32F, 0, 1, ksize=1)
    magnitudes = np.sqrt(x * x + y * y + 0.01**2)
    return cv2.merge([_extract_texture(smoothed, 9), x / magnitudes, y / magnitudes])


def _extract_texture(intensities: np.ndarray, length: int) -> np.ndarray:
    """Remove what is constant over ``length`` pixels along either axis (lighting, stripes), and equalise contrast."""
    detail = intensities - cv2.blur(intensities, (1, length))
    detail -= cv2.blur(detail, (length, 1))
    return detail / np.sqrt(cv2.blur(detail * detail, (7, 7)) + 0.002**2)


def _get_pixel_centres(images: np.ndarray) -> np.ndarray:
    return (np.arange(images.shape[1], dtype=np.float32) + 0.5) / images.shape[1]


def _create_window(images: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * _get_pixel_centres(images))


def _centre_intensities(images: np.ndarray) -> np.ndarray:
    """Return log intensities whose windowed mean is zero."""
    intensities = _LOG_INTENSITY.take(images)
    window = _create_window(images)
    means = intensities @ window @ window / window.sum() ** 2
    return intensities - means[:, np.newaxis, np.newaxis]


def _normalise(images: np.ndarray) -> np.ndarray:
    vectors = images.reshape(len(images), images.shape[1] * images.shape[2]).astype(np.float32)
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-6)[:, np.newaxis]


def _map_batches(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    first = function(rows[:_BATCH_SIZE])
    results = np.empty((len(rows), *first.shape[1:]), np.float32)
    results[:_BATCH_SIZE] = first
    for start in range(_BATCH_SIZE, len(rows), _BATCH_SIZE):
        results[start : start + _BATCH_SIZE] = function(rows[start : start + _BATCH_SIZE])
    return results
