"""The array protocol of images that are read when they are indexed."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class LazyImages(ABC):
    """A read-only array ``(n, height, width[, 3])``. A subclass gives its shape, and reads the indexed images."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def __getitem__(self, indices: Any) -> np.ndarray: ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
