"""Receiving the images of a request, within limits that are checked before buffering or decoding."""

import io
import struct
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

from fastapi import HTTPException, Request
from PIL import TiffImagePlugin
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from patternbench.core.exceptions import InputError
from patternbench.images.opening import open_image

_DEFAULT_NAME = "image"
_USAGE = "Send the bytes of an image as the body, or files as multipart/form-data (curl -F files=@photo.jpg)"


@dataclass(frozen=True)
class Limits:
    """The maximum size of a request body, number of images in it, and size of each image."""

    max_megabytes: int
    max_images: int
    max_megapixels: int


@asynccontextmanager
async def receive_uploads(request: Request, limits: Limits) -> AsyncGenerator[list[UploadFile]]:
    """Yield the files of a multipart ``request``, or else its body as one file. Large files are spooled to disk."""
    chunks = _stream_body(request, limits.max_megabytes)
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        with SpooledTemporaryFile(MultiPartParser.spool_max_size) as file:
            upload = UploadFile(file, size=0)  # type: ignore[arg-type]
            async for chunk in chunks:
                await upload.write(chunk)
            if not upload.size:
                raise InputError(f"expected an image, got an empty body. {_USAGE}")
            yield [upload]
        return

    try:
        form = await MultiPartParser(request.headers, chunks, max_files=limits.max_images, max_fields=1).parse()
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            raise HTTPException(413, f"the request has over {limits.max_images} images (--max-images)") from None
        raise InputError(f"invalid multipart body: {error.message} {_USAGE}") from None
    try:
        uploads = []
        for name, value in form.multi_items():
            if isinstance(value, str):
                raise InputError(f"form field {name!r}: expected a file, got text. Options go in the query. {_USAGE}")
            uploads.append(value)
        if not uploads:
            raise InputError(f"expected at least one file, got none. {_USAGE}")
        yield uploads
    finally:
        await form.close()


async def _stream_body(request: Request, max_megabytes: int) -> AsyncGenerator[bytes]:
    """Yield the chunks of the body. Raise status 413 once its declared or received size exceeds the limit."""

    def check_size(byte_count: int) -> None:
        if byte_count > max_megabytes * 10**6:
            raise HTTPException(413, f"the request body is over the limit of {max_megabytes} MB (--max-megabytes)")

    check_size(int(request.headers.get("content-length", 0)))
    received_bytes = 0
    try:
        async for chunk in request.stream():
            received_bytes += len(chunk)
            check_size(received_bytes)
            yield chunk
    except ClientDisconnect:
        raise InputError(f"the client disconnected after {received_bytes} bytes") from None


def get_upload_name(upload: UploadFile) -> str:
    """Return the client's name for ``upload``. It labels answers and errors, and is never opened as a path."""
    return upload.filename or _DEFAULT_NAME


def read_upload(upload: UploadFile, max_megapixels: int) -> io.BytesIO:
    """Return the content of ``upload`` as a named buffer. Raise status 413 if its header declares too many pixels."""
    upload.file.seek(0)
    buffer = io.BytesIO(upload.file.read())
    buffer.name = get_upload_name(upload)
    width, height = _read_image_size(buffer)
    if width * height > max_megapixels * 10**6:
        limit = f"the limit of {max_megapixels} megapixels (--max-megapixels)"
        raise HTTPException(413, f"{buffer.name} has {width} x {height} pixels, which is over {limit}")
    buffer.seek(0)
    return buffer


def _read_image_size(buffer: io.BytesIO) -> tuple[int, int]:
    """Return the declared width and height. A TIFF's tags are read here, because `open_image` decodes some TIFFs."""
    header = buffer.read(16)
    if header[:4] not in TiffImagePlugin.PREFIXES:
        with open_image(buffer) as image:
            return image.size  # type: ignore[return-value]
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(header if 43 in header[2:4] else header[:8])  # 43 is BigTIFF
        buffer.seek(tags.next)
        tags.load(buffer)
        return int(tags[TiffImagePlugin.IMAGEWIDTH]), int(tags[TiffImagePlugin.IMAGELENGTH])
    except KeyError, TypeError, ValueError, OverflowError, struct.error:
        raise InputError(f"{buffer.name} is damaged: its TIFF header has no width or height") from None
