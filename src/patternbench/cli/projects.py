"""Commands that create, extend and run a project."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--metric",
            type=click.Choice(["accuracy", "balanced_accuracy", "macro_f1"]),
            help="The metric that ranks experiments.",
        ),
        click.option("--shape", metavar="HxW[x3]", help="The shape of flattened images, unless square and greyscale."),
        click.option("--size", type=int, help="The longer side of the stored images, in pixels."),
        click.option("--test-size", type=float, help="The test fraction, if the data has no split.  [default: 0.25]"),
        click.option("--on-error", type=click.Choice(["stop", "skip"]), help="For unreadable images.  [default: stop]"),
        click.option(
            "--intensity-range", nargs=2, type=float, metavar="BLACK WHITE", help="For sources that are not 8-bit."
        ),
        click.option(
            "--group", help="Keeps related images in one split: 'subfolder', a column or a file-name pattern."
        ),
        click.option("--class-map", multiple=True, metavar="OLD=NEW", help="Rename or merge classes. Repeatable."),
        click.option("--label-pattern", metavar="REGEX", help="Its group 1 in a file's stem is the label."),
        click.option("--label-column", help="A column's header, or its number from 1; 'none' for class directories."),
        click.option("--labels", metavar="FILE", help="The table or IDX file of labels, if there are several."),
        click.option("--exclude", multiple=True, metavar="PATTERN", help="Skip files that match. Repeatable."),
        click.option("--include", multiple=True, metavar="PATTERN", help="Use only images that match. Repeatable."),
        click.option("--set", multiple=True, metavar="KEY=VALUE", help="Any setting, with a YAML value. Repeatable."),
    ):
        command = option(command)
    return command


def parse_data_options(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    from patternbench.pipeline.project import parse_yaml

    settings = {name: value for name, value in options.items() if value not in (None, ())}
    settings = {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}
    if "class_map" in settings:
        pairs = _split_assignments(settings["class_map"], "--class-map")
        settings["class_map"] = {old: new or None for old, new in pairs}
    if "shape" in settings:
        settings["shape"] = [int(side) if side.isdecimal() else side for side in settings["shape"].lower().split("x")]
    for name in ("label_column", "group"):
        if settings.get(name, "").isdecimal():
            settings[name] = int(settings[name])
    for key, value in _split_assignments(settings.pop("set", []), "--set"):
        settings[key] = parse_yaml(f"value: {value}".encode(), f"--set {key}")["value"]
    return {"path": str(path), **settings}


def _split_assignments(values: list[str], option: str) -> list[tuple[str, str]]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"got {value!r}; expected two values joined by '='", param_hint=option)
    return [(key, value) for key, _, value in (item.partition("=") for item in values)]


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="Labelled images.  [default: the embedded data sets]",
)
@click.option("--name", help="The data set's name.  [default: from its path]")
@add_data_options
def init(directory: Path, data: Path | None, name: str | None, **options: Any) -> None:
    """Create a git and DVC project with starter experiments."""
    from patternbench.scaffold import projects

    if data is None and (name or any(value not in (None, ()) for value in options.values())):
        raise click.UsageError("--name and the data options require --data")
    settings = parse_data_options(data, options) if data else None
    projects.create_project(directory, name, settings, click.echo)
    click.echo(f"Created a project in {directory.resolve()}. Run 'dvc repro' there, and commit what it writes.")


@click.command()
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@add_data_options
def add(name: str, path: Path, **options: Any) -> None:
    """Add a data set and its starter experiments to this project."""
    from patternbench.pipeline.project import find_root
    from patternbench.scaffold import projects

    projects.add_dataset(find_root(), name, parse_data_options(path, options), click.echo)
    click.echo(f"Added {name} to params.yaml. Run 'dvc repro'.")


@click.command()
def upgrade() -> None:
    """Pin the installed patternbench in this project."""
    from patternbench.pipeline.project import find_root
    from patternbench.scaffold.upgrade import upgrade_project

    changed_paths = upgrade_project(find_root(), click.echo)
    click.echo(
        f"Updated {len(changed_paths)} files. See 'git diff', then run 'dvc repro'." if changed_paths else "Up to date."
    )


@click.command()
@click.argument("targets", metavar="[STAGE]...", nargs=-1)
@click.option("-s", "--single-item", is_flag=True, help="Run only these stages, without their upstream stages.")
@click.option("-f", "--force", is_flag=True, help="Run them even if nothing has changed.")
@click.option("--allow-missing", is_flag=True, help="Skip stages whose only change is missing data.")
def repro(targets: tuple[str, ...], **flags: bool) -> None:
    """Do what 'dvc repro' does, in less time. An experiment's name selects its last stage."""
    from patternbench.pipeline import project, runner

    root = project.find_root()
    experiments = project.read_params(root)["experiments"]
    stages = [f"draw@{target}" if target in experiments else target for target in targets]
    if not runner.run_pipeline(root, stages, **flags):
        click.echo("Everything is up to date.")


@click.command()
def offline() -> None:
    """Run the experiments that need no download."""
    from patternbench.pipeline import runner
    from patternbench.pipeline.project import find_root

    _print_leaderboard(runner.run_offline_pipeline(find_root()))


@click.command()
@click.argument("datasets", metavar="[DATASET]...", nargs=-1)
def leaderboard(datasets: tuple[str, ...]) -> None:
    """Print the ranking of each data set's experiments."""
    from patternbench.pipeline.project import find_root
    from patternbench.pipeline.revision import Revision
    from patternbench.pipeline.staleness import find_stale_reason

    revision = Revision(find_root())
    _print_leaderboard(list(datasets) or None)
    names_by_reason = defaultdict(list)
    for name, block in revision.params["experiments"].items():
        if (not datasets or block["dataset"] in datasets) and (reason := find_stale_reason(revision, name)):
            names_by_reason[reason].append(name)
    for reason, names in names_by_reason.items():
        click.echo(f"STALE: {', '.join(names)} ({reason}). Run 'dvc repro'.")


def _print_leaderboard(datasets: list[str] | None) -> None:
    from patternbench.core.exceptions import require_choice
    from patternbench.pipeline import project
    from patternbench.report.leaderboard import format_leaderboards
    from patternbench.report.results import Results

    results = Results.read(project.find_root())
    for name in datasets or ():
        require_choice(name, project.get_datasets(results.params), "data set")
    click.echo(format_leaderboards(results, datasets))
