"""Formatting of users' text for a terminal."""

import re

_FORMULA = re.compile(r"(?s)(?![+-][\d.]+$)[=+@\t\r-].+")


def escape_unprintable(value: object) -> str:
    r"""Return ``str(value)`` with backslash escapes for unprintable characters, such as terminal control codes.

    >>> print(escape_unprintable("two\nlines"))
    two\nlines
    """
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a CSV ``cell``, such as =A1, that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if _FORMULA.fullmatch(cell) else cell
