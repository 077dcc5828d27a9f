"""``results/README.md``: the leaderboards, then each experiment's figures."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from patternbench.evaluation.record import EvaluationRecord
from patternbench.figures.labels import needs_numeric_labels
from patternbench.pipeline import project
from patternbench.report import leaderboard
from patternbench.report.results import Results
from patternbench.report.tables import format_code_span, format_markdown_table, format_metric_name, format_percent


def render_results_page(results: Results) -> str:
    """Render ``results`` as Markdown, with image links relative to the results directory."""
    return "\n\n".join(_iter_page_blocks(results)) + "\n"


def _iter_page_blocks(results: Results) -> Iterator[str]:
    yield "# Results"
    yield (
        "Written by `dvc repro`. Validation scores are computed on held-out training data. "
        "The interval accounts for the size of the test set, not for the randomness of training."
    )
    if results.outdated:
        yield f"**Not run with the current params:** {', '.join(map(format_code_span, results.outdated))}"

    datasets = {name: summary for name, summary in results.summaries.items() if results.rank_experiments(name)}
    for dataset, summary in datasets.items():
        yield f"## {format_code_span(dataset)}"
        yield f"{summary.description}. {leaderboard.format_caption(results, dataset)}"
        yield format_markdown_table(*leaderboard.build_ranking_table(results, dataset, format_code_span))
        yield from leaderboard.iter_operating_point_blocks(results, dataset, format_code_span, format_markdown_table)
        if results.is_ingested(dataset) or needs_numeric_labels(summary.class_names):
            yield "Recall by class on the test images:"
            yield format_markdown_table(*leaderboard.build_recall_table(results, dataset, format_code_span))
        if summary.notes:
            yield "\n".join(f"- {format_code_span(note)}" for note in summary.notes)
        yield _format_image_link(project.get_summary_path(dataset).with_name("sheet.png"), "Training samples")

    for study in results.params.get("robustness") or {}:
        yield f"## Robustness: {format_code_span(study)}"
        yield "Each method is trained on unperturbed shapes and tested under one perturbation at a time."
        yield _format_image_link(
            project.get_robustness_path(study).with_suffix(".png"), "Accuracy under each perturbation"
        )

    yield "## Experiments"
    for dataset in datasets:
        for name, record in results.rank_experiments(dataset).items():
            yield from _iter_experiment_blocks(name, record)


def _iter_experiment_blocks(name: str, record: EvaluationRecord) -> Iterator[str]:
    yield f"### {format_code_span(name)}"
    classifier = format_code_span(record.recipe["classifier"])
    yield f"{classifier}, test {format_metric_name(record.metric)} {format_percent(record.test_score)}."
    if "rejected" in record.scores:
        yield (
            f"It rejects {record.scores['rejected']} of {record.scores['n_test']} test images "
            "as blank or unlike the training data. A rejected image is unknown, and counts as an error."
        )
    if point := record.operating_point:
        yield (
            f"It flags an image if the probability of a class other than {format_code_span(point.negative_class)} "
            f"is at least {point.threshold:.3g}."
        )
    if "calibration_error" in record.scores:
        yield f"Calibration error {format_percent(record.scores['calibration_error'])}. With `--min-confidence`:"
        counts = record.thresholds.values()
        coverages = [format_percent(accepted / record.scores["n_test"]) for accepted, _ in counts]
        error_rates = [format_percent(errors / accepted if accepted else None) for accepted, errors in counts]
        yield format_markdown_table(
            ["Threshold", *record.thresholds], [["Coverage", *coverages], ["Error rate", *error_rates]]
        )
    if figure_paths := sorted(project.get_figures_directory(name).glob("*.png")):
        yield "\n".join(_format_image_link(path, path.stem.replace("_", " ")) for path in figure_paths)


def _format_image_link(path: Path, alt_text: str) -> str:
    return f"![{alt_text}]({quote(path.relative_to(project.RESULTS).as_posix())})"
