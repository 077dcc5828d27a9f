"""Vectors of float32 for kernels, held in registers.

A vector may be any multiple of 8 wide, and has ``+``, ``-`` and ``*``. LLVM maps it to whatever
registers the CPU has, so the same kernels run on AVX-512, AVX2, SSE and NEON.

Offsets count elements of flat arrays and are not bounds-checked. `load` may read past the end of the
data, so its array must come from `allocate`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 8
MAX_WIDTH = 128
HAS_AVX512 = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)


def allocate(*shape: int) -> np.ndarray:
    """Allocate a zeroed array that is aligned to a cache line and padded for the widest `load`.

    Parameters
    ----------
    *shape : int
        The dimensions of the array.

    Returns
    -------
    ndarray of float32, with shape ``shape``

    Examples
    --------
    >>> array = allocate(2, 3)
    >>> array.shape, array.ctypes.data % 64
    ((2, 3), 0)
    """
    size = math.prod(shape)
    storage = np.zeros(size + MAX_WIDTH + 16, np.float32)
    start = -storage.ctypes.data % 64 // 4
    return storage[start : start + size].reshape(shape)


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of ``multiple`` that is at least ``value``."""
    return -(-value // multiple) * multiple


class Vector(types.Type):
    """``width`` float32 values as an array of registers, because LLVM scalarises a vector of an odd width."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.lanes = 16 if HAS_AVX512 and width % 16 == 0 else LANES
        super().__init__(f"Vector{width}")

    def get_llvm_type(self) -> Any:
        return ir.ArrayType(ir.VectorType(_FLOAT, self.lanes), self.width // self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.get_llvm_type())


def _emit_element_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of ``array[offset]``, the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [values[1]], inbounds=True)


def _emit_register_addresses(builder: Any, start: Any, vector: Vector) -> list[Any]:
    pointer = vector.get_llvm_type().element.as_pointer()
    return [builder.bitcast(builder.gep(start, [_INDEX(i)]), pointer) for i in range(0, vector.width, vector.lanes)]


def _emit_broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    first_lane = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, lanes), None), scalar, _INDEX(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.Constant(ir.VectorType(_INDEX, lanes), None))


@intrinsic(prefer_literal=True)
def zeros(typing_context: Any, width: Any) -> Any:
    """A vector of zeros; ``width`` must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(width.literal_value)
    return vector(width), lambda *_: ir.Constant(vector.get_llvm_type(), None)


@intrinsic
def load_scalar(typing_context: Any, array: Any, offset: Any) -> Any:
    """``array[offset]``, without the test for a negative index."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_element_address(context, builder, signature, values))

    return array.dtype(array, types.int64), generate_code


@intrinsic
def store_scalar(typing_context: Any, array: Any, offset: Any, value: Any) -> Any:
    """``array[offset] = value``, without the test for a negative index."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _emit_element_address(context, builder, signature, values))
        return context.get_dummy_value()

    return types.none(array, types.int64, array.dtype), generate_code


@intrinsic
def load(typing_context: Any, array: Any, offset: Any, like: Any) -> Any:
    """The vector at ``array[offset]``, as wide as ``like``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _emit_register_addresses(builder, _emit_element_address(context, builder, signature, values), like)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return like(array, types.int64, like), generate_code


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any, count: Any) -> Any:
    """Write the first ``count`` elements of a vector (at most all of them) at ``array[offset]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _emit_register_addresses(
            builder, _emit_element_address(context, builder, signature, values), vector
        )
        registers = list(zip(cgutils.unpack_tuple(builder, values[2]), addresses, strict=True))
        limit = builder.trunc(values[3], _INDEX)
        with builder.if_else(builder.icmp_signed(">=", limit, _INDEX(vector.width)), likely=True) as (
            if_full,
            if_partial,
        ):
            with if_full:
                for register, address in registers:
                    builder.store(register, address, align=4)
            with if_partial:
                for i, (register, address) in enumerate(registers):
                    _emit_partial_store(builder, register, address, builder.sub(limit, _INDEX(i * vector.lanes)))
        return context.get_dummy_value()

    return types.none(array, types.int64, vector, types.int64), generate_code


def _emit_partial_store(builder: Any, register: Any, address: Any, count: Any) -> None:
    """Store the first ``count`` lanes. Masked stores are slow on some CPUs, so a full register skips the mask."""
    lanes = register.type.count
    with builder.if_else(builder.icmp_signed(">=", count, _INDEX(lanes))) as (if_full, if_partial):
        with if_full:
            builder.store(register, address, align=4)
        with if_partial, builder.if_then(builder.icmp_signed(">", count, _INDEX(0))):
            lane_indices = ir.Constant(ir.VectorType(_INDEX, lanes), list(range(lanes)))
            operands = [
                register,
                address,
                _INDEX(4),
                builder.icmp_signed("<", lane_indices, _emit_broadcast(builder, count, lanes)),
            ]
            function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
            builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, f"llvm.masked.store.v{lanes}f32.p0"),
                operands,
            )


def _infer_elementwise_signature(*operands: Any) -> Any:
    """Return the signature with scalar ``operands`` as float32, or None if no operand is a `Vector`."""
    vector = next((operand for operand in operands if isinstance(operand, Vector)), None)
    return vector and vector(*[operand if operand == vector else types.float32 for operand in operands])


def _lower_per_register(operation: Callable[..., Any]) -> Callable[..., Any]:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        count = vector.width // vector.lanes
        operands = [
            [_emit_broadcast(builder, value, vector.lanes)] * count
            if value.type == _FLOAT
            else cgutils.unpack_tuple(builder, value)
            for value in values
        ]
        return cgutils.pack_array(
            builder, [operation(builder, *registers) for registers in zip(*operands, strict=True)]
        )

    return generate_code


def _define_operator(operators: list[Any], instruction: str) -> None:
    # "contract" lets a * b + c become one fused multiply-add.
    generate_code = _lower_per_register(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for function in operators:

        @templates.infer_global(function)
        class Typing(templates.AbstractTemplate):
            def generic(self, operands: Any, keywords: Any) -> Any:
                return _infer_elementwise_signature(*operands)

        for operands in ((Vector, Vector), (Vector, types.float32), (types.float32, Vector)):
            lower_builtin(function, *operands)(generate_code)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub], "fsub")
_define_operator([operator.mul], "fmul")


def _define_select(comparison: str) -> Any:
    def emit_select(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, a, b), if_true, if_false)

    @intrinsic
    def select(typing_context: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        return _infer_elementwise_signature(a, b, if_true, if_false), _lower_per_register(emit_select)

    return select


select_if_greater = _define_select(">")
"""``select_if_greater(a, b, if_true, if_false)`` is ``np.where(a > b, if_true, if_false)``."""
select_if_equal = _define_select("==")


def _emit_integer_bitcast(builder: Any, register: Any, bits: int) -> Any:
    return builder.bitcast(register, ir.VectorType(ir.IntType(bits), register.type.count * 32 // bits))


@intrinsic
def add_pair_products(typing_context: Any, total: Any, a: Any, b: Any) -> Any:
    """``total + a₀ b₀ + a₁ b₁``. An element's bits are two int16 in ``a`` and ``b``, and an int32 in ``total``."""

    def emit_add(builder: Any, total: Any, *factors: Any) -> Any:
        lanes = total.type.count
        sums = _emit_integer_bitcast(builder, total, 32)
        extended = [
            builder.sext(_emit_integer_bitcast(builder, x, 16), ir.VectorType(_INDEX, 2 * lanes)) for x in factors
        ]
        products = builder.mul(*extended)
        halves = [ir.Constant(sums.type, list(range(half, 2 * lanes, 2))) for half in (0, 1)]
        pairs = builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))
        return builder.bitcast(builder.add(sums, pairs), total.type)

    return _infer_elementwise_signature(total, a, b), _lower_per_register(emit_add)


@intrinsic
def convert_to_float(typing_context: Any, total: Any) -> Any:
    """Convert the int32 sums of `add_pair_products` in ``total`` to float32."""
    return total(total), _lower_per_register(
        lambda builder, x: builder.sitofp(_emit_integer_bitcast(builder, x, 32), x.type)
    )
