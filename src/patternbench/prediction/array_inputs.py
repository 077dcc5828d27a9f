"""The layout, channel order and value range of arrays that are passed for prediction."""

import math
from collections.abc import Sequence

import numpy as np

from patternbench.core import arrays
from patternbench.core.exceptions import InputError
from patternbench.images import decode
from patternbench.images.array_range import infer_array_range

_MAX_CHANNELS = 4


def split_into_images(values: np.ndarray, model_shape: tuple[int, ...], is_item: bool = False) -> np.ndarray:
    """Return a view of ``values`` as a batch ``(n, height, width[, channels])``, or raise `InputError`.

    ``is_item`` says that ``values`` is an element of a list, where three planes are unlikely to be a batch.
    """
    shape = values.shape
    if values.ndim in (1, 2) and shape[-1] == math.prod(model_shape):
        if values.ndim == 2 and shape[0] == shape[1]:
            raise InputError(
                f"images: the shape {shape} is one image or {shape[0]} flattened images. "
                f"Expected {(*shape, 1)} for one image, or {(shape[0], *model_shape)} for a batch"
            )
        return values.reshape(-1, *model_shape)  # (n, pixels) -> (n, height, width[, 3])
    if values.ndim == 2 or (values.ndim == 3 and shape[2] <= _MAX_CHANNELS and shape[1:] != model_shape):
        return values[np.newaxis]
    if values.ndim == 3 and shape[0] == 3 and len(model_shape) == 3:
        return np.moveaxis(values, 0, -1)[np.newaxis]
    if values.ndim == 3 and _is_grey_batch(values, model_shape, is_item):
        return values
    if values.ndim == 4 and shape[3] <= _MAX_CHANNELS:
        return values
    if values.ndim == 4 and shape[1] in (1, 3, 4):
        return np.moveaxis(values, 1, -1)
    raise InputError(
        "images: expected the shape (height, width), (height, width, channels) with 1 to 4 channels, or a batch "
        f"(n, height, width[, channels]); got the unsupported or ambiguous shape {shape}. "
        "Pass one channels-first image as image[None], and several grey images as a list"
    )


def _is_grey_batch(values: np.ndarray, model_shape: tuple[int, ...], is_item: bool) -> bool:
    """Return whether the first axis of the 3-D ``values`` can only be a batch axis."""
    has_model_shape = values.shape[1:] == model_shape
    if len(values) == 3:
        is_replicated_grey = (values == values[0]).all() and (values != values[0, 0, 0]).any()
        return has_model_shape and not is_item and not is_replicated_grey
    if len(values) == 4 and len(model_shape) == 3:
        return False
    return values.shape[1:] == model_shape[:2] or values.shape[:2] != model_shape[:2]  # not (height, width, n)


def convert_to_8_bit(
    image: np.ndarray, model_range: Sequence[float] | None, intensity_range: Sequence[float] | None
) -> np.ndarray:
    """Convert one ``(height, width[, channels])`` image to uint8, from ``intensity_range`` or an inferred range."""
    if image.dtype.kind not in "biuf" or not image.size:
        raise InputError(f"images: expected pixels that are real numbers, got {image.dtype} of shape {image.shape}")
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError("images: expected finite pixel values, got NaN or infinity")
    if image.shape[2:] in ((2,), (4,)):
        colour = convert_to_8_bit(image[..., :-1], model_range, intensity_range)
        alpha = decode.scale_to_uint8(image[..., -1])
        if alpha.max() <= 1 and np.ptp(colour, axis=(0, 1)).any():
            raise InputError("images: expected alpha in the last channel, got a fully transparent image. Remove it")
        return np.dstack([colour, alpha])
    if intensity_range is not None:
        return arrays.convert_to_uint8(image, (float(intensity_range[0]), float(intensity_range[1])))
    return image if image.dtype == np.uint8 else arrays.convert_to_uint8(image, infer_array_range(image, model_range))


def swap_red_and_blue(image: np.ndarray) -> np.ndarray:
    """Convert BGR to RGB, or BGRA to RGBA. A grey image is returned unchanged."""
    return image[..., [2, 1, 0, 3][: image.shape[2]]] if image.shape[2:] in ((3,), (4,)) else image
