"""Sliding-window correlation, computed as matrix products."""

from collections.abc import Iterator

import numpy as np

from patternbench.core import arrays


def warp_prototypes(prototypes: np.ndarray, angle: float, scale: float) -> np.ndarray:
    """Rotate ``prototypes`` by ``angle`` degrees and scale them by ``scale``, about their centre."""
    if (angle, scale) == (0, 1):
        return prototypes
    import cv2

    height, width = prototypes.shape[1:3]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, scale)
    backgrounds = arrays.flat(arrays.estimate_background(prototypes)).tolist()
    warped = [
        cv2.warpAffine(prototype, matrix, (width, height), borderValue=background)
        for prototype, background in zip(prototypes, backgrounds, strict=True)
    ]
    return np.reshape(warped, prototypes.shape)


def iter_correlation_blocks(
    images: np.ndarray, prototypes: np.ndarray, shift: int, normalise: bool
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Yield ``((image slice, prototype slice), scores)``, with scores ``(y shifts, images, x shifts, prototypes)``.

    ``images`` are padded with ``shift`` pixels of their background. A filter bank holds each prototype at
    every x shift, so one product with a band of image rows gives a whole row of the correlation surface.
    """
    height, width, channels = prototypes.shape[1:]
    padded_height = images.shape[1] + 2 * shift
    padded_width = images.shape[2] + 2 * shift
    y_count = padded_height - height + 1
    x_count = padded_width - width + 1
    filters = prototypes
    is_constant = np.zeros(len(prototypes), bool)
    if normalise:
        filters, is_constant = _normalise_prototypes(prototypes)

    for prototype_chunk in arrays.iter_chunks(len(prototypes), x_count * height * padded_width * channels, 2**24):
        filter_count = len(filters[prototype_chunk])
        bank = np.zeros((x_count, filter_count, height, padded_width, channels), np.float32)
        for x in range(x_count):
            bank[x, :, :, x : x + width] = filters[prototype_chunk]
        elements_per_image = max(padded_height * padded_width * channels, y_count * x_count * filter_count)
        for image_chunk in arrays.iter_chunks(len(images), elements_per_image, 2**21):
            padded = _pad_images(images[image_chunk], shift, normalise)
            scores = np.empty((y_count, len(padded), x_count, filter_count), np.float32)
            for y in range(y_count):
                band = arrays.flat(padded[:, y : y + height])  # (images, height · padded_width · channels)
                np.matmul(band, bank.reshape(-1, band.shape[1]).T, out=arrays.flat(scores[y]))
            if normalise:
                norms = _compute_window_norms(padded, height, width).swapaxes(0, 1)  # (y shifts, images, x shifts)
                scores /= np.where(norms > 0, norms, 1)[..., np.newaxis]
                scores[norms == 0] = -np.inf
                scores[..., is_constant[prototype_chunk]] = -np.inf
            yield (image_chunk, prototype_chunk), scores


def _normalise_prototypes(prototypes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``prototypes`` with mean 0 and norm 1, and a mask of the constant ones."""
    vectors = arrays.flat(prototypes).astype(np.float64)
    centred = vectors - vectors.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centred, axis=1)
    is_constant = norms <= 1e-6 * np.linalg.norm(vectors, axis=1)
    normalised = centred / np.where(is_constant, 1, norms)[:, np.newaxis]
    return normalised.reshape(prototypes.shape), is_constant


def _pad_images(images: np.ndarray, shift: int, normalise: bool) -> np.ndarray:
    """Pad ``images`` with ``shift`` pixels of their background, as float32."""
    image_count, height, width, channels = images.shape
    background = arrays.estimate_background(images).astype(np.float32)
    # The coefficient is invariant to an offset, and subtracting one reduces rounding error.
    offset = background.mean(axis=3, keepdims=True) if normalise else np.float32(0)
    padded = np.empty((image_count, height + 2 * shift, width + 2 * shift, channels), np.float32)
    padded[:] = background - offset
    np.subtract(images, offset, out=padded[:, shift : shift + height, shift : shift + width])
    return padded


def _compute_window_norms(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return √Σ (f − f̄)² of each window, ``(images, y shifts, x shifts)``; exactly 0 for a constant window."""
    image_count, row_count, column_count, channels = images.shape

    def build_window_matrix(length: int, window_size: int) -> np.ndarray:
        offsets = np.arange(length) - np.arange(length - window_size + 1)[:, np.newaxis]  # (shifts, length)
        return ((offsets >= 0) & (offsets < window_size)).astype(np.float64)

    def sum_windows(values: np.ndarray) -> np.ndarray:
        column_windows = build_window_matrix(column_count, width).repeat(channels, axis=1)
        row_sums = values.reshape(image_count * row_count, -1) @ column_windows.T
        return build_window_matrix(row_count, height) @ row_sums.reshape(image_count, row_count, -1)

    values = images.astype(np.float64)
    sums = sum_windows(values)
    np.square(values, out=values)
    sums_of_squares = sum_windows(values)
    scatter = sums_of_squares - sums**2 / (height * width * channels)
    return np.sqrt(np.where(scatter > 1e-10 * sums_of_squares, scatter, 0)).astype(np.float32)
