"""Max and average pooling of any size and stride. 2x2 max pooling after a convolution is fused into it."""

import numpy as np

from patternbench.classifiers.network.kernels.elementwise import fill_zeros
from patternbench.classifiers.network.kernels.windows import Windows
from patternbench.kernels.simd import (
    LANES,
    load,
    load_scalar,
    select_if_equal,
    select_if_greater,
    store,
    zeros,
)
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_task_range


def compute_pooling(x: np.ndarray, windows: Windows, out: np.ndarray, argmax_indices: np.ndarray) -> None:
    """Write the maximum of each window of ``x`` to ``out``, and its index to ``argmax_indices``.

    If ``argmax_indices`` is empty, write the mean instead.
    """
    origins = windows.get_origins(len(x))
    task_count = choose_task_count(out.size // windows.channels, len(windows.taps))
    _pool_forward(
        task_count, task_count, x.ravel(), origins, windows.taps, windows.channels, out.ravel(), argmax_indices.ravel()
    )


def compute_pooling_gradient(dy: np.ndarray, windows: Windows, argmax_indices: np.ndarray, dx: np.ndarray) -> None:
    """Zero ``dx``, then add each value of ``dy`` at ``argmax_indices`` or, if that is empty, evenly over its window."""
    image_count = len(dx)
    task_count = choose_task_count(len(dx), windows.image_size)
    _pool_backward(
        task_count,
        task_count,
        image_count,
        dy.ravel(),
        windows.get_origins(image_count),
        windows.taps,
        windows.channels,
        argmax_indices.ravel(),
        dx.ravel(),
    )


@compile_parallel
def _pool_forward(
    task_index: int, thread_index: int, task_count: int, x: np.ndarray, origins: np.ndarray, taps: np.ndarray,
    channels: int, out: np.ndarray, argmax_indices: np.ndarray,
) -> None:  # fmt: skip
    zero = zeros(LANES)
    area = len(taps) // channels
    for i in range(*get_task_range(task_index, task_count, len(origins))):
        for c in range(0, channels, LANES):
            maximum = total = load(x, load_scalar(origins, i) + c, zero)
            argmax = zero
            for k in range(1, area):
                value = load(x, load_scalar(origins, i) + load_scalar(taps, k * channels) + c, zero)
                total += value
                argmax = select_if_greater(value, maximum, k, argmax)
                maximum = select_if_greater(value, maximum, value, maximum)
            if len(argmax_indices):
                store(out, i * channels + c, maximum, channels - c)
                store(argmax_indices, i * channels + c, argmax, channels - c)
            else:
                store(out, i * channels + c, total * (1 / area), channels - c)


@compile_parallel
def _pool_backward(
    task_index: int, thread_index: int, task_count: int, image_count: int, dy: np.ndarray, origins: np.ndarray,
    taps: np.ndarray, channels: int, argmax_indices: np.ndarray, dx: np.ndarray,
) -> None:  # fmt: skip
    zero = zeros(LANES)
    area = len(taps) // channels
    windows_per_image = len(origins) // image_count
    image_size = len(dx) // image_count
    for image in range(*get_task_range(task_index, task_count, image_count)):
        fill_zeros(dx, image * image_size, (image + 1) * image_size)
        for i in range(image * windows_per_image, (image + 1) * windows_per_image):
            for c in range(0, channels, LANES):
                gradient = load(dy, i * channels + c, zero)
                for k in range(area):
                    if len(argmax_indices):
                        addend = select_if_equal(load(argmax_indices, i * channels + c, zero), k, gradient, zero)
                    else:
                        addend = gradient * (1 / area)
                    write_offset = load_scalar(origins, i) + load_scalar(taps, k * channels) + c
                    store(dx, write_offset, load(dx, write_offset, zero) + addend, channels - c)
