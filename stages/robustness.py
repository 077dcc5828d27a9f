"""Measure each method's accuracy on rotated, scaled, noisy and occluded shapes."""

from patternbench.core.options import build_from_options
from patternbench.evaluation.robustness import COLUMNS, RobustnessStudy
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context
from patternbench.utils.fs import write_csv


def main() -> None:
    with stage_context("robustness") as (name, settings):
        study = build_from_options(RobustnessStudy, settings)
        write_csv(project.get_robustness_path(name), [COLUMNS, *study.measure_accuracies()])


if __name__ == "__main__":
    main()
