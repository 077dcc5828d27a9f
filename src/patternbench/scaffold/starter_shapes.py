"""Detection of images that show one shape on a uniform background."""

import numpy as np

from patternbench.classifiers.structural.outline import extract_outline
from patternbench.core import arrays

_BACKGROUND_TOLERANCE = 32  # in grey levels


def shows_single_shape(image: np.ndarray) -> bool:
    """Return whether the greyscale ``image``, without its padding, has an outline and a mostly uniform border."""
    background = arrays.estimate_background(image[np.newaxis]).item()
    content = _remove_padding(image)
    # A tightly cropped silhouette may cover its border, but unlike a photo it has only two grey levels.
    is_extreme = (content < _BACKGROUND_TOLERANCE) | (content > 255 - _BACKGROUND_TOLERANCE)
    border = arrays.get_border_pixels((image if is_extreme.mean() > 0.9 else content)[np.newaxis]).astype(int)
    is_background = np.abs(border - background) < _BACKGROUND_TOLERANCE
    return bool(is_background.mean() > 0.6) and extract_outline(image, None) is not None


def _remove_padding(image: np.ndarray) -> np.ndarray:
    """Crop the constant bands that pad ``image`` along one axis. Bands along both axes are a background."""
    is_content = image != image[0, 0]
    rows = np.flatnonzero(is_content.any(axis=1))
    columns = np.flatnonzero(is_content.any(axis=0))
    if not len(rows):
        return image
    content = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return content if content.shape[0] == image.shape[0] or content.shape[1] == image.shape[1] else image
