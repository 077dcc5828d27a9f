"""The three transforms of Winograd's algorithm and their transposes, as straight-line vector code.

A correlation is the transpose of a product of polynomials. The product evaluates both factors at n points,
multiplies the values, and interpolates (Toom-Cook). G and A are the evaluations, and Bᵀ is the interpolation.

Each intrinsic is called as ``transform(size, side, source, read_offset, read_step, target, write_offset, step)``.
It reads a square matrix X of `LANES`-wide vectors, in row-major order and ``read_step`` elements apart, and writes
M X Mᵀ likewise. The constants ``size`` and ``side`` are the sides of the filter and of the input patch.
"""

from functools import cache, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.polynomial import polynomial

from patternbench.kernels.simd import LANES

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # the last point of each transform is infinity: the leading coefficient
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


@cache
def _compute_matrices(size: int, side: int) -> dict[str, np.ndarray]:
    """Return Bᵀ (``"input"``), G (``"filter"``) and A (``"output"``), each with a row for each of ``side`` points."""
    points = np.array(_POINTS[: side - 1], float)
    basis = [polynomial.polyfromroots(np.delete(points, index)) for index in range(len(points))]
    denominators = np.array(list(map(polynomial.polyval, points, basis, strict=True)))
    return {
        "input": np.vstack([np.pad(basis, [(0, 0), (0, 1)]), polynomial.polyfromroots(points)]),
        "filter": np.vstack([polynomial.polyvander(points, size - 1) / denominators[:, np.newaxis], np.eye(size)[-1]]),
        "output": np.vstack([polynomial.polyvander(points, side - size), np.eye(side - size + 1)[-1]]),
    }


def _factorise_matrix(matrix: np.ndarray) -> list[np.ndarray]:
    """Return two sparse factors of ``matrix``. The rows for p and -p are the sum and difference of the same parts."""
    butterfly = np.eye(len(matrix))
    for row in range(1, len(matrix) - 1, 2):
        butterfly[row : row + 2, row : row + 2] = [[1, 1], [1, -1]]
    return [butterfly, np.linalg.solve(butterfly, matrix).round(12)]


def _emit_linear_combination(builder: Any, coefficients: np.ndarray, vectors: list[Any]) -> Any:
    """Σ coefficient · vector. LLVM drops the factors ±1, and fuses the other products with their additions."""
    order = sorted(np.flatnonzero(coefficients), key=lambda index: coefficients[index] != 1)
    terms = [builder.fmul(vectors[i], _VECTOR([float(coefficients[i])] * LANES), flags=["contract"]) for i in order]
    return reduce(lambda total, term: builder.fadd(total, term, flags=["contract"]), terms)


def _emit_matrix_product(builder: Any, factors: list[np.ndarray], vectors: list[Any]) -> list[Any]:
    for factor in reversed(factors):
        vectors = [_emit_linear_combination(builder, row, vectors) for row in factor]
    return vectors


def _define_transform(name: str, is_transposed: bool) -> Any:
    @intrinsic(prefer_literal=True)
    def transform(
        typing_context: Any, size: Any, side: Any, source: Any, read_offset: Any, read_step: Any, target: Any,
        write_offset: Any, write_step: Any,
    ) -> Any:  # fmt: skip
        if not isinstance(size, types.IntegerLiteral) or not isinstance(side, types.IntegerLiteral):
            return None
        factors = _factorise_matrix(_compute_matrices(size.literal_value, side.literal_value)[name])
        if is_transposed:
            factors = [factor.T for factor in reversed(factors)]
        input_side = factors[-1].shape[1]

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def emit_address(argument: int, index: int) -> Any:
                array, offset, step = values[argument : argument + 3]
                data = context.make_array(signature.args[argument])(context, builder, array).data
                address = builder.gep(builder.gep(data, [offset]), [builder.mul(step, step.type(index))])
                return builder.bitcast(address, _VECTOR.as_pointer())

            rows = []
            for i in range(input_side):
                row = [builder.load(emit_address(2, i * input_side + j), align=4) for j in range(input_side)]
                rows.append(_emit_matrix_product(builder, factors, row))
            for j, column in enumerate(zip(*rows, strict=True)):
                for i, vector in enumerate(_emit_matrix_product(builder, factors, list(column))):
                    builder.store(vector, emit_address(5, i * len(factors[0]) + j), align=4)
            return context.get_dummy_value()

        return types.none(size, side, source, types.int64, types.int64, target, types.int64, types.int64), generate_code

    return transform


transform_input = _define_transform("input", is_transposed=False)
transform_input_gradient = _define_transform("input", is_transposed=True)
transform_filter = _define_transform("filter", is_transposed=False)
transform_filter_gradient = _define_transform("filter", is_transposed=True)
transform_output = _define_transform("output", is_transposed=True)
transform_output_gradient = _define_transform("output", is_transposed=False)
