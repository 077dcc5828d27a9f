"""Formatting of an evaluation as warnings, a summary, tables and CSV."""

import csv
import io
from collections import Counter
from typing import get_args

import numpy as np
from tabulate import tabulate

from patternbench.core import arrays
from patternbench.core.estimator import UNKNOWN
from patternbench.core.options import Metric
from patternbench.datasets.ingest.manifest import format_truncated_list
from patternbench.evaluation.error_rates import compute_error_rates
from patternbench.evaluation.intervals import compute_interval
from patternbench.inspection.leakage import find_training_samples
from patternbench.inspection.samples import NamedSplit
from patternbench.model.model import Model, Predictions
from patternbench.training.scoring import score_predictions
from patternbench.utils.text import escape_formula, escape_unprintable

_SCORE_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "miss_rate": "Miss rate",
    "false_alarm_rate": "False-alarm rate",
}
_MAX_LISTED_MISTAKES = 10


def list_warnings(model: Model, samples: NamedSplit, training: NamedSplit | None) -> list[str]:
    """Describe the classes of ``samples`` that the model lacks, and the samples that are in ``training``."""
    split = samples.split
    warnings = []
    new_labels = split.labels[split.labels >= len(model.metadata.classes)]
    if len(new_labels):
        names = format_truncated_list(repr(split.metadata.classes[label]) for label in np.unique(new_labels))
        warnings.append(
            f"warning: {len(new_labels):,} of {len(split.labels):,} images count as errors, because the model lacks "
            f"their classes ({names}). '--class-map OLD=NEW' renames a class, and '--class-map OLD=' drops it"
        )
    if training is None:
        warnings.append("note: the model's training split is not available, so overlap with it was not checked")
    elif len(indices := np.flatnonzero(find_training_samples(split, training.split))):
        names = format_truncated_list(samples.paths[index] for index in indices)
        warnings.append(
            f"warning: the model was trained on {len(indices):,} of {len(split.labels):,} images, "
            f"which inflates its scores: {names}"
        )
    return warnings


def format_summary(model: Model, samples: NamedSplit, predictions: Predictions) -> list[str]:
    """Return lines with the counts, and each metric and any operating point's rates with their 95% intervals."""
    split = samples.split
    predicted = predictions.labels
    lines = [f"Images: {len(predicted):,}. Errors: {np.count_nonzero(predicted != split.labels):,}"]
    reasons = Counter(predictions.unknown_reasons[predicted == UNKNOWN].tolist())
    if reasons:
        details = format_truncated_list(f"{reason}: {count:,}" for reason, count in reasons.most_common())
        lines.append(f"Unknown, counted as errors: {reasons.total():,} ({details})")
    for metric in sorted(get_args(Metric), key=lambda metric: metric != split.metadata.metric):
        score = score_predictions(metric, split.labels, predicted)
        lines.append(_format_score(metric, score, compute_interval(metric, split.labels, predicted, split.groups)))
    if model.operating_point:
        negative_label = model.metadata.classes.index(model.operating_point.negative_class)
        for name, rate in compute_error_rates(split.labels, predicted, negative_label, split.groups).items():
            lines.append(f"{_format_score(name, rate.value, rate.interval)}, {rate.errors:,} of {rate.samples:,}")
    return lines


def _format_score(name: str, score: float, interval: tuple[float, float]) -> str:
    return f"{_SCORE_TITLES[name]}: {score:.2%} (95% interval {interval[0]:.2%} to {interval[1]:.2%})"


def format_recall_table(samples: NamedSplit, predictions: Predictions) -> str:
    """Return the recall and its 95% interval for each class that has samples."""
    split = samples.split
    predicted = predictions.labels
    rows = []
    for indices in filter(len, arrays.by_class(split.labels)):
        actual = split.labels[indices]
        groups = None if split.groups is None else split.groups[indices]
        lower, upper = compute_interval("accuracy", actual, predicted[indices], groups)
        recall = np.mean(actual == predicted[indices])
        name = escape_unprintable(split.metadata.classes[actual[0]])
        rows.append([name, f"{len(indices):,}", f"{recall:.1%}", f"{lower:.1%} to {upper:.1%}"])
    headers = ["Class", "Images", "Recall", "95% interval"]
    return tabulate(rows, headers, disable_numparse=True, colalign=["left", "right", "right", "right"])


def format_mistakes(samples: NamedSplit, predictions: Predictions) -> str:
    """Return a table of the most confident mistakes, with unknown samples last. It is empty without mistakes."""
    names = [*samples.split.metadata.classes, "(unknown)"]  # UNKNOWN is index -1
    actual = samples.split.labels
    predicted = predictions.labels
    confidences = predictions.confidences
    order = np.lexsort([-confidences, predicted == UNKNOWN])
    mistakes = order[(predicted != actual)[order]]
    rows = []
    for index in mistakes[:_MAX_LISTED_MISTAKES]:
        cells = [samples.paths[index], names[actual[index]], names[predicted[index]], f"{confidences[index]:.1%}"]
        rows.append(list(map(escape_unprintable, cells)))
    if not rows:
        return ""
    headers = ["Most confident mistakes", "Label", "Predicted", "Confidence"]
    table = tabulate(rows, headers, disable_numparse=True, colalign=["left", "left", "left", "right"])
    omitted_count = len(mistakes) - len(rows)
    return f"{table}\nand {omitted_count:,} more. '--format csv' lists every image" if omitted_count else table


def format_csv(samples: NamedSplit, predictions: Predictions) -> str:
    """Return one row for each sample. ``predicted`` is empty for an unknown one."""
    names = [*map(escape_formula, samples.split.metadata.classes), ""]  # UNKNOWN is index -1
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["path", "label", "predicted", "confidence"])
    columns = (samples.paths, samples.split.labels, predictions.labels, predictions.confidences.tolist())
    for path, label, predicted, confidence in zip(*columns, strict=True):
        writer.writerow([escape_formula(path), names[label], names[predicted], round(confidence, 4)])
    return text.getvalue()
