"""``patternbench refit``."""

from contextlib import chdir, suppress
from pathlib import Path

import click

from patternbench.core.exceptions import InputError, prefix_option_path, require_choice


@click.command()
@click.argument("experiment")
@click.argument("output_path", metavar="FILE.npz", type=click.Path(dir_okay=False, path_type=Path))
def refit(experiment: str, output_path: Path) -> None:
    """Train an experiment on its training and test data together, for deployment."""
    from patternbench.pipeline import project
    from patternbench.utils.modules import add_project_to_path

    root = project.find_root()
    add_project_to_path(root)
    from patternbench.core.options import build_from_options
    from patternbench.datasets.split import Split
    from patternbench.model.config import ExperimentConfig
    from patternbench.pipeline.revision import Revision
    from patternbench.pipeline.staleness import find_stale_reason
    from patternbench.training.refit import refit_model

    revision = Revision(root)
    require_choice(experiment, revision.params["experiments"], "experiment")
    if output_path.resolve().is_relative_to((root / project.get_model_path(experiment)).parent.resolve()):
        raise InputError(f"{output_path} is among the pipeline's models, which it deletes. Choose another directory")
    _require_replaceable(output_path)
    if reason := find_stale_reason(revision, experiment, "data"):
        raise InputError(f"the data of {experiment} is stale: {reason}. Run 'dvc repro'")

    with chdir(root), prefix_option_path(f"experiments.{experiment}"):  # options name files relative to the root
        config = build_from_options(ExperimentConfig, revision.params["experiments"][experiment])
        train, test = (Split.open(project.get_split_path(config.dataset, name)) for name in ("train", "test"))
        model = refit_model(config, train, test)
    model.save(output_path)
    click.echo(
        f"Wrote {output_path}, trained on {len(train.labels):,} training and {len(test.labels):,} test samples. "
        f"It has no test score; that of {experiment} is the estimate."
    )


def _require_replaceable(path: Path) -> None:
    from patternbench.model.model import ModelFile

    if path.suffix.lower() != ".npz":
        raise InputError(f"got the file name {path}; expected one that ends in .npz")
    with suppress(InputError):
        if not path.exists() or ModelFile(path).header.get("includes_test_data"):
            return
    raise InputError(f"refit would overwrite {path}, which it did not write. Give a new name, or delete that file")
