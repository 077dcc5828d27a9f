"""The kernel of `GradientHistograms`, vectorised over sixteen directions."""

import numpy as np

from patternbench.kernels import jit
from patternbench.kernels.microkernel import get_strided_offsets, load_offsets, multiply_tile
from patternbench.kernels.simd import allocate, load, load_scalar, select_if_greater, store, zeros
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_scratch_memory, get_task_range

_WIDTH = 16


def pool_gradient_directions(
    images: np.ndarray, normals: np.ndarray, row_weights: np.ndarray, column_weights: np.ndarray
) -> np.ndarray:
    """Split the Sobel gradients of ``images`` (n, height, width) by direction and pool them on a grid.

    ``normals`` has shape ``(4, directions)``, ``row_weights`` ``(grid, height)`` and ``column_weights``
    ``(grid, width)``. The image border is replicated. The result has shape ``(n, grid, grid, directions)``.
    """
    image_count, height, width = images.shape
    grid = len(row_weights)
    directions = normals.shape[1]
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1)], mode="edge").astype(np.float32)
    padded_normals = allocate(4, directions)
    out = allocate(image_count, grid, grid, directions)
    padded_normals[:] = normals
    scratch = get_scratch_memory(_WIDTH * (width + height * grid + 16))
    task_count = choose_task_count(image_count)
    _pool_directions(
        task_count, task_count, image_count, height, width, padded.ravel(), padded_normals.ravel(), row_weights.ravel(),
        column_weights.ravel(), out.ravel(), get_strided_offsets(max(height, width, grid), 1), scratch,
    )  # fmt: skip
    return out


@compile_parallel
def _pool_directions(
    task_index: int, thread_index: int, task_count: int, image_count: int, height: int, width: int, images: np.ndarray,
    normals: np.ndarray, row_weights: np.ndarray, column_weights: np.ndarray, out: np.ndarray, taps: np.ndarray,
    scratch: np.ndarray,
) -> None:  # fmt: skip
    zero = zeros(_WIDTH)
    directions = len(normals) // 4
    grid = len(row_weights) // height
    pitch = width + 2
    pixels_offset = thread_index * scratch.shape[1]
    rows_offset = pixels_offset + _WIDTH * width
    for image in range(*get_task_range(task_index, task_count, image_count)):
        for d in range(0, directions, _WIDTH):
            ax = load(normals, d, zero)
            ay = load(normals, directions + d, zero)
            bx = load(normals, 2 * directions + d, zero)
            by = load(normals, 3 * directions + d, zero)
            for y in range(height):
                for x in range(width):
                    top = (image * (height + 2) + y) * pitch + x
                    middle = top + pitch
                    bottom = top + 2 * pitch
                    main_diagonal = load_scalar(images, bottom + 2) - load_scalar(images, top)
                    antidiagonal = load_scalar(images, top + 2) - load_scalar(images, bottom)
                    gx = (
                        main_diagonal
                        + antidiagonal
                        + np.float32(2) * (load_scalar(images, middle + 2) - load_scalar(images, middle))
                    )
                    gy = (
                        main_diagonal
                        - antidiagonal
                        + np.float32(2) * (load_scalar(images, bottom + 1) - load_scalar(images, top + 1))
                    )
                    a = gy * ay + gx * ax
                    b = gy * by + gx * bx
                    minimum = select_if_greater(a, b, b, a)
                    store(scratch, pixels_offset + _WIDTH * x, select_if_greater(minimum, zero, minimum, zero), _WIDTH)
                write_offset = rows_offset + _WIDTH * y * grid
                _pool_line(
                    column_weights, grid, taps, scratch, pixels_offset, _WIDTH, scratch, write_offset, _WIDTH, _WIDTH
                )
            for j in range(grid):
                write_offset = (image * grid * grid + j) * directions + d
                step = grid * directions
                read_offset = rows_offset + _WIDTH * j
                _pool_line(
                    row_weights,
                    grid,
                    taps,
                    scratch,
                    read_offset,
                    _WIDTH * grid,
                    out,
                    write_offset,
                    step,
                    directions - d,
                )


@jit.compile_inline
def _pool_line(
    weights: np.ndarray, grid: int, taps: np.ndarray, source: np.ndarray, read_offset: int, pitch: int, out: np.ndarray,
    write_offset: int, step: int, count: int,
) -> None:  # fmt: skip
    """Write a weighted sum of a line of vectors of ``source`` to ``out`` for each of ``grid`` cells."""
    length = len(weights) // grid
    zero = zeros(_WIDTH)
    for cell in range(0, grid, 4):
        c0, c1, c2, c3 = load_offsets(taps, cell, grid, 4)
        rows = (c0 * length, c1 * length, c2 * length, c3 * length)
        s0, s1, s2, s3 = multiply_tile(weights, rows, taps, 0, length, source, read_offset, pitch, zero)
        store(out, write_offset + c0 * step, s0, count)
        store(out, write_offset + c1 * step, s1, count)
        store(out, write_offset + c2 * step, s2, count)
        store(out, write_offset + c3 * step, s3, count)
