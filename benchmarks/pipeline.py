"""The pipeline in a copy of this checkout with no results, alternating with release 0.4."""

import io
import itertools
import re
import shutil
import statistics
import subprocess
import tarfile
import tempfile
from pathlib import Path

from helpers.projects import Project, run_command
from timing import ROOT, measure_process, print_table

RELEASE_0_4 = "89ca3ad"
SHORT_RUN_COUNT = 10
POOLING_VALUES = (percent / 100 for percent in itertools.count(31))  # none repeats, so the run cache never hits


def export_without_results(revision, directory):
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as file:
        file.extractall(directory)
    shutil.rmtree(directory / "results")
    for name in ("dvc.lock", "metrics.json"):
        (directory / name).unlink()
    run_command("git", "init", directory)
    return Project(directory)


def time_alternately(title, contenders, run_count, edits_option=False):
    """Return a table row with each contender's median time, and the second's ratio to the first."""
    runs = [[] for _ in contenders]
    for _ in range(run_count):
        for (project, program), results in zip(contenders, runs, strict=True):
            if edits_option:
                current_option = re.search(r"pooling: [\d.]+", project.read("params.yaml"))[0]
                project.edit(current_option, f"pooling: {next(POOLING_VALUES)}")
            results.append(
                measure_process(program, "repro", cwd=project.root, PATTERNBENCH_CACHE=f"{project.root}-cache")
            )
    medians = [[statistics.median(column) for column in zip(*results, strict=True)] for results in runs]
    cells = [f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in medians]
    return [title, f"{medians[1][0] / medians[0][0]:.2f}", *cells]


def main(only=()):
    with tempfile.TemporaryDirectory() as temporary:
        release = export_without_results(RELEASE_0_4, Path(temporary, "release"))
        current = export_without_results("HEAD", Path(temporary, "current"))
        contenders = [(release, "dvc"), (current, "dvc"), (current, "patternbench")]
        rows = [
            time_alternately("From cold, compiling the kernels", contenders[:2], 1),
            time_alternately("Nothing to do", contenders, SHORT_RUN_COUNT),
            time_alternately("One digits option changed", contenders, SHORT_RUN_COUNT, edits_option=True),
        ]
    headers = ["Run", "Ratio to 0.4", "0.4: `dvc repro`", "`dvc repro`", "`patternbench repro`"]
    print_table("The pipeline", headers, rows)
