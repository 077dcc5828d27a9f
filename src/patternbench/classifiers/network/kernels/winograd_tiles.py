"""Copy one tile of Winograd's algorithm between a batch of images and ``patch``.

``patch`` is scratch memory with the axes (group of `LANES` channels, position, channel), so the transforms need
no tests for the edges of an image. ``side`` is that of the input patch, and ``tile_side`` that of its outputs.
Tiles are numbered by image, row and column.
"""

import numpy as np

from patternbench.classifiers.network.kernels.product import (
    apply_lower_bound,
    store_pooled,
)
from patternbench.classifiers.network.kernels.windows import ConvolutionShape
from patternbench.kernels import jit
from patternbench.kernels.simd import LANES, load, select_if_equal, store, zeros


@jit.compile_inline
def _locate_tile(shape: ConvolutionShape, tile_side: int, tile: int) -> tuple[int, int, int]:
    """Return the image, the first output row and the first output column of ``tile``."""
    tile_row, tile_column = divmod(np.uint32(tile), np.uint32((shape.columns + tile_side - 1) // tile_side))
    image, tile_row = divmod(np.uint32(tile_row), np.uint32((shape.rows + tile_side - 1) // tile_side))
    return np.int64(image), tile_side * np.int64(tile_row), tile_side * np.int64(tile_column)  # type: ignore[return-value]


@jit.compile_inline
def _get_input_offset(shape: ConvolutionShape, image: int, row: int, column: int) -> int:
    """Return the offset in x of the pixel at ``(row, column)`` of the padded image, or -1 in the padding."""
    row -= shape.top
    column -= shape.left
    if 0 <= row < shape.height and 0 <= column < shape.width:
        return ((image * shape.height + row) * shape.width + column) * shape.channels
    return -1


@jit.compile_inline
def _get_output_offset(shape: ConvolutionShape, image: int, row: int, column: int) -> int:
    """Return the offset in y for the output at ``(row, column)`` before any pooling, or -1 outside the image."""
    if row >= shape.rows or column >= shape.columns:
        return -1
    shift = 1 if shape.pool else 0
    output_row = image * (shape.rows >> shift) + (row >> shift)
    return (output_row * (shape.columns >> shift) + (column >> shift)) * shape.filters


@jit.compile_inline
def load_input_patch(
    shape: ConvolutionShape, side: int, tile_side: int, tile: int, x: np.ndarray, patch: np.ndarray
) -> None:
    """Copy the inputs of ``tile`` from ``x`` to ``patch``, with zeros for the padding."""
    zero = zeros(LANES)
    image, row, column = _locate_tile(shape, tile_side, tile)
    for i in range(side):
        for j in range(side):
            offset = _get_input_offset(shape, image, row + i, column + j)
            for c in range(0, shape.channels, LANES):
                value = load(x, offset + c, zero) if offset >= 0 else zero
                store(patch, c * side * side + (i * side + j) * LANES, value, LANES)


@jit.compile_inline
def add_input_gradient(
    shape: ConvolutionShape, side: int, tile_side: int, tile: int, patch: np.ndarray, dx: np.ndarray
) -> None:
    """Add ``patch`` to ``dx``. Tiles come in order, so only their first rows and columns overlap earlier ones."""
    zero = zeros(LANES)
    image, row, column = _locate_tile(shape, tile_side, tile)
    for i in range(side):
        for j in range(side):
            offset = _get_input_offset(shape, image, row + i, column + j)
            is_written = (row > 0 and i < side - tile_side) or (column > 0 and j < side - tile_side)
            for c in range(0, shape.channels if offset >= 0 else 0, LANES):
                value = load(patch, c * side * side + (i * side + j) * LANES, zero)
                if is_written:
                    value += load(dx, offset + c, zero)
                store(dx, offset + c, value, shape.channels - c)


@jit.compile_inline
def store_output_tile(
    shape: ConvolutionShape, tile_side: int, tile: int, patch: np.ndarray, bias: np.ndarray, lower_bound: float,
    out: np.ndarray, argmax_indices: np.ndarray,
) -> None:  # fmt: skip
    """Copy ``patch`` to ``out``, with the bias, the lower bound and any pooling applied."""
    zero = zeros(LANES)
    image, row, column = _locate_tile(shape, tile_side, tile)
    step = 2 if shape.pool else 1
    for i in range(0, tile_side, step):
        for j in range(0, tile_side, step):
            offset = _get_output_offset(shape, image, row + i, column + j)
            for f in range(0, shape.filters if offset >= 0 else 0, LANES):
                corner = f * tile_side**2 + (i * tile_side + j) * LANES
                bias_vector = load(bias, f, zero)
                value = load(patch, corner, zero) + bias_vector
                if shape.pool:
                    window = (
                        value,
                        load(patch, corner + LANES, zero) + bias_vector,
                        load(patch, corner + tile_side * LANES, zero) + bias_vector,
                        load(patch, corner + (tile_side + 1) * LANES, zero) + bias_vector,
                    )
                    store_pooled(out, argmax_indices, offset + f, window, lower_bound, shape.filters - f)
                else:
                    store(out, offset + f, apply_lower_bound(value, lower_bound), shape.filters - f)


@jit.compile_inline
def load_output_gradient(
    shape: ConvolutionShape, tile_side: int, tile: int, dy: np.ndarray, argmax_indices: np.ndarray, patch: np.ndarray
) -> None:
    """Copy the gradients of the outputs of ``tile`` to ``patch``. After pooling, only each argmax has one."""
    zero = zeros(LANES)
    image, row, column = _locate_tile(shape, tile_side, tile)
    for i in range(tile_side):
        for j in range(tile_side):
            offset = _get_output_offset(shape, image, row + i, column + j)
            for f in range(0, shape.filters, LANES):
                value = load(dy, offset + f, zero) if offset >= 0 else zero
                if shape.pool and offset >= 0:
                    value = select_if_equal(load(argmax_indices, offset + f, zero), i % 2 * 2 + j % 2, value, zero)
                store(patch, f * tile_side**2 + (i * tile_side + j) * LANES, value, LANES)
