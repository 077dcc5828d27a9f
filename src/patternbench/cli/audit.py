"""``patternbench audit``."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("dataset")
@click.option("--format", "output_format", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Also write a page with the images."
)
@click.option(
    "--experiment",
    metavar="NAME",
    help="Cross-validate this experiment. By default, the best one with the classifier bayes or min_distance.",
)
@click.option(
    "--labels",
    "label_count",
    type=click.IntRange(0),
    metavar="N",
    help="List the N least probable labels. By default, those for which another class is far more probable.",
)
def audit(dataset: str, output_format: str, html: Path | None, experiment: str | None, label_count: int | None) -> None:
    """List a data set's likely wrong labels, duplicates and outliers."""
    from patternbench.inspection import audit_output
    from patternbench.inspection.audit import audit_dataset
    from patternbench.inspection.output import require_replaceable_page, write_page
    from patternbench.pipeline.project import find_root
    from patternbench.utils.text import escape_unprintable

    if html:
        require_replaceable_page(html)
    result = audit_dataset(find_root(), dataset, experiment, label_count)
    formatters = {"table": audit_output.format_table, "csv": audit_output.format_csv, "json": audit_output.format_json}
    sys.stdout.write(formatters[output_format](result))
    sys.stdout.flush()
    for line in result.summary_lines:
        click.echo(escape_unprintable(line), err=True)
    if html:
        write_page(html, audit_output.format_page(result))
