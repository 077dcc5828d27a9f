"""Histograms of gradient direction (after Liu, Nakashima, Sako and Fujisawa's digit features)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from patternbench.core import arrays
from patternbench.core.estimator import Transformer
from patternbench.core.options import PositiveFloat
from patternbench.preprocessing.grey import add_grey_conversion

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False)
class GradientHistograms(Transformer):
    """Describe an image by ``grid × grid`` local histograms of gradient direction.

    Each pixel's Sobel gradient is decomposed into the two nearest directions by the parallelogram
    rule. The components of each direction are pooled with Gaussian weights around each grid point.

    Parameters
    ----------
    grid : int, default=7
        Number of pooling points per image axis.
    directions : int, default=16
        Number of directions in 360 degrees.
    blur : float, default=0.45
        Standard deviation of the pooling weights, in grid cells.
    power : float, default=0.5
        Exponent applied to the features. Values below 1 make their distribution closer to normal.

    Examples
    --------
    >>> GradientHistograms(grid=3, directions=8).fit_transform(np.zeros((5, 28, 28), np.uint8)).shape
    (5, 72)
    """

    grid: Annotated[int, Field(ge=1, le=32)] = 7
    directions: Annotated[int, Field(ge=4, le=32)] = 16
    blur: PositiveFloat = 0.45
    power: PositiveFloat = 0.5

    needs_images = True
    is_stateless = True

    def _transform(self, X: np.ndarray) -> np.ndarray:
        # Deferred, because it imports numba.
        from patternbench.preprocessing.gradient_histograms.kernel import pool_gradient_directions

        normals = self._compute_normals()
        row_weights = self._compute_pooling_weights(X.shape[1])
        column_weights = self._compute_pooling_weights(X.shape[2])
        planes = pool_gradient_directions(arrays.convert_to_grey(X), normals, row_weights, column_weights)
        planes **= self.power  # (n, grid, grid, directions)
        return arrays.flat(planes)

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        grey = add_grey_conversion(graph, X, self.input_shape_, dtype)
        # One image at a time, since each pixel expands to several values for each direction.
        return graph.map_samples(
            lambda image: self._add_features(graph, image), grey, np.float32, self.input_shape_[:2]
        )

    def _add_features(self, graph: Graph, image: Tensor) -> Tensor:
        """Return the feature vector of one grey ``image`` ``(height, width)``."""
        node = graph.add_node
        height, width = self.input_shape_[:2]
        padded = node("Pad", node("Unsqueeze", image, [0, 1]), [0, 0, 1, 1] * 2, mode="edge")
        # Differences precede smoothing, so that the gradient of a uniform region is exactly 0.
        differences = node("Conv", padded, np.array([[[[-1, 0, 1]]]], np.float32))
        x_gradient = node("Conv", differences, np.array([[[[1], [2], [1]]]], np.float32))
        differences = node("Conv", padded, np.array([[[[-1], [0], [1]]]], np.float32))
        y_gradient = node("Conv", differences, np.array([[[[1, 2, 1]]]], np.float32))
        gradients = node("Reshape", node("Concat", x_gradient, y_gradient, axis=1), [2, -1])
        normals = self._compute_normals().astype(np.float32)
        projections = [node("MatMul", normal.T, gradients) for normal in (normals[:2], normals[2:])]
        planes = node("Reshape", node("Relu", node("Min", *projections)), [self.directions, height, width])
        planes = node("MatMul", planes, self._compute_pooling_weights(width).T)
        planes = node("MatMul", self._compute_pooling_weights(height), planes)  # (directions, grid, grid)
        return node("Pow", node("Reshape", node("Transpose", planes, perm=[1, 2, 0]), [-1]), float(self.power))

    def _compute_normals(self) -> np.ndarray:
        """Return the x and y components ``(4, directions)`` of the two scaled normals of each direction."""
        # A gradient's component in direction d is the smaller of its projections onto the two normals
        # that bound the sector of d, or 0 if either projection is negative.
        step = 2 * np.pi / self.directions
        angles = step * np.arange(self.directions)
        normals = [
            np.sin(angles + step),
            -np.cos(angles + step),
            -np.sin(angles - step),
            np.cos(angles - step),
        ]
        return np.array(normals) / np.sin(step)

    def _compute_pooling_weights(self, length: int) -> np.ndarray:
        """Return the Gaussian weights ``(grid, length)`` for an image axis of ``length`` pixels."""
        distance = np.subtract.outer(np.arange(self.grid) + 0.5, (np.arange(length) + 0.5) * self.grid / length)
        return np.exp(-0.5 * np.minimum((distance / self.blur) ** 2, 60)).astype(np.float32)
