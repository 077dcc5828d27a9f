"""The windows of a convolution or a pooling layer, as offsets into a flat batch of images.

Element k of window i is ``x[origins[i] + taps[k]]``. These two small tables replace the
im2col matrix, which is never built.
"""

from typing import NamedTuple

import numpy as np

from patternbench.kernels.simd import LANES, load, store, zeros
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_task_range


class ConvolutionShape(NamedTuple):
    """The dimensions of a convolution."""

    height: int
    width: int
    channels: int
    top: int
    """The rows of zeros that pad the input above. ``left`` is the same for columns."""
    left: int
    size: int
    stride: int
    rows: int
    """The rows of windows. With ``pool``, ``rows`` and ``columns`` are even."""
    columns: int
    filters: int
    pool: bool
    """Whether 2x2 max pooling is applied to the output."""


class Windows:
    """Windows of ``size`` (rows, columns) over images of ``shape`` (height, width, channels).

    With ``group_for_pooling``, the windows of each 2x2 block are consecutive,
    and windows that 2x2 pooling would discard are omitted.
    """

    def __init__(
        self, shape: tuple[int, ...], size: tuple[int, int], stride: int, group_for_pooling: bool = False
    ) -> None:
        height, width, self.channels = shape
        window_height, window_width = size
        pitch = width * self.channels
        self.image_size = height * width * self.channels
        corners = np.add.outer(
            np.arange(0, height - window_height + 1, stride) * pitch,
            np.arange(0, width - window_width + 1, stride) * self.channels,
        )
        if group_for_pooling:
            rows, columns = corners.shape[0] // 2, corners.shape[1] // 2
            corners = corners[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).swapaxes(1, 2)
        self.windows_per_image = corners.size
        self.taps = np.add.outer(np.arange(window_height) * pitch, np.arange(window_width * self.channels))
        self.taps = self.taps.ravel().astype(np.int32)
        self._origins = corners.ravel().astype(np.int32)

    def get_origins(self, image_count: int) -> np.ndarray:
        """Return the offset of the first element of each window in a batch of ``image_count`` images."""
        if len(self._origins) < image_count * self.windows_per_image:
            starts = np.arange(image_count, dtype=np.int32) * self.image_size
            self._origins = np.add.outer(starts, self._origins[: self.windows_per_image]).ravel()
        return self._origins[: image_count * self.windows_per_image]


def copy_images(source: np.ndarray, target: np.ndarray, top: int, left: int) -> None:
    """Copy ``source`` to ``target`` to pad or crop it. The smaller image is at ``(top, left)`` in the larger."""
    image_count, height, width, channels = min(source.shape, target.shape)
    layouts = []
    for _, rows, columns, _ in (source.shape, target.shape):
        corner_offset = 0 if (rows, columns) == (height, width) else (top * columns + left) * channels
        layouts += [corner_offset, columns * channels, rows * columns * channels]
    task_count = choose_task_count(image_count, height * width * channels)
    _copy_images(
        task_count, task_count, image_count, height, width * channels, source.ravel(), target.ravel(), *layouts
    )


@compile_parallel
def _copy_images(
    task_index: int, thread_index: int, task_count: int, image_count: int, height: int, row_length: int,
    source: np.ndarray, target: np.ndarray, source_offset: int, source_pitch: int, source_size: int, target_offset: int,
    target_pitch: int, target_size: int,
) -> None:  # fmt: skip
    zero = zeros(LANES)
    last_start = max(0, row_length - LANES)  # the last vector overlaps the previous one, which avoids a masked store
    for image in range(*get_task_range(task_index, task_count, image_count)):
        for row in range(height):
            read_offset = image * source_size + source_offset + row * source_pitch
            write_offset = image * target_size + target_offset + row * target_pitch
            for i in range(0, row_length, LANES):
                start = min(i, last_start)
                store(target, write_offset + start, load(source, read_offset + start, zero), row_length)
