"""Rosenblatt's perceptron, for any number of classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from patternbench.core.arrays import flat, map_in_chunks
from patternbench.core.estimator import WeightedClassifier
from patternbench.core.options import ClassWeight, Count, PositiveFloat, Seed
from patternbench.core.weights import compute_class_weights
from patternbench.kernels import jit
from patternbench.utils import progress

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False, kw_only=True)
class Perceptron(WeightedClassifier):
    """Learn one linear decision function dⱼ(x) = wⱼᵀ x per class, by error correction.

    Each sample x is augmented with a constant bias input. Whenever its target class does not score
    higher than the best competing class,

        w_target ← w_target + α x,    w_competitor ← w_competitor − α x.

    ``fit`` multiplies α by the sample's ``sample_weight``.
    The weights converge only if the classes are linearly separable.
    See Gonzalez and Woods, *Digital Image Processing*, chapter 12.

    Parameters
    ----------
    epochs : int, default=10
        Maximum number of epochs. Training stops after the first epoch without errors.
    learning_rate : float, default=0.01
        The correction increment α.
    bias : float, optional
        The bias input; 1 in the textbook. The default is the root mean square of the features, which makes
        training independent of their scale.
    average : bool, default=True
        Whether to use the mean of the weights over all steps if training does not converge.
    shuffle : bool, default=True
        Whether to permute the samples in each epoch.
    class_weight : "balanced" or dict, optional
        Multipliers of α by target label. ``"balanced"`` is inversely proportional to the class sizes.
    seed : int, default=0
        Seed for shuffling.

    Attributes
    ----------
    weights_ : ndarray of shape (classes, features + 1)
        Weight vectors. The last column is the intercept.
    history_ : dict of list
        ``"accuracy"``: the training accuracy during each epoch.
    score_scale_ : float
        The divisor of the scores in ``predict_proba``.

    Examples
    --------
    Logical AND is linearly separable:

    >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    >>> Perceptron(epochs=100).fit(X, np.array([0, 0, 0, 1])).predict(X)
    array([0, 0, 0, 1])
    """

    epochs: Count = 10
    learning_rate: PositiveFloat = 0.01
    bias: PositiveFloat | None = None
    average: bool = True
    shuffle: bool = True
    class_weight: ClassWeight = None
    seed: Seed = 0

    is_stochastic = True
    search_space: ClassVar[dict[str, Any]] = {
        "epochs": {"low": 1, "high": 50, "log": True},
        "average": [True, False],
    }

    def _fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        X = flat(X)
        rng = np.random.default_rng(self.seed)
        rates = self.learning_rate * compute_class_weights(y, self.class_weight, self.classes_, sample_weight)[y]
        if sample_weight is not None:
            rates *= sample_weight
        bias = self.bias or np.sqrt(np.square(X[:: len(X) // 1000 + 1], dtype=float).mean()) or 1.0
        weights = np.zeros((len(self.classes_), X.shape[1] + 1), np.result_type(X, np.float32))
        weighted_updates = np.zeros(weights.shape)  # Σ step · update, from which the average follows
        x = np.full_like(weights[0], bias)

        self.history_: dict[str, list[float]] = {"accuracy": []}
        for epoch in progress.track_progress(range(self.epochs), "training", unit="epoch"):
            order = rng.permutation(len(X)) if self.shuffle else np.arange(len(X))
            error_count = _train_epoch(X, y, order, rates, epoch * len(X), weights, weighted_updates, x)
            self.history_["accuracy"].append(1 - error_count / len(X))
            if error_count == 0:
                break

        step_count = (epoch + 1) * len(X)
        self.weights_ = weights - weighted_updates / step_count if self.average and error_count else weights
        self.weights_[:, -1] *= bias

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return map_in_chunks(lambda x: x @ self.weights_[:, :-1].T, flat(X), 2**17) + self.weights_[:, -1]

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        weights = self.weights_.astype(np.float32)
        return graph.add_node("Gemm", graph.add_node("Flatten", X), weights[:, :-1].T, weights[:, -1])


@jit.compile_kernel
def _train_epoch(
    X: np.ndarray, y: np.ndarray, order: np.ndarray, rates: np.ndarray, first_step: int,
    weights: np.ndarray, weighted_updates: np.ndarray, x: np.ndarray,
) -> int:  # fmt: skip
    """Apply the update rule to the samples in ``order``, in place, and return the number of errors.

    ``rates`` holds α for each sample.
    ``x`` is a buffer for one augmented sample; its last element holds the bias input.
    """
    error_count = 0
    for step, index in enumerate(order, first_step):
        for k in range(X.shape[1]):
            x[k] = X[index, k]
        target = y[index]
        competitor = target
        competitor_score = np.float32(-np.inf)
        for label in range(len(weights)):
            score = _compute_dot_product(weights[label], x)
            if label != target and score > competitor_score:
                competitor = label
                competitor_score = score
        if _compute_dot_product(weights[target], x) <= competitor_score:
            error_count += 1
            for label, rate in ((target, rates[index]), (competitor, -rates[index])):
                for k in range(len(x)):
                    weights[label, k] += rate * x[k]
                    weighted_updates[label, k] += step * rate * x[k]
    return error_count


@jit.compile_inline
def _compute_dot_product(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total
