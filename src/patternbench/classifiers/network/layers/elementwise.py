"""The layers that treat each value alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from patternbench.classifiers.network.kernels import elementwise
from patternbench.classifiers.network.layers.base import Layer
from patternbench.core.options import HalfOpenUnitFloat

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False)
class ReLU(Layer):
    """y = max(x, 0).    dx = dy where x > 0, else 0."""

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        self.y = self.buffers.get_array("y", *x.shape)
        elementwise.mask_nonpositive(x, x, self.y)
        return self.y

    def backward(self, dy: np.ndarray) -> np.ndarray:
        elementwise.mask_nonpositive(dy, self.y, dy)
        return dy

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.add_node("Relu", x)


@dataclass(eq=False)
class Dropout(Layer):
    """In training, y = x · mask / (1 − rate), and dx = dy · mask / (1 − rate). In prediction, y = x."""

    rate: HalfOpenUnitFloat = 0.5

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if rng is None:
            return x
        y = self.buffers.get_array("y", *x.shape)
        self.seed = int(rng.random() * 2**32)
        elementwise.apply_dropout(x, self.rate, self.seed, y)
        return y

    def backward(self, dy: np.ndarray) -> np.ndarray:
        dx = self.buffers.get_array("dx", *dy.shape)
        elementwise.apply_dropout(dy, self.rate, self.seed, dx)
        return dx

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        return x
