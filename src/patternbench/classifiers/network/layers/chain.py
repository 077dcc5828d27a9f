"""The layers that contain other layers: a chain, and a residual block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from patternbench.classifiers.network.kernels import elementwise
from patternbench.classifiers.network.layers.base import Layer, Shape, create_layers
from patternbench.classifiers.network.layers.batch_norm import BatchNorm
from patternbench.core.exceptions import OptionError, prefix_option_path

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False)
class Chain(Layer):
    """Layers applied in order. The backward pass is the chain rule: each layer's dx is the previous layer's dy."""

    layers: list[Layer]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.executed_layers = list(self.layers)  # fusion removes the layers that it merges into others

    def build(self, shape: Shape) -> Shape:
        self.max_activation_size = math.prod(shape)
        needs_dx = self.needs_dx
        for index, layer in enumerate(self.layers):
            layer.needs_dx = needs_dx  # only if an earlier layer has gradients
            if layer in self.executed_layers or isinstance(layer, BatchNorm):  # a folded one keeps its parameters
                with prefix_option_path(f"[{index}]"):
                    shape = layer.build(shape)
            layer.needs_backward = layer.needs_dx or layer.has_gradients()
            needs_dx = layer.needs_backward
            self.max_activation_size = max(self.max_activation_size, math.prod(shape))
        return shape

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        for layer in self.executed_layers:
            x = layer.forward(x, rng)
        return x

    def backward(self, dy: np.ndarray) -> np.ndarray:
        for layer in reversed(self.executed_layers):
            if layer.needs_backward:
                dy = layer.backward(dy)
        return dy

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer.to_onnx(graph, x)
        return x

    def iter_layers(self, path: str = "") -> Iterator[tuple[str, Layer]]:
        yield path, self
        for index, layer in enumerate(self.layers):
            yield from layer.iter_layers(f"{path}{index}.")


@dataclass(eq=False)
class Residual(Layer):
    """y = f(x) + s(x), where f is ``layers`` and s is ``shortcut``, by default the identity (He et al., 2016).

    Both branches receive dy, and dx is the sum of their results.
    """

    layers: Annotated[list[Any], Field(min_length=1)]
    shortcut: list[Any] | None = None

    can_fuse_relu = True

    def check_options(self) -> None:
        self.branches = {}
        for name, settings in (("layers", self.layers), ("shortcut", self.shortcut or [])):
            with prefix_option_path(name):
                self.branches[name] = Chain(create_layers(settings))

    def build(self, shape: Shape) -> Shape:
        output_shapes = {}
        for name, branch in self.branches.items():
            branch.needs_dx = self.needs_dx
            with prefix_option_path(f"residual.{name}"):
                output_shapes[name] = branch.build(shape)
        if output_shapes["layers"] != output_shapes["shortcut"]:
            raise OptionError(
                "residual",
                f"expected the same output shape from layers and shortcut, got {output_shapes['layers']} and "
                f"{output_shapes['shortcut']}. Use 'padding: same' and as many filters as input channels, "
                "or set shortcut to a conv of size 1",
            )
        return output_shapes["layers"]

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        residual = self.branches["layers"].forward(x, rng)
        self.y = self.buffers.get_array("y", *residual.shape)
        elementwise.add_scaled(1, residual, 1, self.branches["shortcut"].forward(x, rng), self.y, self.relu)
        return self.y

    def backward(self, dy: np.ndarray) -> np.ndarray:
        if self.relu:
            elementwise.mask_nonpositive(dy, self.y, dy)
        dy_copy = self.buffers.get_array("dy_copy", *dy.shape)  # each branch may overwrite its dy
        elementwise.add_scaled(1, dy, 0, dy, dy_copy)
        dx = self.branches["layers"].backward(dy_copy)
        shortcut_dx = self.branches["shortcut"].backward(dy)
        if self.needs_dx:
            elementwise.add_scaled(1, dx, 1, shortcut_dx, dx)
        return dx

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.add_node("Add", *(branch.to_onnx(graph, x) for branch in self.branches.values()))

    def iter_layers(self, path: str = "") -> Iterator[tuple[str, Layer]]:
        yield path, self
        for name, branch in self.branches.items():
            yield from branch.iter_layers(f"{path}{name}.")
