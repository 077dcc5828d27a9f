"""Recursive file listing that separates out the metadata files of operating systems and editors."""

import os
import re
from contextlib import nullcontext, suppress
from pathlib import Path

from patternbench.utils.fs import is_system_file

SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".pgm", ".ppm", ".pbm", ".pnm",
    ".avif", ".heic", ".heif",
)  # fmt: skip
UNREAD_SUFFIXES = (".jxl", ".dng")
"""Image formats that are reported as unsupported."""
_NUMBERS = re.compile(r"([0-9]{1,100})")


def is_image_name(name: str) -> bool:
    """Return whether ``name`` has the suffix of a supported image format."""
    return name.lower().endswith(SUFFIXES)


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a case-insensitive sort key that compares digit sequences as numbers, so that 2 precedes 10."""
    return [int(token) if index % 2 else token for index, token in enumerate(_NUMBERS.split(name.casefold()))], name


def list_files(directory: Path, expands_system_directories: bool = False) -> tuple[list[str], list[str], list[str]]:
    """Return the files in natural order, system files and directory symlinks, as POSIX paths under ``directory``.

    A system directory is listed as one system file, or as its readable files with ``expands_system_directories``.
    """
    files, system_files, links = [], [], []
    pending = [("", False)]
    while pending:
        prefix, is_in_system_directory = pending.pop()
        with suppress(OSError) if is_in_system_directory else nullcontext(), os.scandir(directory / prefix) as entries:
            for entry in entries:
                is_system = is_in_system_directory or is_system_file(entry.name)
                if entry.is_dir(follow_symlinks=False) and (expands_system_directories or not is_system):
                    pending.append((f"{prefix}{entry.name}/", is_system))
                elif is_system:
                    system_files.append(prefix + entry.name)
                elif entry.is_dir():
                    links.append(prefix + entry.name)
                else:
                    files.append(prefix + entry.name)
    return sorted(files, key=get_natural_sort_key), sorted(system_files), sorted(links)
