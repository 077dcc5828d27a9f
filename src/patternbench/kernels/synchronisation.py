"""What spinning threads need inside kernels: atomic operations, the CPU's spin hint, yielding, and a clock."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from patternbench.kernels import jit


def _emit_slot_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


def _define_atomic_update(operation: str) -> Any:
    @intrinsic
    def update_slot(typing_context: Any, shared_state: Any, slot: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            slot = _emit_slot_address(context, builder, signature, values)
            return builder.atomic_rmw(operation, slot, values[2], "seq_cst")

        return types.int64(shared_state, types.int64, types.int64), generate_code

    return update_slot


atomic_add = _define_atomic_update("add")
atomic_exchange = _define_atomic_update("xchg")


@intrinsic
def atomic_load(typing_context: Any, shared_state: Any, slot: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_emit_slot_address(context, builder, signature, values), "acquire", 8)

    return types.int64(shared_state, types.int64), generate_code


def emit_spin_hint(builder: ir.IRBuilder) -> None:
    """Emit the spin-loop instruction for the target triple of ``builder.module``, if it has one."""
    architecture = builder.module.triple.partition("-")[0]
    if architecture == "x86_64":
        name, arguments = "llvm.x86.sse2.pause", []
    elif architecture in ("aarch64", "arm64"):
        # ISB SY, as in Rust's spin_loop. YIELD is a no-op on cores without SMT, which is nearly all of them.
        name, arguments = "llvm.aarch64.isb", [ir.IntType(32)(15)]
    else:
        return
    function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic
def pause_cpu(typing_context: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit_spin_hint(builder)
        return context.get_dummy_value()

    return types.none(), generate_code


def _declare_c_function(symbol: str, function: Any, signature: Any) -> Any:
    """Make the ctypes ``function`` callable in kernels. Cached code holds ``symbol``, which is linked on load."""
    binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(symbol, signature)


yield_thread = _declare_c_function(
    "patternbench_yield_thread",
    ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield,
    types.int32(),
)
_read_perf_counter = _declare_c_function(  # time.perf_counter_ns, without the GIL
    "patternbench_read_perf_counter", ctypes.pythonapi.PyTime_PerfCounterRaw, types.int32(types.CPointer(types.int64))
)


@intrinsic
def _allocate_stack_word(typing_context: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.IntType(64))

    return types.CPointer(types.int64)(), generate_code


@jit.compile_inline
def get_time_ns() -> int:
    result = _allocate_stack_word()
    _read_perf_counter(result)
    return result[0]
