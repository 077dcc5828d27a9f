"""The cache of embeddings on disk, which all of a user's projects and processes share."""

import os
import sqlite3
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar

from patternbench.utils.fs import get_cache_directory

_SIZE_VARIABLE = "PATTERNBENCH_EMBEDDING_CACHE_MB"
_DEFAULT_MEGABYTES = "2048"
_is_enabled = ContextVar("is_embedding_cache_enabled", default=True)


@contextmanager
def disable_embedding_cache() -> Iterator[None]:
    """Neither read nor write the cache in this block. For images that are unlikely to be embedded again."""
    token = _is_enabled.set(False)
    try:
        yield
    finally:
        _is_enabled.reset(token)


@contextmanager
def open_embedding_cache() -> Iterator[MutableMapping[bytes, bytes]]:
    """Yield the cache, or an empty dict if it is disabled. Beyond its size, the least recently used entries go.

    Each write is one SQLite transaction, so a killed process or a concurrent one leaves no partial entry.
    """
    megabytes = os.environ.get(_SIZE_VARIABLE) or _DEFAULT_MEGABYTES
    if not megabytes.isdecimal():
        raise OSError(f"{_SIZE_VARIABLE} is {megabytes!r}; expected a whole number of megabytes")
    if not (_is_enabled.get() and int(megabytes)):
        yield {}
        return
    from diskcache import Cache

    directory = get_cache_directory() / "embeddings"
    settings = {"size_limit": int(megabytes) * 2**20, "eviction_policy": "least-recently-used"}
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"cannot create the cache {directory} ({error.strerror}). "
            f"Set PATTERNBENCH_CACHE to a writable directory, or set {_SIZE_VARIABLE}=0"
        ) from None
    try:
        with Cache(str(directory), disk_min_file_size=2**30, **settings) as cache:  # all values in the database
            yield cache
    except sqlite3.Error as error:
        raise OSError(f"cannot use the cache {directory} ({error}). Delete it, or set {_SIZE_VARIABLE}=0") from None
