"""Resizing and padding of an image to a data set's sample shape."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from patternbench.core import arrays


def scale_shape(shape: Sequence[int], side: int) -> tuple[int, ...]:
    """Return ``(height, width[, 3])`` scaled so that its longer side is ``side``."""
    scaled = np.maximum(1, np.rint(side * np.array(shape[:2]) / max(shape[:2])))
    return (*scaled.astype(int).tolist(), *shape[2:])


def fit_to_shape(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Resize ``image`` to fit ``(height, width[, 3])`` at its aspect ratio, and pad it with its background colour."""
    mode, (height, width) = "RGB" if len(shape) == 3 else "L", shape[:2]
    image = image if image.mode == mode else image.convert(mode)
    if image.size == (width, height):
        return np.asarray(image)
    scale = min(width / image.width, height / image.height)
    scaled_width, scaled_height = (max(1, round(side * scale)) for side in image.size)
    pixels = np.asarray(image.resize((scaled_width, scaled_height), Image.Resampling.BILINEAR, reducing_gap=3))
    if pixels.shape == shape:
        return pixels
    # The corners have the same weight as the whole border, most of which a tightly cropped shape may cover.
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]].repeat((scaled_width + scaled_height) // 2 + 1, axis=0)
    canvas = np.empty(shape, np.uint8)
    canvas[:] = np.median(np.concatenate([arrays.get_border_pixels(pixels[np.newaxis])[0], corners]), axis=0)
    top, left = (height - scaled_height) // 2, (width - scaled_width) // 2
    canvas[top : top + scaled_height, left : left + scaled_width] = pixels
    return canvas
