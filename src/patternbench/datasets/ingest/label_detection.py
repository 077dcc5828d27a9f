"""Choosing the source of the labels: class directories, file names or a column of a table."""

from dataclasses import replace

from patternbench.core.exceptions import InputError
from patternbench.datasets.ingest import columns
from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.directories import (
    are_class_names,
    describe_patterns,
    detect_class_directories,
    match_class_directories,
)
from patternbench.datasets.ingest.file_names import detect_label_pattern, match_label_pattern
from patternbench.datasets.ingest.names import get_class_key, tokenize_name
from patternbench.datasets.ingest.reading import list_disagreements
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.ingest.tables import Table

_NON_LABEL_WORDS = {"part", "group", "id", "serial", "batch", "lot", "patient", "subject", "width", "height"}


def detect_label_source(settings: IngestSettings, images: list[str], tables: list[Table]) -> IngestSettings:
    """Return ``settings`` with ``layout`` and its options set. ``layout`` stays None if nothing gives labels."""
    if settings.label_pattern:
        return replace(settings, layout="file_names")
    is_explicit = settings.label_column != columns.NONE and bool(settings.labels or settings.label_column)
    if settings.label_column == columns.NONE or (settings.class_directories and not is_explicit):
        tables = []
    tables = [table for table in tables if settings.labels in (None, table.path)]
    try:
        patterns = settings.class_directories or detect_class_directories(images)
    except InputError:
        if not (is_explicit or any(map(columns.find_label_header, tables))):
            raise
        patterns = []
    locations = match_class_directories(patterns, images)
    path_labels = {image: location.label for image, location in locations.items()}
    has_classes = bool(settings.class_directories) or are_class_names(set(path_labels.values()))
    path_settings = replace(settings, layout="directories" if patterns else None, class_directories=patterns or None)
    if not has_classes and (pattern := detect_label_pattern(images)):
        path_labels = match_label_pattern(pattern, images)
        path_settings = replace(settings, layout="file_names", label_pattern=pattern)

    keys = {table.path: _detect_label_column(table, path_labels, settings) for table in tables}
    sources = [table for table in tables if keys[table.path]]
    if not sources and not (is_explicit and settings.label_column):
        has_path_labels = has_classes or path_settings.label_pattern or settings.label_column == columns.NONE
        if is_explicit or not has_path_labels:
            _require_no_label_candidates(tables, bool(patterns))
        if not has_path_labels and len(set(path_labels.values())) > 1:
            candidates = {f"class_directories: {patterns}": describe_patterns(patterns, images)}
            candidates["label_pattern: REGEX"] = "group 1 of each file's stem is its label"
            raise create_ambiguity_error("the directories' names do not look like classes", candidates)
        return path_settings
    column = settings.label_column or _choose_common_column(sources, keys)
    table_settings = replace(settings, layout="table", label_column=column)
    labels = columns.read_table_labels(tables, column, allow_lists=bool(settings.class_map))
    if column == columns.ONE_HOT and not settings.label_column:
        _require_one_hot_rows(sources, labels)
    is_guess = not is_explicit and column != columns.ONE_HOT and not any(map(columns.find_label_header, sources))
    is_renaming = _is_renaming(labels, path_labels) and 2 * len(labels) > len(path_labels)
    if path_settings.label_pattern:
        return (
            path_settings
            if is_renaming and not is_explicit and all(map(str.isdecimal, labels.values()))
            else table_settings
        )
    if _count_agreements(labels, path_labels) is not None:
        is_overruled = settings.labels or (is_explicit and list_disagreements(labels, locations))
        return table_settings if is_overruled else replace(table_settings, class_directories=patterns)
    if has_classes and not is_explicit and isinstance(column, int) and _is_renaming(labels, path_labels):
        return path_settings  # lists of paths and class indices
    if has_classes and is_guess and not is_renaming:
        image = next(iter(path_labels))
        candidates = {
            f"label_column: {column}": columns.describe_column(sources[0], keys[sources[0].path] or ""),
            f"label_column: {columns.NONE}": f"by its directory, {image} is {path_labels[image]!r}",
        }
        raise create_ambiguity_error(f"the directories and {sources[0].path} could each hold the classes", candidates)
    return table_settings


def _list_label_candidates(table: Table, settings: IngestSettings) -> list[str | int]:
    reserved = [*columns.list_split_columns(table), table.find_column(settings.group)]
    return [
        key
        for key, cells in table.columns.items()
        if len(set(cells) - {""}) < len(cells)
        and key not in reserved
        and _NON_LABEL_WORDS.isdisjoint(tokenize_name(str(key)))
    ]


def _detect_label_column(table: Table, path_labels: dict[str, str], settings: IngestSettings) -> str | int | None:
    if settings.label_column:
        return settings.label_column
    if key := columns.find_label_header(table):
        return key
    labels = {key: dict(zip(table.images, cells, strict=True)) for key, cells in table.columns.items()}
    counts = {key: count for key in labels if (count := _count_agreements(labels[key], path_labels)) is not None}
    if counts:
        return max(counts, key=counts.__getitem__)
    if columns.list_one_hot_columns(table):
        return columns.ONE_HOT
    candidates = _list_label_candidates(table, settings)
    if not candidates and table.keys == [1, 2] and 2 in table.columns and not columns.list_split_columns(table):
        return 2 if len(table.images) < 10 else None  # a short list may have one image of each class
    return candidates[0] if len(candidates) == 1 else None


def _choose_common_column(tables: list[Table], keys: dict[str, str | int | None]) -> str | int | None:
    """Return one value of ``label_column`` that selects each table's column."""
    names = {str(keys[table.path]).casefold() for table in tables}
    if len(names) == 1:
        return keys[tables[0].path]
    if all(map(columns.find_label_header, tables)):
        return None
    numbers = {table.keys.index(key) + 1 if (key := keys[table.path]) in table.keys else 0 for table in tables}
    if len(numbers) == 1 and 0 not in numbers:
        return numbers.pop()
    candidates = {f"label_column: {keys[table.path]}": f"the labels are in {table.path}" for table in tables}
    raise create_ambiguity_error("the tables have different columns of labels", candidates)


def _count_agreements(labels: dict[str, str], path_labels: dict[str, str]) -> int | None:
    """Return the number of images with the same label in both, or None if ``labels`` uses other class names."""
    classes = set(map(get_class_key, set(path_labels.values())))
    keys = {image: get_class_key(label) for image, label in labels.items() if label}
    known = [key for key in keys.values() if key in classes]
    matches = [key == get_class_key(path_labels[image]) for image, key in keys.items() if image in path_labels]
    is_coincidence = all(map(str.isdecimal, known)) and 3 * sum(matches) < 2 * len(matches)
    return sum(matches) if len(classes) > 1 and 2 * len(known) >= len(keys) > 0 and not is_coincidence else None


def _is_renaming(labels: dict[str, str], path_labels: dict[str, str]) -> bool:
    pairs = {(path_labels[image], get_class_key(label)) for image, label in labels.items() if image in path_labels}
    return 0 < len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})


def _require_no_label_candidates(tables: list[Table], has_directories: bool) -> None:
    for table in tables:
        split_keys = columns.list_split_columns(table)
        if keys := [key for key in table.columns if key not in split_keys]:
            candidates = {f"label_column: {key}": columns.describe_column(table, key) for key in keys[:20]}
            if has_directories:
                candidates[f"label_column: {columns.NONE}"] = "the directories are the classes"
            raise create_ambiguity_error(f"cannot tell which column of {table.path} has the labels", candidates)


def _require_one_hot_rows(tables: list[Table], labels: dict[str, str]) -> None:
    for table in tables:
        if unlabelled := [image for image in table.images if image not in labels]:
            key = columns.list_one_hot_columns(table)[0]
            candidates = {
                f"label_column: {columns.ONE_HOT}": "rows of zeros are skipped",
                f"label_column: {key}": columns.describe_column(table, key),
            }
            problem = f"{table.path} has only zeros for {unlabelled[0]}, so the data may be multi-label"
            raise create_ambiguity_error(problem, candidates)
