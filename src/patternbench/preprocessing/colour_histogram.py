"""Joint histogram of the colour channels."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from patternbench.core.estimator import Transformer


@dataclass(eq=False)
class ColourHistogram(Transformer):
    """Describe an image by the fraction of its pixels in each colour bin.

    The output has shape ``(n, bins ** channels)``, for up to three channels. It is the cube root of
    each fraction, which increases the weight of small regions.

    Parameters
    ----------
    bins : int, default=6
        Number of bins per channel.

    Attributes
    ----------
    darkest_ : float
        Minimum training value: the lower edge of the first bin.
    range_ : float
        Range of the training values, which the bins divide equally.

    Examples
    --------
    >>> ColourHistogram(bins=2).fit_transform(np.zeros((5, 8, 8, 3), np.uint8)).shape
    (5, 8)
    """

    bins: Annotated[int, Field(ge=2, le=16)] = 6

    needs_images = True

    def _fit(self, X: np.ndarray) -> None:
        self.darkest_ = float(X.min())
        self.range_ = float(np.ptp(X)) or 1.0

    def _transform(self, X: np.ndarray) -> np.ndarray:
        pixels = X.reshape(len(X), X.shape[1] * X.shape[2], -1)[..., :3].astype(np.float32)
        image_count, pixel_count, channel_count = pixels.shape
        levels = ((pixels - self.darkest_) * (self.bins / self.range_)).clip(0, self.bins - 1).astype(np.int64)
        bin_count = self.bins**channel_count
        bin_indices = levels @ self.bins ** np.arange(channel_count)[::-1]  # (n, pixels)
        bin_indices += bin_count * np.arange(image_count)[:, np.newaxis]  # a separate range of bins per image
        counts = np.bincount(bin_indices.ravel(), minlength=bin_count * image_count).reshape(image_count, bin_count)
        return np.cbrt(counts / pixel_count, dtype=np.float32)
