"""Read a data set from the user's files."""

from pathlib import Path

from patternbench.datasets import ingest
from patternbench.datasets.ingest.builder import build_dataset
from patternbench.datasets.store import save_dataset
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context


def main() -> None:
    with stage_context("datasets.ingest") as (name, settings):
        split_directory = project.PREPARED / name
        summary_path = project.get_summary_path(name)
        dataset = build_dataset(ingest.parse_settings(settings), split_directory, summary_path.parent, Path())
        dataset.save_state(summary_path.parent)
        save_dataset(dataset, settings, split_directory, summary_path)
        dataset.save_manifest(split_directory)
        print(f"{name}: {dataset.format_description()}")
        print(dataset.format_class_counts())


if __name__ == "__main__":
    main()
