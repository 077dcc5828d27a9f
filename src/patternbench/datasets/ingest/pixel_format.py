"""Choosing the one shape and intensity range in which a data set's images are stored."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from patternbench.core import arrays
from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets.idx import MAX_BYTES
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.shards import find_largest_side
from patternbench.images import decode
from patternbench.images.intensity import choose_intensity_range
from patternbench.images.resize import fit_to_shape, scale_shape
from patternbench.utils.progress import track_progress

MAX_DEFAULT_SIDE = 1024
_STANDARD_SIDES = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 640, 768, MAX_DEFAULT_SIDE)
_STANDARD_ASPECT_RATIOS = (1, 4 / 3, 3 / 2, 2, 3, 4, 6, 8)


@dataclass(frozen=True)
class PixelFormat:
    """How the images are stored. A field is None until it is known."""

    size: list[int] | None = None
    """``[height, width]``."""
    colour: bool | None = None
    intensity_range: list[float] | None = None
    """None while all images are 8-bit."""

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.size is not None
        return (*self.size, 3) if self.colour else tuple(self.size)


def choose_file_format(
    settings: IngestSettings, known: PixelFormat, paths: list[str], new_paths: list[str]
) -> PixelFormat:
    """Complete ``known`` from the image files at ``paths``. Only ``new_paths`` can introduce an intensity range."""
    size, colour, intensity_range = known.size, known.colour, known.intensity_range
    if size is None or colour is None:
        inspected = paths
    else:  # a JPEG is always 8-bit
        inspected = [path for path in new_paths if not (intensity_range or path.lower().endswith((".jpg", ".jpeg")))]
    headers = dict(_map_readable(decode.read_header, inspected))
    if size is None and not headers:
        return PixelFormat([1, 1], False)  # decoding reports each file's error

    if intensity_range is None:
        deep_paths = [path for path, header in headers.items() if not header.is_8_bit]
        if ranges := [value_range for _, value_range in _map_readable(decode.measure_value_range, deep_paths)]:
            minima, maxima, are_integers = zip(*ranges, strict=True)
            intensity_range = choose_intensity_range(min(minima), max(maxima), all(are_integers))
    if colour is None:
        colour_paths = [path for path, header in headers.items() if header.is_colour_mode]
        images = _map_readable(lambda path: decode.read_image(path, 64, True, intensity_range), colour_paths)
        colour = any(_has_colour(np.asarray(image)[np.newaxis]) for _, image in images)
    if size is None:
        size = _choose_size(np.array([(header.height, header.width) for header in headers.values()]), settings.size)
    result = PixelFormat(size, colour, intensity_range)
    # Stored images need not fit in memory at once, because experiments read them at the size that they need.
    if max(size) > MAX_DEFAULT_SIDE:
        _require_size_within_limit(len(paths), result.shape, MAX_DEFAULT_SIDE)
    return result


def convert_array(settings: IngestSettings, known: PixelFormat, pixels: np.ndarray) -> tuple[PixelFormat, np.ndarray]:
    """Complete ``known`` from the images ``(n, height, width[, channels])``, and convert them to that format."""
    intensity_range = known.intensity_range
    if intensity_range is None and pixels.dtype.kind in "iuf" and pixels.dtype != np.uint8:
        intensity_range = choose_intensity_range(float(pixels.min()), float(pixels.max()), pixels.dtype.kind != "f")
        if intensity_range == [0, 255] and pixels.dtype.kind == "i":  # 8-bit values in NumPy's default type
            pixels = pixels.astype(np.uint8)
            intensity_range = None
    pixels = decode.scale_to_uint8(pixels, intensity_range)
    if pixels.shape[3:] not in ((), (3,)):
        pixels = np.array([np.asarray(decode.convert_array_to_image(image)) for image in pixels])
    size = known.size or list(scale_shape(pixels.shape[1:3], int(np.max(settings.size or pixels.shape[1:3]))))
    result = PixelFormat(size, _has_colour(pixels) if known.colour is None else known.colour, intensity_range)
    _require_size_within_limit(len(pixels), result.shape, 0)
    if not result.colour:
        pixels = arrays.convert_to_grey(pixels)
    if pixels.shape[1:] != result.shape:
        pixels = arrays.map_in_chunks(
            lambda chunk: np.array([fit_to_shape(Image.fromarray(image), result.shape) for image in chunk]), pixels
        )
    return result, pixels


def _map_readable[T](read: Callable[[str], T], paths: Sequence[str]) -> Iterator[tuple[str, T]]:
    for path in track_progress(paths, "measuring"):
        with suppress(InputError):
            yield path, read(path)


def _has_colour(pixels: np.ndarray) -> bool:
    chunks = arrays.iter_chunks(len(pixels), pixels[0].size)
    return pixels.ndim == 4 and any((pixels[chunk] != pixels[chunk, ..., :1]).any() for chunk in chunks)


def _choose_size(sizes: np.ndarray, longer_side: int | list[int] | None) -> list[int]:
    """Return the size of most images among ``sizes`` ``(n, 2)``, or else a standard size near their median."""
    distinct_sizes, counts = np.unique(sizes, axis=0, return_counts=True)
    typical = distinct_sizes[counts.argmax()].tolist()
    if counts.max() <= len(sizes) / 2:
        side = next((side for side in _STANDARD_SIDES if side >= np.median(sizes.max(axis=1))), MAX_DEFAULT_SIDE)
        low, median, high = np.quantile(np.log(sizes[:, 1] / sizes[:, 0]), [0.1, 0.5, 0.9])
        ratio = min(_STANDARD_ASPECT_RATIOS, key=lambda ratio: abs(math.log(ratio) - abs(median)))
        shorter_side = side / ratio if low * high > 0 else side  # square if both orientations are common
        typical = [shorter_side, side] if median > 0 else [side, shorter_side]
    side = longer_side if isinstance(longer_side, int) else min(max(typical), MAX_DEFAULT_SIDE)
    return list(scale_shape(typical, side))


def _require_size_within_limit(count: int, shape: tuple[int, ...], always_allowed_side: int) -> None:
    if count * math.prod(shape) > MAX_BYTES:
        largest = max(find_largest_side(count, shape, MAX_BYTES), always_allowed_side)
        raise OptionError(
            "size",
            f"{count:,} images of {'x'.join(map(str, shape))} exceed the limit of {MAX_BYTES >> 30} GB; "
            f"expected a size of at most {largest}",
        )
