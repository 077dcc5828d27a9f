"""``patternbench tune``."""

import importlib.util
import json
from collections import Counter
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import click

from patternbench.core.exceptions import InputError

if TYPE_CHECKING:
    from patternbench.tuning.search import Search, WorkerPool


@click.command()
@click.argument("experiment")
@click.option("--trials", type=click.IntRange(1), default=30, help="Total trial count, including resumed trials.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Time limit of the search.")
@click.option("--apply", is_flag=True, help="Write the best options into params.yaml.")
@click.option("--workers", type=click.IntRange(1), help="Maximum local process count.  [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster.")
def tune(
    experiment: str,
    trials: int,
    timeout: float | None,
    apply: bool,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Search for better options, validating on the training split only."""
    if not all(map(importlib.util.find_spec, ["optuna", "distributed"] if scheduler else ["optuna"])):
        install = 'pip install "patternbench[tune]", or in a checkout: pip install -e ".[tune]"'
        raise InputError(f"tuning needs Optuna and Dask. Run: {install}")
    from patternbench.pipeline import project
    from patternbench.pipeline.requirements import require_pinned_package
    from patternbench.utils import progress
    from patternbench.utils.modules import add_project_to_path

    root = project.find_root()
    require_pinned_package(root)
    add_project_to_path(root)
    from patternbench.tuning import experiments

    with experiments.open_search(root, experiment) as search:
        if search.results:
            click.echo(f"Resuming after {len(search.results)} finished trials.")
        remaining_count = trials - len(search.results)
        if remaining_count > 0 or search.baseline is None:
            with _open_worker_pool(search, scheduler, workers, remaining_count) as pool:
                results = search.run_trials(pool, trials, timeout)
                for _ in progress.track_progress(results, "tuning", remaining_count, "trial"):
                    pass
        _print_summary(search)
        _plot_trials(search, experiment)
        best_values = search.get_best_result().values
        if not best_values:
            click.echo("No trial scored higher than the current options.")
        elif apply:
            experiments.apply_options(root, experiment, best_values, vars(search.config))
            click.echo("Wrote the best options into params.yaml. Run 'dvc repro'.")
        else:
            click.echo("Run this again with --apply to write them into params.yaml.")


def _open_worker_pool(
    search: Search, scheduler: str | None, requested_count: int | None, remaining_trial_count: int
) -> AbstractContextManager[WorkerPool]:
    if scheduler:
        from patternbench.tuning import cluster

        return cluster.connect_cluster_pool(search.evaluator, search.config.classifier, scheduler)
    from patternbench.tuning import local
    from patternbench.tuning.worker_count import choose_worker_count

    worker_count = choose_worker_count(search, remaining_trial_count, requested_count)
    return local.start_local_pool(search.evaluator, worker_count)


def _print_summary(search: Search) -> None:
    from patternbench.report.tables import format_metric_name, format_percent, format_text_table

    assert search.baseline is not None
    compared = [search.baseline, search.get_best_result()]
    columns = [search.get_option_values(result) for result in compared]
    rows = [[name, *(json.dumps(values[name]) for values in columns)] for name in search.space]
    metric = format_metric_name(search.evaluator.data.metadata.metric)
    rows.append([f"validation {metric}", *(format_percent(result.score) for result in compared)])
    click.echo(format_text_table(["Option", "Current", "Best"], rows))

    state_counts = Counter(result.state for result in search.results)
    summary = ", ".join(f"{count} {state}" for state, count in state_counts.items())
    click.echo(f"\n{len(search.results)} trials: {summary}.")
    if errors := [result.error for result in search.results if result.error]:
        click.echo(f"The last failure: {errors[-1]}")


def _plot_trials(search: Search, experiment: str) -> None:
    from patternbench.figures.labels import escape_missing_glyphs
    from patternbench.figures.tuning import draw_search
    from patternbench.training.search_space import Range

    results = search.list_complete_results()
    numeric_options = {
        name: ([search.get_option_values(result)[name] for result in results], domain.log)
        for name, domain in search.space.items()
        if isinstance(domain, Range)
    }
    scores = [result.score or 0 for result in results]
    title = f"Tuning {escape_missing_glyphs(experiment)}"
    path = search.journal_path.with_suffix(".png")
    draw_search(title, scores, numeric_options, results[0] is search.baseline, path)
    click.echo(f"Plot: {path}")
