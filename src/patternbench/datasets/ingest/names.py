"""The words and spellings by which people mark labels and splits."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache

from patternbench.datasets.ingest.manifest import SplitName

FILLER_WORDS = {"image", "images", "img", "imgs", "set", "data", "dataset", "seg", "split"}
LABEL_HEADERS = ("label", "labels", "class", "classes", "category", "target", "classid", "classname", "y")
_SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training", "trn", "trainval"), "train"),
    **dict.fromkeys(("test", "testing", "tests", "evaluation"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "holdout"), "val"),
}
_UNLABELLED_NAME = re.compile(r"un(labell?ed|sorted|classified)|to (label|sort|predict)|pred|inference")
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_CONTROL_CODES = re.compile(r"\x00|\x1b\[[\d;]*m")  # the padding of fixed-width exports, and terminal colours
_MISSING_LABEL = re.compile(r"NaN|nan|[Nn]/[Aa]|[Nn]o labels?|#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


def normalise_text(name: str) -> str:
    """Return ``name`` in Unicode NFC. Bytes of a file name that the locale cannot decode are read as UTF-8.

    Those that are not UTF-8 are escaped, so that different names stay different.
    """
    name = re.sub(
        r"[\udc80-\udcff]+",
        lambda match: match[0].encode(errors="surrogateescape").decode(errors="backslashreplace"),
        name,
    )
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


@lru_cache(4096)
def get_class_key(label: str) -> str:
    """Return a key shared by labels that differ only in case, width, spacing or a final "." or ".0".

    Single letters keep their case.
    """
    name = " ".join(normalise_text(label).translate(_FULL_WIDTH_TO_ASCII).split())
    name = re.sub(r"^(\d+)\.0$|(\w)\.$", r"\1\2", name)
    return name.casefold() if len(name) > 1 else name


def clean_labels(cells: list[str]) -> list[str | None]:
    """Return the label in each cell, or None where it is missing. Whole numbers saved as floats lose their ".0"."""
    labels = {cell: _CONTROL_CODES.sub("", cell).strip() for cell in set(cells)}
    labels = {cell: label for cell, label in labels.items() if label and not _MISSING_LABEL.fullmatch(label)}
    if all(re.fullmatch(r"-?\d+[.,]0+|-?\d([.,]\d+)?[eE]\+\d\d", label) for label in labels.values()):
        numbers = {cell: float(label.replace(",", ".")) for cell, label in labels.items()}
        if all(number.is_integer() for number in numbers.values()):
            labels = {cell: str(int(number)) for cell, number in numbers.items()}
    return [labels.get(cell) for cell in cells]


def tokenize_name(name: str) -> list[str]:
    """Split a name into lower-case words, at punctuation, digits and changes of case."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub("(?i)t10k", "test", name))
    return [word.lower() for word in words]


def find_split_word(name: str) -> SplitName | None:
    """Return the last split that a name mentions, as ``mnist_train.csv`` and ``PublicTest`` do."""
    return next((_SPLIT_WORDS[word] for word in reversed(tokenize_name(name)) if word in _SPLIT_WORDS), None)


@lru_cache(4096)
def parse_split_name(name: str) -> SplitName | None:
    """Return the split that a whole name means: ``Train_Images`` is one, and ``test tubes`` is not."""
    words = [word for word in tokenize_name(name) if word not in FILLER_WORDS]
    return _SPLIT_WORDS.get(words[0]) if len(words) == 1 else None


def find_directory_split(path: str) -> SplitName | None:
    """Return the split that the outermost split directory of the file at ``path`` names."""
    return next(filter(None, map(parse_split_name, path.split("/")[:-1])), None)


def find_directory_splits(paths: list[str]) -> dict[str, SplitName | None]:
    """Return each file's `find_directory_split`, or else that of siblings such as ``pets_train`` and ``pets_test``."""
    siblings: dict[tuple[str, ...], dict[str, SplitName]] = defaultdict(dict)
    for directory in {parent for path in paths for parent in _list_parents(path)}:
        parent, _, name = directory.rpartition("/")
        if split := find_split_word(name):
            siblings[parent, *(word for word in tokenize_name(name) if word not in _SPLIT_WORDS)][directory] = split
    splits = {key: split for group in siblings.values() if len({*group.values()}) > 1 for key, split in group.items()}
    return {
        path: find_directory_split(path) or next(filter(None, map(splits.get, _list_parents(path))), None)
        for path in paths
    }


def _list_parents(path: str) -> list[str]:
    return [path[: match.start()] for match in re.finditer("/", path)]


def is_filler_name(name: str) -> bool:
    """Return whether a directory's name says only that it holds data, as ``Imgs`` and ``JPEGImages`` do."""
    words = set(tokenize_name(name))
    return bool(words) and words <= {*FILLER_WORDS, "jpg", "jpeg", "png", "photos", "pictures"}


@lru_cache(4096)
def is_unlabelled_name(name: str) -> bool:
    """Return whether a name marks images without labels, as ``_unlabeled`` and ``seg_pred`` do."""
    return bool(_UNLABELLED_NAME.fullmatch(" ".join(word for word in tokenize_name(name) if word not in FILLER_WORDS)))
