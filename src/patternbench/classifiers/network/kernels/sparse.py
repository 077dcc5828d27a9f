"""The backward pass of a convolution with 2x2 max pooling, which lists the nonzero gradients and skips the rest.

At most a quarter of dy is nonzero after pooling, and about half of that after a ReLU.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from patternbench.classifiers.network.kernels.direct import BLOCK_SIZE, DirectConvolution, start_gradient_task
from patternbench.classifiers.network.kernels.elementwise import fill_zeros
from patternbench.classifiers.network.kernels.product import transpose_matrix
from patternbench.classifiers.network.kernels.windows import ConvolutionShape
from patternbench.kernels import jit
from patternbench.kernels.simd import HAS_AVX512, load, load_scalar, store, store_scalar, zeros
from patternbench.kernels.thread_pool import compile_parallel, get_scratch_memory

_MIN_ROW_LENGTH = 32  # shorter filter rows do not amortise the cost of listing nonzero entries
_WIDTHS = (48, 64, 80, 96, 128) if HAS_AVX512 else (48, 64, 80, 96)


class SparseConvolution(DirectConvolution):
    """A `DirectConvolution` with pooling, whose gradients are computed from lists of the nonzero values of dy."""

    @staticmethod
    def is_faster_than_direct(shape: ConvolutionShape) -> bool:
        """Return whether the algorithm applies to ``shape``, and saves more than its lists cost."""
        return shape.pool and shape.size * shape.channels >= _MIN_ROW_LENGTH

    def _run_gradient_kernel(self, arguments: tuple[Any, ...], partial_sums: np.ndarray, d_weights: np.ndarray) -> None:
        filters = self.shape.filters
        row_length = self.shape.size * self.shape.channels
        width = min(_WIDTHS, key=lambda width: -(-row_length // width) * (width + 16))
        scratch = get_scratch_memory(3 * BLOCK_SIZE * filters + BLOCK_SIZE + filters)
        _make_sparse_kernel(width)(*arguments, scratch, scratch.view(np.int32))
        transpose_matrix(partial_sums.sum(axis=0).reshape(filters, -1), d_weights)


@jit.compile_inline
def _add_weighted_vectors(
    values: np.ndarray, offsets: np.ndarray, list_offset: int, count: int, source: np.ndarray, shift: int, total: Any
) -> Any:
    """Return ``total + Σ value · source[shift + offset]`` over ``count`` (value, offset) pairs."""
    for entry in range(list_offset, list_offset + 2 * count, 2):
        total += load_scalar(values, entry) * load(source, shift + load_scalar(offsets, entry + 1), total)
    return total


@cache
def _make_sparse_kernel(width: int) -> Callable[..., None]:
    @compile_parallel
    def compute_sparse_gradients(
        task_index: int, thread_index: int, task_count: int, image_count: int, x: np.ndarray, origins: np.ndarray,
        taps: np.ndarray, row_length: int, dy: np.ndarray, argmax_indices: np.ndarray, filters: int,
        transposed_weights: np.ndarray, partial_sums: np.ndarray, dx: np.ndarray, values: np.ndarray,
        integers: np.ndarray,
    ) -> None:  # fmt: skip
        zero = zeros(width)
        depth = len(taps)
        partial_offset, first_window, end_window = start_gradient_task(
            task_index, task_count, image_count, len(origins), partial_sums, dx
        )

        # `values` and `integers` alias one buffer: a list per filter, a list per window, and their lengths.
        filter_lists = thread_index * values.shape[1]
        filter_list_size = BLOCK_SIZE // 2
        window_lists = filter_lists + filters * filter_list_size
        window_list_size = 2 * filters
        filter_counts = window_lists + BLOCK_SIZE * window_list_size
        window_counts = filter_counts + filters

        for first in range(first_window, end_window, BLOCK_SIZE):
            end = min(first + BLOCK_SIZE, end_window)
            fill_zeros(integers, filter_counts, window_counts + BLOCK_SIZE)
            for i in range(first, end, 4):
                for f in range(filters):
                    pooled = (i >> 2) * filters + f
                    gradient = load_scalar(dy, pooled)
                    window = i + np.int32(load_scalar(argmax_indices, pooled))
                    # Always write, and count only nonzero gradients: a branch here would be mispredicted.
                    count = load_scalar(integers, filter_counts + f)
                    store_scalar(values, filter_lists + f * filter_list_size + 2 * count, gradient)
                    store_scalar(
                        integers, filter_lists + f * filter_list_size + 2 * count + 1, load_scalar(origins, window)
                    )
                    store_scalar(integers, filter_counts + f, count + (gradient != 0))
                    count = load_scalar(integers, window_counts + window - first)
                    store_scalar(values, window_lists + (window - first) * window_list_size + 2 * count, gradient)
                    store_scalar(
                        integers, window_lists + (window - first) * window_list_size + 2 * count + 1, f * depth
                    )
                    store_scalar(integers, window_counts + window - first, count + (gradient != 0))

            for row in range(0, depth, row_length):
                for k in range(row, row + row_length, width):
                    tap = load_scalar(taps, k)
                    valid_count = row + row_length - k
                    for f in range(filters):
                        write_offset = partial_offset + f * depth + k
                        count = load_scalar(integers, filter_counts + f)
                        total = load(partial_sums, write_offset, zero)
                        total = _add_weighted_vectors(
                            values, integers, filter_lists + f * filter_list_size, count, x, tap, total
                        )
                        store(partial_sums, write_offset, total, valid_count)
                    for i in range(end - first if len(dx) else 0):
                        write_offset = load_scalar(origins, first + i) + tap
                        count = load_scalar(integers, window_counts + i)
                        total = load(dx, write_offset, zero)
                        total = _add_weighted_vectors(
                            values, integers, window_lists + i * window_list_size, count, transposed_weights, k, total
                        )
                        store(dx, write_offset, total, valid_count)

    return compute_sparse_gradients
