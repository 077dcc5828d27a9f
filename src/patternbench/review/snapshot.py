"""The results of a project at one revision, and the params, code and data that produced them."""

import json
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import project
from patternbench.pipeline.fingerprint import parse_fingerprint
from patternbench.pipeline.revision import Revision
from patternbench.pipeline.staleness import find_stale_experiments
from patternbench.report.results import Results
from patternbench.review.data_changes import DatasetVersion


class Snapshot(Revision):
    """A revision that has results. ``stale`` maps each stale experiment to the reason."""

    def __init__(self, root: Path, commit: str | None, label: str) -> None:
        super().__init__(root, commit, label)
        if self.read(project.PARAMS) is None or self.read(project.LOCK) is None:
            raise InputError(
                f"{label} has no pipeline results: it has no params.yaml or no dvc.lock. "
                "Run 'dvc repro' there, then 'git add --all' and commit"
            )
        self.results = Results.from_files(self.params, self.read)
        self.experiments: dict[str, Any] = self.params["experiments"]
        self.stale = find_stale_experiments(self)
        self._datasets: dict[str, DatasetVersion | None] = {}

    def load_dataset(self, experiment: str) -> DatasetVersion:
        """Return the data set of ``experiment``, which must have a record."""
        name = self.experiments[experiment]["dataset"]
        if name not in self._datasets:
            self._datasets[name] = DatasetVersion.load(name, self.read)
        version = self._datasets[name]
        assert version is not None
        return version

    def get_settings(self, experiment: str) -> dict[str, Any]:
        """Return the params of ``experiment`` and of its data set, by dotted path."""
        return flatten_settings(self.params, experiment)

    def get_code_hashes(self, experiment: str) -> dict[str, str]:
        """Return the hash of each module, and the pin of each library, that ``experiment`` depends on."""
        hashes: dict[str, str] = {}
        for entry in self._list_dependencies(experiment):
            if Path(entry["path"]).is_relative_to(project.FINGERPRINTS):
                hashes |= parse_fingerprint(self.read(entry["path"]) or b"")
            elif entry["path"].startswith(("src/", "stages/")) or entry["path"].endswith(".py"):
                hashes[entry["path"]] = entry["md5"]
        return hashes

    def get_training_data_hashes(self, experiment: str) -> list[str]:
        """Return the locked hashes of the training split of ``experiment``."""
        return [entry["md5"] for entry in self._list_dependencies(experiment) if entry["path"].endswith("/train.npz")]

    def _list_dependencies(self, experiment: str) -> list[dict[str, Any]]:
        stages = (self.locked_stages.get(name, {}) for name in project.list_stage_names(self.params, experiment))
        return [entry for stage in stages for entry in stage.get("deps", ())]


def flatten_settings(params: dict[str, Any], experiment: str) -> dict[str, Any]:
    """Return the params of ``experiment``, and those of its data set under ``dataset``, by dotted path."""
    block = params["experiments"][experiment]
    _, dataset_settings = project.get_datasets(params)[block["dataset"]]
    settings = _flatten_value(block, "") | _flatten_value(dataset_settings, ".dataset")
    return {path.removeprefix("."): value for path, value in settings.items()}


def _flatten_value(value: Any, path: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {path: value}
    leaves: dict[str, Any] = {}
    for key, child in value.items():
        leaves |= _flatten_value(child, f"{path}.{key}")
    return leaves


def diff_settings(before: dict[str, Any], after: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the old and new value of each key that differs. A missing key has the value None."""
    return {name: (before.get(name), after.get(name)) for name in before | after if before.get(name) != after.get(name)}


def describe_change(name: str, old: Any, new: Any) -> str:
    """Format one entry of `diff_settings` as ``name: old -> new``."""
    return f"{name}: {_format_value(old)} -> {_format_value(new)}"


def _format_value(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False, default=str).replace('"', "")
