"""The layers that multiply by a matrix of weights: dense, convolutional and whitening."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from patternbench.classifiers.network.kernels import elementwise
from patternbench.classifiers.network.kernels.direct import DirectConvolution
from patternbench.classifiers.network.kernels.product import EMPTY_ARRAY, matmul, transpose_matrix
from patternbench.classifiers.network.kernels.sparse import SparseConvolution
from patternbench.classifiers.network.kernels.windows import ConvolutionShape
from patternbench.classifiers.network.kernels.winograd import WinogradConvolution
from patternbench.classifiers.network.layers.base import Layer, Shape, WindowSize, count_windows, require_image_shape
from patternbench.classifiers.network.layers.batch_norm import BatchNorm
from patternbench.core.exceptions import OptionError
from patternbench.core.options import SideLength

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

_MAX_WHITENED_VALUES = 1024  # of one patch
_WHITENING_EPSILON = 1e-4  # added to each eigenvalue, as a fraction of their sum, so that noise is not amplified


class Linear(Layer):
    """The base class of layers with ``weights`` of shape ``(fan_in, outputs)`` and a ``bias``."""

    can_fuse_relu = True
    batch_norm: BatchNorm | None = None
    """In a model for prediction, the next layer, which is folded into the weights."""
    needs_bias_gradient = True
    """False before a batch normalisation, which subtracts any bias."""

    def initialise_parameters(self, init: str | float, rng: np.random.Generator) -> None:
        weights = self.parameters["weights"]
        variance = (2 if init == "he" else 1) / len(weights) if isinstance(init, str) else init**2
        weights[:] = math.sqrt(variance) * rng.standard_normal(weights.shape, np.float32)
        self.parameters["bias"][:] = 0

    def prepare_parameters(self) -> None:
        self.weights = self.parameters["weights"]
        self.bias = self.parameters["bias"]
        if self.batch_norm:
            gain, offset = self.batch_norm.compute_prediction_affine()
            self.weights = np.multiply(self.weights, gain, out=self.buffers.get_array("weights", *self.weights.shape))
            self.bias = np.add(self.bias * gain, offset, out=self.buffers.get_array("bias", len(gain)))

    def _backpropagate_relu_and_bias(self, y: np.ndarray, dy: np.ndarray) -> None:
        if self.needs_bias_gradient:
            elementwise.compute_bias_gradient(dy, self.gradients["bias"], gate=y if self.relu else EMPTY_ARRAY)


@dataclass(eq=False)
class Dense(Linear):
    """y = x W + b.    dW = xᵀ dy,  db = Σ dy,  dx = dy Wᵀ."""

    units: Annotated[int, Field(ge=1, le=65536)]

    def build(self, shape: Shape) -> Shape:
        self.input_shape = shape
        self.parameter_shapes = {"weights": (math.prod(shape), self.units), "bias": (self.units,)}
        return (self.units,)

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        self.x = x.reshape(len(x), -1)  # (n, features)
        self.y = self.buffers.get_array("y", len(x), self.units)
        matmul(self.x, self.weights, self.y, self.bias, self.relu)
        return self.y

    def backward(self, dy: np.ndarray) -> np.ndarray:
        self._backpropagate_relu_and_bias(self.y, dy)
        x_transposed = self.x.T
        if self.x.shape[1] % 256 == 0:  # a power-of-two row stride causes cache conflict misses
            x_transposed = self.buffers.get_array("x_transposed", *x_transposed.shape)
            transpose_matrix(self.x, x_transposed)
        matmul(x_transposed, dy, self.gradients["weights"])
        if not self.needs_dx:
            return EMPTY_ARRAY
        dx = self.buffers.get_array("dx", len(dy), *self.input_shape)
        matmul(dy, self.weights.T, dx)
        return dx

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        weights = self.parameters["weights"]
        if len(self.input_shape) == 3:  # the rows of the weights are in channels-last order
            weights = weights.reshape(*self.input_shape, -1).transpose(2, 0, 1, 3).reshape(weights.shape)
        return graph.add_node("Gemm", graph.add_node("Flatten", x), weights, self.parameters["bias"])


class Convolution(Linear):
    """A dense layer applied to every window: y[i] = window(x, i) W + b.

    dW = Σᵢ window(x, i)ᵀ dy[i],  db = Σ dy,  and dy[i] Wᵀ is added to window(dx, i).
    "same" padding adds zeros so that the output is the input size divided by the stride, rounded up.
    """

    filters: int
    size: int
    stride: int
    padding: str = "valid"
    pool = False
    """Whether a following 2x2 max pooling is fused into this layer."""

    def build(self, shape: Shape) -> Shape:
        height, width, channels = self.input_shape = require_image_shape(shape)
        self.total_padding = [0, 0]
        if self.padding == "same":
            self.total_padding = [max(self.size - 1 - (side - 1) % self.stride, 0) for side in (height, width)]
        padded_shape = (height + self.total_padding[0], width + self.total_padding[1])
        rows, columns = count_windows(padded_shape, self.size, self.stride)
        self.output_shape = (rows, columns, self.filters)
        if self.pool:
            self.output_shape = (*count_windows((rows, columns), 2, 2), self.filters)
            rows -= rows % 2
            columns -= columns % 2
        top, left = (amount // 2 for amount in self.total_padding)
        self.shape = ConvolutionShape(
            height, width, channels, top, left, self.size, self.stride, rows, columns, self.filters, self.pool
        )
        self._choose_algorithms()
        self.parameter_shapes = {"weights": (self.size * self.size * channels, self.filters), "bias": (self.filters,)}
        return self.output_shape

    def _choose_algorithms(self) -> None:
        use_winograd = WinogradConvolution.is_faster_than_direct(self.shape)
        self.algorithm = WinogradConvolution(self.shape) if use_winograd else DirectConvolution(self.shape)
        # Skipping zeros beats Winograd's algorithm only if a ReLU adds to the zeros of pooling.
        use_sparse = SparseConvolution.is_faster_than_direct(self.shape) and (self.relu or not use_winograd)
        self.gradient_algorithm = SparseConvolution(self.shape) if use_sparse else self.algorithm

    def initialise_parameters(self, init: str | float, rng: np.random.Generator) -> None:
        super().initialise_parameters(init, rng)
        channels = self.shape.channels
        if init == "identity" and channels <= self.filters:  # the first filters copy the input channels
            kernel = self.parameters["weights"].reshape(self.size, self.size, channels, self.filters)
            centre = (self.size - 1) // 2
            kernel[..., :channels] = 0
            kernel[centre, centre, :, :channels] = np.eye(channels)

    def prepare_parameters(self) -> None:
        super().prepare_parameters()
        self.algorithm.set_weights(self.weights)

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        self.x = x
        self.y = self.buffers.get_array("y", len(x), *self.output_shape)  # (n, rows, columns, filters)
        self.argmax_indices = EMPTY_ARRAY
        if self.pool and rng:
            self.argmax_indices = self.buffers.get_array("argmax_indices", *self.y.shape)
        self.algorithm.compute_output(x, self.bias, self.relu, self.y, self.argmax_indices)
        return self.y

    def backward(self, dy: np.ndarray) -> np.ndarray:
        self._backpropagate_relu_and_bias(self.y, dy)
        return self.gradient_algorithm.compute_gradients(
            self.x, self.weights, dy, self.argmax_indices, self.gradients["weights"], self.needs_dx
        )

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        kernel = self.parameters["weights"].reshape(self.size, self.size, -1, self.filters).transpose(3, 2, 0, 1)
        top, left = self.shape.top, self.shape.left
        pads = [top, left, self.total_padding[0] - top, self.total_padding[1] - left]
        return graph.add_node("Conv", x, kernel, self.parameters["bias"], strides=[self.stride] * 2, pads=pads)


@dataclass(eq=False)
class Conv(Convolution):
    """A `Convolution` with trained filters."""

    filters: SideLength
    size: WindowSize = 3
    stride: SideLength = 1
    padding: Literal["valid", "same"] = "valid"


@dataclass(eq=False)
class Whiten(Convolution):
    """A fixed `Convolution` that decorrelates image patches: y = ±(window − μ) E / √λ.

    E and λ are the eigenvectors and eigenvalues of the patches' covariance. Each filter comes with both signs,
    so that a following ReLU loses no information. It must be the first layer, and has no backward pass.
    """

    size: WindowSize = 2
    stride: SideLength = 1

    untrained_names = ("weights", "bias")

    def build(self, shape: Shape) -> Shape:
        value_count = self.size**2 * require_image_shape(shape)[2]
        if value_count > _MAX_WHITENED_VALUES:
            raise OptionError("", f"expected size² · channels <= {_MAX_WHITENED_VALUES}, got {value_count}")
        self.filters = 2 * value_count
        return super().build(shape)

    def initialise_parameters(self, init: str | float, rng: np.random.Generator) -> None:
        """Keep the parameters, which `fit_patches` sets."""

    def fit_patches(self, images: np.ndarray) -> None:
        """Compute the parameters from the windows of ``images``, of which about 10⁷ values are used."""
        windows = sliding_window_view(images, (self.size, self.size), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
        indices = np.arange(0, math.prod(windows.shape[:3]), 1 + windows.size // 10**7)
        patches = windows[np.unravel_index(indices, windows.shape[:3])].reshape(len(indices), -1).astype(float)
        mean = patches.mean(axis=0)
        patches -= mean
        eigenvalues, eigenvectors = np.linalg.eigh(patches.T @ patches / len(patches))
        filters = eigenvectors / np.sqrt(eigenvalues + (_WHITENING_EPSILON * eigenvalues.sum() or 1))
        self.parameters["weights"][:] = np.hstack([filters, -filters])
        self.parameters["bias"][:] = -mean @ self.parameters["weights"]
