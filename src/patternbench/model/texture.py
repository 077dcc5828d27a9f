"""A short description of an image's texture and brightness, which needs no pretrained network."""

import numpy as np

from patternbench.core.arrays import convert_to_grey, map_in_chunks

MAX_SIDE = 256
"""Larger images are halved until they fit."""
MAX_LEVELS = 5
NOISE_FLOOR = 0.25
"""Added to magnitudes before their logarithm, in grey levels."""


def describe_textures(images: np.ndarray) -> np.ndarray:
    """Return each channel's mean, and three averages of the magnitude of each Haar wavelet band.

    The arithmetic, quadratic and geometric means differ by how unevenly the edges are spread over the image.

    Examples
    --------
    >>> describe_textures(np.zeros((5, 8, 8, 3), np.uint8)).shape  # 3 means, and 3 levels of 3 bands
    (5, 30)
    """
    return map_in_chunks(_describe_chunk, images, 2**18)


def get_transposed_columns(column_count: int) -> np.ndarray:
    """Return the order of the columns of `describe_textures` that describes the transposed images."""
    channel_count = column_count % 9  # each level has 3 bands with 3 averages
    bands = np.arange(channel_count, column_count).reshape(-1, 3, 3)
    return np.concatenate([np.arange(channel_count), bands[:, [1, 0, 2]].ravel()])


def _describe_chunk(images: np.ndarray) -> np.ndarray:
    pixels = images.astype(np.float32)
    planes = pixels.reshape(len(pixels), pixels.shape[1] * pixels.shape[2], -1)
    columns = list((np.full(planes.shape[1], 1 / planes.shape[1], np.float32) @ planes).T)
    grey = convert_to_grey(pixels)
    level_count = 0
    while level_count < MAX_LEVELS and min(grey.shape[1:]) >= 2:
        height, width = (side // 2 * 2 for side in grey.shape[1:])
        a, b, c, d = (grey[:, row:height:2, column:width:2] for row in (0, 1) for column in (0, 1))
        if max(grey.shape[1:]) <= MAX_SIDE:
            level_count += 1
            for band in (a - b + c - d, a + b - c - d, a - b - c + d):
                magnitudes = np.abs(band).reshape(len(band), -1)
                columns.append(np.log(magnitudes.mean(axis=1) + NOISE_FLOOR))
                columns.append(np.log(np.sqrt(np.square(magnitudes).mean(axis=1)) + NOISE_FLOOR))
                columns.append(np.log(magnitudes + NOISE_FLOOR).mean(axis=1))
        grey = (a + b + c + d) / 4
    return np.column_stack(columns)
