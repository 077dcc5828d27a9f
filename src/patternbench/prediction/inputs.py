"""Conversion of paths, encoded images, Pillow images and arrays to a model's input format."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from patternbench.core import arrays
from patternbench.core.exceptions import InputError, OptionError, require_choice
from patternbench.datasets.split import DatasetMetadata
from patternbench.images import decode, discover
from patternbench.images.resize import fit_to_shape
from patternbench.prediction import array_inputs

type Source = str | io.BytesIO | Image.Image | np.ndarray
type Sample = np.ndarray | InputError | None
"""A model input, the error that made its source unusable, or None for a blank page."""
_PHOTO_SIDE = 480  # the longest side, in pixels, that handwriting extraction needs
_MAX_OVERSHOOT = 1.5  # relative to a model's white; an image with a higher maximum is in 0..255


@dataclass(frozen=True)
class InputPreparer:
    """A callable that converts one source to a sample of the given ``shape``, like those of the training set.

    ``channel_order`` and ``intensity_range`` describe the sources that are arrays, as for `Predictor.predict`.
    """

    shape: tuple[int, ...]
    metadata: DatasetMetadata
    channel_order: str = "rgb"
    intensity_range: Sequence[float] | None = None

    def __post_init__(self) -> None:
        require_choice(self.channel_order, ("rgb", "bgr"), "channel order", "channel_order")
        if self.intensity_range is None:
            return
        limits = np.asarray(self.intensity_range)
        if limits.shape != (2,) or limits.dtype.kind not in "iuf" or not -np.inf < limits[0] < limits[1] < np.inf:
            raise OptionError("intensity_range", f"got {limits}; expected (black, white) with black < white")

    def iter_sources(self, inputs: Any, is_item: bool = False) -> Iterator[Source]:
        """Yield each image of ``inputs``, which `Predictor.predict` describes. ``is_item`` is set in an iterable."""
        if isinstance(inputs, str | os.PathLike):
            yield from list_input_files(str(os.fsdecode(inputs)))
        elif isinstance(inputs, Image.Image):
            yield inputs
        elif isinstance(inputs, bytes | bytearray | memoryview):
            yield io.BytesIO(inputs)
        elif hasattr(inputs, "read"):
            yield _read_file_object(inputs)
        elif len(self.shape) == 1:
            yield from np.atleast_2d(inputs)
        elif (values := _convert_to_array(inputs)) is None:
            for item in inputs:
                yield from self.iter_sources(item, is_item=True)
        elif values.dtype.kind in "SUT":
            yield from self.iter_sources(map(os.fsdecode, values.ravel().tolist()))
        elif values.dtype == object:
            yield from self.iter_sources(values.tolist())
        else:
            yield from array_inputs.split_into_images(values, self.shape, is_item)

    def open_image(self, source: Source) -> Image.Image:
        """Decode ``source`` to an upright 8-bit image, using the model's intensity range."""
        model_range = self.metadata.intensity_range
        if isinstance(source, str | io.BytesIO):
            side = _PHOTO_SIDE if self.metadata.handwriting else max(self.shape[:2])
            return decode.read_image(source, side, len(self.shape) == 3, model_range)
        if isinstance(source, np.ndarray):
            pixels = array_inputs.convert_to_8_bit(source, model_range, self.intensity_range)
            is_bgr = self.channel_order == "bgr"
            return decode.convert_array_to_image(array_inputs.swap_red_and_blue(pixels) if is_bgr else pixels)
        if source.mode.startswith(("I", "F")) and not source.format and not source.info:  # made from an array
            return self.open_image(np.asarray(source))
        return decode.normalise_image(source, model_range)

    def __call__(self, source: Source) -> Sample:
        if len(self.shape) == 1:
            if isinstance(source, np.ndarray):
                return source
            return InputError(f"expected a vector of {self.shape[0]} features for this model, got the image {source}")
        try:
            image = self.open_image(source)
        except InputError as error:
            return error
        if not self.metadata.handwriting:
            return fit_to_shape(image, self.shape)

        photo = np.asarray(image if image.mode == "L" else image.convert("L"))
        if photo.shape == self.shape and _is_bright_on_black(photo):  # already in the training layout
            if self.metadata.white == 255 or photo.max() <= _MAX_OVERSHOOT * self.metadata.white:
                return photo.clip(max=self.metadata.white)
            return arrays.round_to_dtype(photo * (self.metadata.white / 255), photo.dtype)
        from patternbench.prediction.handwriting import clean_handwriting  # imports OpenCV

        return clean_handwriting(photo, self.metadata.handwriting, _PHOTO_SIDE)


def _read_file_object(file: Any) -> io.BytesIO:
    """Read the whole of the binary ``file`` into a buffer with the same name."""
    if isinstance(file, io.TextIOBase):
        raise InputError("images: expected a file object in binary mode ('rb'), got one in text mode")
    if isinstance(file, io.IOBase) and file.seekable():
        file.seek(0)
    buffer = io.BytesIO(file.read())
    buffer.name = getattr(file, "name", "the image")
    return buffer


def _convert_to_array(inputs: Any) -> np.ndarray | None:
    """Convert an array-like object or nested lists of numbers. Return None for any other iterable."""
    if hasattr(inputs, "__array__"):
        try:
            return np.asarray(inputs)
        except (TypeError, RuntimeError) as error:  # such as a tensor on a GPU
            raise InputError(f"images: cannot convert {type(inputs).__name__} to an array: {error}") from None
    if not isinstance(inputs, Iterable):
        raise InputError(
            f"images: expected paths, bytes, file objects, Pillow images or arrays, got {type(inputs).__name__}"
        )
    first_element = inputs
    while isinstance(first_element, list | tuple) and first_element:
        first_element = first_element[0]
    if not isinstance(first_element, Number | np.bool):
        return None
    try:
        values = np.asarray(inputs)
    except ValueError:  # images of different sizes
        return None
    return values if values.dtype.kind in "biufc" else None


def _is_bright_on_black(image: np.ndarray) -> bool:
    """Return whether ``image`` has a foreground under 80% of its area, and side columns at least half zero."""
    edges = image[:, :: image.shape[1] - 1]
    return bool(0 < np.count_nonzero(image) < 0.8 * image.size and np.count_nonzero(edges) <= len(image))


def list_input_files(path: str) -> Iterator[str]:
    """Yield the image files under the directory ``path``, or ``path`` itself if it is not a directory."""
    if not Path(path).is_dir():
        yield path
        return
    files, _, links = discover.list_files(Path(path))
    images = [file for file in files if file.lower().endswith(discover.SUFFIXES + discover.UNREAD_SUFFIXES)]
    # A directory without images, or a symbolic link to a directory, is yielded so that it is reported as unreadable.
    prefix = path if path.endswith(("/", os.sep)) else path + os.sep
    yield from [prefix + file.replace("/", os.sep) for file in images + links] or [path]
