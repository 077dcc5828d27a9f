"""The layout ``arrays``: detecting and reading ``.npz``, ``.npy`` and IDX files, and tables of pixels."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets import idx
from patternbench.datasets.ingest import pixel_tables
from patternbench.datasets.ingest.array_sets import NamedArray, load_image_sets
from patternbench.datasets.ingest.manifest import USED, Entry, Manifest, SplitName, format_truncated_list
from patternbench.datasets.ingest.names import LABEL_HEADERS, clean_labels, find_split_word, tokenize_name
from patternbench.datasets.ingest.settings import IngestSettings

_SPLIT_HEADER_WORDS = {"split", "set", "subset", "usage", "partition", "fold", "kfold", "phase"}
_ID_WORDS = {"id", "ids", "index", "unnamed", "file", "filename", "filenames", "path", "row"}
_BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def is_array_file(path: Path) -> bool:
    """Return whether ``path`` is an ``.npz``, an ``.npy``, an IDX file of images or a table of pixels."""
    if path.suffix.lower() in (".npz", ".npy"):
        return True
    if pixel_tables.is_table_name(path.name):
        return pixel_tables.is_pixel_table(path)
    try:
        return idx.read_dimension_count(path) > (2 if "label" in path.name.lower() else 1)
    except InputError, OSError:
        return False


def detect_array_settings(settings: IngestSettings, manifest: Manifest) -> IngestSettings:
    """Return a copy of ``settings`` that says how to read the arrays, or raise `InputError` with the candidates."""
    settings = replace(settings, layout="arrays")
    image_sets = load_image_sets(settings, manifest, detect=True)
    if settings.label_column is None:
        settings.label_column = _detect_label_column(image_sets, settings)
    image_sets = _select_image_sets(image_sets, settings, manifest)
    if settings.split_column is None and not settings.ignore_split:
        settings.split_column = _detect_split_column(image_sets, settings)

    first = image_sets[0]
    has_given_shape = settings.shape is not None
    if first.values.ndim == 2 and not has_given_shape:
        settings.shape = pixel_tables.infer_shape(first.values.shape[1])
    if settings.channel_axis is None and first.values.ndim == 4:
        settings.channel_axis = "last" if first.values.shape[3] <= 4 else "first"
    elif settings.channel_axis is None and settings.shape and math.prod(settings.shape[2:]) > 1:
        _detect_channel_axis(first, settings, has_given_shape)
    if settings.transpose is None and re.search(r"(?i)(?<![a-z])emnist", f"{manifest.root.name}/{first.source}"):
        if "emnist" not in first.source.lower() or first.file.path.lower().endswith((".npz", ".npy")):
            raise OptionError("transpose", f"{first.source} may be transposed, as EMNIST is. Set it to true or false")
        settings.transpose = True
    for images in image_sets:
        _arrange_axes(images, settings)
        _read_labels(images, settings)
    return settings


def read_array_files(settings: IngestSettings, manifest: Manifest) -> None:
    """Fill ``manifest.pixels`` and ``manifest.array_samples``, and give every undecided file a status."""
    all_sets = load_image_sets(settings, manifest)
    image_sets = _select_image_sets(all_sets, settings, manifest)
    arrays = [_arrange_axes(images, settings) for images in image_sets]
    if len({array.shape[1:] for array in arrays}) > 1:
        found = (f"{s.source} has {a.shape[1:]}" for s, a in zip(image_sets, arrays, strict=True))
        raise InputError(f"expected images of one size, but {format_truncated_list(found)}")
    if len({array.dtype for array in arrays}) > 1 and len({bool(array.max() > 1) for array in arrays}) > 1:
        found = (f"{s.source} reaches {a.max()}" for s, a in zip(image_sets, arrays, strict=True))
        raise InputError(f"expected one intensity range, but {format_truncated_list(found)}")
    pixels = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    manifest.pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))

    for name in ("split_column", "group"):
        value = getattr(settings, name)
        if value not in (None, "none") and all(_find_column(images, value) is None for images in image_sets):
            raise OptionError(name, f"got {value!r}; expected one of {_format_columns(image_sets[0].columns)}")
    for images in image_sets:
        count = len(images.values)
        labels = _read_labels(images, settings)
        splits = [None] * count if settings.ignore_split else _read_splits(images, settings)
        group_column = _find_column(images, settings.group)
        groups = _read_cells(group_column, settings.group) if group_column else [None] * count
        source = images.source
        rows = zip(images.line_numbers or range(count), labels, splits, groups, strict=True)
        manifest.array_samples += [
            Entry(f"{source}:{row}", label, split, group, status=USED) for row, label, split, group in rows
        ]
        columns = (_find_label_column(images, settings), _find_column(images, settings.split_column), group_column)
        for array in filter(None, (images, *columns)):
            array.file.status = USED

    unlabelled = [images for images in all_sets if not _find_label_column(images, settings)]
    manifest.add_note("Arrays of images without labels", [s.source for s in unlabelled if s.file.status == USED])
    for images in all_sets:
        status = "images without labels" if images in unlabelled else "copy of another array file"
        images.file.status = images.file.status or status
    for file in manifest.list_undecided():
        file.status = "not among the arrays that are read"


def _select_image_sets(image_sets: list[NamedArray], settings: IngestSettings, manifest: Manifest) -> list[NamedArray]:
    """Return the labelled sets, without copies. Each split has one, or several numbered batches."""
    selected: list[NamedArray] = []
    for images in image_sets:
        if not _find_label_column(images, settings):
            continue
        peers = [other for other in selected if (other.split or "train") == (images.split or "train")]
        if any(_is_copy(images, other, settings) for other in peers):
            continue
        names = {re.sub(r"(?i)(batch|part|shard|chunk)\W?_?\d+", "", array.source) for array in (images, *peers)}
        if len(names) > 1:
            raise InputError(
                f"{manifest.root} holds several sets of images: {peers[0].source} and {images.source}. Select one set's"
                f" files with 'include', or omit the other's, as in 'exclude: [\"{images.file.path}\"]'"
            )
        selected.append(images)
    has_training_set = any(images.split in (None, "train") for images in selected)
    missing = [images for images in image_sets if not selected or (images.split == "train" and not has_training_set)]
    if missing and missing[0].columns:
        expected = f"a column of {missing[0].source}: {_format_columns(missing[0].columns)}"
        raise OptionError("label_column", f"got {settings.label_column!r}; expected {expected}")
    if missing or not selected:
        detail = f"{missing[0].source} has no labels" if missing else "docs/own-data.md lists the layouts"
        raise InputError(f"found no labelled images to train on in {manifest.root}: {detail}")
    return selected


def _is_copy(images: NamedArray, other: NamedArray, settings: IngestSettings) -> bool:
    if len(images.values) != len(other.values) or images.values.size != other.values.size:
        return False
    is_equal = all(np.array_equal(a.ravel(), b.ravel()) for a, b in zip(images.values, other.values, strict=True))
    return is_equal and _read_labels(images, settings) == _read_labels(other, settings)


def _format_columns(columns: list[NamedArray]) -> str:
    return format_truncated_list(f"{column.name} (such as {column.values[0]})" for column in columns) or "(no columns)"


def _get_column_key(name: str | int) -> str:
    """Return a key under which ``y_train`` and ``y_test`` are both ``y``."""
    words = re.split(r"[\W_]+", re.sub("(?i)(train|test|valid|val)(ing|ation)?|t10k", "_", str(name)).casefold())
    return "_".join(filter(None, words))


def _find_column(images: NamedArray, name: str | int | None) -> NamedArray | None:
    """Return the column with this name or number. A number also selects within a matrix of labels."""
    if name is None or name == "none":
        return None
    matches = [column for column in images.columns if str(name) in (str(column.name), str(column.number))]
    if not matches and isinstance(name, int):
        matrices = [column for column in images.columns if column.values.ndim == 2]
        matches = [column for column in matrices if name <= column.values.shape[1]]
    matches = matches or [column for column in images.columns if _get_column_key(column.name) == _get_column_key(name)]
    return matches[0] if matches else None


def _find_label_column(images: NamedArray, settings: IngestSettings) -> NamedArray | None:
    """Return the column that ``label_column`` names or, without it, the only one that can hold labels."""
    if settings.label_column is not None:
        return _find_column(images, settings.label_column)
    reserved = (_find_column(images, settings.split_column), _find_column(images, settings.group))
    columns = [column for column in images.columns if not (column.number and not any(column.values))]
    columns = [column for column in columns if column not in reserved or column.values.ndim == 2]
    has_x = any(column.key.casefold() == "x" for column in columns)
    named = [column for column in columns if column.is_named_as_labels() and not (has_x and column.key == "y")]
    exact = [column for header in LABEL_HEADERS for column in named if _get_column_key(column.name) == header]
    candidates = exact[:1] if images.line_numbers and exact else exact or named
    candidates = candidates or [column for column in columns if not _is_id(column) and not _resembles_split(column)]
    if any(not np.array_equal(_get_first_column(c), _get_first_column(candidates[0])) for c in candidates[1:]):
        setting = "label_column" if len({column.name for column in candidates}) > 1 else "exclude"
        raise OptionError(setting, f"{images.source} could be labelled by each of {_format_columns(candidates)}")
    return candidates[0] if candidates else None


def _get_first_column(column: NamedArray) -> np.ndarray:
    return column.values.reshape(len(column.values), -1)[:, 0]


def _is_id(column: NamedArray) -> bool:
    is_row_number = column.number == 1 and not column.key and len(set(column.values)) == len(column.values)
    return is_row_number or bool(set(tokenize_name(column.key)) & _ID_WORDS)


def _resembles_split(column: NamedArray) -> bool:
    cells = [str(cell) for cell in column.values[:2000].tolist()]
    if set(tokenize_name(column.key)) & _SPLIT_HEADER_WORDS:
        return True
    if find_split_word(column.key) and not column.is_named_as_labels() and {c.lower() for c in cells} <= {*_BOOLEANS}:
        return True
    return not _is_id(column) and sum(find_split_word(cell) is not None for cell in cells) > 0.7 * len(cells)


def _detect_label_column(image_sets: list[NamedArray], settings: IngestSettings) -> str | int | None:
    """Return the label column of the tables. Arrays need none where only one can hold the labels."""
    columns = list(filter(None, (_find_label_column(images, settings) for images in image_sets)))
    if any("qmnist" in column.source.lower() and column.values.shape[1:] == (8,) for column in columns):
        return 1  # the class precedes the writer and other metadata
    if not columns or not all(column.number for column in columns):
        return None
    if len({_get_column_key(column.name) for column in columns}) == 1:
        return columns[0].name
    return columns[0].number if len({column.number for column in columns}) == 1 else None


def _detect_split_column(image_sets: list[NamedArray], settings: IngestSettings) -> str | int | None:
    for images in image_sets:
        used = (_find_label_column(images, settings), _find_column(images, settings.group))
        candidates = [column for column in images.columns if column not in used and _resembles_split(column)]
        if len(candidates) > 1:
            found = f"{images.source} could be split by each of {_format_columns(candidates)}"
            raise OptionError("split_column", f"{found}. Set it to one of them, or to none")
        if candidates:
            _read_splits(images, replace(settings, split_column=candidates[0].name))
            return candidates[0].name
    return None


def _detect_channel_axis(images: NamedArray, settings: IngestSettings, has_given_shape: bool) -> None:
    """Set the order that gives much smoother images, or slightly smoother ones with far more distinct channel means."""
    sample = replace(images, values=images.values[:: len(images.values) // 64 + 1].astype(float))
    orders = [_arrange_axes(sample, replace(settings, channel_axis=axis)) for axis in ("first", "last")]
    roughness = [sum(np.abs(np.diff(pixels, axis=axis)).sum() for axis in (1, 2)) for pixels in orders]
    contrast = [pixels.mean(axis=(0, 1, 2)).std() / (pixels.std() or 1) for pixels in orders]
    best = int(np.argmin(roughness))
    if roughness[1 - best] > 1.2 * roughness[best] or contrast[best] > max(10 * contrast[1 - best], 0.5):
        settings.channel_axis = "last" if best else "first"
    elif has_given_shape:
        settings.channel_axis = "last"
    else:
        raise InputError(
            f"{images.source} has rows of {images.values[0].size} values, which fit 'shape: {settings.shape}'. Set "
            "'channel_axis: first' if all red values come first, as in CIFAR, or 'channel_axis: last' for R, G, B, R..."
        )


def _arrange_axes(images: NamedArray, settings: IngestSettings) -> np.ndarray:
    """Return ``images`` as ``(n, height, width[, channels])``."""
    pixels = images.values
    is_planar = settings.channel_axis == "first"
    if settings.shape or pixels.ndim == 2:
        shape = settings.shape or []
        if math.prod(shape) != pixels[0].size or math.prod(shape[2:]) > 4:
            expected = f"[height, width] or [height, width, 3] for the {pixels[0].size} values of each image"
            raise OptionError("shape", f"got {settings.shape}; expected {expected} in {images.source}")
        pixels = pixels.reshape(len(pixels), *(shape[2:] + shape[:2] if is_planar else shape))
    if pixels.ndim == 4 and is_planar:
        pixels = np.moveaxis(pixels, 1, 3)
    if pixels.ndim > 4 or math.prod(pixels.shape[3:]) > 4:
        raise InputError(f"{images.source} has shape {images.values.shape}; expected 2D images of at most 4 channels")
    if settings.transpose:
        pixels = pixels.swapaxes(1, 2)
    return pixels[..., 0] if pixels.shape[3:] == (1,) else pixels


def _read_cells(column: NamedArray, name: str | int | None) -> list[str | None]:
    """Return the text of each row of ``column``. One-hot rows and probabilities give the index of their maximum."""
    values = column.values.reshape(len(column.values), -1)
    if values.shape[1] > 1 and isinstance(name, int):
        values = values[:, name - 1]
    elif values.shape[1] > 1:
        remedy = f"To learn one column, set 'label_column' to its number, from 1 to {values.shape[1]}"
        if values.dtype.kind not in "buif" or not ((values >= 0) & (values <= 1)).all():
            raise InputError(f"{column.source} has {values.shape[1]} columns; expected one label per image. {remedy}")
        if len(invalid := np.flatnonzero(np.abs(values.sum(axis=1) - 1) > 0.01)):
            found = f"row {invalid[0]} is {values[invalid[0]]}"
            raise InputError(f"{column.source} is multi-label: {found}; expected exactly one class. {remedy}")
        values = values.argmax(axis=1)
    cells = values.ravel().tolist()
    return clean_labels([cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in cells])


def _format_row(images: NamedArray, index: int) -> str:
    return f"{images.source}, line {images.line_numbers[index]}" if images.line_numbers else f"{images.source}:{index}"


def _read_labels(images: NamedArray, settings: IngestSettings) -> list[str | None]:
    column = _find_label_column(images, settings)
    assert column is not None
    labels = _read_cells(column, settings.label_column)
    if None in labels:
        raise InputError(f"{_format_row(images, labels.index(None))}: the label is missing")
    if images.line_numbers and str(labels[-1]).casefold() in ("total", "sum") and labels.count(labels[-1]) == 1:
        raise InputError(f"{_format_row(images, len(labels) - 1)}: got {labels[-1]!r}; expected no row of totals")
    return labels


def _read_splits(images: NamedArray, settings: IngestSettings) -> list[SplitName | None]:
    """Return each sample's split, from ``split_column`` or else from the names of the file and the array."""
    column = _find_column(images, settings.split_column)
    if column is None:
        return [images.split] * len(images.values)
    cells = _read_cells(column, settings.split_column)
    splits = {cell: find_split_word(cell or "") for cell in set(cells)}
    if flagged := find_split_word(column.key):  # such as is_train
        other: SplitName = "test" if flagged == "train" else "train"
        flags = {cell: _BOOLEANS[cell.lower()] for cell in splits if cell and cell.lower() in _BOOLEANS}
        splits |= {cell: flagged if flag else other for cell, flag in flags.items()}
    for index, cell in enumerate(cells):
        if splits[cell] is None:
            found = f"{_format_row(images, index)} has {cell or ''!r} in column {column.name!r}"
            raise OptionError("split_column", f"{found}; expected train, val or test. Set it to none to ignore it")
    return [splits[cell] for cell in cells]
