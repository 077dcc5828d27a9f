"""Run benchmarks: python benchmarks/run.py SUITE [CASE...]. See docs/performance.md."""

import os
import subprocess
import sys
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
SUITES = [
    "networks",
    "threads",
    "recipes",
    "cifar10",
    "classical",
    "silhouettes",
    "pretrained",
    "unknown",
    "pipeline",
    "starters",
    "scale",
    "ingest",
    "duplicates",
    "predict",
    "evaluate",
    "audit",
    "review",
    "tuning",
]


def main():
    selected_suites = sys.argv[1:2] or SUITES
    cases = sys.argv[2:]
    if not set(selected_suites) <= set(SUITES):
        sys.exit(f"usage: python benchmarks/run.py [{' | '.join(SUITES)}] [CASE...]")
    # glibc reads these at start-up; they stop PyTorch from returning its buffers to the system.
    allocator_variables = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**30))
    for suite in selected_suites:
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        environment |= {
            "PYTHONPATH": os.pathsep.join([str(BENCHMARK_DIRECTORY), str(BENCHMARK_DIRECTORY.parent / "tests")])
        }
        if suite in ("networks", "recipes", "cifar10"):
            environment |= allocator_variables
        subprocess.run([sys.executable, "-c", f"import {suite}; {suite}.main({cases!r})"], env=environment, check=True)


if __name__ == "__main__":
    main()
