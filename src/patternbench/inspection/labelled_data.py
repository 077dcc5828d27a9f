"""Finding the labels of new data, with the readers of ``ingest`` and the settings of the model's data set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets import ingest
from patternbench.datasets.ingest import builder, classes, detection, inventory, reading
from patternbench.datasets.ingest.manifest import Entry, Manifest
from patternbench.datasets.ingest.names import get_class_key
from patternbench.datasets.ingest.settings import IngestSettings

type Settings = dict[str, Any]

_LABEL_KEYS = {"layout", "class_directories", "tables", "labels", "label_column", "label_pattern"}
_FORMAT_KEYS = ("include", "exclude", "group", "shape", "channel_axis", "transpose")
_TRAINING_KEYS = ("size", "colour", "test_size", "seed")


class _Candidate(NamedTuple):
    """One way to read the data."""

    settings: Settings
    is_fallback: bool = False
    """Whether it is used only if it gives some of the model's classes. Its errors are not reported."""
    is_single_class: bool = False
    """Whether the path itself is a class directory."""


def read_labelled_data(options: Settings, inherited: Settings, class_names: list[str]) -> Manifest:
    """Label and hash every sample under ``options["path"]``, whatever its split.

    Parameters
    ----------
    options : dict
        The user's settings, which have priority.
    inherited : dict
        The settings of the model's data set, with an absolute ``path``. Empty if they are unknown.
    class_names : list of str
        The model's classes. Of several readings of the data, the one that gives these names is chosen.
    """
    ingest.parse_settings(options)
    for key in _TRAINING_KEYS:
        if key in options:
            raise OptionError(key, f"got {options[key]!r}; expected no value, since it applies only to training")
    path, labels = detection.resolve_data_path(Path(options["path"]), options.get("labels"))
    options = options | {"path": str(path), "ignore_split": True} | ({"labels": labels} if labels else {})
    class_keys = set(map(get_class_key, class_names))
    class_map = inherited.get("class_map") or {}

    best = None
    best_count = 0
    error = None
    for candidate in _iter_candidates(options, inherited):
        try:
            manifest, settings = _read_manifest(candidate.settings | options, class_map, candidate.is_single_class)
        except InputError as candidate_error:
            error = error if candidate.is_fallback else candidate_error
            continue
        if candidate.is_fallback and settings.tables and settings.layout != "table" and not inherited.get("tables"):
            continue  # it would silently overrule a table
        counts = Counter(get_class_key(entry.label or "") for entry in manifest.list_samples())
        known_count = sum(counts[key] for key in class_keys)
        # Labels in file names have the lowest priority: sorting files into directories leaves their names unchanged.
        if 2 * known_count > counts.total() and settings.layout != "file_names":
            best = manifest
            break
        if known_count > best_count or (best is None and not candidate.is_fallback):
            best = manifest
            best_count = known_count
    if best is None:
        assert error is not None
        raise error
    builder.hash_source_files(best)
    return best


def _iter_candidates(options: Settings, inherited: Settings) -> Iterator[_Candidate]:
    """Yield the readings to try, in order of priority."""
    file_format = {key: inherited[key] for key in _FORMAT_KEYS if inherited.get(key) is not None}
    bases = [file_format, {}] if file_format else [{}]
    if _LABEL_KEYS & options.keys():
        yield from map(_Candidate, bases)
        return
    if inherited.get("path") == options["path"]:
        yield _Candidate(inherited | {"class_map": None})
        return

    def create_fallbacks(key: str, value: Any, is_single_class: bool = False) -> list[_Candidate]:
        return [_Candidate(base | {key: value}, True, is_single_class) for base in bases] if value else []

    yield from create_fallbacks("label_column", inherited.get("label_column"))
    yield from map(_Candidate, bases)
    if Path(options["path"]).is_dir():
        yield from create_fallbacks("class_directories", [*(inherited.get("class_directories") or ()), "{class}"])
        yield from create_fallbacks("class_directories", ["{class}"], is_single_class=True)
    yield from create_fallbacks("label_pattern", inherited.get("label_pattern"))


def _read_manifest(
    options: Settings, inherited_class_map: dict[Any, Any], is_single_class: bool
) -> tuple[Manifest, IngestSettings]:
    settings = ingest.parse_settings(options)
    class_map = settings.class_map or {}
    settings = replace(settings, class_map=inherited_class_map | class_map)
    manifest = inventory.create_manifest(settings)
    if is_single_class:
        entries = [Entry(f"{manifest.root.name}/{entry.path}", status=entry.status) for entry in manifest.files]
        manifest = Manifest(manifest.root.parent, entries)
    with builder.append_skipped_files(manifest):
        if settings.layout is None:
            settings = detection.detect_settings(settings, manifest)
        reading.read_labels(settings, manifest)
        # New data need not have every class that the data set's own map lists.
        present = {get_class_key(entry.label or "") for entry in manifest.list_samples()}
        applicable = {old: new for old, new in inherited_class_map.items() if get_class_key(str(old)) in present}
        classes.apply_class_map(manifest, applicable | class_map)
        if not manifest.list_samples():
            raise InputError(f"expected at least one labelled image in {settings.path}; got none")
    if settings.layout == "file_names":
        manifest.notes.append(f"The labels are from the file names, by the pattern {settings.label_pattern}")
    elif is_single_class:
        manifest.notes.append(f"Every image has the label of its directory, {Path(settings.path).name!r}")
    return manifest, settings
