"""Rendering of a comparison as text, Markdown or JSON. ``quote`` escapes user-supplied strings for the format."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from patternbench.report.tables import (
    Quote,
    Table,
    format_code_span,
    format_markdown_table,
    format_metric_name,
    format_percent,
    format_text_table,
)
from patternbench.review.comparison import FAILING_VERDICTS, Change, Comparison
from patternbench.review.snapshot import describe_change
from patternbench.utils.text import escape_unprintable

COMMENT_MARKER = "<!-- patternbench compare -->"
MAX_MARKDOWN_BYTES = 60_000
"""GitHub rejects a comment of more than 65,536 characters."""
_MAX_LIST_ITEMS = 12
_MAX_JSON_FILES = 1000
_NO_CHANGES = "No experiment changed."


def _format_list(items: list[str], quote: Quote) -> str:
    text = ", ".join(quote(item[:400]) for item in items[:_MAX_LIST_ITEMS])
    omitted_count = len(items) - _MAX_LIST_ITEMS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def format_heading(comparison: Comparison, quote: Quote) -> str:
    """Return a heading that names the compared revisions."""
    if comparison.base is comparison.head:
        return f"Two experiments in {quote(comparison.head.label)}"
    return f"From {quote(comparison.base.label)} to {quote(comparison.head.label)}"


def format_warnings(comparison: Comparison, quote: Quote) -> list[str]:
    """Return a line for each revision and reason for which experiments are stale."""
    names_by_cause = defaultdict(list)
    for label, name, reason in comparison.stale:
        names_by_cause[label, reason].append(name)
    return [
        f"STALE in {quote(label)}: {_format_list(names, quote)} ({quote(reason)}). Run {quote('dvc repro')} there."
        for (label, reason), names in list(names_by_cause.items())[:_MAX_LIST_ITEMS]
    ]


def build_change_table(comparison: Comparison, quote: Quote) -> Table:
    """Return a row for each of ``comparison.changes``. Differences are in percentage points."""
    headers = ["Experiment", "Before", "After", "Points (95% interval)", "Fixed", "Broken", "Verdict"]
    return headers, [_build_change_row(change, quote) for change in comparison.changes]


def _build_change_row(change: Change, quote: Quote) -> list[str]:
    difference = "-"
    verdict = change.verdict
    if change.test:
        lower, upper = change.test.interval
        difference = f"{100 * change.test.difference:+.2f} ({100 * lower:+.2f} to {100 * upper:+.2f})"
        if verdict == "inconclusive":
            verdict += f" (minimum detectable {100 * change.test.detectable:.2f})"
    counts = ["-", "-"]
    if change.pairing and change.pairing.image_count:
        counts = [str(change.pairing.is_fixed.sum()), str(change.pairing.is_broken.sum())]
    scores = [format_percent(change.before), format_percent(change.after)]
    return [quote(change.title), *scores, difference, *counts, verdict]


def format_details(change: Change, quote: Quote) -> Iterator[str]:
    """Yield lines on the causes of ``change``, its statistical test and the classes and files that it affects."""
    if change.params:
        descriptions = [describe_change(name, *values) for name, values in change.params.items()]
        yield f"Params: {_format_list(descriptions, quote)}"
    if change.code:
        yield f"Code: {_format_list(change.code, quote)}"
    if change.data and (description := change.data.format_counts(quote)):
        yield f"Data: {description}"
    if change.training_data_changed and not (change.data and change.data.train.format_counts()):
        yield "The training data changed."
    if change.pairing is None:
        yield "One side has no result for its params."
        return
    if change.test_set_changed:
        consequence = (
            "Only those are compared; Before and After are scores on the full test sets."
            if change.test
            else "That is less than half of the base test set, so no test was run."
        )
        yield f"The test set changed. {change.pairing.image_count:,} images are the same on both sides. {consequence}"
    if change.test:
        line = f"Test: {change.test.test} on {format_metric_name(change.metric)}, p = {change.test.p_value:.2g}"
        if change.adjusted_p_value != change.test.p_value:
            correction = "corrected, also for the seed" if change.seeded else "corrected"
            line += f" ({change.adjusted_p_value:.2g} {correction})"
        yield line
    if classes := change.pairing.list_changed_classes():
        yield "Classes: " + ", ".join(f"{quote(row['class'])} (+{row['fixed']} -{row['broken']})" for row in classes)
    if confusions := change.pairing.list_changed_confusions():
        yield "Confusions: " + ", ".join(
            f"{quote(row['actual'])} as {quote(row['predicted'])} ({row['before']} -> {row['after']})"
            for row in confusions
        )
    if paths := change.pairing.paths:
        for title, mask in (("Fixed", change.pairing.is_fixed), ("Broken", change.pairing.is_broken)):
            if mask.any():
                yield f"{title}: {_format_list([paths[index] for index in np.flatnonzero(mask)], quote)}"


def format_summary(comparison: Comparison, quote: Quote) -> Iterator[str]:
    """Yield lines that list the retrained, added, removed and unchanged experiments."""
    if comparison.retrained:
        items = [
            f"{change.name} {format_percent(change.before)} -> {format_percent(change.after)}"
            for change in comparison.retrained
        ]
        yield f"Retrained from the same inputs, with no significant difference: {_format_list(items, quote)}"
    if comparison.added:
        items = [f"{name} {format_percent(score)}" for name, score in comparison.added.items()]
        yield f"Added: {_format_list(items, quote)}"
    if comparison.removed:
        yield f"Removed: {_format_list(comparison.removed, quote)}"
    if comparison.unchanged:
        yield f"Unchanged ({len(comparison.unchanged)}): {_format_list(comparison.unchanged, quote)}"


def render_text(comparison: Comparison) -> str:
    """Render ``comparison`` for a terminal."""
    quote = escape_unprintable
    table = format_text_table(*build_change_table(comparison, quote)) if comparison.changes else _NO_CHANGES
    blocks = [*format_warnings(comparison, quote), format_heading(comparison, quote), table]
    blocks += ["\n  ".join([quote(change.title), *format_details(change, quote)]) for change in comparison.changes]
    return "\n\n".join([*blocks, *format_summary(comparison, quote)])


def render_markdown(comparison: Comparison) -> str:
    """Render ``comparison`` in at most `MAX_MARKDOWN_BYTES`.

    To fit, details are dropped first and then table rows. Changes with a failing verdict are dropped last.
    """
    quote = format_code_span
    changes = comparison.changes
    headers, rows = build_change_table(comparison, quote)
    priority_order = sorted(range(len(rows)), key=lambda index: changes[index].verdict not in FAILING_VERDICTS)
    row_count = len(rows)
    detail_count = len(rows)
    while True:
        blocks = [COMMENT_MARKER, *(f"> **{line}**" for line in format_warnings(comparison, quote))]
        blocks.append(f"### {format_heading(comparison, quote)}")
        included_rows = [rows[index] for index in sorted(priority_order[:row_count])]
        blocks.append(format_markdown_table(headers, included_rows) if rows else _NO_CHANGES)
        for index in sorted(priority_order[:detail_count]):
            blocks.append("\n- ".join([f"**{quote(changes[index].title)}**", *format_details(changes[index], quote)]))
        if detail_count < len(rows):
            blocks.append(
                f"Truncated: {row_count} of {len(rows)} changes are listed. `patternbench compare` prints them all."
            )
        content = "\n\n".join([*blocks, *format_summary(comparison, quote)]).encode()
        if len(content) <= MAX_MARKDOWN_BYTES or not row_count:
            return content[:MAX_MARKDOWN_BYTES].decode(errors="ignore")
        if detail_count:
            detail_count = detail_count * 2 // 3
        else:
            row_count = row_count * 2 // 3


def render_json(comparison: Comparison) -> str:
    """Render ``comparison`` as indented JSON."""
    document = {
        "stale": [{"side": label, "experiment": name, "reason": reason} for label, name, reason in comparison.stale],
        "base": {"label": comparison.base.label, "commit": comparison.base.commit},
        "head": {"label": comparison.head.label, "commit": comparison.head.commit},
        "changed": [_serialize_change(change) for change in comparison.changes],
        "retrained": [
            {"experiment": change.name, "before": change.before, "after": change.after}
            for change in comparison.retrained
        ],
        "added": comparison.added,
        "removed": comparison.removed,
        "unchanged": comparison.unchanged,
        "fails": comparison.has_failure,
    }
    return json.dumps(document, indent=2, default=str)


def _serialize_change(change: Change) -> dict[str, Any]:
    pairing = change.pairing
    return {
        "experiment": change.name,
        "base_experiment": change.base_name,
        "params": {name: {"before": old, "after": new} for name, (old, new) in change.params.items()},
        "code": change.code,
        "training_data_changed": change.training_data_changed,
        "test_set_changed": change.test_set_changed,
        "data": asdict(change.data) if change.data else None,
        "metric": change.metric,
        "before": change.before,
        "after": change.after,
        "verdict": change.verdict,
        "seeded": change.seeded,
        "adjusted_p_value": change.adjusted_p_value,
        **(asdict(change.test) if change.test else {}),
        "paired": pairing.image_count if pairing else 0,
        "fixed": int(pairing.is_fixed.sum()) if pairing else 0,
        "broken": int(pairing.is_broken.sum()) if pairing else 0,
        "fixed_files": pairing.list_files(pairing.is_fixed, _MAX_JSON_FILES) if pairing else None,
        "broken_files": pairing.list_files(pairing.is_broken, _MAX_JSON_FILES) if pairing else None,
        "classes": pairing.list_changed_classes() if pairing else [],
        "confusions": pairing.list_changed_confusions() if pairing else [],
    }
