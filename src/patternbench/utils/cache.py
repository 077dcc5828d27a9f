"""A cache of image features, shared by the folds of one training run."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np


class FeatureCache:
    """Cache the results of one function with one set of options, up to ``max_bytes``.

    There is no eviction: cross-validation reads cyclically, so an LRU cache would never hit.
    """

    def __init__(self, max_bytes: int = 2**28) -> None:
        self.remaining_bytes = max_bytes
        self.entries: dict[tuple[Any, ...], Any] = {}

    def get_or_compute[T](self, compute: Callable[[np.ndarray], T], image: np.ndarray) -> T:
        """Return ``compute(image)``: an array, a tuple of arrays or None. The caller must not modify it."""
        if self.remaining_bytes <= 0 and not self.entries:
            return compute(image)
        key = image.shape, image.dtype, hashlib.sha256(image.tobytes()).digest()
        if key in self.entries:
            return self.entries[key]
        result = compute(image)
        if self.remaining_bytes > 0:
            self.entries[key] = result
            arrays = result if isinstance(result, tuple) else [result]
            self.remaining_bytes -= sum(np.asarray(array).nbytes for array in arrays)
        return result

    def clear(self) -> None:
        """Free the entries, and cache nothing more."""
        self.remaining_bytes = 0
        self.entries = {}
