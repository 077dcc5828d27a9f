"""Copying of classified files into one directory for each class."""

import filecmp
import hashlib
import ntpath
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from patternbench.utils.fs import is_system_file

UNKNOWN_DIRECTORY = "unknown"
_MAX_DIRECTORY_NAME_BYTES = 100
_MAX_STEM_BYTES = 230  # leaves space for a number and a suffix within the usual limit of 255
_HASH_SUFFIX = re.compile(r"-[0-9a-f]{8}$", re.IGNORECASE)


def choose_directory_names(classes: Sequence[str]) -> dict[str | None, str]:
    """Return a distinct directory name, valid on every platform, for each of ``classes`` and for None (unknown).

    Examples
    --------
    >>> list(choose_directory_names(["cat", "a/b"]).values())
    ['unknown', 'cat', 'a_b-c14cddc0']
    """
    name_counts = Counter(map(_fold_name, [UNKNOWN_DIRECTORY, *classes]))
    directory_names: dict[str | None, str] = {None: UNKNOWN_DIRECTORY}
    for name in classes:
        if _is_portable(name) and name_counts[_fold_name(name)] == 1 and not _HASH_SUFFIX.search(name):
            directory_names[name] = name
        else:
            prefix = _truncate_name(re.sub(r"[^\w-]", "_", name), _MAX_DIRECTORY_NAME_BYTES)
            digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
            directory_names[name] = f"{prefix}-{digest[:8]}"
    return directory_names


def _fold_name(name: str) -> str:
    """Return a key that is equal for names that a case-insensitive file system may treat as one."""
    return unicodedata.normalize("NFKC", name).upper().casefold()


def _is_portable(name: str) -> bool:
    if not re.fullmatch(r"[^/\\:]+", name) or not name.isprintable():
        return False
    return len(name.encode()) <= _MAX_DIRECTORY_NAME_BYTES and not ntpath.isreserved(name) and not is_system_file(name)


def _truncate_name(name: str, max_bytes: int) -> str:
    return name.encode(errors="replace")[:max_bytes].decode(errors="ignore")


class FileSorter:
    """Copies files into the class directories under ``output_directory``, and never overwrites one."""

    def __init__(self, output_directory: Path, classes: Sequence[str]) -> None:
        self.output_directory = output_directory
        self.directory_names = choose_directory_names(classes)
        self._attempt_counts: Counter[Path] = Counter()

    def copy_file(self, source: Path, label: str | None) -> bool:
        """Copy ``source`` to the directory of ``label``. Return False if an earlier run has copied it there.

        If its name is in use, the copy is ``STEM_2.SUFFIX``, ``STEM_3.SUFFIX`` and so on.
        """
        directory = self.output_directory / self.directory_names[label]
        directory.mkdir(parents=True, exist_ok=True)
        while True:
            self._attempt_counts[directory / source.name] += 1
            number = self._attempt_counts[directory / source.name]
            numbered_name = f"{_truncate_name(source.stem, _MAX_STEM_BYTES)}_{number}{source.suffix}"
            destination = directory / (source.name if number == 1 else numbered_name)
            try:
                _copy_exclusively(source, destination)
            except FileExistsError:
                if destination.is_file() and filecmp.cmp(source, destination, shallow=False):
                    return False
            else:
                return True


def _copy_exclusively(source: Path, destination: Path) -> None:
    """Copy ``source``, or raise `FileExistsError` if ``destination`` exists. A partial copy is removed."""
    destination.touch(exist_ok=False)
    try:
        shutil.copyfile(source, destination)
    except BaseException:
        destination.unlink()
        raise
