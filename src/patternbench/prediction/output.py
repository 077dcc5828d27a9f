"""Formatting of answers as a table, CSV or JSON."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from patternbench.prediction.predictor import Answer
from patternbench.utils.text import escape_formula, escape_unprintable


def format_table(answers: Sequence[Answer], top: int) -> str:
    """Format ``answers`` as aligned columns, without ``tabulate``, which is slower than classifying the images."""
    has_reasons = any(answer.reason for answer in answers)
    lines = [("Path", "Label", "Confidence", "Runners-up" if top > 1 else "", "Reason" if has_reasons else "")]
    for answer in answers:
        label = escape_unprintable(answer.label or "(unknown)")
        runners_up = ", ".join(
            [f"{escape_unprintable(runner_up)} {confidence:.1%}" for runner_up, confidence in answer.top[1:]]
        )
        reason = answer.reason or ""
        if candidate := _get_candidate(answer):
            reason += f" (candidate: {escape_unprintable(candidate)})"
        lines.append((escape_unprintable(answer.source), label, f"{answer.confidence:.1%}", runners_up, reason))
    path_width, label_width, runners_up_width = (max(len(line[column]) for line in lines) for column in (0, 1, 3))
    runners_up_width += 2 if runners_up_width else 0
    rows = (
        f"{path:{path_width}}  {label:{label_width}}  {confidence:>10}  "
        f"{runners_up.ljust(runners_up_width)}{reason}".rstrip()
        + "\n"
        for path, label, confidence, runners_up, reason in lines
    )
    return "".join(rows) if answers else ""


def _get_candidate(answer: Answer) -> str | None:
    """Return the class to which the confidence of an unknown ``answer`` refers, or None."""
    return answer.top[0][0] if answer.reason and answer.top else None


def format_csv(answers: Sequence[Answer], top: int) -> str:
    """Format ``answers`` as CSV, with columns for each of the ``top`` classes, then for unknown answers."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    runner_up_columns = [f"{key}_{rank}" for rank in range(2, top + 1) for key in ("label", "confidence")]
    writer.writerow(["path", "label", "confidence", *runner_up_columns, "reason", "candidate"])
    for answer in answers:
        ranking = [(answer.label, answer.confidence), *answer.top[1:]]
        cells = [cell for label, confidence in ranking for cell in (escape_formula(label or ""), round(confidence, 4))]
        cells += [""] * (2 * top - len(cells))
        cells += [answer.reason or "", escape_formula(_get_candidate(answer) or "")]
        writer.writerow([escape_formula(str(answer.source)), *cells])
    return text.getvalue()


def format_json(answers: Sequence[Answer], top: int) -> str:
    """Format ``answers`` as a JSON list, with ``runners_up`` if ``top`` is above 1, and ``reason`` if unknown."""

    def make_entry(label: str | None, confidence: float) -> dict[str, Any]:
        return {"label": label, "confidence": round(confidence, 4)}

    rows = []
    for answer in answers:
        row = {"path": answer.source, **make_entry(answer.label, answer.confidence)}
        if top > 1:
            row["runners_up"] = [make_entry(*runner_up) for runner_up in answer.top[1:]]
        if answer.reason:
            row |= {"reason": answer.reason, "candidate": _get_candidate(answer)}
        rows.append(json.dumps(row))
    return "[" + ",\n ".join(rows) + "]\n"
