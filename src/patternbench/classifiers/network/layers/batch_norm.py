"""Batch normalisation (Ioffe and Szegedy, 2015)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from patternbench.classifiers.network.kernels import normalisation
from patternbench.classifiers.network.layers.base import Layer, Shape

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

_EPSILON = 1e-5
_PARAMETER_NAMES = ("scale", "bias", "running_mean", "running_variance")


@dataclass(eq=False)
class BatchNorm(Layer):
    """y = γ x̂ + β, where x̂ = (x − μ) / σ for each channel.

    μ and σ are the batch's in training, and running averages in prediction.
    dγ = Σ dy x̂,  dβ = Σ dy,  dx = γ / σ · (dy − mean(dy) − x̂ mean(dy x̂)).
    """

    momentum: Annotated[float, Field(gt=0, le=1)] = 0.1

    untrained_names = ("running_mean", "running_variance")
    can_fuse_relu = True

    def build(self, shape: Shape) -> Shape:
        self.parameter_shapes = dict.fromkeys(_PARAMETER_NAMES, shape[-1:])
        return shape

    def initialise_parameters(self, init: str | float, rng: np.random.Generator) -> None:
        for name, values in self.parameters.items():
            values[:] = 1 if name in ("scale", "running_variance") else 0

    def compute_prediction_affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gain and the offset of y = gain · x + offset, by the running statistics."""
        return self._compute_affine(self.parameters["running_mean"], self.parameters["running_variance"])

    def _compute_affine(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = self.parameters["scale"] / np.sqrt(variance + _EPSILON)
        return gain, self.parameters["bias"] - gain * mean

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if rng is None:
            gain, offset = self.compute_prediction_affine()
        else:
            mean, variance = normalisation.compute_mean_and_variance(x)
            self._update_running_statistics(mean, variance, count=x.size // len(mean))
            gain, offset = self._compute_affine(mean, variance)
            self.mean = mean
            self.std = np.sqrt(variance + _EPSILON)
        self.x = x
        self.affine = normalisation.ChannelAffine(gain, offset, self.relu)
        y = self.buffers.get_array("y", *x.shape)
        self.affine.compute_output(x, y)
        return y

    def _update_running_statistics(self, mean: np.ndarray, variance: np.ndarray, count: int) -> None:
        if count > 1:
            for name, value in (("running_mean", mean), ("running_variance", variance * (count / (count - 1)))):
                self.parameters[name] += self.momentum * (value - self.parameters[name])

    def backward(self, dy: np.ndarray) -> np.ndarray:
        count = dy.size // dy.shape[-1]
        mean_dy, covariance = self.affine.compute_gradient_moments(dy, self.x, self.mean)
        self.gradients["scale"][:] = count * covariance / self.std
        self.gradients["bias"][:] = count * mean_dy
        gain = self.parameters["scale"] / self.std
        slope = -gain * covariance / self.std**2
        self.affine.compute_input_gradient(dy, self.x, slope, intercept=-gain * mean_dy - slope * self.mean)
        return dy

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        parameters = [self.parameters[name] for name in _PARAMETER_NAMES]
        return graph.add_node("BatchNormalization", x, *parameters, epsilon=_EPSILON)
