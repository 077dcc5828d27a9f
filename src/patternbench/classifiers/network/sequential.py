"""The layers of a network, with all parameters in one flat array."""

import math
import threading
from typing import Any, Literal

import numpy as np

from patternbench.classifiers.network.fusion import fuse_layers
from patternbench.classifiers.network.layers import Chain, Dense, Shape, Whiten
from patternbench.classifiers.network.layers.base import create_layers
from patternbench.core.exceptions import OptionError, prefix_option_path
from patternbench.kernels.simd import allocate, round_up

MAX_ARRAY_SIZE = 2**28
"""The maximum parameter count, and the maximum activation count of one layer for one batch (1 GB each)."""

type Fusion = Literal["training", "prediction"] | None


def create_chain(layers: list[Any]) -> Chain:
    """Return the chain for the option ``layers`` of a `Network`, or raise `OptionError`."""
    with prefix_option_path("layers"):
        chain = Chain(create_layers(layers))
        for path, layer in chain.iter_layers():
            if isinstance(layer, Whiten) and path != "0.":
                raise OptionError(f"[{path.partition('.')[0]}]", "whiten must be the first layer of the network")
    return chain


class Sequential:
    """The ``layers`` of a `Network`, built for ``sample_shape``, followed by ``Dense(class_count)``.

    ``values`` holds the trained weights (the first ``weight_count`` elements), then biases and scales, then the
    untrained parameters. ``gradient`` corresponds to its trained prefix. ``named_parameters`` and ``named_gradients``
    have views of them, with keys such as ``"0.weights"``. ``fusion`` selects what `fuse_layers` merges.
    The argument ``values`` shares the parameters of another model with the same layers.
    """

    def __init__(
        self,
        layers: list[Any],
        sample_shape: Shape,
        class_count: int,
        fusion: Fusion = "training",
        values: np.ndarray | None = None,
    ) -> None:
        self.input_shape = (*sample_shape, 1) if len(sample_shape) == 2 else tuple(sample_shape)
        self.lock = threading.Lock()  # layers reuse their buffers, so prediction is serialised
        self.chain = Chain([*create_chain(layers).layers, Dense(class_count)])
        self.chain.needs_dx = False
        self.layers_by_path = dict(self.chain.iter_layers())
        chains = [layer for layer in self.layers_by_path.values() if isinstance(layer, Chain)]
        for chain in chains if fusion else ():
            fuse_layers(chain, for_prediction=fusion == "prediction")
        with prefix_option_path("layers"):
            self.chain.build(self.input_shape)
            self._allocate_parameters(values)
        self.max_activation_size = max(chain.max_activation_size for chain in chains)

    def _allocate_parameters(self, values: np.ndarray | None) -> None:
        slots = [(path, layer, name) for path, layer in self.layers_by_path.items() for name in layer.parameter_shapes]
        slots.sort(key=lambda slot: (slot[2] in slot[1].untrained_names, slot[2] != "weights"))
        # Round each size up to a cache line of 16 floats.
        sizes = [round_up(math.prod(layer.parameter_shapes[name]), 16) for _, layer, name in slots]
        if sum(sizes) > MAX_ARRAY_SIZE:
            raise OptionError(
                "", f"{sum(sizes):,} parameters, over the limit of {MAX_ARRAY_SIZE:,}. Add max_pool or resize"
            )
        self.values = allocate(sum(sizes)) if values is None else values
        gradient = allocate(sum(sizes))
        self.named_parameters: dict[str, np.ndarray] = {}
        self.named_gradients: dict[str, np.ndarray] = {}
        start = 0
        for (path, layer, name), size in zip(slots, sizes, strict=True):
            shape = layer.parameter_shapes[name]
            span = slice(start, start + math.prod(shape))
            self.named_parameters[path + name] = layer.parameters[name] = self.values[span].reshape(shape)
            start += size
            if name not in layer.untrained_names:
                self.named_gradients[path + name] = layer.gradients[name] = gradient[span].reshape(shape)
                self.gradient = gradient[:start]
                if name == "weights":
                    self.output_weights_offset = span.start  # the output layer is the last
                    self.weight_count = start

    def initialise_parameters(self, init: str | float, rng: np.random.Generator) -> None:
        """Set the initial parameters of all layers. ``init`` is the option of `Network`."""
        for layer in self.layers_by_path.values():
            layer.initialise_parameters(init, rng)

    def get_input_buffer(self, sample_count: int) -> np.ndarray:
        """Return the reusable array for an input batch, with shape ``(sample_count, *input_shape)``."""
        if sample_count * self.max_activation_size > MAX_ARRAY_SIZE:
            limit = MAX_ARRAY_SIZE // self.max_activation_size
            raise OptionError("batch_size", f"expected at most {limit} for this network, got {sample_count}")
        return self.chain.buffers.get_array("input", sample_count, *self.input_shape)

    def prepare_parameters(self) -> None:
        """Let each layer precompute what it derives from its parameters. Call this before predicting."""
        for layer in self.layers_by_path.values():
            layer.prepare_parameters()

    def forward(self, x: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        if rng is not None:  # each training pass follows an update
            self.prepare_parameters()
        return self.chain.forward(x, rng)

    def backward(self, dy: np.ndarray) -> None:
        self.chain.backward(dy)
