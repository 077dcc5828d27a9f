"""The Bayes classifier for Gaussian classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from patternbench.classifiers.bayes.pooled import (
    compute_diagonal_term,
    count_degrees_of_freedom,
    solve_pooled_covariance,
)
from patternbench.core.arrays import by_class, flat, iter_chunks, map_in_chunks
from patternbench.core.estimator import WeightedClassifier
from patternbench.core.exceptions import InputError, OptionError
from patternbench.core.options import ClassWeight, NonNegativeFloat, UnitFloat
from patternbench.core.weights import compute_class_weights

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

MAX_COVARIANCE_ELEMENTS = 2**27
"""Limit on the total size of the matrices: classes × features², or min(samples, features)² with ``pooling=1``."""
_BLOCK_WIDTH = 200  # columns of a whitening matrix per product


@dataclass(eq=False, kw_only=True)
class Bayes(WeightedClassifier):
    """Model each class as a Gaussian with mean mⱼ and covariance Cⱼ, and maximise the posterior.

    A sample x is assigned to the class that maximises the decision function

        dⱼ(x) = ln P(j) − ½ ln |Cⱼ| − ½ (x − mⱼ)ᵀ Cⱼ⁻¹ (x − mⱼ).

    The sample covariance Sⱼ is often singular, so it is regularised with the pooled within-class
    covariance S and its mean variance σ²:

        Cⱼ = (1 − shrinkage) ((1 − pooling) Sⱼ + pooling S) + (shrinkage σ² + ridge) I.

    With ``pooling=1`` all classes have the same covariance C. The terms that they share are dropped, which
    leaves the posteriors unchanged and makes the decision function linear. With m the mean of the mⱼ,

        dⱼ(x) = ln P(j) + (x − ½ (mⱼ + m))ᵀ C⁻¹ (mⱼ − m).

    See Gonzalez and Woods, *Digital Image Processing*, chapter 12.

    Parameters
    ----------
    shrinkage : float, default=0.2
        Weight of the isotropic covariance σ² I, from 0 to 1.
    pooling : float, default=0.0
        Weight of the pooled covariance, from 0 to 1. Increase it for classes with few samples.
    ridge : float, default=0.0
        Constant added to the diagonal, in squared feature units.
    normalise_means : bool, default=False
        With ``pooling=1``, move the class means to one Mahalanobis distance from the mean of all samples, so that
        only their directions count. Noise moves the mean of a class with few independent samples outwards,
        and such a class is then rarely predicted.
    class_weight : "balanced" or dict, optional
        Multipliers of the priors P(j) by label. ``"balanced"`` makes the priors equal.

    Attributes
    ----------
    means_ : ndarray of shape (classes, features)
        Class means mⱼ.
    whiteners_ : ndarray of shape (classes, features, features)
        Upper triangular Wⱼ with Wⱼ Wⱼᵀ = Cⱼ⁻¹, so that the last term of dⱼ is ½ ‖(x − mⱼ)ᵀ Wⱼ‖².
        Only with ``pooling`` below 1.
    weights_ : ndarray of shape (features, classes)
        The coefficients C⁻¹ (mⱼ − m) of x. Only with ``pooling=1``.
    offsets_ : ndarray of shape (classes,)
        The terms of dⱼ that do not depend on x.

    Examples
    --------
    Two classes with equal means are separated by their variances:

    >>> X = np.array([[-1.0], [1.0], [-9.0], [9.0]])
    >>> classifier = Bayes().fit(X, np.array(["narrow", "narrow", "wide", "wide"]))
    >>> classifier.predict(np.array([[0.5], [12.0]])).tolist()
    ['narrow', 'wide']
    """

    shrinkage: UnitFloat = 0.2
    pooling: UnitFloat = 0.0
    ridge: NonNegativeFloat = 0.0
    normalise_means: bool = False
    class_weight: ClassWeight = None

    learns_score_scale = False
    search_space: ClassVar[dict[str, Any]] = {
        "shrinkage": {"low": 0.01, "high": 0.9, "log": True},
        "pooling": {"low": 0.0, "high": 0.9},
    }

    def check_options(self) -> None:
        if self.normalise_means and self.pooling != 1:
            raise OptionError("normalise_means", f"'true' needs 'pooling: 1'; got pooling={self.pooling}")

    def get_search_space(self) -> dict[str, Any]:
        """Return ``search_space``, or with ``pooling=1`` a space in which every trial is linear."""
        if self.pooling == 1:
            return {"shrinkage": {"low": 0.01, "high": 0.99}, "normalise_means": [False, True]}
        return self.search_space

    def _fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        for name in ("whiteners_", "weights_"):  # left by a fit with another value of pooling
            vars(self).pop(name, None)
        # Shrunk covariances are well conditioned, so float32 is sufficient, and twice as fast.
        dtype = np.float32 if self.shrinkage >= 1e-3 else np.float64
        fit_densities = self._fit_linear if self.pooling == 1 else self._fit_quadratic
        if sample_weight is not None and sample_weight.max() < 1:  # only ratios matter; avoids float32 underflow
            sample_weight = sample_weight / sample_weight.max()
        fit_densities(flat(X), y, sample_weight, dtype)
        counts = np.bincount(y, sample_weight)
        priors = counts * compute_class_weights(y, self.class_weight, self.classes_, sample_weight) / counts.sum()
        self.offsets_ += np.log(priors)

    def _fit_linear(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None, dtype: type) -> None:
        if min(X.shape) ** 2 > MAX_COVARIANCE_ELEMENTS:
            raise InputError(
                f"Bayes with 'pooling: 1' expects at most {int(MAX_COVARIANCE_ELEMENTS**0.5)} samples or features, "
                f"got X of shape {X.shape}: add 'resize' to 'preprocess'"
            )
        means = np.array([_compute_mean(X[indices], sample_weight, indices) for indices in by_class(y)])
        centre = np.average(means, axis=0, weights=np.bincount(y, sample_weight) if self.normalise_means else None)
        targets = (means - centre).T.astype(dtype)  # (features, classes)
        self.means_ = means.astype(np.result_type(X, dtype))
        weights = solve_pooled_covariance(X, y, sample_weight, self.means_, targets, self.shrinkage, self.ridge)
        if self.normalise_means:
            distances = np.sqrt(np.einsum("fj,fj->j", targets, weights).clip(1e-30))
            gains = np.median(distances) / distances
            weights = weights * gains
            means = centre + (targets * gains).T
        self.weights_: np.ndarray = np.ascontiguousarray(weights, dtype)
        self.offsets_ = -np.einsum("jf,fj->j", means + centre, self.weights_) / 2

    def _fit_quadratic(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None, dtype: type) -> None:
        class_count = len(self.classes_)
        feature_count = X.shape[1]
        if class_count * feature_count**2 > MAX_COVARIANCE_ELEMENTS:
            max_features = int((MAX_COVARIANCE_ELEMENTS / class_count) ** 0.5)
            raise InputError(
                f"Bayes expects at most {max_features} features for {class_count} classes, "
                f"got {feature_count}: add 'pca' to 'preprocess', or set 'pooling: 1'"
            )

        # Means mⱼ and scatter matrices Σ w (x − mⱼ)(x − mⱼ)ᵀ.
        self.means_ = np.empty((class_count, feature_count))
        scatters = np.zeros((class_count, feature_count, feature_count))
        for mean, scatter, indices in zip(self.means_, scatters, by_class(y), strict=True):
            samples = X[indices]
            mean[:] = _compute_mean(samples, sample_weight, indices)
            for chunk in iter_chunks(len(indices), feature_count, 2**21):
                centred = _subtract_mean(samples[chunk], mean, dtype)
                if sample_weight is not None:
                    centred *= np.sqrt(sample_weight[indices[chunk], np.newaxis])
                scatter += centred.T @ centred

        # Regularised covariances Cⱼ, stored as whitening matrices.
        degrees_of_freedom = count_degrees_of_freedom(y, sample_weight)
        pooled = scatters.sum(axis=0) / (degrees_of_freedom.sum() or 1)
        diagonal = compute_diagonal_term(np.trace(pooled) / feature_count, self.means_, self.shrinkage, self.ridge)
        self.whiteners_: np.ndarray = np.empty(scatters.shape, dtype)
        for whitener, scatter, divisor in zip(self.whiteners_, scatters, degrees_of_freedom, strict=True):
            empirical = scatter / divisor if divisor else pooled  # undefined for a single sample
            covariance = (1 - self.shrinkage) * (empirical + self.pooling * (pooled - empirical))
            covariance.flat[:: feature_count + 1] += diagonal
            whitener[:] = _invert_lower_triangular(np.linalg.cholesky(covariance)).T

        # −½ ln |Cⱼ|, where |Cⱼ|^−½ is the product of the diagonal of Wⱼ.
        diagonals = self.whiteners_.diagonal(axis1=1, axis2=2)
        self.offsets_ = np.log(diagonals, dtype=float).sum(axis=1)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        if hasattr(self, "weights_"):
            weights = self.weights_.astype(np.float64)  # X is not centred, so float32 sums would cancel
            return self.offsets_ + map_in_chunks(lambda chunk: chunk @ weights, flat(X))
        return self.offsets_ - map_in_chunks(self._compute_squared_distances, flat(X)) / 2

    def _compute_squared_distances(self, X: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distances ``(n, classes)`` from ``X`` to the class means."""
        distances = np.zeros((len(X), len(self.means_)))
        for distance, mean, whitener in zip(distances.T, self.means_, self.whiteners_, strict=True):
            centred = _subtract_mean(X, mean, whitener.dtype.type)
            for end in range(len(mean), 0, -_BLOCK_WIDTH):  # column blocks skip the zeros below the diagonal
                whitened = centred[:, :end] @ whitener[:end, max(end - _BLOCK_WIDTH, 0) : end]
                distance += np.einsum("ij,ij->i", whitened, whitened)
        return distances

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the margins of `Classifier.decision_function`, in the precision of the learned matrices."""
        margins = super().decision_function(X)
        limits = np.finfo((self.weights_ if hasattr(self, "weights_") else self.whiteners_).dtype)
        return margins.clip(limits.min, limits.max).astype(limits.dtype)

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        node = graph.add_node
        X = node("Flatten", X)
        if hasattr(self, "weights_"):
            origin = self.means_.mean(axis=0).astype(np.float32)  # centring avoids cancellation in float32
            offsets = self.offsets_ + origin.astype(np.float64) @ self.weights_
            return node("Gemm", node("Sub", X, origin), self.weights_.astype(np.float32), offsets.astype(np.float32))
        distances = [
            node("ReduceSumSquare", node("MatMul", node("Sub", X, mean), whitener), [1])
            for mean, whitener in zip(self.means_.astype(np.float32), self.whiteners_.astype(np.float32), strict=True)
        ]
        return node("Sub", self.offsets_.astype(np.float32), node("Mul", node("Concat", *distances, axis=1), 0.5))


def _compute_mean(samples: np.ndarray, sample_weight: np.ndarray | None, indices: np.ndarray) -> np.ndarray:
    """Return the float64 mean of ``samples``, whose weights are ``sample_weight[indices]``."""
    if sample_weight is None:
        return samples.mean(axis=0, dtype=np.float64)
    return np.einsum("i,if->f", sample_weight[indices], samples) / sample_weight[indices].sum()


def _subtract_mean(X: np.ndarray, mean: np.ndarray, dtype: type) -> np.ndarray:
    return (X - mean.astype(np.result_type(X, dtype))).astype(dtype, copy=False)


def _invert_lower_triangular(lower: np.ndarray) -> np.ndarray:
    """Invert ``lower`` by recursive blocks. SciPy's routine would start BLAS threads that contend with NumPy's."""
    half = len(lower) // 2
    if half < 32:
        return np.tril(np.linalg.inv(lower))
    top = _invert_lower_triangular(lower[:half, :half])
    bottom = _invert_lower_triangular(lower[half:, half:])
    return np.block([[top, np.zeros((half, len(bottom)))], [-bottom @ lower[half:, :half] @ top, bottom]])
