"""After any interruption, the next run produces the results of an uninterrupted one."""

import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from helpers.projects import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses process groups and file size limits")
KILL_COUNT = int(os.environ.get("PATTERNBENCH_KILLS", 7))
STAGES = ["check", "fetch@digits", "generate@circles", "train@net", "evaluate@bayes", "draw@bayes", "report"]
PAUSE_FUNCTIONS = {
    "importing": "pipeline/stage.py:<module>",
    "starting": ":InputSnapshot.__init__",
    "training": ":Network.fit",
    "writing": ":Path.replace",  # the first temporary file is complete, but not renamed
    "finishing": ":InputSnapshot.require_unchanged",  # the outputs are written, but DVC has not recorded them
}


def interrupt_stage(project, stage, phase, signal_number, *, program="dvc", arguments=None, stage_only=False):
    """Run ``program repro`` until ``stage`` pauses in ``phase``, send a signal, and return the remaining output.

    The signal goes to the process group, or with ``stage_only`` to the descendants of ``program``.
    """
    if arguments is None:
        arguments = ["--force", "--single-item", stage]
    python_path = [str(ROOT / "tests/helpers/pause_hook"), os.environ.get("PYTHONPATH")]
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
        "PAUSE_STAGE": stage,
        "PAUSE_FUNCTION": PAUSE_FUNCTIONS[phase],
    }
    with subprocess.Popen(
        [sys.executable, "-m", program, "repro", *arguments],
        cwd=project.root,
        env=os.environ | variables,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert "paused\n" in process.stdout, f"{stage} did not reach the phase {phase!r}"
        if stage_only:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.send_signal(signal_number)
        else:
            os.killpg(process.pid, signal_number)
        output = process.stdout.read()
    assert "Traceback" not in output
    if signal_number == signal.SIGKILL and not stage_only:
        assert process.returncode == -signal.SIGKILL
    else:
        assert process.returncode > 0
        assert f"failed to reproduce '{stage}'" in output
    if signal_number == signal.SIGINT:
        assert "interrupted" in output
    return output


def assert_recovery(project, reproduced_project):
    project.repro()
    assert project.read_outputs() == reproduced_project.read_outputs()
    assert project.run("git", "status", "--short") == ""


def test_each_stage_recovers_from_a_kill_in_a_random_phase(project, reproduced_project):
    rng = random.Random(0)
    for index in range(KILL_COUNT):
        phase = rng.choice(["importing", "starting", "writing", "finishing"])
        interrupt_stage(project, STAGES[index % len(STAGES)], phase, signal.SIGKILL, stage_only=True)
        assert_recovery(project, reproduced_project)


def test_dvc_itself_is_killed_and_the_runner_recovers(project, reproduced_project):
    for phase in ("training", "writing"):
        interrupt_stage(project, "train@net", phase, signal.SIGKILL)
        project.repro(program="patternbench")
        assert_recovery(project, reproduced_project)


@pytest.mark.parametrize("phase", ["importing", "training"])
def test_ctrl_c_stops_a_stage_without_a_traceback(project, reproduced_project, phase):
    interrupt_stage(project, "train@net", phase, signal.SIGINT)
    assert_recovery(project, reproduced_project)


@pytest.mark.parametrize(
    "command", [("fetch", "digits"), ("train", "bayes"), ("draw", "bayes"), ("report",)], ids=" ".join
)
def test_a_full_disk_leaves_the_old_files_intact(project, reproduced_project, command):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    assert "error:" in project.run_stage(*command, ok=False, preexec_fn=limit_file_size, env=environment)
    assert project.read_outputs() == reproduced_project.read_outputs()
    assert not list(project.root.rglob("*.partial"))


def test_a_truncated_model_is_rejected(project, reproduced_project):
    model = project.root / "models/bayes.npz"
    truncated = model.read_bytes()[:5000]
    model.unlink()
    model.write_bytes(truncated)
    assert "is damaged" in project.run("patternbench", "predict", model, "any.png", ok=False)
    assert "not the one in dvc.lock" in project.run("patternbench", "predict", "bayes", "any.png", ok=False)
    assert_recovery(project, reproduced_project)


@pytest.mark.parametrize("program", ["dvc", "patternbench"])
def test_two_concurrent_runs_leave_a_recoverable_project(project, reproduced_project, program):
    project.run(program, "--version")  # starts the fork server, which two threads must not do at once
    with ThreadPoolExecutor(2) as executor:
        runs = [executor.submit(project.run, program, "repro", "--force", ok=None) for _ in range(2)]
    assert all("Traceback" not in run.result() for run in runs)
    assert_recovery(project, reproduced_project)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_the_runner_is_stopped_during_a_stage(project, reproduced_project, signal_name):
    arguments = ["--force", "--single-item", "train@bayes", "evaluate@bayes", "draw@bayes"]
    signal_number = signal.Signals[signal_name]
    interrupt_stage(project, "draw@bayes", "writing", signal_number, program="patternbench", arguments=arguments)
    assert_recovery(project, reproduced_project)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_work_done_before_the_lock_is_written_is_kept(project, signal_name):
    project.edit("shrinkage: 0.2", "shrinkage: 0.9")
    signal_number = signal.Signals[signal_name]
    interrupt_stage(project, "evaluate@bayes", "starting", signal_number, program="patternbench", arguments=[])
    executed_stages = project.repro()
    assert "train@bayes" not in executed_stages
    assert "draw@bayes" in executed_stages
    assert "up to date" in project.run("dvc", "status")
