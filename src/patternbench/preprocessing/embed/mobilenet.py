"""MobileNetV3-Large as an ONNX graph. See Howard et al., "Searching for MobileNetV3" (2019)."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from patternbench.core.graph import Graph, Tensor
from patternbench.preprocessing.embed.backbones import Layer

_STAGE_STRIDES = (1, 2, 2, 2, 1, 2)  # of the first block of each stage
_FIRST_HARD_SWISH_STAGE = 3  # earlier stages use ReLU
_BATCH_NORM_EPSILON = 1e-5


class MobileNet:
    """Adds the network to ``graph``, from ``weights`` that are named as in timm."""

    def __init__(self, graph: Graph, weights: dict[str, np.ndarray]) -> None:
        self.graph = graph
        self.weights = weights

    def add_layers(self, pixels: Tensor) -> Iterator[Layer]:
        """Yield the output of each of the seven stages. The last also has the input of the ImageNet classifier."""
        node = self.graph.add_node
        x = node("HardSwish", self._add_convolution(pixels, "conv_stem", "bn1", stride=2))
        for stage, stride in enumerate(_STAGE_STRIDES):
            activation = "HardSwish" if stage >= _FIRST_HARD_SWISH_STAGE else "Relu"
            for block in count():
                prefix = f"blocks.{stage}.{block}"
                if f"{prefix}.conv_dw.weight" not in self.weights:
                    break
                x = self._add_inverted_residual(x, prefix, stride if block == 0 else 1, activation)
            yield Layer.from_feature_map(self.graph, x)
        x = node("HardSwish", self._add_convolution(x, "blocks.6.0.conv", "blocks.6.0.bn1"))
        hidden = self._add_biased_convolution(node("GlobalAveragePool", x), "conv_head")
        yield Layer.from_feature_map(self.graph, x, vectors=node("Flatten", node("HardSwish", hidden)))

    def _add_inverted_residual(self, x: Tensor, prefix: str, stride: int, activation: str) -> Tensor:
        """Expand the channels, filter each channel, weight the channels, and project them."""
        node = self.graph.add_node
        has_expansion = f"{prefix}.conv_pwl.weight" in self.weights
        batch_norms = (f"{prefix}.bn{index}" for index in count(1))
        y = x
        if has_expansion:
            y = node(activation, self._add_convolution(y, f"{prefix}.conv_pw", next(batch_norms)))
        y = node(activation, self._add_convolution(y, f"{prefix}.conv_dw", next(batch_norms), stride))
        if f"{prefix}.se.conv_reduce.weight" in self.weights:  # squeeze and excitation
            squeezed = self._add_biased_convolution(node("GlobalAveragePool", y), f"{prefix}.se.conv_reduce")
            excited = self._add_biased_convolution(node("Relu", squeezed), f"{prefix}.se.conv_expand")
            y = node("Mul", y, node("HardSigmoid", excited, alpha=1 / 6, beta=0.5))
        projection = f"{prefix}.conv_pwl" if has_expansion else f"{prefix}.conv_pw"
        y = self._add_convolution(y, projection, next(batch_norms))

        input_channels = self.weights[f"{prefix}.conv_pw.weight"].shape[1]
        has_shortcut = stride == 1 and len(self.weights[f"{projection}.weight"]) == input_channels
        return node("Add", x, y) if has_shortcut else y

    def _add_convolution(self, x: Tensor, name: str, batch_norm: str, stride: int = 1) -> Tensor:
        """Apply the convolution ``name``, with the batch normalisation that follows it folded into its weights."""
        kernel = self.weights[f"{name}.weight"]  # (filters, channels / groups, size, size)
        deviation = np.sqrt(self.weights[f"{batch_norm}.running_var"] + _BATCH_NORM_EPSILON)
        gain = self.weights[f"{batch_norm}.weight"] / deviation
        bias = self.weights[f"{batch_norm}.bias"] - gain * self.weights[f"{batch_norm}.running_mean"]
        return self.graph.add_node(
            "Conv",
            x,
            kernel * gain.reshape(-1, 1, 1, 1),
            bias,
            strides=[stride, stride],
            pads=[kernel.shape[2] // 2] * 4,
            group=len(kernel) if kernel.shape[1] == 1 else 1,
        )

    def _add_biased_convolution(self, x: Tensor, name: str) -> Tensor:
        return self.graph.add_node("Conv", x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])
