"""Resolution of merge and rebase conflicts in params and generated files, without data or training."""

import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import git, params_file, project, runner
from patternbench.pipeline.lock_file import format_lock
from patternbench.pipeline.project import LOCK
from patternbench.pipeline.revision import Revision
from patternbench.pipeline.staleness import find_stale_experiments
from patternbench.utils.fs import write_bytes

_ABSENT = object()
_CONFLICT_PATTERN = re.compile(rb"(?ms)^<{7} [^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7} [^\n]*\n")


def resolve_conflicts(root: Path) -> dict[str, str]:
    """Merge params by key and the lock file by stage, regenerate the report, and stage the results in git.

    Returns the reason for each experiment of the project at ``root`` that is stale after the merge.
    """
    unmerged = git.run_git(root, "diff", "--name-only", "--relative", "--diff-filter=U", "-z")
    conflicts = set(unmerged.split("\0")) - {""}
    if not conflicts:
        raise InputError("no files have conflicts. Run this when 'git merge' or 'git rebase' has stopped")
    generated = {
        path
        for path in conflicts
        if path.startswith(("results/", "fingerprints/")) or path in ("metrics.json", "dvc.lock")
    }
    if unsupported := sorted(conflicts - generated - {"params.yaml"}):
        raise InputError(f"resolve and 'git add' these first, then run this again: {', '.join(unsupported)}")

    files = {}
    if b"\n<<<<<<< " in b"\n" + (root / project.PARAMS).read_bytes():  # otherwise it is already resolved
        _require_unedited_params(root)
        files[project.PARAMS] = _merge_params(root)
    if LOCK.name in conflicts:
        files[LOCK], conflicting_outputs = _merge_lock(root)
        generated |= conflicting_outputs
    for path, content in files.items():
        write_bytes(root / path, content)
    for name in sorted(generated - {LOCK.name}):
        # Restore HEAD's version to match its lock entry. A line-based merge would match neither side's hash.
        git.try_git(root, "restore", "--source=HEAD", "--worktree", "--", name)
    runner.run_pipeline(root, ["check", "report"], quiet=True, single_item=True)
    git.run_git(root, "add", "--update", "--", "params.yaml", "dvc.lock", "metrics.json", "results")
    git.run_git(root, "add", "--all", "--", "fingerprints")
    return find_stale_experiments(Revision(root))


def _require_unedited_params(root: Path) -> None:
    """Raise if params.yaml was edited after the conflict, because merging from git's index would discard the edits."""
    [conflicted] = git.read_objects(root, [f"AUTO_MERGE:./{project.PARAMS}"])
    current = (root / project.PARAMS).read_bytes()
    if conflicted and _split_conflict_sides(conflicted) != _split_conflict_sides(current):
        raise InputError(
            f"{project.PARAMS} has been edited, but still has conflicts. "
            f"Resolve the rest by hand, or undo the edits with 'git checkout -m {project.PARAMS}'"
        )


def _split_conflict_sides(content: bytes) -> list[list[bytes]]:
    """Return the lines of ``content`` resolved as ours and as theirs, which are independent of the marker style."""
    return [_CONFLICT_PATTERN.sub(side, content).splitlines() for side in (rb"\1", rb"\2")]


def _read_index_versions(root: Path, path: Path) -> list[bytes]:
    """Return the base, ours and theirs versions of ``path`` from git's index."""
    return [content or b"{}" for content in git.read_objects(root, [f":{stage}:./{path}" for stage in (1, 2, 3)])]


def _merge_lock(root: Path) -> tuple[bytes, set[str]]:
    """Return the merged lock file, and the result paths of the stages that both sides ran, for which ours is kept."""
    base, ours, theirs = (
        project.parse_yaml(content, LOCK).get("stages", {}) for content in _read_index_versions(root, LOCK)
    )
    conflicting_outputs = set()
    for name, stage in theirs.items():
        if ours.get(name) in (None, base.get(name)):
            ours[name] = stage
        elif stage not in (base.get(name), ours[name]):
            conflicting_outputs |= {out["path"] for out in stage.get("outs", ()) if out["path"].startswith("results/")}
    return format_lock(ours).encode(), conflicting_outputs


def _merge_params(root: Path) -> bytes:
    versions = _read_index_versions(root, project.PARAMS)
    base, ours, theirs = map(params_file.load_document, versions)
    _merge_mappings(base, ours, theirs, "")
    merged = params_file.dump_document(ours).encode()
    # Prefer a union merge of the text if it parses to the same values, because it keeps both sides' comments.
    with TemporaryDirectory() as directory, suppress(InputError):
        for name, content in zip(("base", "ours", "theirs"), versions, strict=True):
            Path(directory, name).write_bytes(content)
        git.run_git(Path(directory), "merge-file", "--union", "--diff3", "ours", "base", "theirs")
        union = Path(directory, "ours").read_bytes()
        if project.parse_yaml(union, project.PARAMS) == project.parse_yaml(merged, project.PARAMS):
            return union
    return merged


def _merge_mappings(base: Any, ours: Any, theirs: Any, prefix: str) -> None:
    """Merge the changes from ``base`` to ``theirs`` into ``ours``, in place. ``prefix`` is the mappings' key path."""
    for key in list(dict.fromkeys([*theirs, *base])):
        base_value, our_value, their_value = (side.get(key, _ABSENT) for side in (base, ours, theirs))
        if their_value in (base_value, our_value):
            continue
        if isinstance(our_value, dict) and isinstance(their_value, dict) and our_value != base_value:
            _merge_mappings(
                base_value if isinstance(base_value, dict) else {}, our_value, their_value, f"{prefix}{key}."
            )
        elif our_value != base_value:
            ours_text, theirs_text = (
                "unset" if value is _ABSENT else repr(value) for value in (our_value, their_value)
            )
            raise InputError(
                f"both sides changed {prefix}{key} (ours: {ours_text}, theirs: {theirs_text}). "
                "Choose a value in params.yaml, then run this again"
            )
        elif their_value is _ABSENT:
            del ours[key]
        else:
            ours[key] = their_value
