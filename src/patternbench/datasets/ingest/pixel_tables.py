"""Tables with an image in each row: a column for each pixel, as Kaggle has MNIST, or all pixels in one cell."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from patternbench.core.exceptions import InputError
from patternbench.datasets.idx import GZIP_ERRORS, MAX_BYTES, open_decompressed
from patternbench.datasets.ingest.names import LABEL_HEADERS, tokenize_name
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.images.discover import get_natural_sort_key, is_image_name

_MIN_PIXELS = 16
_NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
_OPEN_QUOTE = re.compile(r'(^|[,;\t| ])"([^"]|"")*+$')
_LIST_PUNCTUATION = str.maketrans("[],", "   ")


@dataclass
class TableHead:
    """The structure of a table of pixels, from its first lines. Columns are indexed from 0."""

    separator: str
    first_line: int
    headers: list[str]
    rows: list[list[str]]
    pixel_columns: list[int]
    """A single column if each cell holds a whole image."""


def is_table_name(name: str) -> bool:
    """Return whether ``name`` has the suffix of a text table, gzipped or not."""
    return name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt"))


def is_pixel_table(path: Path) -> bool:
    """Return whether the first lines of the text table at ``path`` are UTF-8 and hold images."""
    try:
        return "submission" not in path.name.lower() and read_head(path, 30) is not None
    except InputError, OSError:
        return False


def infer_shape(value_count: int) -> list[int] | None:
    """Return the shape of the square grey or RGB image that has ``value_count`` values, if there is one."""
    shapes = [math.isqrt(value_count)] * 2, [math.isqrt(value_count // 3)] * 2 + [3]
    return next((shape for shape in shapes if math.prod(shape) == value_count), None)


def read_head(path: Path, max_rows: int = 500) -> TableHead | None:
    """Return the structure of the table at ``path``, or None if it is not a table of pixels."""
    lines = list(itertools.islice(_iter_lines(path), max_rows))
    for separator in ";\t|, ":  # commas may be decimal commas, and spaces may be inside cells
        rows = (_split_line(line, separator) for _, line in lines[:20])
        start = next((index for index, cells in enumerate(rows) if _is_data_row(cells)), None)
        if start is None:
            continue
        table = [_split_line(line, separator) for _, line in lines]
        if 2 * sum(len(cells) > 1 for cells in table[start:]) <= len(table) - start:
            continue  # the separator is only part of a label
        width = len(table[start])
        headers = max(table[:start], key=lambda cells: len(set(cells)), default=[])
        after_header = table.index(headers) + 1 if headers else 0
        # A damaged row between the header and `start` must be reported, not skipped.
        first = next(
            (index for index in range(after_header, start) if any(map(_NUMBER.fullmatch, table[index]))), start
        )
        if len(headers) == width - 1 and table[start][-1]:
            headers = ["", *headers]  # R writes no header for its row names
        if len(headers) < width - 1 or sum(map(bool, headers)) < width / 2:
            headers = []  # a title
            first = start
        headers = [header.lstrip("#").strip() for header in headers + [""] * width][:width]
        data_rows = [cells for cells in table[start:] if len(cells) == width]
        columns = _find_pixel_columns(headers, data_rows)
        return TableHead(separator, lines[first][0], headers, data_rows, columns) if columns else None
    return None


def _iter_lines(path: Path, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Yield the lines that hold a value, with their numbers. A line break inside quotes becomes a space."""
    try:
        with io.TextIOWrapper(open_decompressed(path), "utf-8-sig") as file:  # type: ignore[type-var]
            for number, line in _join_quoted_lines(enumerate(file, 1), path):
                if number >= first_line and line.strip(',;\t| "\n\x1a'):
                    yield number, line.strip(" \n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel)") from None
    except GZIP_ERRORS as error:
        raise InputError(f"{path} is a damaged gzip file ({error})") from None


def _join_quoted_lines(lines: Iterator[tuple[int, str]], path: Path) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        parts = [line]
        is_open = bool(line.count('"') % 2 and _OPEN_QUOTE.search(line))  # the quote in '5" bolt' opens no cell
        while is_open:
            _, continuation = next(lines, (0, ""))
            if not continuation:
                raise InputError(f"{path}, line {number}: a quoted cell has no closing quote")
            parts.append(continuation)
            is_open = continuation.count('"') % 2 == 0
        yield number, " ".join(part.removesuffix("\n") for part in parts)


def _split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator.strip(" ") or None)
    csv.field_size_limit(max(csv.field_size_limit(), len(line)))
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _count_listed_numbers(cell: str) -> int:
    values = cell.translate(_LIST_PUNCTUATION).split()
    return len(values) if len(values) >= _MIN_PIXELS and all(map(_NUMBER.fullmatch, values[:_MIN_PIXELS])) else 0


def _is_data_row(cells: list[str]) -> bool:
    numbers = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) >= max(_MIN_PIXELS - 2, len(cells) / 2):
        return not (np.diff(numbers[1:-1]) == 1).all()  # 0, 1, 2... is a header
    return len(cells) > 1 and any(map(_count_listed_numbers, cells))


def _find_pixel_columns(headers: list[str], rows: list[list[str]]) -> list[int]:
    """Return the columns that can hold pixels. Without a header, they include a numeric label."""
    for index, cell in enumerate(rows[0]):
        if _count_listed_numbers(cell):
            lengths = Counter(_count_listed_numbers(cells[index]) for cells in rows)
            return [index] if max(lengths.values()) > 0.7 * len(rows) else []  # run-length codes vary in length

    patterns = [re.sub(r"\d+", "0", header) for header in headers]
    if any(headers):
        counts = Counter(pattern for pattern in patterns if not set(tokenize_name(pattern)) & set(LABEL_HEADERS[:-1]))
        columns = [index for index, pattern in enumerate(patterns) if "0" in pattern and counts[pattern] >= 4]
    else:
        columns = [index for index in range(len(headers)) if any(_NUMBER.fullmatch(cells[index]) for cells in rows)]
        if len(rows) > 10 and (np.diff(_parse_column(rows, 0)) == 1).all():
            columns.remove(0)  # row numbers
    if len({patterns[index] for index in columns}) == 1 and patterns[columns[0]].count("0") == 1:
        columns.sort(key=lambda index: get_natural_sort_key(headers[index]))  # pixel10 may precede pixel2

    row_sums = sum(_parse_column(rows[:20], index) for index in columns)
    is_label_table = np.allclose(row_sums, 1, atol=0.01) or (len(columns) < 64 and any(map(is_image_name, rows[0])))
    return [] if len(columns) < _MIN_PIXELS or is_label_table else columns


def _parse_column(rows: list[list[str]], index: int) -> np.ndarray:
    return np.array([float(row[index].replace(",", ".")) if _NUMBER.fullmatch(row[index]) else np.nan for row in rows])


def _has_image_size(value_count: int, settings: IngestSettings) -> bool:
    return value_count == math.prod(settings.shape) if settings.shape else bool(infer_shape(value_count))


def _list_pixel_columns(head: TableHead, settings: IngestSettings) -> list[int]:
    """Return ``head.pixel_columns`` without those that ``settings`` name, unless the table has only pixels."""
    named = {settings.label_column, settings.split_column, settings.group}
    columns = [index for index in head.pixel_columns if not named & {index + 1, head.headers[index]}]
    is_unlabelled = _has_image_size(len(head.pixel_columns), settings) and not _has_image_size(len(columns), settings)
    return head.pixel_columns if is_unlabelled or not columns else columns


def detect_label_number(path: Path, head: TableHead, settings: IngestSettings) -> int | None:
    """Return the number, from 1, of a label column that no header distinguishes from the pixels, if there is one.

    It is the first or the last: a pixel resembles the adjacent pixel, and a label does not.
    """
    columns = _list_pixel_columns(head, settings)
    header = head.headers[columns[0]]
    if len(columns) == 1 or _has_image_size(len(columns), settings):
        return None
    if header and not (header.isdecimal() and len(columns) >= len(head.headers) - (not head.headers[0])):
        return None
    if not _has_image_size(len(columns) - 1, settings):
        raise InputError(
            f"{path} has {len(columns)} numeric columns; expected one image and one label. "
            "Set 'shape' to [height, width] or [height, width, 3], and 'label_column' to a column number"
        )
    scores = []
    for outer, inner in (columns[:2], columns[:-3:-1]):
        values = np.nan_to_num(_parse_column(head.rows, outer))
        is_categorical = (values == values.round()).all() and len(set(values)) <= max(len(values) / 2, 10)
        weight = 2 if np.ptp(values) else bool(values[0])
        scores.append(is_categorical * weight * np.mean(values != _parse_column(head.rows, inner)))
    if max(scores) <= 1.5 * min(scores):
        raise InputError(
            f"{path}: the labels could be the first column or the last. "
            f"Set 'label_column' to {columns[0] + 1} or {columns[-1] + 1}"
        )
    return (columns[0] if scores[0] > scores[1] else columns[-1]) + 1


def read_table(
    path: Path, head: TableHead, settings: IngestSettings, max_rows: int | None = None
) -> tuple[np.ndarray, dict[int, np.ndarray], list[int]]:
    """Return the pixels ``(n, values)``, the cells of the other columns by index, and the line numbers."""
    columns = _list_pixel_columns(head, settings)
    value_count = len(columns) if len(columns) > 1 else _count_listed_numbers(head.rows[0][columns[0]])
    line_numbers = [number for number, _ in itertools.islice(_iter_lines(path, head.first_line), max_rows)]
    cells: dict[int, list[str]] = {index: [] for index in sorted(set(range(len(head.headers))) - set(columns))}
    pixels = np.empty((0, value_count), np.uint8)
    lines = itertools.islice(_iter_lines(path, head.first_line), max_rows)
    start = 0
    for chunk in itertools.batched(lines, 2**21 // value_count + 1, strict=False):
        values = _parse_chunk(path, chunk, head.separator, columns, cells, value_count)
        dtype = np.promote_types(pixels.dtype, values.dtype)
        if start == 0 or dtype != pixels.dtype:
            require_within_limit(len(line_numbers) * value_count * dtype.itemsize, path)
            previous = pixels[:start]
            pixels = np.empty((len(line_numbers), value_count), dtype)
            pixels[:start] = previous
            del previous
        pixels[start : start + len(values)] = values
        start += len(values)
    if pixels.dtype == np.uint8 and pixels.max() <= 1:
        pixels = pixels.view(bool)
    return pixels, {index: np.array(column, object) for index, column in cells.items()}, line_numbers


def require_within_limit(byte_count: int, path: Path) -> None:
    """Raise `InputError` if ``byte_count``, needed to read ``path``, exceeds the limit for a data set."""
    if byte_count > MAX_BYTES:
        raise InputError(f"{path} needs {byte_count:,} bytes; the limit is 2 GB. Select fewer images or files")


def _parse_chunk(
    path: Path,
    chunk: Sequence[tuple[int, str]],
    separator: str,
    columns: list[int],
    cells: dict[int, list[str]],
    value_count: int,
) -> np.ndarray:
    """Return the pixels of ``chunk`` in the smallest type that holds them, and append its other cells to ``cells``."""
    import pandas as pd

    width = len(columns) + len(cells)
    lines = []
    for number, line in chunk:
        row = _split_line(line, separator)
        if len(row) != width:
            raise InputError(f"{path}, line {number}: {len(row)} values, where the first row has {width}")
        for index, column in cells.items():
            column.append(row[index])
        if len(columns) == 1:
            row = row[columns[0]].translate(_LIST_PUNCTUATION).split()
            if len(row) != value_count:
                raise InputError(f"{path}, line {number}: {len(row)} pixels, where the first row has {value_count}")
        lines.append("\x1f".join(row).replace(",", "."))
    selected = columns if len(columns) > 1 else list(range(value_count))
    text = io.StringIO("\n".join(lines))
    frame = pd.read_csv(text, sep="\x1f", header=None, usecols=selected, quoting=csv.QUOTE_NONE, low_memory=False)
    values = frame[selected].to_numpy()
    if values.dtype.kind not in "iuf":
        values = frame[selected].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if len(invalid := np.argwhere(~(np.abs(values) < 1e38))):
        row_index, pixel_index = invalid[0]
        cell = lines[row_index].split("\x1f")[selected[pixel_index]]
        raise InputError(f"{path}, line {chunk[row_index][0]}: a pixel is not a number: {cell!r}")
    is_integer = values.dtype.kind != "f" or (values == values.round()).all()
    for dtype in (np.uint8, np.uint16, np.int32):
        if is_integer and np.iinfo(dtype).min <= values.min() and values.max() <= np.iinfo(dtype).max:
            return values.astype(dtype)
    return values.astype(np.float32)
