"""Muon (Jordan et al., 2024): momentum whose singular values are all moved close to 1 before each update."""

import math

import numpy as np

from patternbench.classifiers.network.kernels.buffers import BufferCache
from patternbench.classifiers.network.kernels.elementwise import add_scaled
from patternbench.classifiers.network.kernels.product import matmul, transpose_matrix

_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # s → a s + b s³ + c s⁵ raises small singular values quickly
_ITERATION_COUNT = 5
_UPDATE_RMS = 0.2  # typical of Adam, so that both take the same learning rate (Liu et al., 2025)


class Muon:
    """Updates one matrix of ``weights`` in place from its ``gradient``. ``buffers`` may be shared."""

    def __init__(self, weights: np.ndarray, gradient: np.ndarray, buffers: BufferCache) -> None:
        self.weights = weights
        self.gradient = gradient
        self.velocity = np.zeros_like(weights)
        self.buffers = buffers

    def update_weights(self, learning_rate: float, momentum: float, weight_decay: float) -> None:
        """v ← momentum · v + g;    w ← w − learning_rate · (orthogonalise(g + momentum · v) + weight_decay · w)."""
        direction = self.buffers.get_array("direction", *self.weights.shape)
        add_scaled(momentum, self.velocity, 1, self.gradient, self.velocity)
        add_scaled(momentum, self.velocity, 1, self.gradient, direction)
        step_size = learning_rate * _UPDATE_RMS * math.sqrt(max(direction.shape))
        update = self._orthogonalise_matrix(direction)
        add_scaled(1 - learning_rate * weight_decay, self.weights, -step_size, update, self.weights)

    def _orthogonalise_matrix(self, x: np.ndarray) -> np.ndarray:
        """Approximate U Vᵀ for x = U S Vᵀ, as x (xᵀx)^(−1/2) or, if that matrix is smaller, as (x xᵀ)^(−1/2) x."""
        transposed = self.buffers.get_array("transposed", *x.T.shape)
        transpose_matrix(x, transposed)
        if len(x) >= len(transposed):
            inverse_root = self._approximate_inverse_root(self._multiply_matrices("gram", transposed, x))
            return self._multiply_matrices("update", x, inverse_root)
        inverse_root = self._approximate_inverse_root(self._multiply_matrices("gram", x, transposed))
        return self._multiply_matrices("update", inverse_root, x)

    def _approximate_inverse_root(self, gram: np.ndarray) -> np.ndarray:
        """Return the product of the factors of the Newton-Schulz iteration X ← X p(XᵀX), given the first XᵀX.

        Each factor is a polynomial of that matrix, so the iteration never needs the larger X.
        """
        squared_norm = float(np.trace(gram)) + 1e-20
        gram /= squared_norm
        a, b, c = _POLYNOMIAL
        product = None
        for iteration in range(_ITERATION_COUNT):
            factor = self._multiply_matrices(f"factor{iteration}", gram, gram)
            add_scaled(c, factor, b, gram, factor)
            factor.flat[:: len(factor) + 1] += a
            product = factor if product is None else self._multiply_matrices(f"product{iteration}", product, factor)
            if iteration + 1 < _ITERATION_COUNT:
                gram_times_factor = self._multiply_matrices("gram_times_factor", gram, factor)
                gram = self._multiply_matrices("gram", factor, gram_times_factor)
        assert product is not None
        product /= math.sqrt(squared_norm)
        return product

    def _multiply_matrices(self, name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        out = self.buffers.get_array(name, len(a), b.shape[1])
        matmul(a, b, out)
        return out
