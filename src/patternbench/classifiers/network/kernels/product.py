"""The one matrix product behind dense layers and convolutions.

    out[i, j] = Σₖ a[rows[i] + taps[k]] · b[k, j]

With evenly spaced offsets ``a`` is an ordinary matrix, transposed or not; with those of `Windows`
it is a batch of image patches. Bias, ReLU and 2x2 pooling are applied while sums are in registers.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from patternbench.kernels import jit
from patternbench.kernels.microkernel import get_strided_offsets, load_offsets, multiply_tile
from patternbench.kernels.simd import (
    HAS_AVX512,
    LANES,
    allocate,
    load,
    load_scalar,
    select_if_greater,
    store,
    store_scalar,
    zeros,
)
from patternbench.kernels.thread_pool import (
    THREAD_COUNT,
    choose_task_count,
    compile_parallel,
    get_scratch_memory,
    get_task_range,
)

EMPTY_ARRAY = allocate(0)


@cache
def choose_tile_width(columns: int) -> int:
    """Return the cheapest vector width for ``columns`` outputs. Four rows of the widest fill the registers."""
    widths = (8, 16, 32, 64) if HAS_AVX512 else (8, 16, 24)
    return min(widths, key=lambda width: -(-columns // width) * (width + 8))


def choose_tile_height(width: int, pool: bool = False) -> int:
    """Return the number of rows of ``width`` that fill the registers. With ``pool``, it is a multiple of 4."""
    registers_per_row = width // (16 if HAS_AVX512 and width % 16 == 0 else LANES)
    return {1: 8, 2: 4 if pool else 6}.get(registers_per_row, 4)


@jit.compile_inline
def apply_lower_bound(vector: Any, lower_bound: float) -> Any:
    """Return ``max(vector, lower_bound)``: ReLU for a bound of 0, and the identity for -inf."""
    return select_if_greater(lower_bound, vector, lower_bound, vector)


@jit.compile_inline
def store_pooled(
    out: np.ndarray, argmax_indices: np.ndarray, write_offset: int, window: Any, lower_bound: float, count: int
) -> None:
    """Store the maximum of ``lower_bound`` and the four vectors of ``window``, and its argmax unless that is empty."""
    s0, s1, s2, s3 = window
    upper = select_if_greater(s1, s0, s1, s0)
    lower = select_if_greater(s3, s2, s3, s2)
    maximum = select_if_greater(lower, upper, lower, upper)
    store(out, write_offset, apply_lower_bound(maximum, lower_bound), count)
    if len(argmax_indices):
        store(
            argmax_indices,
            write_offset,
            select_if_greater(lower, upper, select_if_greater(s3, s2, 3, 2), select_if_greater(s1, s0, 1, 0)),
            count,
        )


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray = EMPTY_ARRAY, relu: bool = False) -> None:
    """``out = a @ b + bias``, for contiguous matrices or their transposes."""
    rows = get_strided_offsets(a.shape[0], a.strides[0] // 4)
    taps = get_strided_offsets(a.shape[1], a.strides[1] // 4)
    multiply_indexed(a.ravel("K"), rows, taps, b, out, bias, relu)


def multiply_indexed(
    a: np.ndarray, rows: np.ndarray, taps: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray, relu: bool,
    pool: bool = False, argmax_indices: np.ndarray = EMPTY_ARRAY,
) -> None:  # fmt: skip
    """Set ``out[i, j] = bias[j] + Σₖ a[rows[i] + taps[k]] · b[k, j]``, followed by ReLU if ``relu``.

    With ``pool``, each four rows are reduced to their maximum, whose index is written to ``argmax_indices``.
    """
    depth, columns = b.shape
    width = choose_tile_width(columns)
    height = choose_tile_height(width, pool) if len(rows) > 4 else 4
    panel_count = -(-columns // width)
    # A task is a block of rows times a panel of b: enough rows to amortise packing the panel, and few
    # enough to remain in cache for the next panel.
    block_count = -(-len(rows) // max(256, 32768 // depth))
    if len(rows) * depth * columns > 200_000 and len(rows) >= 8 * THREAD_COUNT:
        block_count += -block_count % (THREAD_COUNT if block_count > 1 or panel_count % THREAD_COUNT else 1)
    block_size = -(-len(rows) // (height * block_count)) * height
    task_count = -(-len(rows) // block_size) * panel_count
    _make_product_kernel(height, width)(
        task_count, block_size, a, rows, taps, b.ravel("K"), b.strides[0] // 4, b.strides[1] // 4, columns, out.ravel(),
        bias, relu, pool, argmax_indices.ravel(), get_scratch_memory(depth * width),
    )  # fmt: skip


def transpose_matrix(a: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = a.mT``, for contiguous matrices or stacks of them."""
    rows, columns = a.shape[-2:]
    task_count = choose_task_count(-(-columns // 16), 16 * a.size // columns)
    _transpose_matrix(task_count, task_count, rows, columns, a.ravel(), out.ravel())


@compile_parallel
def _transpose_matrix(
    task_index: int, thread_index: int, task_count: int, rows: int, columns: int, a: np.ndarray, out: np.ndarray
) -> None:
    first, end = get_task_range(task_index, task_count, columns)
    for start in range(0, len(a), rows * columns):
        for i in range(0, rows - 3, 4):
            for j in range(first, end):
                for r in range(4):
                    store_scalar(out, start + j * rows + i + r, load_scalar(a, start + (i + r) * columns + j))
        for i in range(rows - rows % 4, rows):
            for j in range(first, end):
                store_scalar(out, start + j * rows + i, load_scalar(a, start + i * columns + j))


@cache
def _make_product_kernel(height: int, width: int) -> Callable[..., None]:
    @compile_parallel
    def multiply_block(
        task_index: int, thread_index: int, block_size: int, a: np.ndarray, rows: np.ndarray, taps: np.ndarray,
        b: np.ndarray, b_pitch: int, b_step: int, columns: int, out: np.ndarray, bias: np.ndarray, relu: bool,
        pool: bool, argmax_indices: np.ndarray, scratch: np.ndarray,
    ) -> None:  # fmt: skip
        zero = zeros(width)
        depth = len(taps)
        panel_count = (columns + width - 1) // width
        first = task_index // panel_count * block_size
        column = task_index % panel_count * width
        end = min(first + block_size, len(rows))
        count = min(width, columns - column)

        # Pack a panel of b that is transposed or reused into contiguous memory, for cache locality.
        panel = scratch[thread_index]
        panel_offset = 0
        panel_pitch = width
        if b_step != 1:
            for j in range(count):
                for k in range(depth):
                    store_scalar(
                        panel, panel_offset + k * width + j, load_scalar(b, k * b_pitch + (column + j) * b_step)
                    )
        elif end - first > height:
            for k in range(depth):
                store(panel, panel_offset + k * width, load(b, k * b_pitch + column, zero), width)
        else:
            panel = b
            panel_offset = column
            panel_pitch = b_pitch

        initial = load(bias, column, zero) if len(bias) else zero
        lower_bound = np.float32(0 if relu else -np.inf)
        for i in range(first, end, height):
            tile_rows = load_offsets(rows, i, end, height)
            sums = multiply_tile(a, tile_rows, taps, 0, depth, panel, panel_offset, panel_pitch, initial)
            if pool:
                for r in range(0, height - 3, 4):
                    if i + r < end:
                        write_offset = ((i + r) >> 2) * columns + column
                        window = (sums[r], sums[r + 1], sums[r + 2], sums[r + 3])
                        store_pooled(out, argmax_indices, write_offset, window, lower_bound, count)
            else:
                for r in range(height):
                    if i + r < end:
                        store(out, (i + r) * columns + column, apply_lower_bound(sums[r], lower_bound), count)

    return multiply_block
