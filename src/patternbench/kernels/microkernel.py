"""The innermost loop of a matrix product. Each row has its own accumulators, which hides the multiply-add latency."""

import operator
from functools import lru_cache
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from patternbench.kernels import jit
from patternbench.kernels.simd import load, load_scalar


@jit.compile_inline
def multiply_tile(
    a: np.ndarray, rows: tuple[int, ...], taps: np.ndarray, first: int, last: int, b: np.ndarray, b_offset: int,
    b_pitch: int, initial: Any,
) -> tuple[Any, ...]:  # fmt: skip
    """Return one row of a product for each offset in ``rows``, as wide as the vector ``initial``.

    For the offset r, the result is ``initial + Σₖ a[r + taps[k]] · b[k - first]`` over ``first <= k < last``.
    The rows of ``b`` start at ``b_offset`` and are ``b_pitch`` elements apart.
    """
    sums = _repeat_for_rows(initial, rows)
    for k in range(first, last):
        sums = _add_outer_product(sums, a, rows, load_scalar(taps, k), load(b, b_offset, initial))
        b_offset += b_pitch
    return sums


@intrinsic
def _repeat_for_rows(typing_context: Any, vector: Any, rows: Any) -> Any:
    """``(vector,) * len(rows)``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [values[0]] * len(rows))

    return types.UniTuple(vector, len(rows))(vector, rows), generate_code


@intrinsic
def _add_outer_product(typing_context: Any, sums: Any, a: Any, rows: Any, tap: Any, vector: Any) -> Any:
    """``tuple(total + a[row + tap] * vector for total, row in zip(sums, rows))``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add = context.get_function(operator.add, vector(vector, vector))
        multiply = context.get_function(operator.mul, vector(types.float32, vector))
        data = context.make_array(a)(context, builder, values[1]).data
        results = []
        for index in range(len(rows)):
            row = builder.gep(data, [builder.extract_value(values[2], index)])
            product = multiply(builder, [builder.load(builder.gep(row, [values[3]])), values[4]])
            results.append(add(builder, [builder.extract_value(values[0], index), product]))
        return cgutils.pack_array(builder, results)

    return sums(sums, a, rows, types.int64, vector), generate_code


@intrinsic(prefer_literal=True)
def load_offsets(typing_context: Any, offsets: Any, start: Any, end: Any, count: Any) -> Any:
    """``offsets[start : start + count]`` as a tuple, with indices clamped to ``end - 1``. ``count`` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(offsets)(context, builder, values[0]).data
        int64 = values[1].type
        last = builder.sub(values[2], int64(1))
        items = []
        for step in range(count.literal_value):
            index = builder.add(values[1], int64(step))
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
            items.append(builder.sext(builder.load(builder.gep(data, [index])), int64))
        return cgutils.pack_array(builder, items)

    return types.UniTuple(types.int64, count.literal_value)(offsets, types.int64, types.int64, count), generate_code


@lru_cache(maxsize=256)
def get_strided_offsets(count: int, step: int) -> np.ndarray:
    """Return ``count`` int32 offsets, ``step`` apart. The array is cached: do not modify it."""
    return np.arange(count, dtype=np.int32) * step
