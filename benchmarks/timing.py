"""Interleaved timing of functions and commands, and the data sets that the benchmarks use."""

import os
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]


def time_functions(contenders, rounds=5):
    """Return the median seconds of each function in ``contenders``, over ``rounds`` calls after a warm-up call."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, function in contenders.items():
            time.sleep(0.15)  # lets the last contender's threads stop spinning
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def measure_process(*arguments, cwd=None, **variables):
    """Return a command's wall time in seconds and its peak RSS in megabytes, including children. Exit if it fails."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # A child inherits its parent's peak RSS, so the command is started from a small intermediate process.
    process = subprocess.run(
        [sys.executable, "-Sc", _MEASUREMENT_SCRIPT, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
    )
    if process.returncode:
        sys.exit(process.stderr.decode())
    return tuple(map(float, process.stdout.split()))


_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def time_command(*arguments, **options):
    return measure_process(*arguments, **options)[0]


def time_commands(contenders, rounds=3, **options):
    """Return the median seconds of each command in ``contenders``, over ``rounds`` runs after a warm-up run."""
    times = [[time_command(*arguments, **options) for arguments in contenders] for _ in range(rounds + 1)]
    return [statistics.median(command_times) for command_times in zip(*times[1:], strict=True)]


def select_cases(cases, only):
    return [case for case in cases if not only or case.__name__ in only]


@cache
def load_public_dataset(source):
    from patternbench.datasets.public import parse_settings

    return parse_settings({"source": source}).create_dataset()


def print_table(title, headers, rows):
    print(f"\n### {title}\n\n{tabulate(rows, headers, tablefmt='github', disable_numparse=True)}", flush=True)
