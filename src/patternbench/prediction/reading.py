"""Parallel preparation of inputs, in input order and in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from itertools import batched, chain
from pathlib import Path

from patternbench.prediction.inputs import InputPreparer, Sample, Source
from patternbench.utils import parallel, processes, resources

_MIN_FILES_PER_PROCESS = 2000  # fewer do not offset the cost of starting a process
_MAX_PROCESSES = 8  # with more, the classifying process is the bottleneck
_SMALL_FILE_BYTES = 20_000  # Pillow holds the GIL for most of the time that it spends on a smaller file
_MAX_PENDING_CHUNKS = 64


def prepare_in_threads(prepare: InputPreparer, sources: Sequence[Source]) -> Iterator[Sample]:
    """Apply ``prepare`` to each of ``sources``, using threads for chunks that start with a large file."""
    for chunk in _split_into_chunks(prepare, sources):
        first = chunk[0]
        is_large = isinstance(first, str) and Path(first).is_file() and Path(first).stat().st_size > _SMALL_FILE_BYTES
        yield from parallel.map_in_threads(prepare, chunk, "reading") if is_large else map(prepare, chunk)


@contextmanager
def start_reader_pool(file_count: int) -> Iterator[Executor | None]:
    """Yield a process pool sized for ``file_count`` files, or None if a single process is faster."""
    process_count = min(resources.get_thread_count(), file_count // _MIN_FILES_PER_PROCESS, _MAX_PROCESSES)
    if process_count < 2:
        yield None
        return
    pool = processes.start_process_pool(process_count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prepare_in_processes(prepare: InputPreparer, sources: Sequence[Source], pool: Executor) -> Iterator[Sample]:
    """Apply ``prepare`` to each of ``sources`` in ``pool``. The first chunks are submitted before this returns."""
    chunks = _split_into_chunks(prepare, sources)
    return chain.from_iterable(pool.map(partial(_prepare_chunk, prepare), chunks, buffersize=_MAX_PENDING_CHUNKS))


def _split_into_chunks(prepare: InputPreparer, sources: Sequence[Source]) -> list[Sequence[Source]]:
    chunk_size = min(max(2**20 // math.prod(prepare.shape), resources.get_thread_count()), 300)
    return list(batched(sources, chunk_size, strict=False))


def _prepare_chunk(prepare: InputPreparer, sources: Sequence[Source]) -> list[Sample]:
    return list(map(prepare, sources))
