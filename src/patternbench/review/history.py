"""The commits that changed an experiment's scores or its data."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError, require_choice
from patternbench.pipeline import git, project
from patternbench.report.tables import Quote, Table, format_percent
from patternbench.review.data_changes import DataChange, DatasetVersion, compare_datasets
from patternbench.review.snapshot import describe_change, diff_settings, flatten_settings

_PARSE_ERRORS = (InputError, LookupError, TypeError, AttributeError)
_SCORE_KEYS = ("accuracy", "macro_f1", "n_test")
_DATASET_FILES = "results/datasets/*/*.json"


@dataclass
class ResultChange:
    """A change in one experiment's scores or data at one commit."""

    commit: str
    date: str
    commit_subject: str
    experiment: str
    accuracy: float
    previous_accuracy: float | None
    params: dict[str, tuple[Any, Any]]
    """The old and new value of each param that differs from the experiment's previous run."""
    data: DataChange | None = None


@dataclass
class _Commit:
    name: str
    date: str
    subject: str
    files: dict[str, bytes | None]
    """The metrics, the params, and the evaluation records that this commit changed, by path."""
    data_commits: dict[str, str]
    """For each data set, the latest commit up to this one that changed its records."""


@dataclass
class _Run:
    """The scores of an experiment, and the inputs from which they were last computed."""

    scores: list[Any]
    settings: dict[str, Any]
    data_key: tuple[str, str] | None
    """The data set, and its entry in `_Commit.data_commits`."""


def find_result_changes(root: Path, experiment: str | None) -> list[ResultChange]:
    """List the result changes of ``experiment`` (of all if None), oldest first.

    Only first parents are followed, so a merged branch counts as one commit. A change is attributed to the params
    and the data that differ from the previous run, even if that run left the scores as they were.
    """
    git.require_history(root)

    @lru_cache(maxsize=8)
    def load_dataset(dataset: str, commit: str) -> DatasetVersion | None:
        with suppress(InputError):  # a damaged record in an old commit cannot be repaired
            return DatasetVersion.load(
                dataset, lambda path: git.read_objects(root, [f"{commit}:./{path.as_posix()}"])[0]
            )
        return None

    @cache
    def compare_data(old_key: tuple[str, str] | None, new_key: tuple[str, str] | None) -> DataChange | None:
        if old_key is None or new_key is None or old_key == new_key:
            return None
        old = load_dataset(*old_key)
        new = load_dataset(*new_key)
        change = compare_datasets(old, new) if old and new else None
        return change if change and change.format_counts() else None

    changes: list[ResultChange] = []
    runs: dict[str, _Run] = {}
    names: dict[str, None] = {}
    for commit in _read_commits(root):
        metrics = project.parse_metrics(commit.files[project.METRICS.name])
        names |= dict.fromkeys(metrics)
        for name in metrics if experiment is None else metrics.keys() & {experiment}:
            scores: list[Any] = [metrics[name].get(key) for key in _SCORE_KEYS]
            previous = runs.get(name)
            has_run = not previous or scores != previous.scores or scores == _parse_record_scores(commit, name)
            if previous and not has_run:
                # Data settings that changed neither a sample nor the record had no effect.
                if previous.data_key and commit.data_commits[previous.data_key[0]] == commit.name:
                    run = _create_run(commit, name, scores)
                    if not compare_data(previous.data_key, run.data_key):
                        runs[name] = _replace_data_settings(previous, run)
                continue
            run = runs[name] = _create_run(commit, name, scores)
            change = ResultChange(commit.name, commit.date, commit.subject, name, scores[0], None, {})
            if previous:
                change.previous_accuracy = previous.scores[0]
                change.params = (
                    diff_settings(previous.settings, run.settings) if previous.settings and run.settings else {}
                )
                change.data = compare_data(previous.data_key, run.data_key)
            if not previous or scores != previous.scores or change.data:
                changes.append(change)
    if not names:
        raise InputError("no commit has results yet: run 'dvc repro', and commit")
    if experiment is not None:
        require_choice(experiment, names, "experiment")
    return changes


def _read_commits(root: Path) -> list[_Commit]:
    """Return the first-parent commits that changed the metrics or a record, oldest first."""
    record_pattern = project.get_record_path("*").as_posix()
    options = ["--first-parent", "--reverse", "--root", "--name-only", "--relative", "--no-renames", "-z"]
    # A header starts with a slash, which no relative path does.
    options += ["--no-show-signature", "--encoding=UTF-8", "--format=/%h %as %s"]
    log = git.run_git(root, "log", *options, "--", project.METRICS.name, record_pattern, _DATASET_FILES)
    commits: list[_Commit] = []
    for entry in filter(None, (entry.removeprefix("\n") for entry in log.split("\0"))):
        if entry.startswith("/"):
            name, date, subject = entry[1:].split(" ", 2)
            files = dict.fromkeys([project.METRICS.name, project.PARAMS.name])
            commits.append(_Commit(name, date, subject, files, dict(commits[-1].data_commits) if commits else {}))
        elif Path(entry).match(_DATASET_FILES):
            commits[-1].data_commits[Path(entry).parent.name] = commits[-1].name
        else:
            commits[-1].files[entry] = None
    contents = iter(git.read_objects(root, [f"{commit.name}:./{path}" for commit in commits for path in commit.files]))
    for commit in commits:
        commit.files = {path: next(contents) for path in commit.files}
    return commits


def _parse_record_scores(commit: _Commit, experiment: str) -> list[Any] | None:
    """Return the scores in the record of ``experiment``, or None unless ``commit`` wrote a valid one."""
    if content := commit.files.get(project.get_record_path(experiment).as_posix()):
        with suppress(ValueError, *_PARSE_ERRORS):
            scores = json.loads(content)["scores"]
            return [scores.get(key) for key in _SCORE_KEYS]
    return None


def _create_run(commit: _Commit, experiment: str, scores: list[Any]) -> _Run:
    settings = _parse_settings(commit.files[project.PARAMS.name] or b"", experiment) or {}
    dataset = str(settings.get("dataset"))
    return _Run(scores, settings, (dataset, commit.data_commits[dataset]) if dataset in commit.data_commits else None)


def _replace_data_settings(previous: _Run, current: _Run) -> _Run:
    settings = {path: value for path, value in previous.settings.items() if not path.startswith("dataset.")}
    settings |= {path: value for path, value in current.settings.items() if path.startswith("dataset.")}
    return replace(previous, settings=settings) if current.settings else previous


def build_history_table(changes: list[ResultChange], quote: Quote) -> Table:
    """Return a row for each of ``changes``, newest first. Differences are in percentage points."""
    rows = []
    for change in reversed(changes):
        difference = "new"
        if change.previous_accuracy is not None:
            difference = f"{100 * (change.accuracy - change.previous_accuracy):+.2f}"
        params = ", ".join(quote(describe_change(name, *values)) for name, values in change.params.items())
        commit_cells = [change.date, change.commit, quote(change.commit_subject)]
        result_cells = [quote(change.experiment), format_percent(change.accuracy), difference]
        rows.append([*commit_cells, *result_cells, params, change.data.format_counts(quote) if change.data else ""])
    return ["Date", "Commit", "Subject", "Experiment", "Accuracy", "Points", "Params changed", "Data changed"], rows


def _parse_settings(params: bytes, experiment: str) -> dict[str, Any] | None:
    """Return the flattened settings of ``experiment``, or None if ``params`` is invalid.

    YAML parsing dominates the run time, so only the two relevant blocks are parsed. If that fails, as with an
    alias to an anchor elsewhere, the whole file is parsed.
    """
    with suppress(*_PARSE_ERRORS):
        experiment_block = _extract_block(_extract_block(params, "experiments"), experiment, " +")
        datasets = _parse_yaml_cached(_extract_block(params, "datasets"))
        return flatten_settings(datasets | {"experiments": _parse_yaml_cached(experiment_block)}, experiment)
    with suppress(*_PARSE_ERRORS):
        return flatten_settings(_parse_yaml_cached(params), experiment)
    return None


def _extract_block(content: bytes, key: str, indent_pattern: str = "") -> bytes:
    """Return the line of ``key`` in the YAML ``content``, and the following lines that are indented further."""
    pattern = rf"(?m)^({indent_pattern}){re.escape(key)}:.*\n(?:\1 .*\n| *#.*\n|\s*?\n)*"
    match = re.search(pattern.encode(), content + b"\n")
    return match.group() if match else b""


@lru_cache(maxsize=1024)
def _parse_yaml_cached(content: bytes) -> dict[str, Any]:
    return project.parse_yaml(content, project.PARAMS)
