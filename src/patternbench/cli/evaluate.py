"""``patternbench evaluate``."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patternbench.cli.models import open_model_file
from patternbench.cli.projects import add_data_options, parse_data_options
from patternbench.core.exceptions import InputError

if TYPE_CHECKING:
    from patternbench.inspection.samples import NamedSplit
    from patternbench.model.model import Model, Predictions


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.argument("path", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--format", "output_format", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write a page of the mistakes."
)
@add_data_options
def evaluate(model_name: str, path: Path | None, output_format: str, html: Path | None, **options: Any) -> None:
    """Score a model on its test split, or on the labelled data at PATH.

    MODEL is an experiment's name or a model file.
    """
    from patternbench.inspection.output import require_replaceable_page, write_page

    if path is None and any(value not in (None, ()) for value in options.values()):
        raise click.UsageError("the data options require PATH")
    if html:
        require_replaceable_page(html)
    model = open_model_file(model_name).load_model()
    from patternbench.evaluation.evaluate import evaluate_model
    from patternbench.inspection import evaluation_text
    from patternbench.inspection.leakage import open_training_split
    from patternbench.pipeline.project import find_enclosing_root
    from patternbench.utils.text import escape_unprintable

    root = find_enclosing_root()
    notes: list[str] = []
    if path is None:
        samples, predictions = _classify_test_split(model, root)
    else:
        samples, predictions, notes = _classify_path(model, root, parse_data_options(path, options))
    training = open_training_split(root, model)
    notes += evaluation_text.list_warnings(model, samples, training)
    for note in notes:
        click.echo(escape_unprintable(note), err=True)

    title = f"{model_name} on {path or f'the test split of {model.config.dataset}'}"
    summary = evaluation_text.format_summary(model, samples, predictions)
    if output_format == "json":
        click.echo(json.dumps(evaluate_model(model, samples.split, predictions)["scores"], indent=1))
    elif output_format == "csv":
        sys.stdout.write(evaluation_text.format_csv(samples, predictions))
    else:
        sections = [
            "\n".join(map(escape_unprintable, [title, *summary])),
            evaluation_text.format_recall_table(samples, predictions),
            evaluation_text.format_mistakes(samples, predictions),
        ]
        click.echo("\n\n".join(filter(None, sections)))
    if html:
        from patternbench.inspection.evaluation_page import render_evaluation_page

        write_page(html, render_evaluation_page(title, model, samples, predictions, training, [*summary, *notes]))
        click.echo(f"Wrote {html}", err=True)


evaluate.params = [parameter for parameter in evaluate.params if parameter.name not in ("size", "test_size")]


def _classify_test_split(model: Model, root: Path | None) -> tuple[NamedSplit, Predictions]:
    from patternbench.inspection.classification import classify_split
    from patternbench.inspection.samples import open_named_split

    if model.includes_test_data:
        raise InputError("this model is from 'refit', so it was trained on its test split. Give the PATH of new data")
    if root is None:
        raise InputError(f"PATH is required outside a project: the test split of {model.config.dataset} is in one")
    return classify_split(model, open_named_split(root, model.config.dataset, "test"))


def _classify_path(
    model: Model, root: Path | None, options: dict[str, Any]
) -> tuple[NamedSplit, Predictions, list[str]]:
    """Return the samples that ``options`` describe, their predictions, and notes on how they were read."""
    from patternbench.inspection.classification import classify_manifest
    from patternbench.inspection.labelled_data import read_labelled_data
    from patternbench.pipeline import project

    inherited: dict[str, Any] = {}
    datasets = project.get_datasets(project.read_params(root)) if root else {}
    stage, settings = datasets.get(model.config.dataset, (None, None))
    if root and stage == "ingest" and settings:
        inherited = settings | {"path": str((root / settings["path"]).resolve())}
    manifest = read_labelled_data(options, inherited, model.metadata.classes)
    metadata = replace(
        model.metadata, **{key: options[key] for key in ("metric", "intensity_range") if options.get(key)}
    )
    on_error = (inherited | options).get("on_error", "stop")
    samples, predictions = classify_manifest(model, manifest, metadata, on_error)
    notes = dict.fromkeys([*manifest.format_skipped_files(), *manifest.notes])
    return samples, predictions, [f"note: {note}" for note in notes]
