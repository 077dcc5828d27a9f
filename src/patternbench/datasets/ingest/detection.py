"""Proposing explicit settings for a directory of data, or stopping with the candidates."""

import re
from dataclasses import replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets.idx import read_dimension_count
from patternbench.datasets.ingest import array_files, columns, file_names, masks
from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.directories import detect_class_directories, match_class_directories
from patternbench.datasets.ingest.groups import detect_group
from patternbench.datasets.ingest.image_index import ImageIndex
from patternbench.datasets.ingest.label_detection import detect_label_source
from patternbench.datasets.ingest.manifest import Manifest, format_truncated_list
from patternbench.datasets.ingest.names import find_split_word
from patternbench.datasets.ingest.reading import assign_labels, list_images
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.ingest.tables import Table, is_table_name, list_table_candidates, mentions_images, read_table
from patternbench.images.discover import is_image_name

_MAX_PREVIEW_COUNT = 9  # so few images beside array files are not the data
_CONVERSIONS = {
    r"\.(zip|tar|tgz|7z|rar|tar\.\w+)$": "is an archive. Extract it, and set 'path' to the directory",
    r"(_batch(_\d)?(\.bin)?|(train|test)\.bin)$": "is a CIFAR batch. Convert it to an .npz file of x_train and y_train",
    r"\.(json|xml|mat|xls|ods|parquet)$": "is not read. Convert it to a CSV of file names, labels and any split",
    r"\.(h5|hdf5|pkl|pt|tfrecords?)$": "is not read. Convert it to an .npz file of x_train and y_train",
}


def resolve_data_path(path: Path, labels: str | None) -> tuple[Path, str | None]:
    """Return ``path`` and ``labels`` for params, from a user's arguments. ``path`` then holds every input."""
    path = path.expanduser().resolve()
    if labels is not None:
        labels_path = next((file.resolve() for file in (path / labels, Path(labels)) if file.is_file()), None)
        if labels_path is None or not labels_path.is_relative_to(path):
            raise InputError(f"the label file {labels} must exist, inside the data directory {path}")
        return path, labels_path.relative_to(path).as_posix()
    if path.is_file() and is_table_name(path.name) and not array_files.is_array_file(path):
        return path.parent, path.name
    if path.is_file() and not is_table_name(path.name) and read_dimension_count(path):
        return path.parent, None
    return path, None


def detect_settings(settings: IngestSettings, manifest: Manifest) -> IngestSettings:
    """Return a copy of ``settings`` with the layout, the tables, the group and the exclusions made explicit.

    Raise `InputError`, with the candidates, if the data has several plausible readings or no labels.
    """
    images = list_images(manifest)
    others = [entry.path for entry in manifest.list_undecided() if not is_image_name(entry.path)]
    if settings.labels and settings.labels not in others:
        raise OptionError("labels", f"got {settings.labels!r}; expected one of {format_truncated_list(others)}")
    if len(images) <= _MAX_PREVIEW_COUNT and any(array_files.is_array_file(manifest.root / path) for path in others):
        return array_files.detect_array_settings(settings, manifest)
    if not images:
        problem = f"found no labelled images in {settings.path}. docs/own-data.md lists the layouts"
        raise InputError(_find_conversion_advice(others) or problem)

    settings = _exclude_files(settings, manifest, masks.detect_skipped_directories(images))
    mask_patterns = masks.detect_mask_files(manifest.root, list_images(manifest), settings.include == ["*"])
    settings = _exclude_files(settings, manifest, dict.fromkeys(mask_patterns, "masks"))
    images = list_images(manifest)
    index = ImageIndex(manifest if others else Manifest(manifest.root, []))
    settings, tables = _detect_tables(settings, manifest, index)

    idx_paths = [path for path in others if settings.labels in (None, path) and not is_table_name(path)]
    idx_paths = [
        path
        for path in idx_paths
        if (manifest.root / path).is_file() and read_dimension_count(manifest.root / path) == 1
    ]
    if idx_paths and not (tables or settings.label_pattern or settings.label_column or settings.class_directories):
        settings = replace(settings, layout="idx_labels", tables=idx_paths)
    else:
        given = settings
        settings = detect_label_source(given, images, tables)
        if settings.layout in (None, "file_names") and not given.label_pattern:
            file_names.require_no_digit_classes(settings.label_pattern, images)
        elif settings.layout == "directories" and not given.class_directories:
            _note_classes_in_file_names(settings, manifest, images)
    settings = replace(settings, split_column=settings.split_column or _detect_split_column(settings, tables))
    if settings.layout is None:
        _raise_missing_labels(manifest, images, others)

    trial = Manifest(manifest.root, [replace(entry) for entry in manifest.files])
    assign_labels(settings, trial, tables)
    _require_no_unused_files(settings, trial, tables, index)
    if settings.layout != "table" and settings.include != ["*"]:
        locations = match_class_directories(settings.class_directories or [], images)
        masks.require_distinct_stems(trial.list_samples(), locations)
    if settings.group is None:
        trial.notes = manifest.notes
        patterns = settings.class_directories or _detect_group_directories(images)
        settings = replace(settings, group=detect_group(trial, match_class_directories(patterns, images), tables))
    return settings


def _exclude_files(settings: IngestSettings, manifest: Manifest, reasons: dict[str, str]) -> IngestSettings:
    """Add the patterns in ``reasons`` to ``exclude``, and apply them to ``manifest``."""
    for reason in dict.fromkeys(reasons.values()):
        patterns = [pattern for pattern in reasons if reasons[pattern] == reason]
        manifest.add_note(f"Patterns added to 'exclude' for {reason}", patterns)
        spec = GitIgnoreSpec.from_lines(patterns)
        for entry in manifest.list_undecided():
            if spec.match_file(entry.path) and (is_image_name(entry.path) or reason == "unused tables"):
                entry.status = reason
    patterns = []
    for pattern in reasons:
        entries = (
            [entry for entry in manifest.files if f"/{entry.path}".startswith(pattern)] if pattern[-1] == "/" else []
        )
        if any(entry.status is None for entry in entries):  # a directory of masks may also hold the lists of the split
            suffixes = {Path(entry.path).suffix for entry in entries if is_image_name(entry.path)}
            patterns += [f"{pattern}**/*{suffix}" for suffix in sorted(suffixes)]
        else:
            patterns.append(pattern)
    return replace(settings, exclude=[*(settings.exclude or ()), *patterns] or None)


def _detect_tables(
    settings: IngestSettings, manifest: Manifest, index: ImageIndex
) -> tuple[IngestSettings, list[Table]]:
    """Read the tables that name images. Exclude bounding boxes, and those that the user's settings leave out."""
    chosen = [path for path in [settings.labels, *(settings.tables or ())] if path and is_table_name(path)]
    tables = []
    unused = []
    for path in dict.fromkeys([*chosen, *list_table_candidates(manifest)]):
        is_geometry = re.search(r"boxes|bbox|landmarks", path.lower())
        is_overruled = settings.tables or (settings.labels and not (find_split_word(path) or "split" in path.lower()))
        if path not in chosen and (is_geometry or is_overruled):
            unused.append(path)
        elif table := read_table(manifest.root, path, index):
            tables.append(table)
        elif path in chosen:
            raise InputError(f"{path} has no row with the name of one of the images and a label")
    patterns = [masks.create_path_pattern(path) for path in unused]
    patterns = ["*_boxes.txt" if pattern.endswith("_boxes.txt") else pattern for pattern in patterns]
    reasons = dict.fromkeys(patterns, "unused tables")
    settings = _exclude_files(settings, manifest, reasons)
    return replace(settings, tables=[table.path for table in tables] or None), tables


def _detect_split_column(settings: IngestSettings, tables: list[Table]) -> str | int | None:
    samples: dict[str | int, str] = {}
    for table in tables:
        reserved = [table.find_column(settings.label_column), table.find_column(settings.group)]
        reserved += columns.list_one_hot_columns(table) if settings.label_column == columns.ONE_HOT else []
        samples |= {
            key: columns.describe_column(table, key) for key in columns.list_split_columns(table) if key not in reserved
        }
    if len(samples) > 1 and not settings.ignore_split:
        candidates = {f"split_column: {key}": sample for key, sample in samples.items()}
        candidates[f"split_column: {columns.NONE}"] = "no column gives the split"
        raise create_ambiguity_error("several columns look like a split", candidates)
    return next(iter(samples), None)


def _detect_group_directories(images: list[str]) -> list[str]:
    try:
        return detect_class_directories(images)
    except InputError:
        return []  # the labels come from elsewhere, so an ambiguous directory level is not an error


def _note_classes_in_file_names(settings: IngestSettings, manifest: Manifest, images: list[str]) -> None:
    """Note it if the file names divide the class directories further, as breeds do in ``cats/`` and ``dogs/``."""
    if pattern := file_names.detect_label_pattern(images):
        labels = file_names.match_label_pattern(pattern, images)
        locations = match_class_directories(settings.class_directories or [], list(labels))
        pairs = {(location.label, labels[image]) for image, location in locations.items()}
        if len(pairs) >= 2 * len(dict(pairs)):
            description = f"The directories are the classes. 'label_pattern: {pattern}' gives those in the file names"
            manifest.add_note(description, sorted(set(labels.values())))


def _find_conversion_advice(paths: list[str]) -> str:
    for pattern, advice in _CONVERSIONS.items():
        for path in paths:
            if re.search(pattern, path.lower()):
                return f"{path} {advice}"
    return ""


def _raise_missing_labels(manifest: Manifest, images: list[str], others: list[str]) -> None:
    for path in list_table_candidates(manifest):
        if not path.lower().endswith(".txt"):
            raise InputError(f"{path} has no row with the name of one of the images and a label")
    raise InputError(
        f"the images have no labels ({format_truncated_list(images)}). Put each class in its own directory, add a CSV "
        r"of file names and labels, or set 'label_pattern' to a regex for the label in a name, such as '(\d+)_.*'"
        f"\n{_find_conversion_advice(others)}".rstrip()
    )


def _require_no_unused_files(settings: IngestSettings, trial: Manifest, tables: list[Table], index: ImageIndex) -> None:
    """Stop at a list of some of the images, or an unread file, that could change the labels or the split."""
    samples = trial.list_samples()
    has_split = settings.ignore_split or any(sample.split for sample in samples)
    for table in tables:
        if not (table.columns or columns.find_table_split(table)) and len(table.images) < len(samples):
            raise InputError(
                f"{table.path} lists some of the images, such as {table.images[0]}, but no label or split. "
                f"If it is a split, rename it to train.txt or test.txt; otherwise set 'exclude: {[table.path]}'"
            )
    for entry in trial.list_undecided():
        name = entry.path.rpartition("/")[2].lower()
        if entry.path in (settings.tables or ()) or not name.endswith((".json", ".mat", ".xls", ".txt", ".csv")):
            continue
        is_split_file = not has_split and re.search(r"split|setid|^(train|test)(ing|val)?(_list)?\.", name)
        is_label_file = settings.layout != "table" and not has_split and name.endswith((".json", ".xls"))
        if is_split_file or (is_label_file and mentions_images(trial.root / entry.path, index)):
            raise InputError(
                f"{entry.path} may hold labels or a split, but is not a table of file names. Convert it to a CSV "
                f"of file names with a 'label' or 'split' column, or set 'exclude: {[entry.path]}'"
            )
