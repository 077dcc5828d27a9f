"""Collect all results into metrics.json, results/curves.csv and results/README.md."""

from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context
from patternbench.report import leaderboard, page
from patternbench.report.results import Results
from patternbench.utils.fs import write_csv, write_json, write_text


def main() -> None:
    with stage_context():
        results = Results.read()
        write_json(project.METRICS, results.collect_metrics())
        write_csv(project.RESULTS / "curves.csv", results.iter_loss_rows())
        write_text(project.RESULTS / "README.md", page.render_results_page(results))
        print(leaderboard.format_leaderboards(results))


if __name__ == "__main__":
    main()
