"""The layers that reduce windows of an image to their maximum or their mean."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from patternbench.classifiers.network.kernels.pooling import compute_pooling, compute_pooling_gradient
from patternbench.classifiers.network.kernels.product import EMPTY_ARRAY
from patternbench.classifiers.network.kernels.windows import Windows
from patternbench.classifiers.network.layers.base import Layer, Shape, WindowSize, count_windows, require_image_shape
from patternbench.core.options import SideLength

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


class Pooling(Layer):
    """y = the maximum or the mean of each window, by ``reduction``.

    For the maximum, dx = dy at the argmax of each window, else 0. For the mean, dx = dy / the window's area.
    """

    reduction: str
    input_shape: Shape
    output_shape: Shape
    windows: Windows

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        y = self.buffers.get_array("y", len(x), *self.output_shape)
        self.argmax_indices = EMPTY_ARRAY
        if self.reduction == "max":
            self.argmax_indices = self.buffers.get_array("argmax_indices", *y.shape)
        compute_pooling(x, self.windows, y, self.argmax_indices)
        return y

    def backward(self, dy: np.ndarray) -> np.ndarray:
        dx = self.buffers.get_array("dx", len(dy), *self.input_shape)
        compute_pooling_gradient(dy, self.windows, self.argmax_indices, dx)
        return dx


@dataclass(eq=False)
class WindowPooling(Pooling):
    """`Pooling` over square windows. ``stride`` is by default ``size``."""

    size: WindowSize = 2
    stride: SideLength | None = None

    def build(self, shape: Shape) -> Shape:
        self.input_shape = require_image_shape(shape)
        stride = self.stride or self.size
        self.output_shape = (*count_windows(shape, self.size, stride), shape[2])
        self.windows = Windows(shape, (self.size, self.size), stride)
        return self.output_shape

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        operator = "MaxPool" if self.reduction == "max" else "AveragePool"
        return graph.add_node(operator, x, kernel_shape=[self.size] * 2, strides=[self.stride or self.size] * 2)


class MaxPool(WindowPooling):
    """The maximum of each window."""

    reduction = "max"


class AveragePool(WindowPooling):
    """The mean of each window."""

    reduction = "mean"


@dataclass(eq=False)
class GlobalPool(Pooling):
    """`Pooling` over the whole image, which gives a vector with one value for each channel."""

    reduction: Literal["mean", "max"] = "mean"

    def build(self, shape: Shape) -> Shape:
        height, width, channels = self.input_shape = require_image_shape(shape)
        self.output_shape = (channels,)
        self.windows = Windows(shape, (height, width), stride=1)
        return self.output_shape

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        operator = "GlobalMaxPool" if self.reduction == "max" else "GlobalAveragePool"
        return graph.add_node("Flatten", graph.add_node(operator, x))
