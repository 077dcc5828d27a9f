"""Conversion of a file, a Pillow image or an array to an upright 8-bit grey or RGB image."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageStat, TiffImagePlugin

from patternbench.core import arrays
from patternbench.core.exceptions import InputError
from patternbench.images.array_range import infer_array_range
from patternbench.images.opening import ImageSource, count_tiff_pages, decode_with_opencv, open_image

_GREY_MODES = ("1", "L", "LA", "La", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageHeader(NamedTuple):
    """The properties of an image file. ``height`` and ``width`` are those after its orientation is applied."""

    height: int
    width: int
    is_colour_mode: bool
    is_8_bit: bool
    """False if an intensity range applies to the file."""
    format: str
    """Pillow's name for the format."""
    page_count: int
    """The number of pages or animation frames."""


def read_header(source: ImageSource) -> ImageHeader:
    """Read the properties of ``source``, without decoding its pixels if Pillow supports its sample type."""
    with open_image(source) as image:
        if isinstance(image, np.ndarray):
            height, width = image.shape[:2]
            return ImageHeader(
                height, width, image.ndim == 3, image.dtype == np.uint8, "TIFF", count_tiff_pages(source)
            )
        is_transposed = image.format != "TIFF" and _get_orientation(image) >= 5  # a TIFF's size is already upright
        height, width = image.size if is_transposed else image.size[::-1]
        is_colour_mode = image.mode not in _GREY_MODES
        is_8_bit = not (image.mode.startswith(("I", "F")) or _is_rescaled_by_pillow(image))
        page_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        return ImageHeader(height, width, is_colour_mode, is_8_bit, str(image.format), page_count)


def read_image(
    source: ImageSource, side: int, colour: bool, intensity_range: Sequence[float] | None = None
) -> Image.Image:
    """Decode the first page of ``source`` and apply `normalise_image`.

    A JPEG is decoded at the smallest DCT scale whose longer side is at least ``side``, and as grey unless ``colour``.
    """
    with open_image(source) as image:
        if isinstance(image, np.ndarray):
            return convert_array_to_image(_scale_channels(image, intensity_range))
        if image.format in ("JPEG", "MPO"):
            width, height = (math.ceil(length * side / max(image.size)) for length in image.size)
            image.draft(None if colour else "L", (width, height))
        return normalise_image(image, intensity_range)


def measure_value_range(source: ImageSource) -> tuple[float, float, bool]:
    """Return the minimum and maximum stored value of ``source``, without alpha, and whether they are integers."""
    with open_image(source) as image:
        if isinstance(image, np.ndarray):
            values = image
        elif _is_rescaled_by_pillow(image):
            values = _read_stored_values(image)
        else:
            values = np.asarray(image if image.mode.startswith(("I", "F")) else normalise_image(image))
        return *_compute_extrema(np.atleast_3d(values)[..., :3]), values.dtype.kind != "f"


def normalise_image(image: Image.Image, intensity_range: Sequence[float] | None = None) -> Image.Image:
    """Return ``image`` upright, opaque and in mode L or RGB. `scale_to_uint8` describes ``intensity_range``."""
    stored_values = _read_stored_values(image) if intensity_range and _is_rescaled_by_pillow(image) else None
    if stored_values is None or image.format == "PNG":  # a PNG's EXIF chunk may follow its pixels
        image.load()  # also applies and removes the orientation of a TIFF
    orientation = 1 if image.format == "TIFF" else _get_orientation(image)

    if stored_values is not None:
        image = Image.fromarray(_scale_channels(stored_values, intensity_range))
    elif image.mode.startswith(("I", "F")):
        image = _scale_grey_image(image, intensity_range)
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        image = _flatten_alpha(image.convert("RGBA"))
    if image.mode != mode:
        image = image.convert(mode)
    if orientation != 1:
        image = image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
        image.info = {}  # so that the orientation cannot be applied twice
    return image


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF or XMP orientation, from 1 to 8; 1 if it is absent or invalid."""
    if not image.info:
        return 1
    try:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # the PNG override decodes the pixels
    except SyntaxError, ValueError, struct.error:
        return 1
    return int(orientation) if orientation in _TRANSPOSE_BY_ORIENTATION else 1


def _is_rescaled_by_pillow(image: Image.Image) -> bool:
    """Return whether ``image`` is not yet decoded and has more than 8 bits per sample that Pillow would alter.

    Pillow keeps only the high byte of 16-bit colour, and stretches a PGM or PPM by its declared maximum.
    """
    if not isinstance(image, ImageFile.ImageFile) or not image.tile or image.fp is None:
        return False
    decoder_arguments = image.tile[0].args
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.mode in ("RGB", "RGBA") and 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    if image.format == "PPM" and isinstance(decoder_arguments, tuple):
        declared_maximum = decoder_arguments[-1]
        return isinstance(declared_maximum, int) and declared_maximum > 255
    return image.format == "PNG" and decoder_arguments in ("RGB;16B", "RGBA;16B", "LA;16B")


def _read_stored_values(image: Image.Image) -> np.ndarray:
    assert isinstance(image, ImageFile.ImageFile) and image.fp is not None
    return decode_with_opencv(image.fp)


def _scale_channels(values: np.ndarray, intensity_range: Sequence[float] | None) -> np.ndarray:
    """Apply `scale_to_uint8` to one image. An alpha channel is independent of ``intensity_range``."""
    if values.shape[2:] != (4,):
        return scale_to_uint8(values, intensity_range)
    return np.dstack([scale_to_uint8(values[..., :3], intensity_range), scale_to_uint8(values[..., 3])])


def _scale_grey_image(image: Image.Image, intensity_range: Sequence[float] | None) -> Image.Image:
    """Convert an integer or float image to mode L, or to LA if it has a transparent value."""
    values = np.asarray(image)
    is_16_bit = image.mode != "F" and values.min() >= 0 and values.max() < 2**16
    scaled = Image.fromarray(scale_to_uint8(values.astype(np.uint16) if is_16_bit else values, intensity_range))
    if (transparent_value := image.info.get("transparency")) is not None:
        scaled.putalpha(Image.fromarray(values != transparent_value).convert("L"))
    return scaled


def _flatten_alpha(image: Image.Image) -> Image.Image:
    """Composite the RGBA ``image`` on white, or on black if its visible pixels are nearly white."""
    alpha = image.getchannel("A")
    visible = ImageStat.Stat(image.convert("L"), alpha)
    background = Image.new("RGB", image.size, "black" if visible.sum[0] > 200 * visible.count[0] else "white")
    background.paste(image, mask=alpha)
    return background


def scale_to_uint8(values: np.ndarray, intensity_range: Sequence[float] | None = None) -> np.ndarray:
    """Map ``intensity_range``, ``[black, white]``, linearly to 0..255 with clipping. uint8 is returned unchanged.

    Without a range, and for booleans, `infer_array_range` chooses one. If it finds ``values`` ambiguous, the first
    conventional range that contains them is used, or else their minimum and maximum.
    """
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"pixels must be numbers, not {values.dtype} of shape {values.shape}")
    minimum, maximum = _compute_extrema(values)
    if intensity_range and values.dtype != bool:
        return arrays.convert_to_uint8(values, (intensity_range[0], intensity_range[1]))
    with suppress(InputError):
        return arrays.convert_to_uint8(values, infer_array_range(values))
    candidates = [(0, 65535)] if values.dtype == np.uint16 else [(0, 1), (-1, 1), (0, 255), (0, 65535)]
    containing = ((black, white) for black, white in candidates if black <= minimum + 1e-3 and maximum - 1e-3 <= white)
    return arrays.convert_to_uint8(values, next(containing, (minimum, maximum)))


def _compute_extrema(values: np.ndarray) -> tuple[float, float]:
    minimum, maximum = float(values.min()), float(values.max())
    if not math.isfinite(minimum + maximum):
        raise InputError("the pixels hold NaN or infinity")
    return minimum, maximum


def convert_array_to_image(pixels: np.ndarray) -> Image.Image:
    """Convert uint8 ``pixels`` of shape ``(height, width[, channels])`` to an opaque image of mode L or RGB."""
    if pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,) or not pixels.size:
        raise InputError(f"an image is (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}")
    return normalise_image(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
