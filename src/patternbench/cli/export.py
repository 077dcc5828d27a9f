"""``patternbench export``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from patternbench.cli.models import open_model_file
from patternbench.core.exceptions import InputError

if TYPE_CHECKING:
    from patternbench.datasets.split import Split
    from patternbench.model.model import Model


@click.command()
@click.argument("model_name", metavar="MODEL")
@click.argument("path", metavar="FILE.onnx", type=click.Path(dir_okay=False, path_type=Path))
def export(model_name: str, path: Path) -> None:
    """Write a model as one ONNX graph. MODEL is an experiment's name or a model file."""
    from patternbench.model.export import assembly, verification
    from patternbench.pipeline.project import find_enclosing_root
    from patternbench.utils.fs import write_bytes

    _require_replaceable(path)
    model = open_model_file(model_name).load_model()
    root = find_enclosing_root()
    if unsupported := assembly.list_unsupported_estimators(model.config):
        raise InputError(
            f"cannot export {model_name}: ONNX export does not support {' or '.join(unsupported)}. "
            + _suggest_experiment(root, model.config.dataset)
        )
    onnx_model = assembly.build_onnx_model(model)
    test_split = _open_test_split(root, model)
    agreement = verification.verify_export(onnx_model, model, verification.select_samples(model, test_split))
    content = onnx_model.SerializeToString()
    write_bytes(path, content)

    click.echo(f"Wrote {path} ({len(content) / 1e6:.2f} MB).")
    click.echo(
        f"It gives the model's label on {agreement.equal_label_count} of {agreement.sample_count} "
        f"{'generated' if test_split is None else 'test'} samples; "
        f"probabilities differ by at most {agreement.max_probability_error:.1g}."
    )
    for note in _iter_notes(model):
        click.echo(f"note: {note}", err=True)


def _require_replaceable(path: Path) -> None:
    """Raise unless ``path`` is absent, empty or an earlier export. Another ONNX file may be a model's backbone."""
    import onnx
    from google.protobuf.message import DecodeError

    from patternbench.model.export.assembly import PRODUCER_NAME

    if path.suffix.lower() != ".onnx":
        raise InputError(f"FILE.onnx: expected a name that ends in .onnx, got {path}")
    if not path.exists():
        return
    try:
        is_replaceable = path.is_file() and (
            not path.stat().st_size or onnx.load_from_string(path.read_bytes()).producer_name == PRODUCER_NAME
        )
    except DecodeError:
        is_replaceable = False
    if not is_replaceable:
        raise InputError(f"{path} exists and is not an earlier export. Give a new name, or delete that file")


def _suggest_experiment(root: Path | None, dataset: str) -> str:
    from patternbench.model.config import ExperimentConfig
    from patternbench.model.export.assembly import list_unsupported_estimators
    from patternbench.report.results import Results

    records = Results.read(root).rank_experiments(dataset) if root else {}
    for name, record in records.items():
        if not list_unsupported_estimators(ExperimentConfig(**record.recipe)):
            return f"The best exportable experiment of {dataset}, by validation score, is {name}"
    return "The classifiers network, bayes, min_distance and perceptron can be exported; docs/shipping.md has the steps"


def _open_test_split(root: Path | None, model: Model) -> Split | None:
    """Return the test split of the model's data set, or None unless the project has one that fits ``model``."""
    from patternbench.datasets.split import Split
    from patternbench.pipeline.project import get_split_path

    if root is None or not (path := root / get_split_path(model.config.dataset, "test")).is_file():
        return None
    split = Split.open(path)
    if split.metadata.classes != model.metadata.classes or len(split.images.shape[1:]) != len(model.input_shape):
        return None
    return split if split.with_image_shape(model.input_shape).images.shape[1:] == model.input_shape else None


def _iter_notes(model: Model) -> Iterator[str]:
    """Yield what the caller of the graph must do or know."""
    if model.metadata.handwriting:
        height, width = model.input_shape[:2]
        yield (
            "the handwriting clean-up stays outside the graph: pass one bright character on black, "
            f"centred as in the {height}x{width} training images"
        )
    if bounds := model.metadata.intensity_range:
        yield (
            "the intensity range stays outside the graph: for images that are not 8-bit, "
            f"map {bounds[0]:g}..{bounds[1]:g} to 0..255 first"
        )
    if model.calibration is None:
        yield "this model had no held-out data, so its probabilities are not calibrated"
    if model.operating_point or model.novelty_detector:
        yield "read the output 'label' (-1 for unknown): the largest probability ignores the model's decision rules"
