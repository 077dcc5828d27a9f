"""Decorators for numba kernels, with a content-addressed disk cache.

numba's cache is keyed by a file's path and modification time, so it misses an edited callee in another
file and recompiles for each copy of a project. This cache is keyed by a hash of the kernel's directory.
"""

import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from patternbench.utils.fs import get_cache_directory
from patternbench.utils.modules import hash_directories

# Kernels never allocate, so reference counting (_nrt), which causes contention between threads, is disabled.
# Sums may be reordered, but NaN and infinity keep their IEEE 754 semantics.
NUMBA_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache its machine code on disk.

    Parameters
    ----------
    function : callable
        A nopython function that allocates no arrays. Its callees must be in its own directory tree or in
        `patternbench.kernels`: edits elsewhere do not invalidate the cache.

    Returns
    -------
    callable
        A numba dispatcher, which compiles on the first call and releases the GIL.
    """
    return compile_cached(function, origin=function)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile ``function`` for inlining into other kernels. Python cannot call the result."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **NUMBA_OPTIONS)


def compile_cached(function: Callable[..., Any], origin: Callable[..., Any]) -> Any:
    """Compile ``function``, cached under the name and the source directory of ``origin``."""
    dispatcher = numba.njit(function, **NUMBA_OPTIONS)
    dispatcher._cache = _ContentCache(origin)
    return dispatcher


@cache
def _compute_source_digest(directory: Path) -> str:
    return f"{hash_directories(directory, Path(__file__).parent)}-{numba.__version__}"


@cache
def _log_compilation_once() -> None:
    logging.getLogger("patternbench").warning("Compiling kernels for this CPU (once; up to 20 s)...")


class _ContentLocator(caching._CacheLocator):
    def __init__(self, source: str) -> None:
        self._py_file = source
        self.digest = _compute_source_digest(Path(source).parent)

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> _ContentLocator:
        return cls(inspect.getfile(function))

    def get_cache_path(self) -> str:
        return str(get_cache_directory() / "kernels" / self.digest)

    def get_source_stamp(self) -> str:
        return self.digest

    def get_disambiguator(self) -> str:
        return "kernel"


class _ContentCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_ContentLocator,)


class _ContentCache(caching.FunctionCache):
    _impl_class = _ContentCacheImpl

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple()  # the CPU and its features

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base method first calls context.refresh(), which is slow and is needed only on a cache miss.
        compiled = None
        with suppress(OSError):
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _log_compilation_once()
            context.refresh()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        # Without the lock, two processes can write different overloads to the same file name.
        # OSError is ignored so that kernels run with a read-only cache.
        with suppress(OSError), FileLock(Path(self.cache_path) / "lock"):
            super().save_overload(signature, compiled)
