"""Scenarios for test_thread_pool.py, run as ``python thread_pool_scenarios.py FUNCTION_NAME``."""

import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from patternbench.kernels.thread_pool import THREAD_COUNT, compile_parallel, get_scratch_memory

CALLER_COUNT = 4
CHILD_TIMEOUT_SECONDS = 120


@compile_parallel
def record_tasks(task_index, thread_index, increment, totals, thread_indices):
    totals[task_index] += increment
    thread_indices[task_index] = thread_index


def run_checked_job(task_count, increment=1):
    """Assert that each task runs exactly once with this job's arguments. Return whether a worker ran any."""
    totals = np.zeros(task_count + 1, np.int64)  # the last element detects an out-of-range task_index
    thread_indices = np.zeros(task_count + 1, np.int64)
    record_tasks(task_count, increment, totals, thread_indices)
    assert (totals[:-1] == increment).all() and totals[-1] == 0, totals
    assert 0 <= thread_indices.min() <= thread_indices.max() < THREAD_COUNT, thread_indices
    return thread_indices.any()


def wait_until_worker_runs_task():
    while not run_checked_job(100_000):
        pass


def run_concurrent_callers():
    barrier = threading.Barrier(CALLER_COUNT)

    def run_jobs(increment):
        scratch = get_scratch_memory(16)
        barrier.wait()  # the callers also race to start the workers
        for task_count in (1, 2, 3, 7, 64, 20_000) * 30:
            run_checked_job(task_count, increment)
        assert get_scratch_memory(16) is scratch
        return scratch

    with ThreadPoolExecutor(CALLER_COUNT) as executor:
        scratch_arrays = list(executor.map(run_jobs, range(1, CALLER_COUNT + 1)))
    assert len({scratch.ctypes.data for scratch in scratch_arrays}) == CALLER_COUNT
    assert threading.active_count() == THREAD_COUNT
    wait_until_worker_runs_task()


def run_jobs_across_fork():
    """Fork while another thread submits jobs, so that the child can inherit a pool in the middle of a job."""
    stop_event = threading.Event()

    def run_jobs_until_stopped():
        while not stop_event.is_set():
            run_checked_job(100_000)

    wait_until_worker_runs_task()
    background_thread = threading.Thread(target=run_jobs_until_stopped, daemon=True)
    background_thread.start()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # fork with threads
        child_pid = os.fork()
    if child_pid == 0:
        signal.alarm(CHILD_TIMEOUT_SECONDS)  # a deadlocked child must not outlive the test
        wait_until_worker_runs_task()
        assert threading.active_count() == THREAD_COUNT
        sys.exit(0)  # runs the atexit handler, which joins the child's workers
    stop_event.set()
    background_thread.join()
    _, status = os.waitpid(child_pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0
    wait_until_worker_runs_task()


def run_jobs_on_one_core():
    """Compare CPU times, which other processes do not affect. Workers that only spun would take two thirds."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # inherited by the workers
    run_checked_job(8)
    process_start, caller_start = time.process_time(), time.thread_time()
    while time.thread_time() - caller_start < 0.5:
        run_checked_job(8)
    process_seconds = time.process_time() - process_start
    assert process_seconds < 0.7, process_seconds


if __name__ == "__main__":
    assert THREAD_COUNT > 1
    globals()[sys.argv[1]]()
