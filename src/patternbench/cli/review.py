"""Commands that read results from git."""

import sys
from pathlib import Path

import click

_FILE_PATH = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@click.option("--format", "output_format", type=click.Choice(["table", "markdown", "json"]), default="table")
@click.option(
    "--experiments",
    nargs=2,
    metavar="A B",
    help="Compare two experiments instead, at BASE or in the working tree.",
)
@click.option(
    "--main", "main_branch", metavar="BRANCH", help="The target branch of the merge.  [default: main or master]"
)
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit 1 on a significant regression, stale results, or a change that cannot be compared.",
)
@click.option("--html", type=_FILE_PATH, help="Also write a page with the fixed and broken images.")
@click.option(
    "--comment",
    type=click.IntRange(1),
    metavar="NUMBER",
    help="Also create or update a comment on this pull request, with gh.",
)
def compare(
    base: str | None,
    head: str | None,
    output_format: str,
    experiments: tuple[str, str] | None,
    main_branch: str | None,
    fail_on_regression: bool,
    html: Path | None,
    comment: int | None,
) -> None:
    """Show which results changed, and test the differences for significance.

    BASE and HEAD are git revisions or 'dvc exp' names. By default they are the merge base with the
    main branch, and the working tree.
    """
    from patternbench.pipeline.project import find_root
    from patternbench.review import comparison, render
    from patternbench.utils.fs import write_text

    root = find_root()
    if experiments and head:
        raise click.UsageError(f"--experiments takes at most one revision, got {base!r} and {head!r}")
    if experiments:
        result = comparison.compare_experiments(root, base, *experiments)
    else:
        result = comparison.compare_revisions(root, base, head, main_branch)
    renderers = {"table": render.render_text, "markdown": render.render_markdown, "json": render.render_json}
    click.echo(renderers[output_format](result))
    if html:
        from patternbench.review.page import render_html

        write_text(html, render_html(result))
    if comment:
        from patternbench.review.comment import post_comment

        post_comment(root, comment, render.render_markdown(result))
    if fail_on_regression and result.has_failure:
        sys.exit(1)


@click.command()
@click.argument("experiment", required=False)
@click.option("--format", "output_format", type=click.Choice(["table", "markdown"]), default="table")
@click.option("--plot", type=_FILE_PATH, metavar="FILE.png", help="Also draw accuracy by commit.")
def history(experiment: str | None, output_format: str, plot: Path | None) -> None:
    """List the commits that changed a result or its data, newest first."""
    from patternbench.figures.labels import escape_missing_glyphs
    from patternbench.pipeline.project import find_root, read_params
    from patternbench.report import tables
    from patternbench.review.history import build_history_table, find_result_changes
    from patternbench.utils.text import escape_unprintable

    root = find_root()
    changes = find_result_changes(root, experiment)
    if output_format == "markdown":
        click.echo(tables.format_markdown_table(*build_history_table(changes, tables.format_code_span)))
    else:
        click.echo(tables.format_text_table(*build_history_table(changes, escape_unprintable)))
    if plot:
        from patternbench.figures.history import draw_history

        commits = list(dict.fromkeys(f"{change.date} {change.commit}" for change in changes))
        commit_indices = {commit: index for index, commit in enumerate(commits)}
        series: dict[str, list[tuple[int, float]]] = {}
        for change in changes:
            point = commit_indices[f"{change.date} {change.commit}"], change.accuracy
            series.setdefault(escape_missing_glyphs(change.experiment), []).append(point)
        current_experiments = set(map(escape_missing_glyphs, read_params(root).get("experiments") or ()))
        draw_history(series, current_experiments, commits, plot)


@click.command()
def merge() -> None:
    """Resolve a merge's or rebase's conflicts in generated files."""
    from patternbench.pipeline.project import find_root
    from patternbench.review.merging import resolve_conflicts

    stale = resolve_conflicts(find_root())
    click.echo("Resolved and staged. Finish with 'git commit' or 'git rebase --continue'.")
    if stale:
        click.echo(f"Both sides affect these experiments, so they need 'dvc repro': {', '.join(stale)}")
