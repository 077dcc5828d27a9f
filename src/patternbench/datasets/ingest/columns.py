"""Labels and splits from the columns of tables."""

import re

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.file_names import get_stem
from patternbench.datasets.ingest.manifest import SplitName, format_truncated_list
from patternbench.datasets.ingest.names import (
    LABEL_HEADERS,
    clean_labels,
    find_directory_split,
    find_split_word,
    get_class_key,
    parse_split_name,
    tokenize_name,
)
from patternbench.datasets.ingest.tables import Table

NONE = "none"
ONE_HOT = "one_hot"
_BOOLEANS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "-1", "false", "no"), False)
_SPLIT_HEADERS = {"split", "subset", "partition", "usage", "fold", "kfold"}
_MULTI_LABEL = "The data is multi-label; expected one class for each image"


def describe_column(table: Table, key: str | int) -> str:
    """Return a sample row of one column."""
    return f"in {table.path}, {table.images[0]} has {table.columns[key][0]!r}"


def require_column(tables: list[Table], setting: str, column: str | int) -> None:
    """Raise `OptionError` unless one of ``tables`` has ``column``."""
    if all(table.find_column(column) is None for table in tables):
        choices = ", ".join(dict.fromkeys([*(str(key) for table in tables for key in table.columns), NONE]))
        raise OptionError(setting, f"got {column!r}; expected a column of a table that names the images: {choices}")


def _is_boolean(cells: list[str]) -> bool:
    return all(cell.casefold() in _BOOLEANS for cell in set(cells))


def list_split_columns(table: Table) -> list[str | int]:
    """Return the columns whose header or values look like a split."""
    keys = []
    for key, cells in table.columns.items():
        values = set(cells) - {""}
        title = key if isinstance(key, str) or len(table.columns) > 1 else get_stem(table.path)
        words = tokenize_name(str(title))
        has_split_header = (_SPLIT_HEADERS.intersection(words) or words == ["set"]) and len(values) <= 20
        has_split_header = has_split_header and (title == key or all(map(str.isdecimal, values)))
        has_split_values = len(values) <= 6 and 2 * sum(map(bool, map(find_split_word, values))) > len(values)
        is_flag = (
            _is_boolean(cells) and find_split_word(str(key)) and (len(values) > 1 or not table.find_column("label"))
        )
        if (has_split_header or has_split_values or is_flag) and str(key).casefold() not in LABEL_HEADERS:
            keys.append(key)
    return keys


def list_one_hot_columns(table: Table) -> list[str | int]:
    """Return the boolean columns with headers, if there are at least two."""
    keys = [key for key, cells in table.columns.items() if isinstance(key, str) and _is_boolean(cells)]
    classes: list[str | int] = [key for key in keys if not find_split_word(key)]
    if all(sum(_BOOLEANS[table.columns[key][row].casefold()] for key in keys) == 1 for row in range(len(table.images))):
        classes = list(keys) if classes else []  # one class may be called "train"
    return classes if len(classes) > 1 else []


def find_label_header(table: Table) -> str | int | None:
    """Return the column whose header says that it holds the labels."""
    for name in LABEL_HEADERS:
        if (key := table.find_column(name)) and not (name == "y" and table.find_column("x")):
            return key
    keys = [key for key in table.columns if set(tokenize_name(str(key))) & set(LABEL_HEADERS[:-1])]
    return keys[0] if len(keys) == 1 else None


def read_table_labels(tables: list[Table], column: str | int | None, allow_lists: bool = False) -> dict[str, str]:
    """Return each image's label in ``column``, or by `find_label_header` if it is None. Refuse multi-label data."""
    labels: dict[str, str] = {}
    for table in tables:
        key = find_label_header(table) if column is None else table.find_column(column)
        if key is None and column != ONE_HOT:
            continue
        cells = _read_one_hot(table) if key is None else table.columns[key]
        if not allow_lists and key is not None:
            _require_single_labels(table, cells)
        for image, label in zip(table.images, clean_labels(cells), strict=True):
            if label and get_class_key(labels.setdefault(image, label)) != get_class_key(label):
                raise InputError(
                    f"{table.path}: {image} is labelled both {labels[image]!r} and {label!r}. Multi-label data is "
                    "not supported: correct the row, or name one of several tables in 'labels'"
                )
    return labels


def _read_one_hot(table: Table) -> list[str]:
    keys = list_one_hot_columns(table)
    labels = []
    for row, image in enumerate(table.images):
        names = [str(key) for key in keys if _BOOLEANS[table.columns[key][row].casefold()]]
        if len(names) > 1:
            advice = f"To classify by one column, set 'label_column: {names[0]}'"
            raise InputError(f"{table.path}: {image} has {format_truncated_list(names)}. {_MULTI_LABEL}. {advice}")
        labels.append("".join(names))
    return labels


def _require_single_labels(table: Table, cells: list[str]) -> None:
    """A cell is a list if it is in brackets, or if its items also occur alone."""
    values = dict.fromkeys(cells)
    lists = [cell for cell in values if re.fullmatch(r"\[.+,.+\]", cell)]
    for separator, min_count in ((r"\s*[|;,]\s*", 1), (r"\s+", 2)):
        items = {cell: re.split(separator, cell) for cell in values}
        combined = [cell for cell in values if len(items[cell]) > 1 and all(item in values for item in items[cell])]
        lists += combined if len(combined) >= min_count else []
    if lists:
        advice = "To treat each combination as a class, name one in 'class_map'"
        raise InputError(
            f"{table.path}: {table.images[cells.index(lists[0])]} has {lists[0]!r}. {_MULTI_LABEL}. {advice}"
        )


def find_table_split(table: Table) -> SplitName | None:
    """Return the split that a table's path names, unless the table covers several splits."""
    named_splits = set(map(parse_split_name, tokenize_name(get_stem(table.path))))
    if {"train", "test"} <= named_splits or len(set(map(find_directory_split, table.images)) - {None}) > 1:
        return None
    return find_split_word(get_stem(table.path)) or find_directory_split(table.path)


def read_table_splits(tables: list[Table], column: str | int | None) -> dict[str, SplitName]:
    """Return each image's split, from ``column`` or else from the name of a table that lists it."""
    splits: dict[str, SplitName] = {}
    sources: dict[str, str] = {}
    for table in tables:
        key = table.find_column(column)
        cell_splits = _parse_split_cells(table, key) if key else [find_table_split(table)] * len(table.images)
        for image, split in zip(table.images, cell_splits, strict=True):
            if split and splits.setdefault(image, split) != split:
                if "test" in (split, splits[image]):
                    candidates = {f"exclude: {[sources[image]]}": split, f"exclude: {[table.path]}": splits[image]}
                    raise create_ambiguity_error(f"{image} is listed in two splits", dict(candidates))
                splits[image] = "val"  # trainval.txt repeats val.txt
            if split:
                sources[image] = table.path
    return splits


def _parse_split_cells(table: Table, key: str | int) -> list[SplitName | None]:
    cells = table.columns[key]
    if (
        (true_split := find_split_word(str(key)))
        and _is_boolean(cells)
        and {"train", "test"} - {*tokenize_name(str(key))}
    ):
        false_split: SplitName = "test" if true_split == "train" else "train"
        return [true_split if _BOOLEANS[cell.casefold()] else false_split for cell in cells]
    splits = {cell: find_split_word(cell) for cell in dict.fromkeys(cells)}
    if unknown := [cell for cell, split in splits.items() if cell and not split]:
        raise OptionError(
            "split_column",
            f"column {key!r} of {table.path} looks like a split, but has {format_truncated_list(unknown)}; expected "
            f"train, val or test. Change the values, or set 'split_column: {NONE}' to ignore the column",
        )
    return [splits[cell] for cell in cells]
