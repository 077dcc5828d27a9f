"""Per-feature standardisation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from patternbench.core.arrays import iter_chunks
from patternbench.core.estimator import Transformer

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False)
class Standardise(Transformer):
    """Scale each feature to mean 0 and standard deviation 1. A constant feature becomes 0.

    Attributes
    ----------
    mean_ : ndarray of shape input_shape_
        Mean of each feature.
    deviation_ : ndarray of shape input_shape_
        Standard deviation of each feature; 1 for a constant feature.

    Examples
    --------
    >>> Standardise().fit_transform(np.array([[1.0, 7.0], [5.0, 7.0]])).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """

    keeps_feature_names = True

    def _fit(self, X: np.ndarray) -> None:
        mean = X.mean(axis=0, dtype=np.float64)
        sum_of_squares = np.zeros_like(mean)
        for chunk in iter_chunks(len(X), mean.size):
            centred = X[chunk].astype(np.float64)
            centred -= mean
            sum_of_squares += np.square(centred, out=centred).sum(axis=0)
        deviation = np.sqrt(sum_of_squares / len(X))
        self.mean_ = mean
        self.deviation_ = np.where(deviation > 1e-12 * np.abs(mean), deviation, 1)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        output = np.empty(X.shape, np.float32)
        for chunk in iter_chunks(len(X), self.mean_.size, 2**15):  # the float64 values stay in the CPU cache
            centred = X[chunk].astype(np.float64)
            centred -= self.mean_
            centred /= self.deviation_
            output[chunk] = centred
        return output

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        centred = graph.add_node("Sub", X, self.mean_.astype(np.float32))
        return graph.add_node("Div", centred, self.deviation_.astype(np.float32))
