"""Run a kernel's tasks on all cores, with a dispatch latency of about a microsecond.

A training step is a dozen kernels of some tens of microseconds each, less than it takes to wake a
thread. Workers therefore spin on shared state, and sleep only after `_IDLE_TIMEOUT_NS` without a task.
Each thread first runs its task queue, which keeps its slice of a batch in its cache, and then steals
from the other queues, so a sleeping or descheduled worker does not delay the tasks in its queue.

Spinning is harmful when there are more runnable threads than cores, so every spin loop also yields to
the OS scheduler. A worker whose yield is slow shares its core, and sleeps with exponential backoff.
Timing decides only which thread runs a task, never how work is divided, so it does not affect results.
"""

import atexit
import inspect
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from patternbench.kernels import jit
from patternbench.kernels.simd import allocate
from patternbench.kernels.synchronisation import (
    atomic_add,
    atomic_exchange,
    atomic_load,
    get_time_ns,
    pause_cpu,
    yield_thread,
)
from patternbench.utils.resources import get_thread_count

THREAD_COUNT: int = min(get_thread_count(), numba.config.NUMBA_NUM_THREADS)
"""Kernels must not read this: numba would compile its value into the cached code."""

# shared_state has rows of 128 bytes, to avoid false sharing: the job, then one task queue per thread.
_ROW_LENGTH = 16
_ENTRY, _ARGUMENTS, _QUEUE_COUNT, _STOP = range(4)  # slots of the job row
_BUSY = 8
_PENDING = 0  # slots of a queue row
_END = 1
_DONE = 8

_WORKER_SPINS_PER_YIELD = 64  # a few microseconds
_CALLER_SPINS_PER_YIELD = 2048  # longer, since a running worker usually finishes its task within this many
_IDLE_TIMEOUT_NS = 1_000_000
_SLOW_YIELD_NS = 200_000  # a yield takes about a microsecond unless another thread runs on the core
_MIN_BACKOFF_SECONDS = 0.001
_MAX_BACKOFF_SECONDS = 0.25
_BACKOFF_RESET_SECONDS = 0.02  # several time slices of the OS scheduler

_WORD = ir.IntType(64)
_ENTRY_TYPE = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, _WORD])


@intrinsic
def _call_task(typing_context: Any, entry: Any, arguments: Any, task_index: Any, thread_index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], _ENTRY_TYPE.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64, types.int64), generate_code


def _define_address_getter(task: Any) -> Any:
    """Return an intrinsic that gives the addresses of an entry point for ``task`` and of its arguments."""

    @intrinsic
    def get_addresses(typing_context: Any, arguments: Any) -> Any:
        argument_types = (types.int64, types.int64, *map(types.unliteral, arguments))
        task.compile(argument_types)
        compiled = task.overloads[argument_types]

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([compiled.library])
            arguments_address = cgutils.alloca_once_value(builder, values[0])
            entry = ir.Function(builder.module, _ENTRY_TYPE, builder.module.get_unique_name("entry"))
            entry.linkage = "internal"
            body = ir.IRBuilder(entry.append_basic_block())
            unpacked = cgutils.unpack_tuple(body, body.load(body.inttoptr(entry.args[0], arguments_address.type)))
            call_arguments = [*entry.args[1:], *unpacked]
            context.call_internal_no_propagate(body, compiled.fndesc, compiled.signature, call_arguments)
            body.ret_void()
            pair = [builder.ptrtoint(entry, _WORD), builder.ptrtoint(arguments_address, _WORD)]
            return context.make_tuple(builder, signature.return_type, pair)

        return types.UniTuple(types.int64, 2)(arguments), generate_code

    return get_addresses


@jit.compile_inline
def _run_pending_tasks(shared_state: np.ndarray, thread_index: int) -> bool:
    """Run pending tasks, starting with the queue ``thread_index``. Return whether any task ran."""
    queue_count = shared_state[_QUEUE_COUNT]
    has_run_task = False
    for step in range(queue_count):
        task_queue = _ROW_LENGTH * (1 + (thread_index + step) % queue_count)
        while atomic_load(shared_state, task_queue + _PENDING) > 0:
            pending_count = atomic_add(shared_state, task_queue + _PENDING, -1)
            if pending_count > 0:  # the job row stays valid until this task increments _DONE
                task_index = shared_state[task_queue + _END] - pending_count
                _call_task(shared_state[_ENTRY], shared_state[_ARGUMENTS], task_index, thread_index)
                atomic_add(shared_state, task_queue + _DONE, 1)
                has_run_task = True
    return has_run_task


@jit.compile_inline
def _run_job(shared_state: np.ndarray, entry: int, arguments: int, task_count: int) -> None:
    """Distribute ``task_count`` calls of ``entry`` over the queues, and return when all have finished."""
    # Run serially if there is one task, or if another Python thread holds the pool.
    if task_count == 1 or atomic_exchange(shared_state, _BUSY, 1) == 1:
        for task_index in range(task_count):
            _call_task(entry, arguments, task_index, 0)
        return
    shared_state[_ENTRY] = entry
    shared_state[_ARGUMENTS] = arguments
    queue_count = shared_state[_QUEUE_COUNT]
    start = 0
    for thread_index in range(queue_count):
        task_queue = _ROW_LENGTH * (1 + thread_index)
        end = (task_count * (thread_index + 1) + queue_count - 1) // queue_count
        shared_state[task_queue + _END] = end
        shared_state[task_queue + _DONE] = start
        atomic_exchange(shared_state, task_queue + _PENDING, end - start)
        start = end
    _run_pending_tasks(shared_state, 0)
    spin_count = 0
    for thread_index in range(queue_count):
        task_queue = _ROW_LENGTH * (1 + thread_index)
        while atomic_load(shared_state, task_queue + _DONE) < shared_state[task_queue + _END]:
            pause_cpu()
            spin_count += 1
            if spin_count % _CALLER_SPINS_PER_YIELD == 0:
                yield_thread()  # a worker that was preempted during its task may be waiting for this core
    atomic_exchange(shared_state, _BUSY, 0)


@jit.compile_kernel
def _poll_queues(shared_state: np.ndarray, thread_index: int, idle_timeout_ns: int) -> bool:
    """Run tasks until there is none for ``idle_timeout_ns``. Return True early if the core is oversubscribed."""
    idle_ns = 0
    last_time = get_time_ns()
    while idle_ns < idle_timeout_ns and atomic_load(shared_state, _STOP) == 0:
        yield_thread()
        if get_time_ns() - last_time > _SLOW_YIELD_NS:
            return True
        has_run_task = False
        for _ in range(_WORKER_SPINS_PER_YIELD):
            has_run_task |= _run_pending_tasks(shared_state, thread_index)
            pause_cpu()
        now = get_time_ns()
        idle_ns = 0 if has_run_task else idle_ns + now - last_time
        last_time = now
    return False


class ThreadPool:
    """``THREAD_COUNT - 1`` worker threads, started on first use. The calling thread has index 0."""

    def __init__(self) -> None:
        self.shared_state = np.zeros(_ROW_LENGTH * (1 + THREAD_COUNT), np.int64)
        self.shared_state[_QUEUE_COUNT] = THREAD_COUNT
        self.wake_event = threading.Event()
        self.stop_event = threading.Event()
        self.workers: list[threading.Thread] = []
        self.start_lock = threading.Lock()

    def wake_workers(self) -> None:
        with self.start_lock:
            while len(self.workers) < THREAD_COUNT - 1:
                _poll_queues(self.shared_state, 0, 0)  # compile here, not in a worker
                worker = threading.Thread(target=self._run_worker, args=[len(self.workers) + 1], daemon=True)
                self.workers.append(worker)
                worker.start()
        self.wake_event.set()

    def _run_worker(self, thread_index: int) -> None:
        backoff_seconds = _MIN_BACKOFF_SECONDS
        resume_time = time.perf_counter()
        while self.wake_event.wait() and not self.shared_state[_STOP]:
            is_oversubscribed = _poll_queues(self.shared_state, thread_index, _IDLE_TIMEOUT_NS)
            if is_oversubscribed:
                if time.perf_counter() - resume_time > _BACKOFF_RESET_SECONDS:
                    backoff_seconds = _MIN_BACKOFF_SECONDS
                self.stop_event.wait(backoff_seconds)  # the other threads steal from this worker's queue
                backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
                resume_time = time.perf_counter()
            elif not self.shared_state[_STOP]:
                self.wake_event.clear()

    def stop_workers(self) -> None:
        """Join the workers, which must leave compiled code before the interpreter frees it."""
        self.shared_state[_STOP] = 1
        self.stop_event.set()
        for worker in self.workers:
            while worker.is_alive():
                self.wake_event.set()
                worker.join(0.01)


_pool = ThreadPool()
atexit.register(_pool.stop_workers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]


def compile_parallel(task: Callable[..., None]) -> Callable[..., None]:
    """Compile a kernel whose tasks run on the thread pool.

    Parameters
    ----------
    task : callable
        ``task(task_index, thread_index, *arguments)``. ``thread_index`` selects a row of
        `get_scratch_memory`; results must not depend on it.

    Returns
    -------
    callable
        ``run_tasks(task_count, *arguments)``, which calls ``task`` once for each index below ``task_count``.
    """
    # Variants of one function, such as for each vector width, need distinct symbols and cache files.
    constants = inspect.getclosurevars(task).nonlocals.values()
    task.__qualname__ = "_".join([task.__name__, *map(str, constants)])
    get_addresses = _define_address_getter(numba.njit(task, no_cpython_wrapper=True, **jit.NUMBA_OPTIONS))

    def launch_job(shared_state: np.ndarray, task_count: int, *arguments: Any) -> None:
        entry, arguments_address = get_addresses(arguments)
        _run_job(shared_state, entry, arguments_address, task_count)

    launch_job.__qualname__ = f"launch_{task.__qualname__}"
    compiled = jit.compile_cached(launch_job, origin=task)

    def run_tasks(task_count: int, *arguments: Any) -> None:
        if task_count > 1 and not _pool.wake_event.is_set():
            _pool.wake_workers()
        compiled(_pool.shared_state, task_count, *arguments)

    return run_tasks


_thread_local = threading.local()


def get_scratch_memory(size: int) -> np.ndarray:
    """Return the caller's reusable float32 memory, with shape ``(THREAD_COUNT, at least size)``."""
    if not hasattr(_thread_local, "scratch") or _thread_local.scratch.shape[1] < size + 240:
        _thread_local.scratch = allocate(THREAD_COUNT, (size // 16 + 16) * 16)
    return _thread_local.scratch


def choose_task_count(item_count: int, work_per_item: int = 10**6) -> int:
    """Return a task count for ``item_count`` items: at most 4 per thread, each with 8192 work units or more."""
    return max(1, min(item_count, 4 * THREAD_COUNT, item_count * work_per_item // 8192))


@jit.compile_inline
def get_task_range(task_index: int, task_count: int, item_count: int) -> tuple[int, int]:
    """Return the start and the exclusive end of the items that belong to ``task_index``."""
    return item_count * task_index // task_count, item_count * (task_index + 1) // task_count
