"""Elementwise operations on a batch, and the gradient of a bias."""

import numpy as np

from patternbench.classifiers.network.kernels.product import EMPTY_ARRAY
from patternbench.kernels import jit
from patternbench.kernels.simd import LANES, load, load_scalar, select_if_greater, store, store_scalar, zeros
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_scratch_memory, get_task_range

_BLOCK_ROWS = 32  # rows summed in registers before the partial sum is updated


def mask_nonpositive(values: np.ndarray, gate: np.ndarray, out: np.ndarray) -> None:
    """``out = values`` where ``gate > 0``, else 0: both ReLU and its gradient."""
    task_count = choose_task_count(values.size, 1)
    _mask_nonpositive(task_count, task_count, values.ravel(), gate.ravel(), out.ravel())


def apply_dropout(values: np.ndarray, rate: float, seed: int, out: np.ndarray) -> None:
    """Write ``values / (1 - rate)`` to ``out``, with a fraction ``rate`` zeroed. ``seed`` determines the mask."""
    task_count = choose_task_count(values.size, 1)
    _apply_dropout(task_count, task_count, values.ravel(), int(rate * 2**32), 1 / (1 - rate), seed, out.ravel())


def compute_bias_gradient(dy: np.ndarray, out: np.ndarray, gate: np.ndarray = EMPTY_ARRAY) -> None:
    """Sum ``dy`` over all but its last axis, after zeroing it in place where ``gate <= 0``."""
    channels = dy.shape[-1]
    task_count = choose_task_count(dy.size // channels, channels)
    partial_sums = get_scratch_memory(task_count * channels).ravel()[: task_count * channels]
    _sum_gated_rows(task_count, task_count, dy.ravel(), gate.ravel(), channels, partial_sums)
    np.add.reduce(partial_sums.reshape(task_count, channels), axis=0, out=out)


def add_scaled(
    a_scale: float, a: np.ndarray, b_scale: float, b: np.ndarray, out: np.ndarray, relu: bool = False
) -> None:
    """``out = a_scale * a + b_scale * b``, followed by ReLU if ``relu``. Results near the denormal range become 0."""
    task_count = choose_task_count(a.size, 1)
    _add_scaled(task_count, task_count, float(a_scale), a.ravel(), float(b_scale), b.ravel(), out.ravel(), relu)


@compile_parallel
def _add_scaled(
    task_index: int, thread_index: int, task_count: int, a_scale: float, a: np.ndarray, b_scale: float, b: np.ndarray,
    out: np.ndarray, relu: bool,
) -> None:  # fmt: skip
    lower_bound = np.float32(0 if relu else -np.inf)
    for i in range(*get_task_range(task_index, task_count, len(a))):
        total = np.float32(a_scale) * load_scalar(a, i) + np.float32(b_scale) * load_scalar(b, i)
        store_scalar(out, i, lower_bound if total < lower_bound else flush_denormal(total))


@jit.compile_inline
def fill_zeros(array: np.ndarray, start: int, end: int) -> None:
    """``array[start:end] = 0``."""
    for i in range(start, end):
        store_scalar(array, i, 0)


@jit.compile_inline
def flush_denormal(value: np.float32) -> np.float32:
    """Return 0 for a tiny ``value``: the moments of an inactive unit would decay into slow denormal numbers."""
    return np.float32(0) if abs(value) < np.float32(1e-30) else value


@compile_parallel
def _mask_nonpositive(
    task_index: int, thread_index: int, task_count: int, values: np.ndarray, gate: np.ndarray, out: np.ndarray
) -> None:
    first, end = get_task_range(task_index, task_count, len(values))
    zero = zeros(LANES)
    for i in range(first, end, LANES):
        store(out, i, select_if_greater(load(gate, i, zero), zero, load(values, i, zero), zero), end - i)


@compile_parallel
def _apply_dropout(
    task_index: int,
    thread_index: int,
    task_count: int,
    values: np.ndarray,
    threshold: int,
    scale: float,
    seed: int,
    out: np.ndarray,
) -> None:
    for i in range(*get_task_range(task_index, task_count, len(values))):
        # A hash of the index needs no generator state, so the loop can be vectorised and parallelised.
        bits = np.uint32(np.uint32(i) * np.uint32(0x9E3779B1) + np.uint32(seed))
        bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
        bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
        store_scalar(
            out, i, load_scalar(values, i) * (np.float32(scale) if bits >= np.uint32(threshold) else np.float32(0))
        )


@compile_parallel
def _sum_gated_rows(
    task_index: int,
    thread_index: int,
    task_count: int,
    dy: np.ndarray,
    gate: np.ndarray,
    channels: int,
    partial_sums: np.ndarray,
) -> None:
    first, end = get_task_range(task_index, task_count, len(dy) // channels)
    zero = zeros(LANES)
    for block in range(first, end, _BLOCK_ROWS):
        for c in range(0, channels, LANES):
            total = zero if block == first else load(partial_sums, task_index * channels + c, zero)
            for i in range(block * channels + c, min(block + _BLOCK_ROWS, end) * channels, channels):
                value = load(dy, i, zero)
                if len(gate):
                    value = select_if_greater(load(gate, i, zero), zero, value, zero)
                    store(dy, i, value, channels - c)
                total += value
            store(partial_sums, task_index * channels + c, total, channels - c)
