"""Principal component analysis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from patternbench.core.arrays import flat, iter_chunks
from patternbench.core.estimator import Transformer
from patternbench.core.exceptions import OptionError
from patternbench.core.options import Count

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

MAX_MATRIX_ORDER = 8192
"""Limit on min(samples, features), the order of the matrix that is decomposed."""


@dataclass(eq=False)
class PCA(Transformer):
    """Project the flattened samples onto their principal axes.

    Parameters
    ----------
    components : int, default=50
        Number of axes, limited to the number of training samples and of features.

    Attributes
    ----------
    mean_ : ndarray of shape (features,)
        Mean of the training samples.
    axes_ : ndarray of shape (features, components)
        Orthonormal axes, by decreasing variance.

    Examples
    --------
    >>> X = np.array([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])
    >>> PCA(components=1).fit(X).axes_.T
    array([[0.6, 0.8]], dtype=float32)
    """

    components: Count = 50

    def _fit(self, X: np.ndarray) -> None:
        X = flat(X)
        if min(X.shape) > MAX_MATRIX_ORDER:
            raise OptionError(
                "",
                f"PCA expects at most {MAX_MATRIX_ORDER} samples or features, got X of shape {X.shape}: add 'resize'",
            )
        self.mean_ = X.mean(axis=0, dtype=np.float64).astype(np.result_type(X, np.float32))
        component_count = min(self.components, *X.shape)
        if len(X) >= X.shape[1]:
            scatter = np.zeros((X.shape[1], X.shape[1]))
            for chunk in iter_chunks(len(X), X.shape[1], 2**22):
                centred = X[chunk] - self.mean_
                scatter += centred.T @ centred
            axes = _compute_leading_eigenvectors(scatter, component_count)
        else:  # X Xᵀ is the smaller matrix, and Xᵀ maps its eigenvectors to those of Xᵀ X
            centred = X - self.mean_
            vectors = _compute_leading_eigenvectors((centred @ centred.T).astype(np.float64), component_count)
            axes = np.linalg.qr(centred.T @ vectors.astype(centred.dtype)).Q
        # Eigenvector signs depend on the LAPACK build, so make each axis's largest element positive.
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(component_count)])
        self.axes_ = np.ascontiguousarray(axes * signs, np.float32)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        return (flat(X) - self.mean_).astype(np.float32, copy=False) @ self.axes_

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        centred = graph.add_node("Sub", graph.add_node("Flatten", X), self.mean_.astype(np.float32))
        return graph.add_node("MatMul", centred, self.axes_)


def _compute_leading_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(matrix).eigenvectors[:, ::-1][:, :count]
