"""The parts of the embedding graph around the backbone: from one image to its input, and from its layers to vectors."""

from collections.abc import Sequence

import numpy as np

from patternbench.core.graph import Graph, Tensor
from patternbench.preprocessing.embed.backbones import Layer

_SALIENT_DIVISOR = 20  # one position in 20 is salient
_MAX_MARGIN_DIFFERENCE = 2  # pixels by which rounding makes the two margins of padding differ


def add_padding_removal(graph: Graph, image: Tensor) -> Tensor:
    """Remove equal uniform margins from two opposite sides of ``image``, if the other two sides have none.

    Ingest adds such margins to an image of other proportions. An object on a uniform background has them
    on all sides, and is unchanged. ``image`` is uint8 ``(height, width, channels)``.
    """
    node = graph.add_node
    corner = node("Slice", image, [0, 0], [1, 1])
    width = node("Shape", image, start=1, end=2)
    first_row = node("Flatten", node("Tile", corner, node("Concat", [1], width, [1], axis=0)), axis=1)
    differences = node("BitwiseXor", node("Flatten", image, axis=1), first_row)  # (height, width * channels)
    rows = node("ReduceMax", differences, [1], keepdims=0)
    columns = node("Reshape", node("ReduceMax", differences, [0]), node("Shape", image, start=1))
    columns = node("ReduceMax", columns, [1], keepdims=0)
    is_content = [node("Sign", graph.add_cast(profile, np.float32)) for profile in (rows, columns)]

    shape = node("Shape", image, end=2)
    leading = node("Concat", *(node("ArgMax", flags) for flags in is_content), axis=0)  # top, left
    last = node("Concat", *(node("ArgMax", flags, select_last_index=1) for flags in is_content), axis=0)
    trailing = node("Sub", node("Sub", shape, 1), last)  # bottom, right
    margins = node("Min", leading, trailing)
    is_centred = node("LessOrEqual", node("Abs", node("Sub", leading, trailing)), _MAX_MARGIN_DIFFERENCE)
    is_padding = node("And", is_centred, node("Equal", node("Gather", margins, [1, 0]), 0))
    starts = node("Where", is_padding, leading, 0)
    return node("Slice", image, starts, node("Sub", shape, node("Where", is_padding, trailing, 0)))


def add_backbone_input(
    graph: Graph, image: Tensor, size: list[int], tiles: int, mean: Sequence[float], deviation: Sequence[float]
) -> Tensor:
    """Stretch and divide ``image`` into standardised RGB tiles ``(tiles², 3, *size)``."""
    node = graph.add_node
    height, width = size
    planes = node("Unsqueeze", node("Transpose", image, perm=[2, 0, 1]), [0])  # (1, channels, height, width)
    sizes = node("Concat", node("Shape", planes, end=2), [tiles * height, tiles * width], axis=0)
    resized = node(
        "Resize", graph.add_cast(planes, np.float32), "", "", sizes, mode="linear", antialias=1, exclude_outside=1
    )
    if tiles > 1:
        resized = node("Transpose", node("Reshape", resized, [-1, tiles, height, tiles, width]), perm=[1, 3, 0, 2, 4])
        resized = node("Reshape", resized, [tiles**2, -1, height, width])
    gains = 1 / (255 * np.array(deviation, np.float32).reshape(3, 1, 1))  # also broadcast grey to RGB
    offsets = -255 * np.array(mean, np.float32).reshape(3, 1, 1) * gains
    return node("Reshape", node("Add", node("Mul", resized, gains), offsets), [tiles**2, 3, height, width])


def add_pooling(graph: Graph, layer: Layer) -> dict[str, Tensor]:
    """Return a vector for each pooling method that applies to ``layer``, over the positions of all tiles."""
    node = graph.add_node
    if layer.positions is None:
        return {"global": node("ReduceMean", layer.vectors, [0], keepdims=0)}
    positions = node("Flatten", layer.positions, axis=2)  # (positions, channels)
    mean = node("ReduceMean", positions, [0], keepdims=0)
    centred = node("Sub", positions, mean)
    squares = node("Mul", centred, centred)
    salient_count = node("Div", node("Add", node("Shape", positions, end=1), _SALIENT_DIVISOR - 1), _SALIENT_DIVISOR)
    _, salient = graph.add_multi_output_node("TopK", 2, node("ReduceSum", squares, [1], keepdims=0), salient_count)
    return {
        "global": mean if layer.vectors is None else node("ReduceMean", layer.vectors, [0], keepdims=0),
        "mean": mean,
        "max": node("ReduceMax", positions, [0], keepdims=0),
        "min": node("ReduceMin", positions, [0], keepdims=0),
        "deviation": node("Sqrt", node("ReduceMean", squares, [0], keepdims=0)),
        "salient": node("ReduceMean", node("Gather", positions, salient), [0], keepdims=0),
    }
