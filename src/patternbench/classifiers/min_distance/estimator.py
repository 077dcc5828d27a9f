"""The minimum-distance classifier."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from patternbench.core.arrays import by_class, flat, iter_chunks, map_in_chunks, subsample_evenly
from patternbench.core.estimator import WeightedClassifier
from patternbench.core.probabilities import MAX_SCALE_SAMPLES, estimate_score_scale

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False, kw_only=True)
class MinDistance(WeightedClassifier):
    """Assign a sample x to the class with the nearest mean mⱼ.

    For the Euclidean distance, that class maximises the decision function

        dⱼ(x) = xᵀ mⱼ − ½ mⱼᵀ mⱼ.

    See Gonzalez and Woods, *Digital Image Processing*, chapter 12.

    Parameters
    ----------
    distance : {"euclidean", "city_block"}, default="euclidean"
        The L2 or the L1 distance.

    Attributes
    ----------
    means_ : ndarray of shape (classes, *input_shape_)
        Mean training sample of each class.

    Examples
    --------
    >>> X = np.array([[0.0, 0.0], [2.0, 0.0], [8.0, 6.0], [8.0, 8.0]])
    >>> classifier = MinDistance().fit(X, np.array([0, 0, 1, 1]))
    >>> classifier.means_.tolist()
    [[1.0, 0.0], [8.0, 7.0]]
    >>> classifier.predict(np.array([[7.0, 5.0]]))
    array([1])
    """

    distance: Literal["euclidean", "city_block"] = "euclidean"

    learns_score_scale = False
    search_space: ClassVar[dict[str, Any]] = {"distance": ["euclidean", "city_block"]}

    def _fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        self.means_ = np.zeros((len(self.classes_), *X.shape[1:]))
        sum_dtype = np.uint32 if X.dtype == np.uint8 else np.float64
        for mean, indices, count in zip(self.means_, by_class(y), np.bincount(y, sample_weight), strict=True):
            for chunk in iter_chunks(len(indices), mean.size):
                rows = indices[chunk]
                if sample_weight is None:
                    mean += X[rows].sum(axis=0, dtype=sum_dtype)
                else:
                    mean += np.tensordot(sample_weight[rows], X[rows], axes=1)
            mean /= count

    def _get_score_scale(self) -> float:
        return estimate_score_scale(self._scores(subsample_evenly(self.means_, MAX_SCALE_SAMPLES)))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        means = flat(self.means_)  # (classes, features)
        if self.distance == "city_block":
            from scipy.spatial.distance import cdist

            return map_in_chunks(lambda x: -cdist(x, means, "cityblock"), flat(X))
        origin = means.mean(axis=0)  # centring avoids cancellation when the data is far from zero
        means = means - origin
        products = map_in_chunks(lambda x: (x - origin) @ means.T, flat(X), 2**17)  # (n, classes)
        return products - (means**2).sum(axis=1) / 2

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        node = graph.add_node
        X = node("Flatten", X)
        means = flat(self.means_).astype(np.float32)
        if self.distance == "city_block":
            distances = [node("ReduceL1", node("Sub", X, mean), [1]) for mean in means]
            return node("Neg", node("Concat", *distances, axis=1))
        origin = means.mean(axis=0)
        means = means - origin
        return node("Gemm", node("Sub", X, origin), means.T, -(means**2).sum(axis=1) / 2)
