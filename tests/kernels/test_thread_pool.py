"""The thread pool, in subprocesses so that the thread count is fixed and a deadlock ends in a timeout."""

import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from llvmlite import binding, ir

from helpers.projects import run_command
from patternbench.kernels import synchronisation, thread_pool


def run_scenario(function_name):
    script = Path(__file__).with_name("thread_pool_scenarios.py")
    environment = os.environ | {"NUMBA_NUM_THREADS": "3", "OMP_NUM_THREADS": "3"}
    run_command(sys.executable, script, function_name, env=environment, timeout=180)


def test_concurrent_callers_run_each_task_once_with_separate_scratch_memory():
    run_scenario("run_concurrent_callers")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_a_forked_child_starts_new_workers_and_the_parent_keeps_its_workers():
    run_scenario("run_jobs_across_fork")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires os.sched_setaffinity")
def test_idle_workers_leave_an_oversubscribed_core_to_the_caller():
    run_scenario("run_jobs_on_one_core")


def test_the_backoff_of_an_oversubscribed_worker_doubles_up_to_a_limit(monkeypatch):
    pool = thread_pool.ThreadPool()
    pool.wake_event = mock.Mock(**{"wait.side_effect": [True] * 10 + [False]})
    pool.stop_event = mock.Mock()
    monkeypatch.setattr(thread_pool, "_poll_queues", lambda *arguments: True)
    monkeypatch.setattr(thread_pool, "time", mock.Mock(**{"perf_counter.return_value": 0}))
    pool._run_worker(1)
    timeouts = [call.args[0] for call in pool.stop_event.wait.call_args_list]
    assert timeouts == [0.001 * 2**exponent for exponent in range(8)] + [0.25, 0.25]


@pytest.mark.parametrize(
    ("triple", "expected"),
    [
        ("x86_64-unknown-linux-gnu", {"pause"}),
        ("x86_64-pc-windows-msvc", {"pause"}),
        ("aarch64-unknown-linux-gnu", {"isb"}),
        ("arm64-apple-darwin", {"isb"}),
        ("powerpc64le-unknown-linux-gnu", set()),
    ],
)
def test_the_spin_hint_is_chosen_by_the_target_triple(triple, expected):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target_machine = binding.Target.from_triple(triple).create_target_machine()
    except RuntimeError:
        pytest.skip(f"this build of llvmlite has no target for {triple}")
    module = ir.Module()
    module.triple = triple
    builder = ir.IRBuilder(ir.Function(module, ir.FunctionType(ir.VoidType(), []), "spin").append_basic_block())
    synchronisation.emit_spin_hint(builder)
    builder.ret_void()
    assembly = target_machine.emit_assembly(binding.parse_assembly(str(module)))
    assert {"pause", "isb"} & set(assembly.split()) == expected
