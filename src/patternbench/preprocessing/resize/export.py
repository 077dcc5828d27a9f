"""OpenCV's area and bilinear resizing as an ONNX graph, with the same rounding.

ONNX's own ``Resize`` has no area mode. Here each axis is a weighted sum of gathered rows or columns.
"""

import math
from functools import partial, reduce

import numpy as np

from patternbench.core.graph import Graph, Tensor

type Taps = tuple[np.ndarray, np.ndarray]
"""The source indices and their weights, both ``(taps, output length)``, for one axis."""

_FIXED_POINT_SCALE = 2**11  # of OpenCV's bilinear weights for uint8


def add_resize(graph: Graph, X: Tensor, image_shape: tuple[int, ...], size: tuple[int, int], dtype: np.dtype) -> Tensor:
    """Resize the images ``X`` of ``image_shape`` and ``dtype`` to ``size``, as `Resize` does."""
    height, width = image_shape[:2]
    if (height, width) == size:
        return X
    images = graph.add_node("Reshape", X, [0, height, width, -1])
    if height % size[0] == 0 and width % size[1] == 0:
        resized = _add_block_means(graph, images, image_shape, size, dtype)
    elif size[0] <= height and size[1] <= width:
        resized = _add_filter(graph, images, _compute_area_taps(height, size[0]), _compute_area_taps(width, size[1]))
    else:
        is_area = math.prod(size) < height * width
        row_taps = _compute_linear_taps(height, size[0], is_area)
        column_taps = _compute_linear_taps(width, size[1], is_area)
        add_filter = _add_fixed_point_filter if dtype == np.uint8 else _add_filter
        resized = add_filter(graph, images, row_taps, column_taps)
    return graph.round_to_dtype(graph.add_node("Reshape", resized, [0, *size, *image_shape[2:]]), dtype)


def _add_block_means(
    graph: Graph, images: Tensor, image_shape: tuple[int, ...], size: tuple[int, int], dtype: np.dtype
) -> Tensor:
    """Reduce ``images`` by an integer factor along each axis."""
    node = graph.add_node
    block_height = image_shape[0] // size[0]
    block_width = image_shape[1] // size[1]
    channel_count = math.prod(image_shape[2:])
    blocks = node("Reshape", images, [0, size[0], block_height, size[1], block_width, channel_count])
    means = node("Mul", node("ReduceSum", blocks, [2, 4], keepdims=0), 1 / (block_height * block_width))
    if dtype == np.uint8 and block_height == block_width == 2 and channel_count in (1, 3, 4):
        return node("Floor", node("Add", means, 0.5))  # only here does OpenCV round ties up, not to even
    return means


def _compute_area_taps(input_length: int, output_length: int) -> Taps:
    """Weight each source pixel by its overlap with the output pixel."""
    scale = input_length / output_length
    starts = np.arange(output_length) * scale
    indices = starts.astype(np.int64) + np.arange(math.ceil(scale) + 1)[:, np.newaxis]
    overlaps = np.minimum(indices + 1, starts + scale) - np.maximum(indices, starts)
    weights = np.where(overlaps > 1e-3, overlaps / scale, 0)  # OpenCV ignores smaller overlaps
    return indices.clip(max=input_length - 1), weights.astype(np.float32)


def _compute_linear_taps(input_length: int, output_length: int, is_area: bool) -> Taps:
    """Interpolate between two pixels. ``is_area`` selects OpenCV's area mode for an image with an enlarged axis."""
    zoom = output_length / input_length
    positions = np.arange(output_length)
    if is_area:
        indices = np.floor(positions * (1 / zoom))
        fractions = (positions + 1 - (indices + 1) * zoom).astype(np.float32).clip(min=0) % 1
    else:
        indices, fractions = np.divmod(((positions + 0.5) * (1 / zoom) - 0.5).astype(np.float32), 1)
    return np.array([indices, indices + 1], np.int64).clip(0, input_length - 1), np.array([1 - fractions, fractions])


def _add_terms(graph: Graph, images: Tensor, taps: Taps, axis: int) -> list[Tensor]:
    """Return the weighted rows (``axis`` 1) or columns (``axis`` 2) of ``images`` for each tap."""
    weight_shape = (-1, 1, 1) if axis == 1 else (-1, 1)
    return [
        graph.add_node("Mul", graph.add_node("Gather", images, indices, axis=axis), weights.reshape(weight_shape))
        for indices, weights in zip(*taps, strict=True)
    ]


def _add_filter(graph: Graph, images: Tensor, row_taps: Taps, column_taps: Taps) -> Tensor:
    """Filter in float32, with the sums in OpenCV's order."""
    add = partial(graph.add_node, "Add")
    images = reduce(add, _add_terms(graph, images, column_taps, axis=2))
    return reduce(add, _add_terms(graph, images, row_taps, axis=1))


def _add_fixed_point_filter(graph: Graph, images: Tensor, row_taps: Taps, column_taps: Taps) -> Tensor:
    """Interpolate in int32. OpenCV discards the 22 fractional bits in three steps: 4, 16 and 2."""
    node = graph.add_node
    columns = _add_terms(graph, graph.add_cast(images, np.int32), _quantise_taps(column_taps), axis=2)
    images = node("Div", node("Add", *columns), np.int32(2**4))
    rows = [node("Div", term, np.int32(2**16)) for term in _add_terms(graph, images, _quantise_taps(row_taps), axis=1)]
    return graph.add_cast(node("Div", node("Add", node("Add", *rows), np.int32(2)), np.int32(2**2)), np.float32)


def _quantise_taps(taps: Taps) -> Taps:
    indices, weights = taps
    return indices, np.rint(weights * _FIXED_POINT_SCALE).astype(np.int32)
