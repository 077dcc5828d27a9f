"""Formatting of an audit as a table, CSV, JSON or a page."""

import csv
import io
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from patternbench.inspection.audit import Audit, Finding, Sample
from patternbench.utils.text import escape_formula, escape_unprintable

_COLUMNS = ["path", "issue", "score", "split", "label", "suggested", "other", "other_split", "other_label", "reason"]
_SECTION_TITLES = {"label": "Doubtful labels", "duplicate": "Duplicates", "outlier": "Outliers"}


def format_table(audit: Audit) -> str:
    """Format the findings as aligned columns."""
    from tabulate import tabulate

    keys = ["path", "split", "label", "issue", "score", "reason"]
    records = [_create_record(finding) | {"score": f"{finding.score:.3f}"} for finding in audit.findings]
    rows = [[escape_unprintable(record[key]) for key in keys] for record in records]
    return tabulate(rows, list(map(str.capitalize, keys)), "plain", disable_numparse=True) + "\n" if rows else ""


def format_csv(audit: Audit) -> str:
    """Format the findings as CSV. A column that does not apply to an issue is empty."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for finding in audit.findings:
        writer.writerow({key: escape_formula(str(value)) for key, value in _create_record(finding).items()})
    return text.getvalue()


def format_json(audit: Audit) -> str:
    """Format the findings as a JSON list. A key that does not apply to an issue is absent."""
    return "[" + ",\n ".join(json.dumps(_create_record(finding)) for finding in audit.findings) + "]\n"


def format_page(audit: Audit) -> str:
    """Format the findings as a self-contained HTML page, with a section for each issue."""
    from patternbench.inspection.audit_page import AuditCard, render_audit_page

    sections: dict[str, list[AuditCard]] = {title: [] for title in _SECTION_TITLES.values()}
    for finding in audit.findings:
        sample = finding.sample
        other = finding.other
        caption = f"{sample.label} ({sample.split_name}): {finding.reason}"
        related: list[tuple[str, Callable[[], np.ndarray]]] = (
            [(other.path, partial(_load_image, other))] if other else []
        )
        card = AuditCard(sample.path, caption, partial(_load_image, sample), related)
        sections[_SECTION_TITLES[finding.issue]].append(card)
    return render_audit_page(f"Audit of {audit.dataset}", audit.summary_lines, sections)


def _load_image(sample: Sample) -> np.ndarray:
    split = sample.split
    return split.images[sample.index] if split.images.ndim == 2 else split.get_display_image(sample.index)


def _create_record(finding: Finding) -> dict[str, Any]:
    sample = finding.sample
    record = {"path": sample.path, "issue": finding.issue, "score": round(finding.score, 6)}
    record |= {"split": sample.split_name, "label": sample.label}
    if finding.suggested is not None:
        record["suggested"] = finding.suggested
    if other := finding.other:
        record |= {"other": other.path, "other_split": other.split_name, "other_label": other.label}
    return record | {"reason": finding.reason}
