"""The tables of one data set: the ranking of its experiments, and their recall by class."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

import numpy as np

from patternbench.figures.labels import get_figure_labels, needs_numeric_labels
from patternbench.report import operating_point
from patternbench.report.results import Results
from patternbench.report.tables import Quote, Table, format_metric_name, format_percent, format_text_table
from patternbench.training import scoring
from patternbench.utils.text import escape_unprintable

_MAX_PRINTED_CLASSES = 15


def format_caption(results: Results, dataset: str) -> str:
    """Return a sentence that names the score by which the experiments of ``dataset`` are ranked."""
    best_record = next(iter(results.rank_experiments(dataset).values()))
    return f"Ranked by validation {format_metric_name(best_record.metric)}."


def build_ranking_table(results: Results, dataset: str, quote: Quote) -> Table:
    """Return a row for each experiment of ``dataset`` in rank order, and one for the majority-class baseline."""
    rows = []
    for name, record in results.rank_experiments(dataset).items():
        errors = f"{record.scores['errors']} of {record.scores['n_test']}"
        if record.scores["unknown"]:
            errors += f" ({record.scores['unknown']} unknown)"
        scores = map(format_percent, (record.validation_score, record.test_score))
        interval = " to ".join(map(format_percent, record.interval))
        rows.append([quote(name), *scores, interval, errors])

    summary = results.summaries[dataset]
    actual = np.array(summary.parse_test_labels())
    majority_class = np.argmax([class_count.train for class_count in summary.classes])
    predicted = np.full(len(actual), majority_class)
    baseline_score = scoring.score_predictions(record.metric, actual, predicted)
    errors = f"{np.count_nonzero(actual != predicted)} of {len(actual)}"
    rows.append(["baseline: the majority class", "-", format_percent(baseline_score), "-", errors])
    return ["Experiment", "Validation", "Test", "95% interval", "Errors"], rows


def iter_operating_point_blocks(
    results: Results, dataset: str, quote: Quote, format_table: Callable[..., str]
) -> Iterator[str]:
    """Yield the caption, the table and the warnings of the operating points of ``dataset``, if it has any."""
    records = results.rank_experiments(dataset)
    headers, rows = operating_point.build_rate_table(records, quote)
    if rows:
        yield operating_point.CAPTION
        yield format_table(headers, rows)
    for name, record in records.items():
        if warnings := [f"- {quote(name)}: {warning}" for warning in operating_point.iter_warnings(record, quote)]:
            yield "\n".join(warnings)


def build_recall_table(results: Results, dataset: str, quote: Quote, max_classes: int | None = None) -> Table:
    """Return the test recall of each class (rows) in each experiment (columns) of ``dataset``.

    ``max_classes`` limits the rows to the classes with the lowest recall in the top-ranked experiment.
    """
    summary = results.summaries[dataset]
    records = results.rank_experiments(dataset)
    actual = summary.parse_test_labels()
    error_counts = [Counter(actual[index] for index in record.mistakes) for record in records.values()]
    labels_by_recall = sorted(
        range(len(summary.classes)), key=lambda label: -error_counts[0][label] / max(summary.classes[label].test, 1)
    )
    figure_labels = get_figure_labels(summary.class_names)
    has_numeric_labels = needs_numeric_labels(summary.class_names)

    rows = []
    for label in sorted(labels_by_recall[:max_classes]):
        class_count = summary.classes[label]
        name = quote(class_count.name)
        if has_numeric_labels:
            name = f"{quote(figure_labels[label])} {name}"
        recalls = [_format_recall(class_count.test - counts[label], class_count.test) for counts in error_counts]
        rows.append([name, str(class_count.train), *recalls])
    return ["Class", "Training", *(quote(name.removeprefix(f"{dataset}_")) for name in records)], rows


def _format_recall(correct_count: int, test_count: int) -> str:
    return f"{correct_count / test_count:.0%} ({correct_count}/{test_count})" if test_count else "-"


def format_leaderboards(results: Results, datasets: Collection[str] | None = None) -> str:
    """Format the leaderboards of ``datasets`` (all if None) for a terminal, and list the outdated experiments."""
    blocks = []
    for dataset, summary in results.summaries.items():
        if not results.rank_experiments(dataset) or (datasets is not None and dataset not in datasets):
            continue
        blocks.append(f"{dataset}: {summary.description}. {format_caption(results, dataset)}")
        blocks.append(format_text_table(*build_ranking_table(results, dataset, escape_unprintable)))
        blocks += iter_operating_point_blocks(results, dataset, escape_unprintable, format_text_table)
        if results.is_ingested(dataset):
            caption = "Recall by class on the test images"
            if len(summary.classes) > _MAX_PRINTED_CLASSES:
                caption += f" (the {_MAX_PRINTED_CLASSES} lowest of the top-ranked experiment)"
            recall_table = build_recall_table(results, dataset, escape_unprintable, _MAX_PRINTED_CLASSES)
            blocks += [f"{caption}:", format_text_table(*recall_table)]

    experiments = results.params.get("experiments") or {}
    outdated = [name for name in results.outdated if datasets is None or experiments[name].get("dataset") in datasets]
    if outdated:
        blocks.append(f"Not run with the current params: {', '.join(outdated)}")
    return "\n" + "\n\n".join(blocks) + "\n"
