"""Whether an experiment's outputs match its params, code and data."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from patternbench.core.exceptions import InputError
from patternbench.pipeline import project
from patternbench.pipeline.fingerprint import PACKAGE_FINGERPRINT, find_outdated_entry
from patternbench.pipeline.requirements import REQUIREMENTS, parse_source_hash
from patternbench.pipeline.revision import Revision
from patternbench.utils.dotted_paths import get_by_path

type Output = Literal["data", "model", "result"]


def find_stale_reason(revision: Revision, experiment: str, output: Output = "result") -> str | None:
    """Return why an experiment's training split, model or test result is stale, or None if it is current.

    Data that ``revision`` lacks, as in a fresh clone, is assumed to be unchanged.
    """
    dataset = revision.params["experiments"][experiment]["dataset"]
    stage_count, output_path = {
        "data": (1, project.get_split_path(dataset, "train")),
        "model": (2, project.get_model_path(experiment)),
        "result": (3, project.get_record_path(experiment)),
    }[output]
    stage_names = project.list_stage_names(revision.params, experiment)[:stage_count]
    if not revision.locked_stages.keys() >= set(stage_names):
        return "it has not been run"
    output_hashes: dict[str, str] = {}
    try:
        for name in stage_names:
            stage = revision.locked_stages[name]
            if reason := _find_changed_input(revision, stage, output_hashes):
                return reason
            output_hashes |= {entry["path"]: entry["md5"] for entry in stage["outs"]}
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{project.LOCK} of {revision.label} is malformed ({error!r}). Run 'dvc repro' there"
        ) from None

    for path in (output_path, project.get_summary_path(dataset)) if output == "result" else (output_path,):
        content = revision.read(path)
        if content is None:
            return f"{path.as_posix()} is missing"
        if not _has_md5(content, output_hashes.get(path.as_posix())):
            return f"{path.as_posix()} is not the one in {project.LOCK}"
    if (
        output == "result"
        and revision.metrics.get(experiment) != json.loads(revision.read(output_path) or "")["scores"]
    ):
        return f"{project.METRICS} does not match its record"
    return None


def find_stale_experiments(revision: Revision) -> dict[str, str]:
    """Map each experiment whose result is stale to the reason."""
    reasons = {name: find_stale_reason(revision, name) for name in revision.params["experiments"]}
    return {name: reason for name, reason in reasons.items() if reason}


def _find_changed_input(revision: Revision, stage: dict[str, Any], output_hashes: dict[str, str]) -> str | None:
    for key, value in stage.get("params", {}).get(project.PARAMS.name, {}).items():
        if get_by_path(revision.params, key) != value:
            return "its params changed" if key.startswith("experiments.") else "the params of its data set changed"
    for entry in stage["deps"]:
        path = entry["path"]
        if Path(path).is_relative_to(project.FINGERPRINTS):
            if changed := _find_changed_code(revision, entry):
                return f"{changed} changed"
        elif path in output_hashes:
            if output_hashes[path] != entry["md5"]:
                return f"{path} changed"
        elif _read_tracked_hash(revision, path) not in (None, entry["md5"]):
            return f"{path}.dvc changed"
        elif not path.startswith(project.LOCATED.as_posix()):
            current_hash = revision.hash_dependency(entry)
            if current_hash not in (None, entry["md5"]):
                return f"{path} changed"
    return None


def _find_changed_code(revision: Revision, entry: dict[str, Any]) -> str | None:
    pinned_hash = parse_source_hash(revision.read(REQUIREMENTS)) or ""
    if pinned_hash != (revision.read(PACKAGE_FINGERPRINT) or b"").decode(errors="replace").strip():
        return "the pin of patternbench"
    content = revision.read(entry["path"])
    if content is None or not _has_md5(content, entry["md5"]):
        return f"the code listed in {entry['path']}"
    return find_outdated_entry(content, revision.read)


def _read_tracked_hash(revision: Revision, path: str) -> str | None:
    """Return the hash that ``dvc add`` recorded for ``path``, or None if it is not tracked that way."""
    content = revision.read(f"{path}.dvc")
    return project.parse_yaml(content, f"{path}.dvc")["outs"][0].get("md5") if content else None


def _has_md5(content: bytes, md5: str | None) -> bool:
    """Also true if git converted the file to CRLF at checkout."""
    variants = (content.replace(b"\r\n", newline) for newline in (b"\r\n", b"\n"))
    return any(hashlib.md5(variant, usedforsecurity=False).hexdigest() == md5 for variant in variants)
