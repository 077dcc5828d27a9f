"""The passes over a batch that batch normalisation needs: two forward and two backward, with or without ReLU."""

import numpy as np

from patternbench.classifiers.network.kernels.product import apply_lower_bound
from patternbench.kernels.simd import LANES, allocate, load, select_if_greater, store, zeros
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_scratch_memory, get_task_range

_BLOCK_ROWS = 16  # rows summed in registers before the partial sum is updated


def compute_mean_and_variance(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of each channel, which is the last axis of ``x``."""
    reference = x.ravel()[: x.shape[-1]]  # shifting by a data value avoids catastrophic cancellation
    zero = np.zeros_like(reference)
    offset, mean_square = _compute_moments(x, x, _stack_vectors(zero, zero, reference, reference), -np.inf)
    return reference + offset, np.maximum(mean_square - offset**2, 0)


class ChannelAffine:
    """y = gain · x + offset, with a value of each for each channel, followed by ReLU if ``relu``.

    The backward methods treat dy as zero where the ReLU's output is zero. They recompute that from x.
    """

    def __init__(self, gain: np.ndarray, offset: np.ndarray, relu: bool) -> None:
        self.factors = _stack_vectors(gain, offset, gain, offset)  # the last two rows are arguments of each method
        self.lower_bound = 0.0 if relu else -np.inf

    def compute_output(self, x: np.ndarray, y: np.ndarray) -> None:
        """Write the result for ``x`` to ``y``."""
        task_count = _choose_task_count(x)
        _apply_affine(task_count, task_count, x.ravel(), self.factors, self.lower_bound, y.ravel())

    def compute_gradient_moments(self, dy: np.ndarray, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the means of ``dy`` and of ``dy * (x - mean)`` for each channel."""
        self.factors[2] = 0
        self.factors[3] = mean
        return _compute_moments(dy, x, self.factors, self.lower_bound)

    def compute_input_gradient(self, dy: np.ndarray, x: np.ndarray, slope: np.ndarray, intercept: np.ndarray) -> None:
        """Overwrite ``dy`` with ``gain * dy + slope * x + intercept``."""
        self.factors[2] = slope
        self.factors[3] = intercept
        task_count = _choose_task_count(x)
        _backpropagate_affine(task_count, task_count, dy.ravel(), x.ravel(), self.factors, self.lower_bound)


def _stack_vectors(*vectors: np.ndarray) -> np.ndarray:
    stack = allocate(len(vectors), len(vectors[0]))
    stack[:] = vectors
    return stack


def _choose_task_count(x: np.ndarray) -> int:
    return choose_task_count(x.size // x.shape[-1], x.shape[-1])


def _compute_moments(a: np.ndarray, x: np.ndarray, factors: np.ndarray, lower_bound: float) -> np.ndarray:
    """Return the means of ``a - factors[2]`` and of its product with ``x - factors[3]``, for each channel."""
    channels = x.shape[-1]
    task_count = _choose_task_count(x)
    pitch = 2 * channels + 32  # separates the cache lines of different tasks
    partial_sums = get_scratch_memory(task_count * pitch)[0, : task_count * pitch].reshape(task_count, pitch)
    _sum_moments(task_count, task_count, a.ravel(), x.ravel(), factors, lower_bound, partial_sums)
    return partial_sums[:, : 2 * channels].sum(axis=0).reshape(2, channels) / (x.size // channels)


@compile_parallel
def _sum_moments(
    task_index: int, thread_index: int, task_count: int, a: np.ndarray, x: np.ndarray, factors: np.ndarray,
    lower_bound: float, partial_sums: np.ndarray,
) -> None:  # fmt: skip
    channels = factors.shape[1]
    first, end = get_task_range(task_index, task_count, len(a) // channels)
    zero = zeros(LANES)
    for block in range(first, end, _BLOCK_ROWS):
        for c in range(0, channels, LANES):
            gain = load(factors, c, zero)
            offset = load(factors, channels + c, zero)
            a_centre = load(factors, 2 * channels + c, zero)
            x_centre = load(factors, 3 * channels + c, zero)
            sums = products = zero
            for i in range(block * channels + c, min(block + _BLOCK_ROWS, end) * channels, channels):
                value = load(x, i, zero)
                deviation = select_if_greater(gain * value + offset, lower_bound, load(a, i, zero) - a_centre, zero)
                sums += deviation
                products += deviation * (value - x_centre)
            write_offset = task_index * partial_sums.shape[1] + c
            if block > first:
                sums += load(partial_sums, write_offset, zero)
                products += load(partial_sums, write_offset + channels, zero)
            store(partial_sums, write_offset, sums, channels - c)
            store(partial_sums, write_offset + channels, products, channels - c)


@compile_parallel
def _apply_affine(
    task_index: int, thread_index: int, task_count: int, x: np.ndarray, factors: np.ndarray, lower_bound: float,
    y: np.ndarray,
) -> None:  # fmt: skip
    channels = factors.shape[1]
    zero = zeros(LANES)
    for row in range(*get_task_range(task_index, task_count, len(x) // channels)):
        for c in range(0, channels, LANES):
            i = row * channels + c
            value = load(factors, c, zero) * load(x, i, zero) + load(factors, channels + c, zero)
            store(y, i, apply_lower_bound(value, lower_bound), channels - c)


@compile_parallel
def _backpropagate_affine(
    task_index: int, thread_index: int, task_count: int, dy: np.ndarray, x: np.ndarray, factors: np.ndarray,
    lower_bound: float,
) -> None:  # fmt: skip
    channels = factors.shape[1]
    zero = zeros(LANES)
    for row in range(*get_task_range(task_index, task_count, len(x) // channels)):
        for c in range(0, channels, LANES):
            i = row * channels + c
            value = load(x, i, zero)
            gain = load(factors, c, zero)
            output = gain * value + load(factors, channels + c, zero)
            gradient = select_if_greater(output, lower_bound, load(dy, i, zero), zero)
            correction = load(factors, 2 * channels + c, zero) * value + load(factors, 3 * channels + c, zero)
            store(dy, i, gain * gradient + correction, channels - c)
