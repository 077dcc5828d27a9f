"""Progress bars for long loops. They are disabled until a program calls `prepare_terminal`."""

import io
import sys
from collections.abc import Iterable

_is_enabled = False


def prepare_terminal() -> None:
    """Enable progress bars if standard error is a terminal, and write redirected output as UTF-8."""
    global _is_enabled
    _is_enabled = sys.stderr.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the console's encoding may not cover a class name
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def track_progress[T](items: Iterable[T], description: str, total: int | None = None, unit: str = "it") -> Iterable[T]:
    """Wrap ``items`` in a tqdm progress bar labelled ``description``, if progress bars are enabled."""
    if not _is_enabled:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=description, total=total, unit=unit, leave=False, delay=0.5)
