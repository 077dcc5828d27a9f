"""Per-image normalisation of brightness and contrast."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from patternbench.core.arrays import round_to_dtype
from patternbench.core.estimator import Transformer

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

_HALF_SCALE_DEVIATIONS = 3  # the distance from the mean that maps halfway from mid-grey to black or white
_PADDING_WEIGHT = 1e-6  # above 0, since a blank image consists of padding only


@dataclass(eq=False)
class NormaliseContrast(Transformer):
    """Remove each image's brightness and contrast, so that the output does not depend on the exposure.

    With m and σ the mean and standard deviation of an image, over all its channels, a value v becomes

        127.5 (1 + (v − m) / (|v − m| + 3σ)).

    The curve never reaches 0 or 255, so a small defect far from the mean is compressed, but not clipped.
    Rows and columns that have only the colour of the bottom right pixel count as padding, and do not
    contribute to m and σ. A blank image stays uniform. The shape is unchanged; uint8 stays uint8, and
    other dtypes become float32.

    Examples
    --------
    >>> dark = np.array([[10, 20], [30, 40]], np.uint8)
    >>> NormaliseContrast().fit_transform(np.array([dark, 4 * dark + 50])).tolist()
    [[[88, 111], [144, 167]], [[88, 111], [144, 167]]]
    """

    needs_images = True
    is_stateless = True

    def _transform(self, X: np.ndarray) -> np.ndarray:
        min_deviation = _get_min_deviation(X.dtype)
        normalised = np.array([_normalise_image(np.atleast_3d(image), min_deviation) for image in X])
        return round_to_dtype(normalised, X.dtype if X.dtype == np.uint8 else np.dtype(np.float32)).reshape(X.shape)

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        node = graph.add_node
        height, width = self.input_shape_[:2]
        images = node("Reshape", X, [0, height, width, -1])
        corner = node("Slice", images, [-1, -1], [height, width], [1, 2])
        is_content = node("Sign", node("Abs", node("Sub", images, corner)))
        row_weights = _add_weights(graph, node("ReduceMax", is_content, [2, 3]))  # (n, height, 1, 1)
        column_weights = _add_weights(graph, node("ReduceMax", is_content, [1, 3]))  # (n, 1, width, 1)

        def add_weighted_mean(values: Tensor) -> Tensor:
            columns = node("ReduceSum", node("Mul", values, row_weights), [1])
            return node("ReduceMean", node("ReduceSum", node("Mul", columns, column_weights), [2]), [3])

        centred = node("Sub", images, node("Slice", corner, [-1], [np.iinfo(np.int64).max], [3]))
        centred = node("Sub", centred, add_weighted_mean(centred))
        deviation = node("Sqrt", add_weighted_mean(node("Mul", centred, centred)))
        half_scale = node("Mul", node("Max", deviation, _get_min_deviation(dtype)), float(_HALF_SCALE_DEVIATIONS))
        offsets = node("Div", node("Mul", centred, 127.5), node("Add", node("Abs", centred), half_scale))
        return graph.round_to_dtype(node("Reshape", node("Add", offsets, 127.5), [0, *self.input_shape_]), dtype)


def _get_min_deviation(dtype: np.dtype) -> float:
    """The noise of a nearly blank uint8 image is not amplified beyond that of a deviation of 1 level."""
    return 1.0 if dtype == np.uint8 else 1e-12


def _normalise_image(image: np.ndarray, min_deviation: float) -> np.ndarray:
    """Return ``image`` ``(height, width, channels)`` as float32 ``(height, width * channels)``, from 0 to 255."""
    height, width, channel_count = image.shape
    rows = image.reshape(height, -1)
    differs = rows != np.tile(image[-1, -1], width)
    row_weights = _compute_weights(differs.any(axis=1))
    is_content_column = differs.any(axis=0).reshape(width, channel_count).any(axis=1)
    column_weights = _compute_weights(is_content_column.repeat(channel_count))

    centred = rows.astype(np.float32)
    centred -= centred[-1, -1]  # makes a blank image exactly 0
    centred -= row_weights @ centred @ column_weights
    deviation = max(np.sqrt(row_weights @ np.square(centred) @ column_weights), min_deviation)
    return 127.5 + 127.5 * centred / (np.abs(centred) + _HALF_SCALE_DEVIATIONS * deviation)


def _compute_weights(is_content: np.ndarray) -> np.ndarray:
    weights = np.where(is_content, np.float32(1), np.float32(_PADDING_WEIGHT))
    return weights / weights.sum()


def _add_weights(graph: Graph, is_content: Tensor) -> Tensor:
    weights = graph.add_node("Max", is_content, _PADDING_WEIGHT)
    return graph.add_node("Div", weights, graph.add_node("ReduceSum", weights, [1, 2]))
