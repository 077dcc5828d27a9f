"""Reading a project's ``requirements.txt``: the pins of libraries, and the pin of patternbench itself."""

import re
from pathlib import Path

from patternbench.core.exceptions import InputError
from patternbench.utils.modules import PACKAGE_DIRECTORY, hash_directories

REQUIREMENTS = Path("requirements.txt")
PROJECT_PACKAGE = Path("src", "patternbench")
SOURCE_HASH_COMMENT = "# patternbench source "
"""Follows the pin, with a hash of the package's source: a version or a path alone does not identify code."""


def normalise_name(name: str) -> str:
    """Normalise a distribution's name as pip does."""
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_pins(content: bytes | None) -> dict[str, str]:
    """Map each distribution's name to its specifiers and markers, without whitespace or comments."""
    pins: dict[str, str] = {}
    text = (content or b"").decode("utf-8-sig", "replace")
    for name, specifier in re.findall(r"(?m)^[ \t]*(\w[\w.-]*)([^#\n]*)", text):
        name = normalise_name(name)
        pins[name] = pins.get(name, "") + "".join(specifier.split())
    return pins


def parse_source_hash(content: bytes | None) -> str | None:
    """Return the source hash of the pinned patternbench, or None if there is no pin."""
    match = re.search(SOURCE_HASH_COMMENT.encode() + rb"(\w+)", content or b"")
    return match[1].decode() if match else None


def has_package_copy(root: Path) -> bool:
    """Whether ``root`` is a project of release 0.4, which holds a copy of the package."""
    return (root / PROJECT_PACKAGE / "core/launch.py").exists()


def is_source_checkout(root: Path) -> bool:
    """Whether ``root`` is patternbench's own repository, whose stages run its ``src`` and need no pin."""
    return (root / PROJECT_PACKAGE / "pipeline/bootstrap.py").exists()


def require_pinned_package(root: Path) -> None:
    """Raise `InputError` unless the running package is the one that produces the project's results."""
    if has_package_copy(root):
        raise InputError("this project holds a copy of an earlier patternbench. Run 'patternbench upgrade'")
    if is_source_checkout(root):
        checkout = (root / PROJECT_PACKAGE).resolve()
        if checkout != PACKAGE_DIRECTORY and hash_directories(checkout) != hash_directories(PACKAGE_DIRECTORY):
            raise InputError(f"the installed patternbench differs from {checkout}. Run 'pip install -e .' in {root}")
        return
    path = root / REQUIREMENTS
    pinned = parse_source_hash(path.read_bytes()) if path.exists() else None
    installed = hash_directories(PACKAGE_DIRECTORY)
    if pinned != installed:
        raise InputError(
            f"the installed patternbench (source {installed}) is not the one that {REQUIREMENTS} pins "
            f"({pinned or 'none'}). Run 'patternbench upgrade' to pin the installed one, "
            f"or 'pip install --force-reinstall -r {REQUIREMENTS}' to install the pinned one"
        )
