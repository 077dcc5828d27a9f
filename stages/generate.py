"""Generate a synthetic data set."""

from patternbench.datasets import synthetic
from patternbench.datasets.store import save_dataset
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context


def main() -> None:
    with stage_context("datasets.generate") as (name, settings):
        dataset = synthetic.parse_settings(settings).create_dataset()
        save_dataset(dataset, settings, project.PREPARED / name, project.get_summary_path(name))
        print(f"{name}: {dataset.format_description()}")


if __name__ == "__main__":
    main()
