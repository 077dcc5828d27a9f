"""Lookup and download of public data sets. A file is used or cached only after its checksum is verified."""

import hashlib
import os
from pathlib import Path

import requests

from patternbench.core.exceptions import InputError
from patternbench.datasets.idx import GZIP_ERRORS, open_decompressed
from patternbench.datasets.public.sources import FILES, Source
from patternbench.utils import progress
from patternbench.utils.fs import get_cache_directory, replace_atomically

TIMEOUTS = (3.0, 6.0)
"""The connect and read timeouts, in seconds."""
_MAX_FILE_BYTES = 2**26  # larger than any of the files, compressed or not
_BLOCK_BYTES = 2**16


def fetch_files(source: Source) -> list[Path]:
    """Return the verified files of ``source``, from ``PATTERNBENCH_DATA`` if set, else the cache or a mirror."""
    expected_files = list(zip(FILES, source.checksums, strict=True))
    if data_directory := os.environ.get("PATTERNBENCH_DATA"):
        return [
            _find_local_file(Path(data_directory).expanduser() / source.name, name, checksum)
            for name, checksum in expected_files
        ]

    cache_directory = get_cache_directory() / source.name
    mirrors = list(source.mirrors)
    if mirror_url := os.environ.get("PATTERNBENCH_MIRROR", "").rstrip("/"):
        mirrors = [f"{mirror_url}/{source.name}/", f"{mirror_url}/"]
    paths = []
    for name, checksum in expected_files:
        cached = [path for path in _list_candidates(cache_directory, name) if _has_checksum(path, checksum)]
        paths.append(cached[0] if cached else _download_from_mirrors(mirrors, cache_directory / f"{name}.gz", checksum))
    return paths


def _list_candidates(directory: Path, name: str) -> list[Path]:
    """List the files in ``directory`` that may be ``name``: gzipped, extracted, renamed, or in a subdirectory."""
    names = (f"{name}.gz", name, name.replace("-idx", ".idx"))
    return [
        path for parent in (directory, directory / name) for filename in names if (path := parent / filename).is_file()
    ]


def _has_checksum(path: Path, checksum: str) -> bool:
    try:
        with open_decompressed(path) as file:
            return hashlib.sha256(file.read(_MAX_FILE_BYTES)).hexdigest() == checksum
    except GZIP_ERRORS:
        return False


def _find_local_file(directory: Path, name: str, checksum: str) -> Path:
    candidates = _list_candidates(directory, name)
    for path in candidates:
        if _has_checksum(path, checksum):
            return path
    problem = (
        f"{candidates[0]} is not the original file (its checksum differs)" if candidates else f"{name}.gz is missing"
    )
    raise InputError(f"{problem}.\n{_format_instructions(directory)}\nOr unset PATTERNBENCH_DATA to download them.")


def _download_from_mirrors(mirrors: list[str], target: Path, checksum: str) -> Path:
    failures = []
    for mirror in list(mirrors):
        try:
            _download(mirror + target.name, target, checksum)
        except (requests.RequestException, InputError) as error:
            unreachable = isinstance(error, requests.ConnectionError | requests.Timeout)
            failures.append(f"  {mirror}: {'connection failed or timed out' if unreachable else error}")
        else:
            mirrors.insert(0, mirrors.pop(mirrors.index(mirror)))  # try it first for the next file
            return target
    raise InputError(
        f"could not download {target.name}:\n" + "\n".join(failures) + f"\n{_format_instructions(target.parent)}\n"
        f"Or set PATTERNBENCH_DATA to a directory that has them in '{target.parent.name}/', "
        "or PATTERNBENCH_MIRROR to a server that does."
    )


def _download(url: str, target: Path, checksum: str) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUTS) as response, replace_atomically(target) as temporary_path:
        response.raise_for_status()
        length = response.headers.get("Content-Length", "")
        block_count = -(-int(length) // _BLOCK_BYTES) if length.isdecimal() else None
        with temporary_path.open("wb") as file:
            for block in progress.track_progress(
                response.iter_content(_BLOCK_BYTES), target.name, block_count, "block"
            ):
                if file.tell() + file.write(block) > _MAX_FILE_BYTES:
                    raise InputError(f"the response exceeds the limit of {_MAX_FILE_BYTES:,} bytes")
        if not _has_checksum(temporary_path, checksum):
            raise InputError(f"the response does not have the expected SHA-256 checksum {checksum}")


def _format_instructions(directory: Path) -> str:
    return f"Put these files, zipped or not, in {directory}:\n" + "\n".join(f"  {name}.gz" for name in FILES)
