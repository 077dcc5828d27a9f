"""Text and Markdown formatting that escapes user-supplied strings."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tabulate import tabulate

from patternbench.utils.text import escape_unprintable

type Table = tuple[list[str], list[list[str]]]
"""Headers and rows."""
type Quote = Callable[[str], str]
"""Escapes a user-supplied string for one output format."""


def format_code_span(text: object) -> str:
    """Wrap ``text`` in a Markdown code span, in which GitHub renders no links, mentions, formulas or emoji."""
    text = escape_unprintable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def format_text_table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Align ``headers`` and ``rows`` in columns for a terminal."""
    return tabulate(rows, headers, disable_numparse=True)


def format_markdown_table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Format ``headers`` and ``rows`` as a Markdown table, escaping the pipes in cells."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def format_percent(fraction: float | None) -> str:
    """Format ``fraction`` as a percentage with two decimals, or None as a dash."""
    return "-" if fraction is None else f"{fraction:.2%}"


def format_metric_name(metric: str) -> str:
    """Return the display name of ``metric``, such as "macro F1" for ``macro_f1``."""
    return metric.replace("_", " ").replace("f1", "F1")
