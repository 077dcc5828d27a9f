"""Batch assembly: select samples, convert them to scaled float32, and warp them."""

import numpy as np

from patternbench.kernels.simd import load_scalar, store_scalar
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_scratch_memory, get_task_range


def gather_batch(source: np.ndarray, indices: np.ndarray, centre: float, scale: float, out: np.ndarray) -> bool:
    """Set ``out = (source[indices] - centre) * scale``, and return whether all values are finite."""
    size = out.size // len(out)
    task_count = choose_task_count(len(out), size)
    nonfinite_flag = np.zeros(1, np.int64)
    _gather_batch(task_count, task_count, source.ravel(), indices, size, centre, scale, out.ravel(), nonfinite_flag)
    return not nonfinite_flag[0]


def warp_images(
    images: np.ndarray, row_basis: np.ndarray, coefficients: np.ndarray, column_basis: np.ndarray, out: np.ndarray
) -> None:
    """Resample ``images`` bilinearly into ``out``, replicating the border.

    Output pixel (y, x) of image i is read at ``row_basis[y] @ coefficients[i, axis] @ column_basis[:, x]``,
    which expresses both affine maps and smooth distortions. ``axis`` is 0 for y and 1 for x.
    """
    image_count, height, width, channels = out.shape
    task_count = choose_task_count(image_count, 8 * height * width)
    _warp_images(
        task_count, task_count, image_count, height, width, channels, images.ravel(), row_basis.ravel(),
        coefficients.ravel(), column_basis.ravel(), out.ravel(), get_scratch_memory(2 * width),
    )  # fmt: skip


@compile_parallel
def _gather_batch(
    task_index: int, thread_index: int, task_count: int, source: np.ndarray, indices: np.ndarray, size: int,
    centre: float, scale: float, out: np.ndarray, nonfinite_flag: np.ndarray,
) -> None:  # fmt: skip
    is_finite = True
    for image in range(*get_task_range(task_index, task_count, len(indices))):
        read_offset = load_scalar(indices, image) * size
        for i in range(size):
            value = (np.float32(load_scalar(source, read_offset + i)) - np.float32(centre)) * np.float32(scale)
            is_finite &= bool(abs(value) < np.float32(np.inf))
            store_scalar(out, image * size + i, value)
    if not is_finite:
        nonfinite_flag[0] = 1


@compile_parallel
def _warp_images(
    task_index: int, thread_index: int, task_count: int, image_count: int, height: int, width: int, channels: int,
    images: np.ndarray, row_basis: np.ndarray, coefficients: np.ndarray, column_basis: np.ndarray, out: np.ndarray,
    coordinates: np.ndarray,
) -> None:  # fmt: skip
    term_count = len(row_basis) // height
    scratch_offset = thread_index * coordinates.shape[1]
    pitch = width * channels
    for image in range(*get_task_range(task_index, task_count, image_count)):
        image_offset = image * height * pitch
        for row in range(height):
            for i in range(scratch_offset, scratch_offset + 2 * width):
                store_scalar(coordinates, i, 0)
            for axis in range(2):
                coefficient_offset = (2 * image + axis) * term_count * term_count
                write_offset = scratch_offset + axis * width
                for j in range(term_count):
                    weight = np.float32(0)
                    for i in range(term_count):
                        weight += load_scalar(row_basis, row * term_count + i) * load_scalar(
                            coefficients, coefficient_offset + i * term_count + j
                        )
                    for column in range(width):
                        store_scalar(
                            coordinates,
                            write_offset + column,
                            load_scalar(coordinates, write_offset + column)
                            + weight * load_scalar(column_basis, j * width + column),
                        )
            for column in range(width):
                y = min(max(load_scalar(coordinates, scratch_offset + column), np.float32(0)), np.float32(height - 1))
                x = min(
                    max(load_scalar(coordinates, scratch_offset + width + column), np.float32(0)), np.float32(width - 1)
                )
                top, left = int(y), int(x)
                y_fraction = y - np.float32(top)
                x_fraction = x - np.float32(left)
                read_offset = image_offset + top * pitch + left * channels
                right_step = channels * (left < width - 1)
                down_step = pitch * (top < height - 1)
                for c in range(channels):
                    a = load_scalar(images, read_offset + c)
                    b = load_scalar(images, read_offset + c + right_step)
                    upper = a + x_fraction * (b - a)
                    a = load_scalar(images, read_offset + c + down_step)
                    b = load_scalar(images, read_offset + c + down_step + right_step)
                    lower = a + x_fraction * (b - a)
                    store_scalar(
                        out, image_offset + row * pitch + column * channels + c, upper + y_fraction * (lower - upper)
                    )
