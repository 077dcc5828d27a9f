"""The interface of a layer, and the registry of layer names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from patternbench.classifiers.network.kernels.buffers import BufferCache
from patternbench.core.exceptions import OptionError, require_choice
from patternbench.core.options import build_steps

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

type Shape = tuple[int, ...]
WindowSize = Annotated[int, Field(ge=1, le=63)]


@dataclass(eq=False)
class Layer:
    """The base class of layers. `Sequential` calls `build`, then assigns ``parameters`` and ``gradients``."""

    untrained_names: ClassVar[tuple[str, ...]] = ()
    """The parameters that have no gradient."""
    can_fuse_relu: ClassVar[bool] = False
    """Whether the layer applies a ReLU to its output if ``relu`` is set."""

    def __post_init__(self) -> None:
        self.parameter_shapes: dict[str, Shape] = {}
        self.parameters: dict[str, np.ndarray] = {}
        self.gradients: dict[str, np.ndarray] = {}
        self.buffers = BufferCache()
        self.needs_dx = self.needs_backward = True
        self.relu = False

    def build(self, shape: Shape) -> Shape:
        """Set ``parameter_shapes`` for samples of ``shape``, and return the shape of one output sample."""
        return shape

    def initialise_parameters(self, init: str | float, rng: np.random.Generator) -> None:
        """Set the initial ``parameters``. ``init`` is the option of `Network`."""

    def prepare_parameters(self) -> None:
        """Precompute what `forward` derives from ``parameters``. Called after they change."""

    def forward(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Return the output for the batch ``x``. ``rng`` is a generator in training and None in prediction."""
        raise NotImplementedError

    def backward(self, dy: np.ndarray) -> np.ndarray:
        """Fill ``gradients`` for the last training batch and return dx. ``dy`` may be overwritten."""
        raise NotImplementedError

    def to_onnx(self, graph: Graph, x: Tensor) -> Tensor:
        """Add the prediction pass of the unfused layer to ``graph``. Images are channels-first."""
        raise NotImplementedError

    def iter_layers(self, path: str = "") -> Iterator[tuple[str, Layer]]:
        """Yield this layer and those that it contains, each with the prefix of its parameters' names."""
        yield path, self

    def has_gradients(self) -> bool:
        """Return whether this layer, or one that it contains, has a trained parameter."""
        return any(set(layer.parameter_shapes) - set(layer.untrained_names) for _, layer in self.iter_layers())


LAYERS: dict[str, type[Layer]] = {}
"""The class for each name in the ``layers`` option. The package fills it."""


def create_layers(settings: list[Any]) -> list[Layer]:
    """Return a validated layer for each item of ``settings``, which has the form of the ``layers`` option."""

    def get_layer_type(name: str) -> type[Layer]:
        require_choice(name, LAYERS, "layer")
        return LAYERS[name]

    return build_steps(settings, get_layer_type, "layer")


def require_image_shape(shape: Shape) -> Shape:
    """Return ``shape``, or raise `OptionError` if it is not ``(height, width, channels)``."""
    if len(shape) != 3:
        raise OptionError(
            "",
            f"this layer needs images (height, width, channels), got vectors of shape {shape} "
            "from the data, a dense layer or global_pool",
        )
    return shape


def count_windows(shape: Shape, size: int, stride: int) -> tuple[int, int]:
    """Return the rows and columns of windows that fit an image of ``shape``. Raise `OptionError` if none does."""
    if min(shape[:2]) < size:
        raise OptionError(
            "",
            f"a {size}x{size} window does not fit the {shape[0]}x{shape[1]} input of this layer: "
            f"expected size <= {min(shape[:2])}. Use fewer layers, smaller windows or 'padding: same'",
        )
    return (shape[0] - size) // stride + 1, (shape[1] - size) // stride + 1
