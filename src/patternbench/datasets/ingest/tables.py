"""Reading tables and lists that name images: the separator, the column of file names, the header and the rows."""

import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from patternbench.core.exceptions import InputError
from patternbench.datasets.idx import GZIP_ERRORS, open_decompressed
from patternbench.datasets.ingest.file_names import get_stem
from patternbench.datasets.ingest.image_index import ImageIndex
from patternbench.datasets.ingest.manifest import Manifest
from patternbench.datasets.ingest.names import find_split_word
from patternbench.images.discover import is_image_name

type Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each row that is not empty."""

_HEAD_ROW_COUNT = 300
_CUB_SPLIT_FILE = "train_test_split.txt"


@dataclass
class Table:
    """The rows of a table that name images of the data set."""

    path: str
    images: list[str]
    columns: dict[str | int, list[str]]
    """All but the file names, by header, or by number from 1 where there is no header."""
    keys: list[str | int]
    """The key of every column, in order."""

    def find_column(self, column: str | int | None) -> str | int | None:
        """Return the key in ``columns`` of a header, in any letter case, or of a number from 1."""
        keys = [key for key in self.columns if str(key).casefold() == str(column).casefold()]
        if isinstance(column, int):
            keys = self.keys[column - 1 : column]
        return keys[0] if keys and column is not None and keys[0] in self.columns else None


def is_table_name(path: str) -> bool:
    """Return whether ``path`` has the suffix of a table or list."""
    return path.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".xlsx", ".jsonl"))


def list_table_candidates(manifest: Manifest) -> list[str]:
    """Return the undecided tables, without competition submissions and the annotations of single images."""
    stems = {get_stem(entry.path) for entry in manifest.files if is_image_name(entry.path)}
    paths = [entry.path for entry in manifest.list_undecided() if is_table_name(entry.path)]
    paths = [path for path in paths if not re.search(r"submission|readme|(^|/)~\$", path.lower())]
    return [path for path in paths if get_stem(path) not in stems or path.lower().endswith((".csv", ".xlsx"))]


def mentions_images(path: Path, index: ImageIndex) -> bool:
    """Return whether the start of a file that cannot be parsed holds the names of several images."""
    with path.open("rb") as file:
        words = set(re.findall(rb"[\w.-]+", file.read(2**20).replace(b"\0", b"")))
    return sum(not word.isdigit() and bool(index.find_images(word.decode())) for word in words) > 3


def read_table(root: Path, path: str, index: ImageIndex) -> Table | None:
    """Read the table at ``path``, or return None if it names no images. Rows of skipped images are dropped."""
    try:
        rows = _read_rows(root / path, index)
    except UnicodeDecodeError:
        if mentions_images(root / path, index) or "label" in path.lower():
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel)") from None
        return None
    except (ValueError, KeyError, TypeError, SyntaxError, zipfile.BadZipFile, *GZIP_ERRORS) as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Correct it, or add it to 'exclude'") from None
    if Path(path).name == _CUB_SPLIT_FILE and (root / path).with_name("images.txt").is_file():
        rows = _join_image_numbers(rows, (root / path).with_name("images.txt"))

    score, file_column = _find_file_column(rows, index)
    names = [row[file_column] for _, row in rows]
    has_suffixes = score[0] > 0
    if not has_suffixes:
        is_short = len(rows) < index.image_count / 2 and not find_split_word(get_stem(path))
        is_numeric = all(map(str.isdecimal, names[1:]))
        lists_classes = is_short and (not score[2] or (is_numeric and "class" in path.lower()))
        if lists_classes or score[1] <= min(len(rows), _HEAD_ROW_COUNT) / 2:
            return None
    if path.lower().endswith(".txt") and score[1] < 4 and not find_split_word(path):
        return None
    return _create_table(path, rows, file_column, has_suffixes, index)


def _join_image_numbers(rows: Rows, list_path: Path) -> Rows:
    """CUB-200 and NABirds number the images in one file, and mark the training images with 1 in another."""
    names = dict(line.partition(" ")[::2] for line in list_path.read_text("utf-8", "replace").splitlines())
    return [(0, ["file", "is_train"]), *((line, [names.get(row[0], row[0]), row[-1]]) for line, row in rows)]


def _create_table(path: str, rows: Rows, file_column: int, has_suffixes: bool, index: ImageIndex) -> Table | None:
    """Separate the titles, the header, comments and totals from the rows of images."""
    names = [row[file_column] for _, row in rows]
    first = next(number for number, name in enumerate(names) if is_image_name(name) or index.find_images(name))
    # Earlier rows of the same form name missing images. "0" is the default header of pandas.
    forms = [name != "0" and re.sub(r"\d+", "0", name) for name in names[:first]]
    form = re.sub(r"\d+", "0", names[first])
    first = forms.index(form) if form in forms else first
    titles = [row for _, row in rows[:first] if sum(map(bool, row)) > 1 and row[file_column]]
    headers = [cell.lstrip("# ") for cell in titles[-1]] if titles else [""] * len(rows[0][1])
    is_shifted = titles and sum(map(bool, headers)) == sum(map(bool, rows[first][1])) - 1 and headers[0]
    if is_shifted and file_column == 0 and path.lower().endswith(".txt"):
        headers = ["", *headers[:-1]]  # CelebA has no header for the file names
    keys = [name if name and name not in headers[:number] else number + 1 for number, name in enumerate(headers)]
    header_count = max((number + 1 for number, name in enumerate(headers) if name), default=0)
    rows_by_image = []
    for line, row in rows[first:]:
        is_comment = row[0].startswith("#") or row in titles or (has_suffixes and "." not in row[file_column])
        if is_comment and not index.find_images(row[file_column]):
            continue
        if titles and not path.lower().endswith((".txt", ".xlsx")) and any(row[header_count:]):
            raise InputError(f"{path}, line {line} has more cells than the header. Put quotes around cells with commas")
        if (image := index.resolve_cell(row[file_column], path, line)) not in index.skipped:
            rows_by_image.append((image, row))
    columns = {
        key: [row[number] for _, row in rows_by_image] for number, key in enumerate(keys) if number != file_column
    }
    columns = {key: cells for key, cells in columns.items() if any(cells)}
    return Table(path, [image for image, _ in rows_by_image], columns, keys) if rows_by_image else None


def _read_rows(path: Path, index: ImageIndex) -> Rows:
    """Of a workbook's sheets or a text's separators, use the one with the best column of file names."""
    import pandas as pd

    if path.suffix.lower() == ".xlsx":
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl")
        candidates = [_clean_rows(sheet.to_numpy().tolist()) for sheet in sheets.values()]
        if sum(_find_file_column(rows, index)[0][0] > 0 for rows in candidates) > 1:
            raise ValueError("several sheets name images; expected one file for each")
        return max(candidates, key=lambda rows: _find_file_column(rows, index)[0])
    with io.TextIOWrapper(open_decompressed(path), "utf-8-sig") as file:  # type: ignore[type-var]
        text = file.read().replace("\0", "")
    if not text.strip():
        return []
    if ".jsonl" in path.name.lower():
        frame = pd.read_json(io.StringIO(text), lines=True, dtype=False).astype(object)
        return _clean_rows([frame.columns.tolist(), *frame.fillna("").to_numpy().tolist()], start=0)

    def parse_lines(lines: list[str], separator: str) -> Rows:
        width = max(line.count(separator) for line in lines) + 1
        frame = pd.read_csv(
            io.StringIO("\n".join([separator.join("x" * width), *lines])),
            sep=separator, dtype=str, na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
        return _clean_rows(frame.to_numpy().tolist())

    lines = text.split("\n")
    head = [line.replace('"', "") for line in lines[:_HEAD_ROW_COUNT]]
    separators = [separator for separator in ",;\t| " if any(separator in line for line in head)]
    scores = {separator: _find_file_column(parse_lines(head, separator), index)[0] for separator in [*separators, ","]}
    separator = max(scores, key=scores.__getitem__)
    return parse_lines(lines if any(scores[separator][:2]) else head, separator)


def _clean_rows(values: list[list[object]], start: int = 1) -> Rows:
    rows = [(line, [str(cell).strip() for cell in row]) for line, row in enumerate(values, start)]
    return [(line, row) for line, row in rows if any(row)]


def _find_file_column(rows: Rows, index: ImageIndex) -> tuple[tuple[int, ...], int]:
    """Return the best column's score and index.

    The score counts the cells that name images: with a suffix, at all, without added zeros, and by an exact path.
    Labels and row numbers can match file names too, but score less.
    """
    scores: dict[int, tuple[int, ...]] = {0: (0, 0, 0)}
    for number, cells in enumerate(zip(*(row for _, row in rows[:_HEAD_ROW_COUNT]), strict=True)):
        matches = [cell for cell in dict.fromkeys(cells) if index.find_images(cell)]
        scores[number] = (
            sum(map(is_image_name, matches)),
            len(matches),
            sum(cell not in index.by_number for cell in matches),
            sum(cell.casefold() in index.by_tail for cell in matches),
            matches != [str(row + 1) for row in range(len(matches))],
        )
    best = max(scores, key=scores.__getitem__)
    return scores[best], best
