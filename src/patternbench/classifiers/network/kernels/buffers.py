"""Arrays that are reused across batches, because the first write to new memory costs a page fault."""

import math

import numpy as np

from patternbench.kernels.simd import allocate


class BufferCache:
    """Named float32 arrays from `allocate`, each of which grows to the largest size requested."""

    def __init__(self) -> None:
        self._buffers: dict[str, np.ndarray] = {}

    def get_array(self, name: str, *shape: int) -> np.ndarray:
        """Return the buffer ``name`` with ``shape``. It starts as zeros, and keeps its values unless it grows."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = allocate(size)
        return self._buffers[name][:size].reshape(shape)
