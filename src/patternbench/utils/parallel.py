"""A parallel map over threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

from patternbench.utils import progress
from patternbench.utils.resources import get_thread_count


def map_in_threads[T](function: Callable[[Any], T], items: Any, description: str) -> Iterable[T]:
    """Yield ``function(item)`` for each of ``items``, in order, under a progress bar labelled ``description``.

    Threads help only if ``function`` releases the GIL, as OpenCV, Pillow and the kernels do.
    """
    chunk_size = max(1, min(16, len(items) // (8 * get_thread_count())))

    def generate_results() -> Iterator[T]:
        with ThreadPoolExecutor(get_thread_count()) as pool:
            chunks = batched(items, chunk_size, strict=False)
            for results in pool.map(lambda chunk: [function(item) for item in chunk], chunks):
                yield from results

    return progress.track_progress(generate_results(), description, len(items), "image")
