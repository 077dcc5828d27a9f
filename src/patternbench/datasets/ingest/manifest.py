"""The manifest: every file under a data set's path, and what became of it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from patternbench.utils.fs import write_csv
from patternbench.utils.text import escape_formula

type SplitName = Literal["train", "val", "test"]
USED = "used"


@dataclass(slots=True)
class Entry:
    """One file, or one sample of an array file."""

    path: str
    """Relative to `Manifest.root`, with forward slashes."""
    label: str | None = None
    split: SplitName | None = None
    group: str | None = None
    sha256: str = ""
    status: str | None = None
    """`USED`, or the reason why the file is not a sample. None until a reader decides."""


@dataclass
class Manifest:
    """The files under ``root``, in natural order."""

    root: Path
    files: list[Entry]
    array_samples: list[Entry] = field(default_factory=list)
    """For the layout ``arrays``: one entry for each image in ``pixels``."""
    pixels: np.ndarray | None = None
    """For the layout ``arrays``: ``(n, height, width[, channels])``, with the source's values and type."""
    notes: list[str] = field(default_factory=list)

    def list_undecided(self) -> list[Entry]:
        """Return the files that have no status yet."""
        return [entry for entry in self.files if entry.status is None]

    def list_samples(self) -> list[Entry]:
        """Return the entries that become samples."""
        return [entry for entry in self.array_samples or self.files if entry.status == USED]

    def save(self, path: Path) -> None:
        """Write one row for each file, as CSV."""
        rows = [["path", "label", "split", "group", "sha256", "status"]]
        for entry in self.files:
            sample_cells = [entry.label, entry.split, entry.group] if entry.status == USED else [None] * 3
            cells = [cell or "" for cell in (entry.path, *sample_cells, entry.sha256, entry.status)]
            rows.append([escape_formula(cell.encode(errors="backslashreplace").decode()) for cell in cells])
        write_csv(path, rows)

    def add_note(self, description: str, names: Collection[str]) -> None:
        """Add a note with the count and the first few of ``names``, unless there are none."""
        if names:
            self.notes.append(f"{description} ({len(names):,}): {format_truncated_list(names)}")

    def format_skipped_files(self) -> list[str]:
        """Return one line for each reason why files are not used."""
        paths_by_status = defaultdict(list)
        for entry in self.files:
            if entry.status not in (USED, None):
                paths_by_status[entry.status].append(entry.path)
        return [
            f"Not used, {status} ({len(paths):,}): {format_truncated_list(paths)}"
            for status, paths in paths_by_status.items()
        ]


def format_truncated_list(names: Iterable[str]) -> str:
    """Join the first five ``names``."""
    names = list(names)
    return ", ".join([*names[:5], "..."] if len(names) > 5 else names)
