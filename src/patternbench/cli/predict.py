"""``patternbench predict``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from patternbench.cli.models import open_model_file
from patternbench.core.exceptions import InputError

if TYPE_CHECKING:
    from patternbench.prediction.predictor import Answer, Predictor

_MAX_IMAGES_SHOWN = 60


@click.command()
@click.argument("model")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--format", "output_format", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--top", type=click.IntRange(1), default=1, metavar="K", help="Print the best K classes.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Predict unknown below this confidence."
)
@click.option(
    "--show",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Draw each input beside its preprocessed form.",
)
@click.option(
    "--sort-into",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIRECTORY",
    help="Copy each image into a subdirectory named after its class.",
)
def predict(
    model: str,
    paths: tuple[str, ...],
    output_format: str,
    top: int,
    min_confidence: float,
    show: Path | None,
    sort_into: Path | None,
) -> None:
    """Classify image files or directories. MODEL is an experiment's name or a model file."""
    model_file = open_model_file(model)
    from patternbench.prediction import output, reading
    from patternbench.prediction.inputs import InputPreparer
    from patternbench.prediction.predictor import Predictor

    sources = [source for path in paths for source in _list_sources(path, sort_into)]
    if show and show.exists():
        _require_replaceable(show, sources)
    answers: list[Answer] = []
    with reading.start_reader_pool(len(sources)) as pool:
        prepare = InputPreparer(model_file.input_shape, model_file.metadata)
        samples = (
            reading.prepare_in_processes(prepare, sources, pool)
            if pool
            else reading.prepare_in_threads(prepare, sources)
        )
        predictor = Predictor.load(model_file)  # loads while the pool reads the files
        if predictor.model.calibration is None:
            click.echo("note: this model had no held-out data, so its confidences are not calibrated", err=True)
        for answer in predictor.classify_samples(sources, samples, top, min_confidence):
            if answer.error:
                click.echo(f"error: {answer.error}", err=True)
            else:
                answers.append(answer if len(answers) < _MAX_IMAGES_SHOWN else answer._replace(model_input=None))

    format_answers = {"table": output.format_table, "csv": output.format_csv, "json": output.format_json}[output_format]
    sys.stdout.write(format_answers(answers, min(top, len(predictor.classes))))
    if sort_into:
        _sort_files(predictor, answers, sort_into)
    if show and answers:
        _draw_answers(predictor, answers, show)
    sys.exit(len(answers) < len(sources))


def _list_sources(path: str, sort_into: Path | None) -> list[str]:
    """List the image files of ``path``, without those in ``sort_into`` if that is one of its subdirectories."""
    from patternbench.prediction.inputs import list_input_files

    sources = list(list_input_files(path))
    if not sort_into or not sort_into.resolve().is_relative_to(Path(path).resolve()):
        return sources
    subdirectory = Path(path) / sort_into.resolve().relative_to(Path(path).resolve())
    if subdirectory == Path(path):
        raise InputError(f"--sort-into: expected a directory other than the input {path}, such as a subdirectory")
    included = [source for source in sources if not Path(source).is_relative_to(subdirectory)]
    if skipped_count := len(sources) - len(included):
        click.echo(f"note: skipped {skipped_count:,} files in the output directory {sort_into}", err=True)
    return included


def _sort_files(predictor: Predictor, answers: list[Answer], output_directory: Path) -> None:
    from patternbench.prediction.sorting import FileSorter

    sorter = FileSorter(output_directory, predictor.classes)
    copied_count = sum(sorter.copy_file(Path(str(answer.source)), answer.label) for answer in answers)
    for label in sorted({answer.label for answer in answers if answer.label is not None}):
        if sorter.directory_names[label] != label:
            click.echo(f"note: the directory of class {label!r} is {sorter.directory_names[label]}", err=True)
    click.echo(f"Copied {copied_count:,} of {len(answers):,} files into {output_directory}", err=True)


def _require_replaceable(show: Path, sources: list[str]) -> None:
    """Raise unless ``show`` is empty or an earlier figure: with ``--show *.png``, it is one of the user's images."""
    from patternbench.figures.canvas import is_figure

    if any(Path(source).exists() and show.samefile(source) for source in sources):
        raise InputError(f"--show would overwrite {show}, which is one of the inputs")
    if show.stat().st_size and not is_figure(show):
        raise InputError(f"--show would overwrite {show}. Give a new name, or delete that file")


def _draw_answers(predictor: Predictor, answers: list[Answer], path: Path) -> None:
    import numpy as np

    from patternbench.figures import labels as figure_labels
    from patternbench.figures.canvas import stretch_contrast
    from patternbench.figures.predictions import draw_predictions
    from patternbench.utils.text import escape_unprintable

    shown = answers[:_MAX_IMAGES_SHOWN]
    labels = dict(zip([*predictor.classes, None], figure_labels.get_figure_labels(predictor.classes), strict=True))
    if figure_labels.needs_numeric_labels(predictor.classes):
        legend = {f"{labels[answer.label]} = {escape_unprintable(answer.label)}" for answer in shown if answer.label}
        click.echo(f"Classes in {path}: {', '.join(sorted(legend))}", err=True)
    panels = []
    for number, answer in enumerate(shown, 1):
        image = predictor.input_preparer.open_image(answer.source)
        model_input = answer.model_input
        image.thumbnail((224, 224))
        if model_input is not None:
            model_input = stretch_contrast(predictor.model.preprocess_images(model_input[np.newaxis])[0])
        source = str(answer.source)
        name = source if len(source) <= 18 else "…" + source[-18:]
        if figure_labels.needs_numeric_labels([source[-18:]]):
            name = f"input {number}"
        confidence_text = f" ({answer.confidence:.0%})" if answer.confidence else ""
        panels.append((np.asarray(image), name, model_input, f"→ {labels[answer.label]}{confidence_text}"))
    title_suffix = f": the first {len(shown)} of {len(answers):,}" if len(shown) < len(answers) else ""
    draw_predictions(panels, f"Each input and its preprocessed form{title_suffix}", path)
