"""The file format of models and data sets: an ``.npz`` of plain arrays and a JSON header, without pickle."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from patternbench.core.exceptions import InputError
from patternbench.utils.fs import replace_atomically

MAX_BYTES = 2**32
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, RuntimeError, OSError)
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


def encode_header(header: dict[str, Any]) -> bytes:
    """Encode as JSON, converting NumPy values."""
    return json.dumps(header, default=lambda value: value.tolist()).encode()


def write_archive(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write ``header`` and ``arrays`` to ``path`` atomically. The same contents always give the same bytes."""
    header_array = np.array(encode_header(header))
    with replace_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, array in {"header": header_array, **arrays}.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.create_system = 3  # Unix, so that the bytes are the same on Windows
            with archive.open(member, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


@contextmanager
def translate_read_errors(path: Path, description: str) -> Iterator[None]:
    """Convert read and parse errors to an `InputError` saying that ``path`` is not ``description``."""
    try:
        yield
    except InputError, FileNotFoundError, PermissionError:
        raise
    except (*_READ_ERRORS, *_PARSE_ERRORS) as error:
        raise InputError(f"{path} is damaged, or is not {description} ({type(error).__name__}: {error})") from None


def read_arrays(path: Path, max_bytes: int = MAX_BYTES) -> dict[str, np.ndarray]:
    """Read every array of an ``.npz``, checking each declared size before allocating memory."""
    arrays = {}
    with translate_read_errors(path, "an .npz file"), zipfile.ZipFile(path) as archive:
        total_bytes = sum(member.file_size for member in archive.infolist())
        if total_bytes > max_bytes:
            raise InputError(f"{path} holds {total_bytes:,} bytes, more than the limit of {max_bytes >> 30} GB")
        for member in archive.infolist():
            with archive.open(member) as file:
                _check_member(file, member.file_size, f"{path}: '{member.filename}'")
                file.seek(0)
                name = member.filename.removesuffix(".npy")
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def read_array(path: Path) -> np.ndarray:
    """Read an ``.npy``, checking its declared size before allocating memory."""
    with translate_read_errors(path, "an .npy file"), path.open("rb") as file:
        _check_member(file, path.stat().st_size, str(path))
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _check_member(file: IO[bytes], size: int, source: str) -> None:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise InputError(f"{source} holds pickled objects, which are never loaded")
    expected_bytes = math.prod(shape) * dtype.itemsize
    actual_bytes = size - file.tell()
    if expected_bytes != actual_bytes:
        raise InputError(f"{source} is damaged: expected {expected_bytes} bytes for shape {shape}, got {actual_bytes}")


def read_archive(path: Path, description: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays at ``path``. Errors call the expected contents ``description``."""
    arrays = read_arrays(path)
    with translate_read_errors(path, description):
        return dict(json.loads(arrays.pop("header").item())), arrays


def require_format(version: object, max_version: int, source: object) -> None:
    """Raise `InputError` unless ``version``, read from ``source``, is an integer from 1 to ``max_version``."""
    if type(version) is not int or version < 1:
        raise InputError(f"{source} is damaged: expected a positive integer format version, got {version!r}")
    if version > max_version:
        raise InputError(
            f"{source} has format {version}; this patternbench reads up to {max_version}. Upgrade patternbench"
        )
