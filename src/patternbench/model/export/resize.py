"""`images.resize.fit_to_shape` as ONNX nodes, for images whose size is known only at run time.

The nodes repeat Pillow's fixed-point arithmetic, so the pixels are identical. ONNX's ``Resize`` differs by a grey
level, which changes the answers of a quantised backbone. Lengths are float64 tensors of shape ``(1,)``.
"""

from collections.abc import Callable

import numpy as np
from onnx import helper

from patternbench.core.graph import Graph, Tensor, get_element_type

_LUMA_WEIGHTS = np.array([[19595], [38470], [7471]], np.float32) / 2**16
_REDUCING_GAP = np.float64(3)
_TRUNCATING_BOXES = np.array([[1, 3], [3, 1], [3, 3], [5, 5]], np.float64)
_WEIGHT_SCALE = np.float64(2**22)
_ZERO, _HALF, _ONE, _TWO = np.array([0, 0.5, 1, 2], np.float64)


def add_fit_to_shape(graph: Graph, images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Fit uint8 ``images`` ``(n, height, width, 1 or 3)`` to ``shape``, and return float32 ``(n, *shape)``."""
    node = graph.add_node
    if len(shape) == 2:
        images = _apply_unless_shape(graph, images, 3, [1], lambda: _convert_to_grey(graph, images))
    fitted = _apply_unless_shape(graph, images, 1, list(shape[:2]), lambda: _resize_and_pad(graph, images, shape))
    if len(shape) == 3:
        fitted = node("Expand", fitted, [1, 1, 1, 3])
    return graph.add_cast(node("Reshape", fitted, [-1, *shape]), np.float32)


def _apply_unless_shape(
    graph: Graph, images: Tensor, first_axis: int, lengths: list[int], add_branch: Callable[[], Tensor]
) -> Tensor:
    """Return ``images`` if the axes from ``first_axis`` have ``lengths``, or else the result of ``add_branch``."""
    node = graph.add_node
    actual_lengths = node("Shape", images, start=first_axis, end=first_axis + len(lengths))
    is_equal = node("Equal", node("ReduceL1", node("Sub", actual_lengths, lengths)), 0)
    return _add_conditional(graph, is_equal, then_branch=lambda: node("Identity", images), else_branch=add_branch)


def _add_conditional(graph: Graph, condition: Tensor, **builders: Callable[[], Tensor]) -> Tensor:
    """Add an ``If``. The ``builders``, ``then_branch`` and ``else_branch``, add nodes and return uint8 images."""
    branches = {}
    for name, add_nodes in builders.items():
        start = len(graph.proto.node)
        output = helper.make_tensor_value_info(add_nodes(), get_element_type(np.uint8), [None] * 4)
        branches[name] = helper.make_graph(graph.proto.node[start:], name, [], [output])
        del graph.proto.node[start:]
    return graph.add_node("If", condition, **branches)


def _convert_to_grey(graph: Graph, images: Tensor) -> Tensor:
    luma = graph.add_node("MatMul", graph.add_cast(images, np.float32), _LUMA_WEIGHTS)
    return graph.add_cast(graph.add_node("Add", luma, 0.5), np.uint8)


def _resize_and_pad(graph: Graph, images: Tensor, shape: tuple[int, ...]) -> Tensor:
    node = graph.add_node
    target_size = np.array(shape[:2], np.float64)
    size = graph.add_cast(node("Shape", images, start=1, end=3), np.float64)
    scale = node("ReduceMin", node("Div", target_size, size))
    scaled_size = node("Max", node("Round", node("Mul", size, scale)), _ONE)
    factors = node("Max", node("Floor", node("Div", node("Div", size, scaled_size), _REDUCING_GAP)), _ONE)
    images = _average_boxes(graph, images, size, factors)
    extents = graph.add_cast(graph.add_cast(node("Div", size, factors), np.float32), np.float64)

    def resample_axes(*axes: int) -> Tensor:
        result = images
        for axis in axes:
            extent, length = (node("Gather", sizes, [axis - 1]) for sizes in (extents, scaled_size))
            result = _resample_axis(graph, result, axis, extent, length)
        return result

    # Pillow starts with the vertical pass if the height shrinks by more than twice as many pixels as the width.
    shrinkage = node("Sub", node("Ceil", extents), scaled_size)
    vertical, horizontal = (node("Gather", shrinkage, [index]) for index in (0, 1))
    is_vertical_first = node("Greater", vertical, node("Max", node("Mul", horizontal, _TWO), _ZERO))
    resized = _add_conditional(
        graph, is_vertical_first, then_branch=lambda: resample_axes(1, 2), else_branch=lambda: resample_axes(2, 1)
    )
    return _pad_with_background(graph, resized, shape)


def _average_boxes(graph: Graph, images: Tensor, size: Tensor, factors: Tensor) -> Tensor:
    """Shrink ``images`` of ``size`` by integer ``factors``, as ``Image.reduce`` does."""
    node = graph.add_node
    box_counts = node("Ceil", node("Div", size, factors))
    padding = graph.add_cast(node("Sub", node("Mul", box_counts, factors), size), np.int64)
    pads = node("Concat", [0, 0], padding, axis=0)
    box_axes = node("Gather", graph.add_cast(node("Concat", box_counts, factors, axis=0), np.int64), [0, 2, 1, 3])
    box_shape = node("Concat", [0], box_axes, [-1], axis=0)  # (n, rows, box height, columns, box width, channels)

    def sum_boxes(values: Tensor) -> Tensor:
        boxes = graph.add_cast(node("Reshape", node("Pad", values, pads, "", [1, 2]), box_shape), np.int32)
        row_sums = node("ReduceSum", boxes, [2], keepdims=0)
        return graph.add_cast(node("ReduceSum", row_sums, [3], keepdims=0), np.float64)

    plane_shape = node("Concat", [1], graph.add_cast(size, np.int64), [1], axis=0)
    areas = sum_boxes(node("Expand", np.uint8(1), plane_shape))  # the boxes of the last row and column are smaller
    # For whole boxes of these sizes, Pillow multiplies by a truncated reciprocal, which equals a sum that is 1 less.
    size_difference = node("ReduceMin", node("ReduceSum", node("Abs", node("Sub", _TRUNCATING_BOXES, factors)), [1]))
    area_deficits = node("Sub", node("ReduceProd", factors), areas)
    is_truncated = node("Less", node("Add", area_deficits, size_difference), _HALF)
    offsets = node("Sub", node("Floor", node("Mul", areas, _HALF)), graph.add_cast(is_truncated, np.float64))
    return graph.add_cast(node("Div", node("Add", sum_boxes(images), offsets), areas), np.uint8)


def _resample_axis(graph: Graph, images: Tensor, axis: int, extent: Tensor, length: Tensor) -> Tensor:
    """Resample the first ``extent`` pixels along ``axis`` to ``length`` pixels with a triangle filter."""
    node = graph.add_node
    indices, weights = _compute_taps(graph, extent, length)
    order = [axis, *(other for other in range(4) if other != axis)]
    lines = node("Transpose", images, perm=order)
    taps = graph.add_cast(node("Gather", node("Flatten", lines), indices), np.float64)  # (length, taps, other pixels)
    sums = node("MatMul", node("Unsqueeze", weights, [1]), taps)
    resampled = graph.add_cast(node("Add", sums, _HALF), np.uint8)
    resampled = node("Reshape", resampled, node("Concat", [0], node("Shape", lines, start=1), axis=0))
    return node("Transpose", resampled, perm=np.argsort(order).tolist())


def _compute_taps(graph: Graph, extent: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """Return the input indices and the weights of each output pixel, both ``(length, taps)``."""
    node = graph.add_node

    def add_range(stop: Tensor) -> Tensor:
        return node("Range", _ZERO, node("Squeeze", stop), _ONE)

    step = node("Div", extent, length)
    radius = node("Max", step, _ONE)
    centres = node("Unsqueeze", node("Mul", node("Add", add_range(length), _HALF), step), [1])
    starts = node("Max", node("Floor", node("Add", node("Sub", centres, radius), _HALF)), _ZERO)
    indices = node("Add", starts, add_range(node("Add", node("Ceil", node("Mul", radius, _TWO)), _ONE)))
    offsets = node("Mul", node("Add", node("Sub", indices, centres), _HALF), node("Div", _ONE, radius))
    last_index = node("Sub", node("Ceil", extent), _ONE)
    is_inside = graph.add_cast(node("LessOrEqual", indices, last_index), np.float64)
    weights = node("Mul", node("Max", node("Sub", _ONE, node("Abs", offsets)), _ZERO), is_inside)
    weights = node("Div", weights, node("ReduceSum", weights, [1]))
    quantised = node("Div", node("Floor", node("Add", node("Mul", weights, _WEIGHT_SCALE), _HALF)), _WEIGHT_SCALE)
    return graph.add_cast(node("Min", indices, last_index), np.int64), quantised


def _pad_with_background(graph: Graph, images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Centre ``images`` in ``shape``, on the median of their border and their repeated corners."""
    node = graph.add_node
    size = node("Shape", images, start=1, end=3)
    rows = node("Gather", images, [0, -1], axis=1)
    columns = node("Transpose", node("Gather", images, [0, -1], axis=2), perm=[0, 2, 1, 3])
    repeat_count = node("Add", node("Div", node("ReduceSum", size), 2), 1)
    corners = node("Tile", node("Gather", rows, [0, -1], axis=2), node("Concat", [1, 1], repeat_count, [1], axis=0))
    border = graph.add_cast(node("Concat", rows, columns, corners, axis=2), np.float32)  # (n, 2, half count, channels)
    rank = node("Add", node("Shape", border, start=2, end=3), 1)
    border = node("Reshape", border, [0, 1, -1, 0])
    upper_half, _ = graph.add_multi_output_node("TopK", 2, border, rank, axis=2)
    background = node("Floor", node("ReduceMean", node("Gather", upper_half, [-2, -1], axis=2), [2]))

    margins = node("Sub", list(shape[:2]), size)
    before = node("Div", margins, 2)
    pads = node("Concat", before, node("Sub", margins, before), axis=0)
    padded = node("Pad", node("Sub", graph.add_cast(images, np.float32), background), pads, "", [1, 2])
    return graph.add_cast(node("Add", padded, background), np.uint8)
