"""A convolution and its gradients as products over windows, without an im2col matrix.

    dW[k, f]                    = Σᵢ x[origins[i] + taps[k]] · dy[i, f]
    dx[origins[i] + taps[k]]   += Σ_f dy[i, f] · W[k, f]

Each task computes a partial sum of dW over a range of images.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from patternbench.classifiers.network.kernels.buffers import BufferCache
from patternbench.classifiers.network.kernels.elementwise import fill_zeros
from patternbench.classifiers.network.kernels.product import (
    EMPTY_ARRAY,
    choose_tile_height,
    choose_tile_width,
    multiply_indexed,
    transpose_matrix,
)
from patternbench.classifiers.network.kernels.windows import ConvolutionShape, Windows, copy_images
from patternbench.kernels import jit
from patternbench.kernels.microkernel import get_strided_offsets, load_offsets, multiply_tile
from patternbench.kernels.simd import load, load_scalar, select_if_equal, store, zeros
from patternbench.kernels.thread_pool import THREAD_COUNT, compile_parallel, get_scratch_memory, get_task_range

BLOCK_SIZE = 128  # windows per block, so that their inputs and gradients stay in the L1 cache


class DirectConvolution:
    """A convolution of any ``shape``. `compute_output` uses the weights of the last call of `set_weights`."""

    def __init__(self, shape: ConvolutionShape) -> None:
        self.shape = shape
        self.buffers = BufferCache()
        height = max((shape.rows - 1) * shape.stride + shape.size, shape.top + shape.height)
        width = max((shape.columns - 1) * shape.stride + shape.size, shape.left + shape.width)
        self.padded_shape = (height, width, shape.channels)
        self.is_padded = (height, width) != (shape.height, shape.width)
        self.windows = Windows(self.padded_shape, (shape.size, shape.size), shape.stride, group_for_pooling=shape.pool)

    def set_weights(self, weights: np.ndarray) -> None:
        """Use ``weights`` with shape ``(size * size * channels, filters)`` from now on."""
        self.weights = weights

    def compute_output(
        self, x: np.ndarray, bias: np.ndarray, relu: bool, out: np.ndarray, argmax_indices: np.ndarray
    ) -> None:
        """Write the convolution of the images ``x`` to ``out``. See `multiply_indexed` for the options."""
        origins = self.windows.get_origins(len(x))
        x = self._pad_images(x).ravel()
        multiply_indexed(x, origins, self.windows.taps, self.weights, out, bias, relu, self.shape.pool, argmax_indices)

    def compute_gradients(
        self, x: np.ndarray, weights: np.ndarray, dy: np.ndarray, argmax_indices: np.ndarray, d_weights: np.ndarray,
        needs_dx: bool,
    ) -> np.ndarray:  # fmt: skip
        """Fill ``d_weights`` and return dx, which is empty unless ``needs_dx``."""
        shape = self.shape
        image_count = len(x)
        transposed_weights = padded_dx = EMPTY_ARRAY
        if needs_dx:
            transposed_weights = self.buffers.get_array("transposed_weights", weights.size)
            transpose_matrix(weights, transposed_weights)
            padded_dx = self.buffers.get_array("padded_dx", image_count, *self.padded_shape)
        task_count = min(image_count, 2 * THREAD_COUNT)
        partial_sums = self.buffers.get_array("partial_sums", task_count, *weights.shape)
        arguments = (
            task_count, task_count, image_count, self._pad_images(x).ravel(), self.windows.get_origins(image_count),
            self.windows.taps, shape.size * shape.channels, dy.ravel(), argmax_indices.ravel(), shape.filters,
            transposed_weights, partial_sums.ravel(), padded_dx.ravel(),
        )  # fmt: skip
        self._run_gradient_kernel(arguments, partial_sums, d_weights)
        if not (needs_dx and self.is_padded):
            return padded_dx
        dx = self.buffers.get_array("dx", *x.shape)
        copy_images(padded_dx, dx, shape.top, shape.left)
        return dx

    def _pad_images(self, x: np.ndarray) -> np.ndarray:
        if not self.is_padded:
            return x
        padded = self.buffers.get_array("padded", len(x), *self.padded_shape)
        copy_images(x, padded, self.shape.top, self.shape.left)
        return padded

    def _run_gradient_kernel(self, arguments: tuple[Any, ...], partial_sums: np.ndarray, d_weights: np.ndarray) -> None:
        filters = self.shape.filters
        width = choose_tile_width(filters)
        # The rows of dW are the taps. The 9 of a 3x3 filter on one channel would fill tiles of other heights poorly.
        height = choose_tile_height(width)
        if len(d_weights) == 9 and width <= 16:
            height = 9 if width == 8 else 5
        scratch = get_scratch_memory(BLOCK_SIZE * filters)
        _make_gradient_kernel(height, width)(*arguments, scratch, get_strided_offsets(filters, 1))
        np.add.reduce(partial_sums, out=d_weights)


@jit.compile_inline
def start_gradient_task(
    task_index: int, task_count: int, image_count: int, window_count: int, partial_sums: np.ndarray, dx: np.ndarray
) -> tuple[int, int, int]:
    """Zero the task's partial sum and its images of ``dx``. Return that sum's offset, and the task's window range."""
    first_image, end_image = get_task_range(task_index, task_count, image_count)
    sum_size = len(partial_sums) // task_count
    image_size = len(dx) // image_count
    windows_per_image = window_count // image_count
    fill_zeros(partial_sums, task_index * sum_size, (task_index + 1) * sum_size)
    fill_zeros(dx, first_image * image_size, end_image * image_size)
    return task_index * sum_size, first_image * windows_per_image, end_image * windows_per_image


@jit.compile_inline
def _accumulate_vector(array: np.ndarray, offset: int, vector: Any, count: int) -> None:
    store(array, offset, load(array, offset, vector) + vector, count)


@cache
def _make_gradient_kernel(height: int, width: int) -> Callable[..., None]:
    @compile_parallel
    def compute_window_gradients(
        task_index: int, thread_index: int, task_count: int, image_count: int, x: np.ndarray, origins: np.ndarray,
        taps: np.ndarray, row_length: int, dy: np.ndarray, argmax_indices: np.ndarray, filters: int,
        transposed_weights: np.ndarray, partial_sums: np.ndarray, dx: np.ndarray, scratch: np.ndarray,
        filter_indices: np.ndarray,
    ) -> None:  # fmt: skip
        zero = zeros(width)
        depth = len(taps)
        partial_offset, first_window, end_window = start_gradient_task(
            task_index, task_count, image_count, len(origins), partial_sums, dx
        )

        for first in range(first_window, end_window, BLOCK_SIZE):
            end = min(first + BLOCK_SIZE, end_window)
            window_dy = dy
            dy_offset = first * filters
            if len(argmax_indices):  # unpool: the argmax of each four windows gets the gradient
                window_dy = scratch[thread_index]
                dy_offset = 0
                for i in range(first, end, 4):
                    for f in range(0, filters, width):
                        pooled = (i >> 2) * filters + f
                        gradient = load(dy, pooled, zero)
                        argmax = load(argmax_indices, pooled, zero)
                        for q in range(4):
                            write_offset = dy_offset + (i - first + q) * filters + f
                            store(window_dy, write_offset, select_if_equal(argmax, q, gradient, zero), filters - f)

            for f in range(0, filters, width):
                for k in range(0, depth, height):
                    rows = load_offsets(taps, k, depth, height)
                    sums = multiply_tile(x, rows, origins, first, end, window_dy, dy_offset + f, filters, zero)
                    for r in range(min(height, depth - k)):
                        _accumulate_vector(partial_sums, partial_offset + (k + r) * filters + f, sums[r], filters - f)

            for row in range(0, depth if len(dx) else 0, row_length):
                for k in range(row, row + row_length, width):
                    for i in range(first, end, 4):
                        r0 = dy_offset + (i - first) * filters
                        remaining = end - 1 - i
                        r1 = r0 + min(1, remaining) * filters
                        r2 = r0 + min(2, remaining) * filters
                        r3 = r0 + min(3, remaining) * filters
                        sums = multiply_tile(
                            window_dy, (r0, r1, r2, r3), filter_indices, 0, filters, transposed_weights, k, depth, zero
                        )
                        for r in range(min(4, end - i)):
                            _accumulate_vector(
                                dx, load_scalar(origins, i + r) + load_scalar(taps, k), sums[r], row + row_length - k
                            )

    return compute_window_gradients
