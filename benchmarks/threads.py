"""The thread pool compared with numba's prange, and training on oversubscribed cores.

A threading layer and a thread count are fixed for the life of a process, so each contender runs in subprocesses.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from importlib import import_module

import numba
import numpy as np

from patternbench.kernels import jit
from patternbench.kernels.thread_pool import THREAD_COUNT, compile_parallel, get_task_range
from timing import print_table, select_cases

ROUND_COUNT = 5
THREADING_LAYERS = {"omp": "omppool", "tbb": "tbbpool", "workqueue": "workqueue"}
# name: element count, passes over the elements
KERNEL_SIZES = {
    "empty (dispatch latency)": (0, 1),
    "100,000 elements (an activation)": (100_000, 1),
    "400,000 elements (an optimiser step)": (400_000, 1),
    "100,000 elements, 40 passes (a convolution)": (100_000, 40),
}


def update_elements(task_index, thread_index, task_count, pass_count, x, y):
    start, end = get_task_range(task_index, task_count, len(x))
    source, target = x[start:end], y[start:end]
    for _ in range(pass_count):
        for index in range(len(source)):
            target[index] = np.float32(0.5) * target[index] + source[index]


def make_kernel_workloads(backend):
    """Return a function for each of `KERNEL_SIZES`. Every ``backend`` runs the same tasks."""
    task = jit.compile_inline(update_elements)

    def run_with_prange(launch_count, task_count, pass_count, x, y):
        for task_index in numba.prange(launch_count):
            task(np.int64(task_index), 0, task_count, pass_count, x, y)

    if backend == "pool":
        kernel = compile_parallel(update_elements)
    else:
        kernel = numba.njit(run_with_prange, nogil=True, parallel=backend == "prange")
    task_count = 4 * THREAD_COUNT
    return [
        partial(kernel, task_count, task_count, pass_count, np.ones(size, np.float32), np.ones(size, np.float32))
        for size, pass_count in KERNEL_SIZES.values()
    ]


TRAINING_IMAGE_COUNT = 6400


def make_training_workloads():
    from patternbench.classifiers.network import Network

    rng = np.random.default_rng(0)
    images = rng.random((TRAINING_IMAGE_COUNT, 28, 28), np.float32)
    layers = [{"conv": {"filters": 8, "size": 3, "padding": "same"}}, "relu", {"max_pool": 2}, {"dense": 128}, "relu"]
    network = Network(layers=layers, epochs=1, batch_size=128)
    return [partial(network.fit, images, rng.integers(10, size=len(images)))]


def serve_measurements(backend):
    """For each input line of a workload index and a duration, print that workload's calls per second."""
    workloads = make_training_workloads() if backend == "training" else make_kernel_workloads(backend)
    for workload in workloads:
        workload()
    print("ready", flush=True)
    for workload_index, seconds in map(str.split, sys.stdin):
        workload, duration = workloads[int(workload_index)], float(seconds)
        call_count = 0
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < duration:
            workload()
            call_count += 1
        print(call_count / elapsed, flush=True)


def start_processes(stack, backend, thread_count=THREAD_COUNT, **variables):
    """Start two processes that run `serve_measurements` until ``stack`` exits."""
    command = [sys.executable, "-c", f"import threads; threads.serve_measurements({backend!r})"]
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], str(thread_count)) | variables
    options = {"env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    processes = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(2)]
    if not all(process.stdout.readline() for process in processes):
        sys.exit(f"a process for backend={backend} exited during start-up")
    return processes


def measure_rates(process_groups, workload_index, seconds):
    """Return the median over interleaved rounds of each group's total calls per second."""

    def measure_rate(processes):
        time.sleep(0.03)  # lets the last group's threads stop spinning
        for process in processes:
            print(workload_index, seconds, file=process.stdin)
        return sum(float(process.stdout.readline()) for process in processes)

    rounds = [[measure_rate(processes) for processes in process_groups] for _ in range(ROUND_COUNT)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def kernels():
    with ExitStack() as stack:
        contenders = {"One thread": start_processes(stack, "serial"), "Pool": start_processes(stack, "pool")}
        for layer, module_name in THREADING_LAYERS.items():
            try:
                import_module(f"numba.np.ufunc.{module_name}")
            except ImportError as error:
                print(f"The threading layer {layer} is unavailable: {error}")
            else:
                contenders[f"prange, {layer}"] = start_processes(stack, "prange", NUMBA_THREADING_LAYER=layer)
        for count, title in ((1, "one process"), (2, "each of two processes at once")):
            groups = [processes[:count] for processes in contenders.values()]
            rows = [
                [name, *(f"{1e6 * count / rate:,.1f}" for rate in measure_rates(groups, index, 0.1))]
                for index, name in enumerate(KERNEL_SIZES)
            ]
            print_table(f"Microseconds per call from Python, in {title}", ["Kernel", *contenders], rows)


def oversubscription():
    with ExitStack() as stack:
        serial, default, excess = (start_processes(stack, "training", count) for count in (1, THREAD_COUNT, 64))
        scenarios = {
            "One training, 1 thread": serial[:1],
            f"One training, {THREAD_COUNT} threads": default[:1],
            "One training, 64 threads": excess[:1],
            "Two trainings, 1 thread each": serial,
            f"Two trainings, {THREAD_COUNT} threads each": default,
        }
        rates = measure_rates(scenarios.values(), 0, 0.6)
    rows = [[name, f"{rate * TRAINING_IMAGE_COUNT:,.0f}"] for name, rate in zip(scenarios, rates, strict=True)]
    print_table(f"Training the conv 8 net on {THREAD_COUNT} cores", ["Scenario", "Total images per second"], rows)


def main(case_names=()):
    for case in select_cases([kernels, oversubscription], case_names):
        case()
