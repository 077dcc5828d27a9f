"""Loading array files, and pairing each array of images with the columns that describe its samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pathspec import GitIgnoreSpec

from patternbench.core.exceptions import InputError
from patternbench.datasets import archive, idx
from patternbench.datasets.ingest import pixel_tables
from patternbench.datasets.ingest.manifest import Entry, Manifest, SplitName, format_truncated_list
from patternbench.datasets.ingest.names import LABEL_HEADERS, find_split_word, tokenize_name
from patternbench.datasets.ingest.settings import IngestSettings

_ROLE_WORDS = {*LABEL_HEADERS, "targets", "x", "image", "images", "img", "imgs", "idx", "ubyte", "int", "gz"}


@dataclass(eq=False)
class NamedArray:
    """An array of images, or a column that has a row for each image."""

    file: Entry
    key: str
    """The key in an ``.npz``, the header in a table, or empty."""
    values: np.ndarray
    number: int | None = None
    """The number of a table's column, from 1."""
    columns: list[NamedArray] = field(default_factory=list)
    line_numbers: Sequence[int] = ()

    @property
    def source(self) -> str:
        return f"{self.file.path}:{self.key}" if self.key else self.file.path

    @property
    def split(self) -> SplitName | None:
        return find_split_word(re.sub(r"(?i)\b([xy])(?=train|test|val)", r"\1_", self.source))

    @property
    def name(self) -> str | int:
        """The value by which a setting selects this column."""
        if self.number:
            return self.key if self.key and not self.key.isdecimal() else self.number
        return self.key if self.key and self.key != "arr_0" else Path(self.file.path).name

    def is_named_as_labels(self) -> bool:
        name = re.sub(r"(?i)^y(?=train|test|val)", "y_", str(self.name))
        return bool(set(tokenize_name(name)) & {*LABEL_HEADERS, "targets"})


def load_image_sets(settings: IngestSettings, manifest: Manifest, detect: bool = False) -> list[NamedArray]:
    """Return the arrays of images in the undecided files, each with its columns.

    With ``detect``, read only the first rows of tables, and look for labels among columns that have no header.
    """
    image_sets = []
    arrays = []
    byte_count = 0
    included = GitIgnoreSpec.from_lines(settings.include or ["*"])
    for file in manifest.list_undecided():
        path = manifest.root / file.path
        loaded = {}
        if path.suffix.lower() == ".npz":
            loaded = archive.read_arrays(path, idx.MAX_BYTES)
        elif path.suffix.lower() == ".npy":
            pixel_tables.require_within_limit(byte_count + path.stat().st_size, path)
            loaded = {"": archive.read_array(path)}
        elif not pixel_tables.is_table_name(path.name):
            loaded = {"": idx.read_idx(path)} if idx.read_dimension_count(path) else {}
        elif included.match_file(file.path) and _is_selected_table(file, path, settings):
            image_sets.append(_load_table(file, path, settings, detect))
            byte_count += image_sets[-1].values.nbytes
        arrays += [NamedArray(file, key, values) for key, values in loaded.items() if values.ndim and values.size]
        byte_count += sum(values.nbytes for values in loaded.values())
        pixel_tables.require_within_limit(byte_count, path)

    images = [array for array in arrays if _holds_images(array)]
    others = [array for array in arrays if array not in images]
    image_splits = {array.split for array in images}
    for array in images:
        _attach_columns(array, others, image_splits, settings)
    return image_sets + images


def _is_selected_table(file: Entry, path: Path, settings: IngestSettings) -> bool:
    if pixel_tables.is_table_name(settings.labels or "") and file.path != settings.labels:
        return False
    if path == Path(settings.path) or (find_split_word(path.name) and path.suffix.lower() != ".txt"):
        pixel_tables.read_head(path, 1)  # an unreadable split raises an error, instead of being skipped
    return pixel_tables.is_pixel_table(path)


def _load_table(file: Entry, path: Path, settings: IngestSettings, detect: bool) -> NamedArray:
    head = pixel_tables.read_head(path)
    if head is None:
        raise InputError(f"{path}: expected the same number of pixels in every row")
    if detect and settings.label_column is None:
        settings = replace(settings, label_column=pixel_tables.detect_label_number(path, head, settings))
    pixels, cells, line_numbers = pixel_tables.read_table(path, head, settings, 2000 if detect else None)
    columns = [NamedArray(file, head.headers[index], values, index + 1) for index, values in cells.items()]
    flags = [column for column in columns if column.is_named_as_labels() and set(column.values) <= {"0", "1"}]
    if len(flags) > 1 and settings.label_column is None:  # one-hot, as in label_0, label_1...
        matrix = np.column_stack([column.values == "1" for column in flags]).astype(np.uint8)
        columns = [column for column in columns if column not in flags] + [NamedArray(file, "label", matrix)]
    return NamedArray(file, "", pixels, columns=columns, line_numbers=line_numbers)


def _holds_images(array: NamedArray) -> bool:
    values = array.values
    if values.dtype.kind not in "buif" or values.ndim == 1:
        return False
    return values.ndim > 2 or (min(values.shape) > 1 and values.shape[1] >= 16 and not array.is_named_as_labels())


def _attach_columns(
    images: NamedArray, others: list[NamedArray], image_splits: set[SplitName | None], settings: IngestSettings
) -> None:
    """Find the arrays that have a row for each of ``images``, and move its sample axis to the front."""
    orphans = [array for array in others if array.split and array.split not in image_splits]
    orphans = [array for array in orphans if array.file is images.file and not images.split]
    related = [array for array in others if array.split == images.split] + orphans
    related = (
        [array for array in related if array.file.path == settings.labels]
        or [array for array in related if array.file is images.file]
        or [array for array in related if _get_set_name(array) == _get_set_name(images)]
        or related
    )
    for array in related:
        if array.values.ndim == 2 and len(array.values) == 1:  # MATLAB stores a vector as one row
            array.values = array.values[0]
    shape = images.values.shape
    lengths = {len(array.values) for array in related}
    if shape[-1] in lengths and (shape[0] not in lengths or (len(shape) == 4 and shape[2] <= 4 < shape[3])):
        images.values = np.moveaxis(images.values, -1, 0)  # as in SVHN: (height, width, channels, n)
    images.columns = [array for array in related if len(array.values) == len(images.values)]
    if related and not images.columns:
        counts = format_truncated_list(f"{array.source} has {len(array.values):,}" for array in related)
        raise InputError(f"{images.source} has {shape[0]:,} images; expected as many labels, but {counts}")
    if settings.split_column is None and (indices := [array for array in orphans if array not in images.columns]):
        raise InputError(
            f"{indices[0].source} may give a split by index, which is not read. "
            "Save x_train, y_train, x_test and y_test, or set 'split_column: none'"
        )


def _get_set_name(array: NamedArray) -> list[str]:
    """Return what the file names of a set's images and labels share."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"idx\d", "", array.file.path.lower()))
    return [word for word in words if word not in _ROLE_WORDS]
