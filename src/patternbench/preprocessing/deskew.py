"""Slant correction for handwriting."""

from dataclasses import dataclass

import numpy as np

from patternbench.core import arrays
from patternbench.core.estimator import Transformer


@dataclass(eq=False)
class Deskew(Transformer):
    """Shear each image to remove the slant cov(x, y) / var(y) of its ink, and centre the ink.

    Ink is the absolute difference from the background. The shape and dtype are unchanged.

    Examples
    --------
    >>> diagonal = np.zeros((1, 7, 7), np.uint8)
    >>> diagonal[0, [2, 3, 4], [2, 3, 4]] = 255
    >>> Deskew().fit_transform(diagonal)[0, 2:5].argmax(axis=1)
    array([3, 3, 3])
    """

    needs_images = True
    is_stateless = True

    def _transform(self, X: np.ndarray) -> np.ndarray:
        import cv2

        height, width = X.shape[1:3]
        moments = arrays.compute_ink_moments(X)
        slant = np.clip(moments["xy"] / np.maximum(moments["yy"], 1e-3), -1, 1)
        inverse_maps = np.tile(np.eye(2, 3), (len(X), 1, 1))  # (n, 2, 3): output to input coordinates
        inverse_maps[:, 0, 1] = slant
        inverse_maps[:, 0, 2] = moments["x"] - (width - 1) / 2 - slant * (height - 1) / 2
        inverse_maps[:, 1, 2] = moments["y"] - (height - 1) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        backgrounds = arrays.flat(arrays.estimate_background(X)).tolist()
        warped = [
            cv2.warpAffine(image, inverse_map, (width, height), flags=flags, borderValue=background)
            for image, inverse_map, background in zip(X, inverse_maps, backgrounds, strict=True)
        ]
        return np.array(warped).reshape(X.shape)
