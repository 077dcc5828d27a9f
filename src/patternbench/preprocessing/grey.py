"""Conversion from colour to grey."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from patternbench.core import arrays
from patternbench.core.estimator import Transformer

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False)
class Grey(Transformer):
    """Convert images to greyscale ``(n, height, width)``, by Rec. 601 luma. The dtype is unchanged.

    Examples
    --------
    >>> Grey().fit_transform(np.zeros((5, 8, 8, 3), np.uint8)).shape
    (5, 8, 8)
    """

    needs_images = True
    is_stateless = True

    def _transform(self, X: np.ndarray) -> np.ndarray:
        return arrays.convert_to_grey(X)

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        return add_grey_conversion(graph, X, self.input_shape_, dtype)


def add_grey_conversion(graph: Graph, X: Tensor, image_shape: tuple[int, ...], dtype: np.dtype) -> Tensor:
    """Add `arrays.convert_to_grey` to ``graph``, for images ``X`` of ``image_shape`` and ``dtype``."""
    if len(image_shape) == 2:
        return X
    weights = arrays.convert_to_grey(np.eye(image_shape[2], dtype=np.float32)[np.newaxis, np.newaxis])
    grey = graph.add_node("MatMul", X, weights.reshape(-1, 1))
    return graph.round_to_dtype(graph.add_node("Squeeze", grey, [3]), dtype)
