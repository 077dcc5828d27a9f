"""Running a project's pipeline from a command."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from patternbench.pipeline import project


def run_pipeline(root: Path, targets: Sequence[str] = (), quiet: bool = False, **flags: bool) -> bool:
    """Run ``targets``, or all stages, and return whether any ran. ``flags`` are those of `reproduce_targets`."""
    project.read_params(root)  # DVC reports structural errors without their option path
    from patternbench.pipeline.reproduction import reproduce_targets  # deferred: DVC is slow to import

    # Stages run `python`, which must be this interpreter even if its environment is not active.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    with chdir(root), _suppress_output() if quiet else nullcontext():
        return reproduce_targets(targets, **flags)


@contextmanager
def _suppress_output() -> Iterator[None]:
    logging.disable(logging.INFO)
    os.environ[project.QUIET_VARIABLE] = "1"
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        del os.environ[project.QUIET_VARIABLE]


def list_offline_datasets(params: dict[str, Any]) -> list[str]:
    """Return the names of the data sets in ``params`` that need no download."""
    datasets = project.get_datasets(params)
    return [name for name, (stage, settings) in datasets.items() if stage != "fetch" or settings["source"] == "digits"]


def run_offline_pipeline(root: Path) -> list[str]:
    """Reproduce the stages that need no download, then the report, and return the names of their data sets."""
    run_pipeline(root, ["check"], quiet=True)
    params = project.read_params(root)
    datasets = list_offline_datasets(params)
    targets = [f"draw@{name}" for name, block in params["experiments"].items() if block["dataset"] in datasets]
    targets += [f"draw_robustness@{study}" for study in params.get("robustness") or {}]
    run_pipeline(root, ["check", *targets])
    run_pipeline(root, ["report"], quiet=True, single_item=True)
    return datasets
