"""DINOv2 ViT-S/14 as an ONNX graph. See Oquab et al., "DINOv2" (2023)."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from patternbench.core.graph import Graph, Tensor
from patternbench.preprocessing.embed.backbones import PATCH_SIDE, Layer

_WIDTH = 384
_HEAD_COUNT = 6
_HEAD_WIDTH = _WIDTH // _HEAD_COUNT
_BLOCK_COUNT = 12
_TRAINING_GRID_SIDE = 37
_MAX_QUANTISED_WEIGHT = 63  # with 8 bits, AVX2's 16-bit sums would saturate, and results would depend on the CPU


class Dinov2:
    """Adds the network to ``graph``, from ``weights`` that are named as in Transformers."""

    def __init__(self, graph: Graph, weights: dict[str, np.ndarray], size: list[int], is_quantised: bool) -> None:
        self.graph = graph
        self.weights = weights
        self.grid_shape = [side // PATCH_SIDE for side in size]
        self.is_quantised = is_quantised

    def add_layers(self, pixels: Tensor) -> Iterator[Layer]:
        """Yield the normalised patch tokens and class token after each block."""
        node = self.graph.add_node
        x = self._add_tokens(pixels)  # (tiles, 1 + patches, width)
        for block in range(_BLOCK_COUNT):
            x = node("Add", x, self._add_attention(x, f"encoder.layer.{block}"))
            x = node("Add", x, self._add_perceptron(x, f"encoder.layer.{block}"))
            yield Layer.from_tokens(self.graph, self._add_layer_norm(x, "layernorm"))

    def _add_tokens(self, pixels: Tensor) -> Tensor:
        node = self.graph.add_node
        projection = self._get_parameters("embeddings.patch_embeddings.projection")
        patches = node("Conv", pixels, *projection, strides=[PATCH_SIDE] * 2)
        patches = node("Transpose", node("Reshape", patches, [0, _WIDTH, -1]), perm=[0, 2, 1])
        [positions] = self.weights["embeddings.position_embeddings"]
        class_token = positions[:1] + self.weights["embeddings.cls_token"][0]
        offsets = np.concatenate([class_token, _resize_positions(positions[1:], *self.grid_shape)])
        return node("Add", node("Pad", patches, [0, 1, 0, 0, 0, 0]), offsets)

    def _add_attention(self, x: Tensor, block: str) -> Tensor:
        node = self.graph.add_node
        normalised = self._add_layer_norm(x, f"{block}.norm1")

        def project_to_heads(name: str, axes: list[int], gain: float = 1.0) -> Tensor:
            projected = self._add_linear(normalised, f"{block}.attention.attention.{name}", gain)
            return node("Transpose", node("Reshape", projected, [0, 0, _HEAD_COUNT, _HEAD_WIDTH]), perm=axes)

        queries = project_to_heads("query", [0, 2, 1, 3], _HEAD_WIDTH**-0.5)  # (tiles, heads, tokens, head width)
        keys = project_to_heads("key", [0, 2, 3, 1])  # (tiles, heads, head width, tokens)
        values = project_to_heads("value", [0, 2, 1, 3])
        mixed = node("MatMul", node("Softmax", node("MatMul", queries, keys)), values)
        joined = node("Reshape", node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, _WIDTH])
        layer_scale = self.weights[f"{block}.layer_scale1.lambda1"]
        return self._add_linear(joined, f"{block}.attention.output.dense", layer_scale)

    def _add_perceptron(self, x: Tensor, block: str) -> Tensor:
        hidden = self._add_linear(self._add_layer_norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        layer_scale = self.weights[f"{block}.layer_scale2.lambda1"]
        return self._add_linear(self.graph.add_node("Gelu", hidden), f"{block}.mlp.fc2", layer_scale)

    def _add_linear(self, x: Tensor, name: str, gain: float | np.ndarray = 1.0) -> Tensor:
        """Return gain · (x W + b). Quantised, W has one scale for each output, and x one for each image."""
        node = self.graph.add_node
        matrix, bias = self._get_parameters(name)
        matrix = matrix.T * gain  # (inputs, outputs)
        if not self.is_quantised:
            return node("Add", node("MatMul", x, matrix), bias * gain)
        scales = np.abs(matrix).max(axis=0).clip(1e-30) / _MAX_QUANTISED_WEIGHT
        integers = np.rint(matrix / scales).astype(np.int8)
        x_integers, x_scale, x_zero = self.graph.add_multi_output_node("DynamicQuantizeLinear", 3, x)
        product = self.graph.add_cast(node("MatMulInteger", x_integers, integers, x_zero), np.float32)
        return node("Add", node("Mul", product, node("Mul", x_scale, scales)), bias * gain)

    def _add_layer_norm(self, x: Tensor, name: str) -> Tensor:
        return self.graph.add_node("LayerNormalization", x, *self._get_parameters(name), epsilon=1e-6)

    def _get_parameters(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def _resize_positions(positions: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Resample the position embeddings ``(37 * 37, width)`` to another grid, by antialiased bicubic interpolation."""
    planes = positions.T.reshape(_WIDTH, _TRAINING_GRID_SIDE, _TRAINING_GRID_SIDE)
    resized = [Image.fromarray(plane).resize((column_count, row_count), Image.Resampling.BICUBIC) for plane in planes]
    return np.array(resized).reshape(_WIDTH, -1).T
