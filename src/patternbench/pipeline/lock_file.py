"""Repairs and edits of ``dvc.lock``, in the working directory."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import git, params_file, project
from patternbench.utils.dotted_paths import get_by_path
from patternbench.utils.fs import read_optional_bytes, write_text

_RWLOCK = Path(".dvc", "tmp", "rwlock")


def format_lock(stages: dict[str, Any]) -> str:
    """Return the text of a lock with these entries."""
    return params_file.dump_document({"schema": "2.0", "stages": stages}, indent_lists=False)


def remove_obsolete_outputs(params: dict[str, Any]) -> None:
    """Delete the lock entries and outputs of experiments, data sets and studies that ``params`` lacks.

    Only paths that the lock lists are deleted, and DVC's cache keeps the models and splits among them.
    """
    sections = {stage: f"datasets.{stage}" for stage in project.DATASET_STAGES} | {"locate": "datasets.ingest"}
    sections |= dict.fromkeys(("train", "evaluate", "draw"), "experiments")
    sections |= dict.fromkeys(("robustness", "draw_robustness"), "robustness")
    content = read_optional_bytes(project.LOCK) or b""
    locked_stages = re.findall(r"(?m)^  (\w+)@([\w-]+):", content.decode(errors="replace"))  # faster than parsing
    obsolete = [
        f"{stage}@{name}"
        for stage, name in locked_stages
        if stage in sections and name not in (get_by_path(params, sections[stage]) or {})
    ]
    if not obsolete:
        return
    lock = project.parse_yaml(content, project.LOCK)
    paths = {entry["path"] for name in obsolete for entry in lock["stages"].pop(name).get("outs", ())}
    paths -= {entry["path"] for stage in lock["stages"].values() for entry in stage.get("outs", ())}
    generated_directories = (project.RESULTS, project.MODELS, project.PREPARED, project.LOCATED)
    for path in map(Path, paths):
        if any(path.resolve().is_relative_to(directory.resolve()) for directory in generated_directories):
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
            if len(path.parts) > 3 and path.parent.is_dir() and not any(path.parent.iterdir()):
                path.parent.rmdir()
    write_text(project.LOCK, params_file.dump_document(lock, indent_lists=False))


def repair_rwlock() -> None:
    """Delete DVC's table of running stages if a kill truncated it. Call with the repository locked."""
    try:
        json.loads(_RWLOCK.read_bytes())
    except FileNotFoundError, ValueError:
        _RWLOCK.unlink(missing_ok=True)


def repair_truncated_lock() -> None:
    """Keep the lock's complete entries, and take the missing ones from the last commit.

    An entry holds the hashes of its inputs, so an outdated one only makes DVC run or restore its stage.
    """
    text = project.LOCK.read_text("utf-8", "replace")
    if re.search(r"(?m)^<{7} ", text):
        raise InputError(f"{project.LOCK} has merge conflicts. Run 'patternbench merge'")
    complete_entries = re.split(r"(?m)^(?=  \S)", text)[1:-1]
    stages: dict[str, Any] = {}
    for source in (
        git.try_git(Path(), "show", f"HEAD:./{project.LOCK}"),
        "stages:\n" + "".join(complete_entries),
    ):
        stages |= project.parse_yaml((source or "{}").encode(), project.LOCK).get("stages") or {}
    write_text(project.LOCK, format_lock(stages))
