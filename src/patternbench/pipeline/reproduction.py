"""``dvc repro`` with the same decisions, commands and lock, but with one write of the lock.

DVC parses and rewrites all of ``dvc.lock`` after each stage, which takes longer than a small stage does.
If this process is killed before it writes the lock, the run cache holds the completed work.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import _reproduce, get_active_graph, plan_repro
from dvc.stage.serialize import to_lockfile
from dvc.utils.serialize import dump_yaml, load_yaml
from dvc.utils.strictyaml import YAMLSyntaxError, YAMLValidationError

from patternbench.core.exceptions import InputError
from patternbench.pipeline import lock_file, project
from patternbench.pipeline.fingerprint import HELPER_LINKS
from patternbench.utils.fs import read_optional_bytes, replace_atomically, walk_files

_logger = logging.getLogger("dvc")


def reproduce_targets(
    targets: Sequence[str], force: bool = False, single_item: bool = False, allow_missing: bool = False
) -> bool:
    """Run stages in the working directory, and return whether any ran. The flags are those of ``dvc repro``."""
    finished_stages = []

    def reproduce_stage(stage: Any, **options: Any) -> Any:
        if stage.frozen and not stage.is_import:
            _logger.warning("'%s' is frozen, so its dependencies are not reproduced", stage.addressing)
        if stage.addressing.startswith("ingest@") and not (allow_missing or stage.frozen):
            name = stage.name.partition("@")[2]
            project.require_data_path(name, project.read_params()["datasets"]["ingest"][name])
        if result := stage.reproduce(**options):
            finished_stages.append(stage)
        return result

    try:
        with Repo() as repo, lock_repo(repo), repo.scm_context():
            _repair_repository(repo)
            stages = _collect_stages(repo, targets)
            graph = None if single_item else get_active_graph(repo.index.graph)
            plan = stages if single_item else plan_repro(graph, stages)
            interactive = repo.config["core"].get("interactive", False)
            lock_before = read_optional_bytes(project.LOCK)
            try:
                _reproduce(
                    plan,
                    graph,
                    force=force,
                    repro_fn=reproduce_stage,
                    interactive=interactive,
                    allow_missing=allow_missing,
                )
            finally:
                # A concurrent run may have written the lock, after repeating some of these stages.
                has_concurrent_write = read_optional_bytes(project.LOCK) != lock_before
                _write_lock(
                    repo, [stage for stage in finished_stages if not has_concurrent_write or _is_unchanged(stage)]
                )
    except DvcException as error:
        raise InputError(": ".join(_list_causes(error))) from None
    return bool(finished_stages)


def _repair_repository(repo: Any) -> None:
    """Repair what would stop DVC: files that a kill truncated, and links to deleted helper modules."""
    lock_file.repair_rwlock()
    for link in walk_files(HELPER_LINKS):
        if not link.exists():
            link.unlink()
    try:
        repo.index  # noqa: B018, which loads the lock
    except (YAMLSyntaxError, YAMLValidationError) as error:
        if Path(error.path) != project.LOCK:
            raise
        lock_file.repair_truncated_lock()
        _logger.warning("%s was truncated, and has been repaired", project.LOCK)


def _collect_stages(repo: Any, targets: Sequence[str]) -> list[Any]:
    """Resolve targets. DVC parses both of its files for each one, so it gets only groups and paths."""
    stages = {stage.addressing: stage for stage in repo.index.stages}
    if not targets:
        return list(filter(_is_in_main_pipeline, stages.values()))
    matches = ([stages[target]] if target in stages else repo.stage.collect(target) for target in targets)
    return list(dict.fromkeys(chain.from_iterable(matches)))


def _is_in_main_pipeline(stage: Any) -> bool:
    return stage.relpath == project.PIPELINE.name


def _is_unchanged(stage: Any) -> bool:
    """Unlike ``stage.changed()``, which stays true for a new stage until the lock is loaded again."""
    return not any(entry.status() for entry in (*stage.deps, *stage.outs))


def _write_lock(repo: Any, stages: list[Any]) -> None:
    """Unlike DVC's writer, this uses the fast parser and replaces the file atomically."""
    entries: dict[str, Any] = {}
    for stage in stages:
        if _is_in_main_pipeline(stage):
            entries |= to_lockfile(stage)
        else:
            stage.dump(update_pipeline=False)
    if not entries:
        return
    lock = (project.LOCK.exists() and load_yaml(project.LOCK)) or {"schema": "2.0"}
    if (merged := lock.get("stages", {}) | entries) != lock.get("stages"):
        with replace_atomically(project.LOCK) as partial:
            dump_yaml(partial, lock | {"stages": merged})
        repo.scm_context.track_file(project.LOCK.name)


def _list_causes(error: BaseException | None) -> Iterator[str]:
    while error:
        yield str(error)
        error = error.__cause__
