"""Image resizing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from patternbench.core.estimator import Transformer
from patternbench.core.options import SideLength
from patternbench.images.resize import scale_shape

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor


@dataclass(eq=False)
class Resize(Transformer):
    """Resize images, by area averaging to reduce them and bilinear interpolation to enlarge them.

    Parameters
    ----------
    size : int or [int, int]
        Length of the longer side, which preserves the aspect ratio, or ``[height, width]``.

    Examples
    --------
    >>> Resize(10).fit_transform(np.zeros((5, 20, 40), np.uint8)).shape
    (5, 5, 10)
    """

    size: SideLength | Annotated[list[SideLength], Field(min_length=2, max_length=2)]

    needs_images = True
    is_stateless = True

    def _transform(self, X: np.ndarray) -> np.ndarray:
        import cv2

        height, width = self._compute_output_size(X.shape[1:3])
        interpolation = cv2.INTER_AREA if height * width < X.shape[1] * X.shape[2] else cv2.INTER_LINEAR
        resized = np.array([cv2.resize(image, (width, height), interpolation=interpolation) for image in X])
        return resized.reshape(len(X), height, width, *X.shape[3:])

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        from patternbench.preprocessing.resize.export import add_resize

        return add_resize(graph, X, self.input_shape_, self._compute_output_size(self.input_shape_[:2]), dtype)

    def _compute_output_size(self, input_size: tuple[int, ...]) -> tuple[int, int]:
        size = np.asarray(self.size).tolist()
        height, width = scale_shape(input_size, size) if isinstance(size, int) else size
        return height, width
