"""Detects edits to a stage's inputs while the stage runs.

DVC hashes dependencies only after a stage has run. Without this guard it would record the output as the
result of the edited inputs, in the lock and in the run cache, and never produce it again.
"""

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import project
from patternbench.pipeline.fingerprint import find_outdated_entry
from patternbench.utils.dotted_paths import get_by_path
from patternbench.utils.fs import read_optional_bytes, walk_files

_DVCIGNORE = Path(".dvcignore")
_COMPARED_BY_CONTENT = (".py", ".yaml")  # editors and git often rewrite these without changing them
_parse_yaml_cached = lru_cache(2)(project.parse_yaml)


class InputSnapshot:
    """The ``params``, ``deps`` and fingerprinted code of the stage ``stage_type@name`` at one moment."""

    def __init__(self, stage_type: str, name: str) -> None:
        pipeline = _read_yaml(project.PIPELINE)
        stage = pipeline["stages"].get(stage_type, {})
        self.params = _read_yaml(project.PARAMS)
        section = str(stage.get("foreach")).strip("${}")
        item = {"key": name, "item": get_by_path(self.params, f"{section}.{name}")}
        declared = [entry for entry in pipeline.get("vars", ()) if isinstance(entry, dict)]
        variables = dict(ChainMap(item, self.params, *declared))

        def interpolate_variables(text: object) -> str:
            return re.sub(r"\$\{(.*?)\}", lambda match: str(get_by_path(variables, match[1])), str(text))

        definition = project.get_stage_definition(stage)
        self.param_keys = [interpolate_variables(key) for key in definition.get("params", ())]
        self.dependencies = [Path(interpolate_variables(path)) for path in definition.get("deps", ())]
        self.file_states = dict(self._read_file_states())
        if outdated := self._find_outdated_code():
            raise InputError(f"{outdated} changed after the stage 'check' ran. Run 'dvc repro' again")

    def require_unchanged(self) -> None:
        """Raise `InputError` if any input differs from the snapshot."""
        if changed := next(self._list_changes(), None):
            raise InputError(f"{changed} changed while this stage ran, so its result is out of date. Run it again")

    def _list_changes(self) -> Iterator[str]:
        params = _read_yaml(project.PARAMS)
        for key in self.param_keys:
            if repr(get_by_path(params, key)) != repr(get_by_path(self.params, key)):
                yield f"{key} in {project.PARAMS}"
        file_states = dict(self._read_file_states())
        for path in self.file_states | file_states:
            if self.file_states.get(path) != file_states.get(path) and not _is_dvc_ignored(path):
                yield str(path)
        if outdated := self._find_outdated_code():
            yield outdated

    def _find_outdated_code(self) -> str | None:
        for path in self.dependencies:
            if path.is_relative_to(project.FINGERPRINTS) and path.is_file():
                outdated = find_outdated_entry(path.read_bytes(), lambda name: read_optional_bytes(Path(name)))
                if outdated:
                    return outdated
        return None

    def _read_file_states(self) -> Iterator[tuple[Path, object]]:
        for dependency in self.dependencies:
            for path in walk_files(dependency):
                with suppress(OSError):  # DVC or the stage reports a missing file
                    if path.suffix in _COMPARED_BY_CONTENT:
                        yield path, path.read_bytes()
                    else:
                        status = path.stat()
                        yield path, (status.st_size, status.st_mtime_ns)


def _read_yaml(path: Path) -> dict[str, Any]:
    return _parse_yaml_cached(path.read_bytes(), path)


def _is_dvc_ignored(path: Path) -> bool:
    from pathspec import GitIgnoreSpec

    patterns = (read_optional_bytes(_DVCIGNORE) or b"").decode(errors="replace").splitlines()
    return GitIgnoreSpec.from_lines(patterns).match_file(path)
