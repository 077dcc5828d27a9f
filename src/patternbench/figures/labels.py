"""Class labels for figures. Names that cannot be rendered are replaced by numbers, which the report lists."""

import re

# Matches characters outside the Latin, Greek and Cyrillic ranges that DejaVu Sans covers.
_MISSING_GLYPH = re.compile("[^ -~\u00a0-\u024f\u0391-\u03a1\u03a3-\u03ce\u0400-\u045f]")
_MAX_LABEL_LENGTH = 64


def escape_missing_glyphs(text: str) -> str:
    """Replace each character of ``text`` that the font lacks with its escape sequence."""
    return _MISSING_GLYPH.sub(lambda match: ascii(match.group())[1:-1], text)


def wrap_label(text: str, line_length: int) -> str:
    r"""Break each line of ``text`` that exceeds ``line_length``, after a separator if possible.

    >>> wrap_label("Tomato___Late_blight", 12)
    'Tomato___\nLate_blight'
    """
    pattern = rf"(?m).{{1,{line_length}}}(?:$|(?= )|(?<=[_/-]))|.{{{line_length}}}"
    return "\n".join(line.strip() for line in re.findall(pattern, text))


def needs_numeric_labels(classes: list[str]) -> bool:
    """Return whether any name in ``classes`` is too long for a figure or has a character that the font lacks."""
    return any(len(name) > _MAX_LABEL_LENGTH or _MISSING_GLYPH.search(name) for name in classes)


def get_figure_labels(classes: list[str]) -> list[str]:
    """Return a label for each of ``classes``, followed by the label for unknown, at index -1."""
    labels = [f"#{index + 1}" for index in range(len(classes))] if needs_numeric_labels(classes) else classes
    return [*labels, "(unknown)"]
