"""The loops of `WinogradConvolution`, compiled for each filter ``size`` and patch ``side``.

A task transforms a block of tiles, multiplies one matrix for each position, and transforms the results back.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from patternbench.classifiers.network.kernels import winograd_tiles as tiles
from patternbench.classifiers.network.kernels import winograd_transforms as transforms
from patternbench.classifiers.network.kernels.elementwise import fill_zeros
from patternbench.classifiers.network.kernels.windows import ConvolutionShape
from patternbench.kernels import jit
from patternbench.kernels.microkernel import load_offsets, multiply_tile
from patternbench.kernels.simd import HAS_AVX512, LANES, load, load_scalar, store, zeros
from patternbench.kernels.thread_pool import (
    compile_parallel,
    get_task_range,
)

PRODUCT_HEIGHT = 6
"""The rows of the part of a product that is held in registers. `PRODUCT_WIDTH` is its columns."""
PRODUCT_WIDTH = 32 if HAS_AVX512 else 16


class Layout(NamedTuple):
    """The steps, in elements, between the matrices of two positions, and the offsets of the rows of V and M."""

    u_step: int
    v_step: int
    m_step: int
    v_rows: np.ndarray
    m_rows: np.ndarray
    indices: np.ndarray
    """0, 1, 2 and so on, for the channels and the filters."""


@jit.compile_inline
def _get_packed_offset(row: int, column: int, row_count: int) -> int:
    """Return the offset in a matrix that is stored as contiguous panels of `PRODUCT_WIDTH` columns."""
    return (column // PRODUCT_WIDTH * row_count + row) * PRODUCT_WIDTH + column % PRODUCT_WIDTH


@jit.compile_inline
def _multiply_by_panels(
    a: np.ndarray, rows: np.ndarray, row_count: int, taps: np.ndarray, b: np.ndarray, column_count: int,
    out: np.ndarray, out_rows: np.ndarray,
) -> None:  # fmt: skip
    """Set ``out = a @ b`` for a packed ``b`` of ``len(taps)`` rows. ``row_count`` is rounded up to `PRODUCT_HEIGHT`."""
    zero = zeros(PRODUCT_WIDTH)
    for column in range(0, column_count, PRODUCT_WIDTH):
        for row in range(0, row_count, PRODUCT_HEIGHT):
            tile_rows = load_offsets(rows, row, len(rows), PRODUCT_HEIGHT)
            sums = multiply_tile(a, tile_rows, taps, 0, len(taps), b, column * len(taps), PRODUCT_WIDTH, zero)
            for r in range(PRODUCT_HEIGHT):
                store(out, load_scalar(out_rows, row + r) + column, sums[r], PRODUCT_WIDTH)


@jit.compile_inline
def _transform_input_tile(
    size: int, side: int, shape: ConvolutionShape, tile: int, x: np.ndarray, patch: np.ndarray, v: np.ndarray,
    v_step: int,
) -> None:  # fmt: skip
    """Write Bᵀ x B of ``tile`` to ``v``, with positions ``v_step`` apart. ``size`` and ``side`` must be constants."""
    tiles.load_input_patch(shape, side, side - size + 1, tile, x, patch)
    for c in range(0, shape.channels, LANES):
        transforms.transform_input(size, side, patch, c * side**2, LANES, v, c, v_step)


@cache
def make_filter_kernel(size: int, side: int) -> Callable[..., None]:
    """Return the kernel that computes the packed U from the weights."""

    @compile_parallel
    def transform_filters(
        task_index: int, thread_index: int, task_count: int, weights: np.ndarray, row_count: int, column_count: int,
        u: np.ndarray, u_step: int,
    ) -> None:  # fmt: skip
        for panel in range(0, column_count, PRODUCT_WIDTH):
            for row in range(*get_task_range(task_index, task_count, row_count)):
                for column in range(panel, min(panel + PRODUCT_WIDTH, column_count), LANES):
                    offset = _get_packed_offset(row, column, row_count)
                    transforms.transform_filter(
                        size, side, weights, row * column_count + column, row_count * column_count, u, offset, u_step
                    )

    return transform_filters


@cache
def make_forward_kernel(size: int, side: int) -> Callable[..., None]:
    """Return the kernel that computes y from x and U."""
    tile_side = side - size + 1

    @compile_parallel
    def convolve_tiles(
        task_index: int, thread_index: int, task_count: int, tile_count: int, shape: ConvolutionShape, layout: Layout,
        x: np.ndarray, u: np.ndarray, bias: np.ndarray, relu: bool, out: np.ndarray, argmax_indices: np.ndarray,
        scratch: np.ndarray,
    ) -> None:  # fmt: skip
        v = scratch[thread_index]
        m = v[side**2 * layout.v_step :]
        patch = m[side**2 * layout.m_step :]
        lower_bound = np.float32(0 if relu else -np.inf)
        first_tile, end_tile = get_task_range(task_index, task_count, tile_count)
        for first in range(first_tile, end_tile, len(layout.v_rows)):
            count = min(len(layout.v_rows), end_tile - first)
            for t in range(count):
                _transform_input_tile(size, side, shape, first + t, x, patch, v[layout.v_rows[t] :], layout.v_step)
            for p in range(side**2):
                _multiply_by_panels(
                    v[p * layout.v_step :], layout.v_rows, count, layout.indices[: shape.channels],
                    u[p * layout.u_step :], shape.filters, m[p * layout.m_step :], layout.m_rows,
                )  # fmt: skip
            for t in range(count):
                for f in range(0, shape.filters, LANES):
                    transforms.transform_output(
                        size, side, m, layout.m_rows[t] + f, layout.m_step, patch, f * tile_side**2, LANES
                    )
                tiles.store_output_tile(shape, tile_side, first + t, patch, bias, lower_bound, out, argmax_indices)

    return convolve_tiles


@jit.compile_inline
def _accumulate_filter_gradient(
    shape: ConvolutionShape, layout: Layout, count: int, v: np.ndarray, dm: np.ndarray, du: np.ndarray, is_first: bool
) -> None:
    """Add ``v.T @ dm``, over ``count`` tiles, to the packed ``du``. If ``is_first``, overwrite it."""
    zero = zeros(PRODUCT_WIDTH)
    for f in range(0, shape.filters, PRODUCT_WIDTH):
        for c in range(0, shape.channels, PRODUCT_HEIGHT):
            channels = load_offsets(layout.indices, c, shape.channels, PRODUCT_HEIGHT)
            sums = multiply_tile(v, channels, layout.v_rows, 0, count, dm, f, layout.m_rows[1], zero)
            for r in range(PRODUCT_HEIGHT):
                if c + r < shape.channels:
                    offset = _get_packed_offset(c + r, f, shape.channels)
                    store(du, offset, sums[r] if is_first else sums[r] + load(du, offset, zero), PRODUCT_WIDTH)


@cache
def make_backward_kernel(size: int, side: int) -> Callable[..., None]:
    """Return the kernel that computes a partial sum of dU for each task, and dx unless it is empty."""
    tile_side = side - size + 1

    @compile_parallel
    def compute_tile_gradients(
        task_index: int, thread_index: int, task_count: int, image_count: int, tiles_per_image: int,
        shape: ConvolutionShape, layout: Layout, x: np.ndarray, dy: np.ndarray, argmax_indices: np.ndarray,
        transposed_u: np.ndarray, partial_sums: np.ndarray, dx: np.ndarray, scratch: np.ndarray,
    ) -> None:  # fmt: skip
        v = scratch[thread_index]  # dV overwrites V
        dm = v[side**2 * layout.v_step :]
        patch = dm[side**2 * layout.m_step :]
        du = partial_sums[task_index * side**2 * layout.u_step :]
        first_image, end_image = get_task_range(task_index, task_count, image_count)
        first_tile = first_image * tiles_per_image
        end_tile = end_image * tiles_per_image
        if shape.pool and (shape.height % 2 or shape.width % 2):  # pooling drops the odd last windows
            image_size = len(dx) // image_count
            fill_zeros(dx, first_image * image_size, end_image * image_size)
        for first in range(first_tile, end_tile, len(layout.v_rows)):
            count = min(len(layout.v_rows), end_tile - first)
            for t in range(count):
                _transform_input_tile(size, side, shape, first + t, x, patch, v[layout.v_rows[t] :], layout.v_step)
                tiles.load_output_gradient(shape, tile_side, first + t, dy, argmax_indices, patch)
                for f in range(0, shape.filters, LANES):
                    transforms.transform_output_gradient(
                        size, side, patch, f * tile_side**2, LANES, dm, layout.m_rows[t] + f, layout.m_step
                    )
            for p in range(side**2):
                v_matrix = v[p * layout.v_step :]
                dm_matrix = dm[p * layout.m_step :]
                du_matrix = du[p * layout.u_step :]
                _accumulate_filter_gradient(shape, layout, count, v_matrix, dm_matrix, du_matrix, first == first_tile)
                if len(dx):
                    _multiply_by_panels(
                        dm_matrix, layout.m_rows, count, layout.indices[: shape.filters],
                        transposed_u[p * layout.u_step :], shape.channels, v_matrix, layout.v_rows,
                    )  # fmt: skip
            for t in range(count if len(dx) else 0):
                for c in range(0, shape.channels, LANES):
                    transforms.transform_input_gradient(
                        size, side, v, layout.v_rows[t] + c, layout.v_step, patch, c * side**2, LANES
                    )
                tiles.add_input_gradient(shape, side, tile_side, first + t, patch, dx)

    return compute_tile_gradients


@cache
def make_filter_gradient_kernel(size: int, side: int) -> Callable[..., None]:
    """Return the kernel that computes dw from the partial sums of dU."""

    @compile_parallel
    def reduce_filter_gradients(
        task_index: int, thread_index: int, task_count: int, shape: ConvolutionShape, partial_sums: np.ndarray,
        sum_count: int, u_step: int, d_weights: np.ndarray, scratch: np.ndarray,
    ) -> None:  # fmt: skip
        zero = zeros(LANES)
        patch = scratch[thread_index]
        for panel in range(0, shape.filters, PRODUCT_WIDTH):
            for c in range(*get_task_range(task_index, task_count, shape.channels)):
                for f in range(panel, min(panel + PRODUCT_WIDTH, shape.filters), LANES):
                    for index in range(sum_count):
                        read_offset = index * side**2 * u_step + _get_packed_offset(c, f, shape.channels)
                        transforms.transform_filter_gradient(
                            size, side, partial_sums, read_offset, u_step, patch, 0, LANES
                        )
                        for tap in range(size**2):
                            offset = (tap * shape.channels + c) * shape.filters + f
                            previous = load(d_weights, offset, zero) if index else zero
                            store(d_weights, offset, previous + load(patch, tap * LANES, zero), shape.filters - f)

    return reduce_filter_gradients
