"""Directory traversal and atomic file writes."""

import csv
import functools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SYSTEM_FILE_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "icon\r"})


def is_system_file(name: str) -> bool:
    """Whether ``name`` is a hidden file or directory, or one that an operating system or editor creates."""
    return name.startswith(".") or name.lower() in _SYSTEM_FILE_NAMES


def walk_files(path: Path) -> Iterator[Path]:
    """Yield ``path`` if it is a file, or else the files under it, without system and editor files."""
    if path.is_file():
        yield path
    for directory, subdirectories, files in path.walk():
        subdirectories[:] = [name for name in subdirectories if not is_system_file(name)]
        yield from (directory / name for name in files if not is_system_file(name))


def read_optional_bytes(path: Path) -> bytes | None:
    """Return a file's contents, or None if there is no such file."""
    return path.read_bytes() if path.is_file() else None


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write ``content`` to ``path`` atomically, creating its parent directories."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write ``text`` to ``path`` atomically, as UTF-8 without newline translation."""
    write_bytes(path, text.encode())


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Write ``rows`` to ``path`` atomically, as UTF-8 CSV with LF line endings."""
    with replace_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def get_cache_directory() -> Path:
    """Return the directory for downloads and compiled kernels, shared by all of a user's projects."""
    import platformdirs

    return Path(os.environ.get("PATTERNBENCH_CACHE") or platformdirs.user_cache_dir("patternbench"))


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Write ``document`` to ``path`` atomically, with one line per entry of its top two levels for small diffs."""
    dump = functools.partial(json.dumps, ensure_ascii=False, allow_nan=False)
    blocks = []
    for key, value in document.items():
        if isinstance(value, dict) and value:
            lines = [f"  {dump(str(name))}: {dump(entry)}" for name, entry in value.items()]
            text = "{\n" + ",\n".join(lines) + "\n }"
        elif isinstance(value, list) and value:
            text = "[\n" + ",\n".join(f"  {dump(entry)}" for entry in value) + "\n ]"
        else:
            text = dump(value)
        blocks.append(f" {dump(key)}: {text}")
    write_text(path, "{\n" + ",\n".join(blocks) + "\n}\n")


def replace_empty_lists(value: Any) -> Any:
    """Replace the empty lists in nested dicts with None, because ``dvc plots`` rejects a JSON file that has one."""
    if isinstance(value, dict):
        return {key: replace_empty_lists(child) for key, child in value.items()}
    return None if value == [] else value
