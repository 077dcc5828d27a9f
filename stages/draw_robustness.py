"""Plot the results of one robustness study."""

from patternbench.figures.robustness import draw_robustness
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context


def main() -> None:
    with stage_context() as (name, _):
        csv_path = project.get_robustness_path(name)
        draw_robustness(csv_path, csv_path.with_suffix(".png"))


if __name__ == "__main__":
    main()
