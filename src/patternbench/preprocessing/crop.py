"""Cropping to a region of interest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from patternbench.core.estimator import Transformer
from patternbench.core.exceptions import OptionError
from patternbench.core.options import FiniteFloat

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

_USAGE = "{crop: 0.8} for the centre, or {crop: {x: [left, right], y: [top, bottom]}}, in fractions from 0 to 1"


@dataclass(eq=False)
class Crop(Transformer):
    """Keep the same rectangle of every image. The dtype is unchanged.

    The rectangle is given in fractions of the step's input, including any padding, so that it does not
    depend on the resolution. Its edges are rounded to whole pixels.

    Parameters
    ----------
    centre : float, optional
        Fraction of the width and of the height to keep around the centre. Excludes ``x`` and ``y``.
    x : [float, float], optional
        Left and right edge, both measured from the left. The default is the whole width.
    y : [float, float], optional
        Top and bottom edge, both measured from the top. The default is the whole height.

    Examples
    --------
    >>> Crop(x=[0.25, 0.75], y=[0, 0.5]).fit_transform(np.arange(16, dtype=np.uint8).reshape(1, 4, 4)).tolist()
    [[[1, 2], [5, 6]]]
    """

    centre: FiniteFloat | list[FiniteFloat] | None = None  # a list is rejected by check_options, with the usage
    x: list[FiniteFloat] | None = None
    y: list[FiniteFloat] | None = None

    needs_images = True
    is_stateless = True

    def check_options(self) -> None:
        if (self.centre is None) == (self.x is None and self.y is None):
            raise OptionError("", f"got centre={self.centre}, x={self.x}, y={self.y}; expected either {_USAGE}")
        if self.centre is not None and not (isinstance(self.centre, int | float) and 0 < self.centre <= 1):
            raise OptionError("", f"got {self.centre}; expected {_USAGE}")
        for name, edges in (("x", self.x), ("y", self.y)):
            if edges is not None and not (len(edges) == 2 and 0 <= edges[0] < edges[1] <= 1):
                expected = "[start, end] with 0 <= start < end <= 1, as fractions of the image, not pixels or margins"
                raise OptionError(name, f"got {edges}; expected {expected}")

    def _transform(self, X: np.ndarray) -> np.ndarray:
        return X[:, self._compute_slice("y", X.shape[1]), self._compute_slice("x", X.shape[2])]

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        rows = self._compute_slice("y", self.input_shape_[0])
        columns = self._compute_slice("x", self.input_shape_[1])
        return graph.add_node("Slice", X, [rows.start, columns.start], [rows.stop, columns.stop], [1, 2])

    def _compute_slice(self, axis_name: str, length: int) -> slice:
        """Return the pixels to keep along the axis ``"x"`` or ``"y"``, which has ``length`` pixels."""
        edges = getattr(self, axis_name)
        if edges is None:
            fraction = self.centre if isinstance(self.centre, float) else 1
            edges = [(1 - fraction) / 2, (1 + fraction) / 2]
        start, end = (round(edge * length) for edge in edges)
        if start == end:
            raise OptionError(
                "", f"crop keeps 0 of the {length} pixels along {axis_name}; expected a region of at least 1 pixel"
            )
        return slice(start, end)
