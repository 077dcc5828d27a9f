"""The IDX format of MNIST: a type, the dimensions, then the values, all big-endian."""

import gzip
import io
import math
import zlib
from pathlib import Path

import numpy as np

from patternbench.core.exceptions import InputError

MAX_BYTES = 2**31
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
GZIP_ERRORS = (gzip.BadGzipFile, zlib.error, EOFError)


def open_decompressed(path: Path) -> io.BufferedIOBase:
    """Open ``path``, detecting gzip by content, because browsers may decompress a download and keep its ``.gz``."""
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.GzipFile(path) if is_gzip else path.open("rb")


def _parse_dimension_count(magic: bytes) -> int:
    return magic[3] if len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _DTYPES and magic[3] <= 4 else 0


def read_dimension_count(path: Path) -> int:
    """Return the number of dimensions of the array at ``path``, or 0 if the file is not IDX."""
    try:
        with open_decompressed(path) as file:
            return _parse_dimension_count(file.read(4))
    except GZIP_ERRORS as error:
        raise InputError(f"{path} is a damaged gzip file ({error})") from None


def read_idx(path: Path) -> np.ndarray:
    """Read the IDX file at ``path``, gzipped or not, into an array in native byte order."""
    try:
        with open_decompressed(path) as file:
            magic = file.read(4)
            sizes = file.read(4 * _parse_dimension_count(magic))
            if not _parse_dimension_count(magic) or len(sizes) < 4 * magic[3]:
                raise InputError(f"{path} is not an IDX file")
            shape = np.frombuffer(sizes, ">u4").tolist()
            dtype = np.dtype(_DTYPES[magic[2]])
            expected_bytes = math.prod(shape) * dtype.itemsize
            shape_text = "x".join(map(str, shape))
            if not 0 < expected_bytes <= MAX_BYTES:
                raise InputError(f"{path}: its header declares {shape_text} values; the limits are 1 value and 2 GB")
            content = bytearray()  # grown incrementally, so that a false header causes no large allocation
            while len(content) <= expected_bytes and (block := file.read(2**22)):
                content += block
    except GZIP_ERRORS as error:
        raise InputError(f"{path} is a damaged gzip file ({error})") from None
    if len(content) != expected_bytes:
        comparison = "fewer" if len(content) < expected_bytes else "more"
        raise InputError(f"{path}: its header declares {shape_text} values, but the file holds {comparison}")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
