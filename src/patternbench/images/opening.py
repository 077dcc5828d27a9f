"""Opening image files, with size limits and error messages that name the file."""

import io
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from patternbench.core.exceptions import InputError
from patternbench.images.discover import UNREAD_SUFFIXES

type ImageSource = str | os.PathLike[str] | io.BytesIO
"""A path, or a buffer with a ``name`` attribute for error messages."""

MAX_PIXELS = 260_000_000
"""Above the 200 megapixels of the largest phone cameras."""
_MAX_PNG_CHUNK_BYTES = 2**26  # decompressed; ICC profiles and XMP packets can exceed Pillow's 1 MB
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_DECODER_ERRORS = (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError, LookupError, struct.error)


class _RaisedPillowLimits:
    """Raises Pillow's process-wide limits until the last thread leaves the context. Pillow has no per-call limits."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.entry_count = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.entry_count:
                self.saved_limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
                if Image.MAX_IMAGE_PIXELS is not None:
                    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
                PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_CHUNK_BYTES)
            self.entry_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self.lock:
            self.entry_count -= 1
            if not self.entry_count:
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = self.saved_limits


_raised_pillow_limits = _RaisedPillowLimits()


@contextmanager
def open_image(source: ImageSource) -> Iterator[Image.Image | np.ndarray]:
    """Yield a lazily decoded image, or the `decode_with_opencv` values of a TIFF that Pillow has no mode for.

    Decoder errors and `InputError` inside the context are raised as an `InputError` that names ``source``.
    """
    name = getattr(source, "name", "the image") if isinstance(source, io.BytesIO) else os.fspath(source)
    try:
        with (
            _raised_pillow_limits,
            nullcontext(source) if isinstance(source, io.BytesIO) else Path(source).open("rb") as file,
        ):
            image = _identify_image(file)
            height, width = image.shape[:2] if isinstance(image, np.ndarray) else (image.height, image.width)
            if height * width > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise InputError(f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        if str(name).lower().endswith(UNREAD_SUFFIXES):
            raise InputError(f"{name} has an unsupported format: export it as JPEG or PNG") from None
        raise InputError(
            f"{name} is damaged, or is not a PNG, JPEG, BMP, TIFF, GIF, WebP, AVIF, HEIC or PGM image"
        ) from None
    except IsADirectoryError:
        raise InputError(f"{name} is a symbolic link to a directory, or a directory with no images") from None
    except _DECODER_ERRORS as error:
        reason = getattr(error, "strerror", None) or f"it is damaged ({str(error).strip()})"
        raise InputError(f"{name} cannot be read: {reason}") from None


def _identify_image(file: IO[bytes]) -> Image.Image | np.ndarray:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        signature = file.read(12)
        if signature[4:8] == b"ftyp" and signature[8:] in _HEIF_BRANDS:
            return _open_heif(file)
        if signature[:4] in TiffImagePlugin.PREFIXES:  # float64, or colour with float or signed samples
            return decode_with_opencv(file)
        raise


def _open_heif(file: IO[bytes]) -> Image.Image:
    """Open ``file`` without registering a plugin, which would change the host program's ``Image.open``."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise InputError("HEIC needs an optional decoder. Run: pip install pillow-heif (the extra 'heic')") from None
    file.seek(0)
    image: Image.Image = HeifImageFile(file)
    return image


def decode_with_opencv(file: IO[bytes]) -> np.ndarray:
    """Return the first page's stored values, ``(height, width[, 3 or 4])`` in RGBA order.

    OpenCV applies the orientation of a TIFF, but not that of other formats.
    """
    import cv2

    _require_interleaved_channels(file)
    file.seek(0)
    try:
        values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        values = None
    if values is None or values.shape[2:] not in ((), (3,), (4,)):
        raise UnidentifiedImageError
    return values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]


def _require_interleaved_channels(file: IO[bytes]) -> None:
    """Raise for a TIFF with a plane for each channel, for which OpenCV returns wrong values above 8 bits."""
    file.seek(0)
    if file.read(4) not in TiffImagePlugin.PREFIXES:
        return
    file.seek(0)
    header = file.read(16)
    is_big_tiff = 43 in header[2:4]
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if is_big_tiff else header[:8])
    file.seek(tags.next)
    tags.load(file)
    if tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > 1:
        raise InputError("expected interleaved channels in a TIFF of over 8 bits, got planar. Save it as interleaved")


def count_tiff_pages(source: ImageSource) -> int:
    """Count the pages of a TIFF that Pillow has no mode for."""
    import cv2

    content = source.getvalue() if isinstance(source, io.BytesIO) else np.fromfile(source, np.uint8)
    return max(1, len(cv2.imdecodemulti(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)[1]))
