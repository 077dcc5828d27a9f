"""Fetch a public data set."""

from patternbench.datasets import public
from patternbench.datasets.store import store
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context


def main() -> None:
    with stage_context("datasets.fetch") as (name, settings):
        dataset = public.parse(settings).make()
        store(dataset, settings, project.PREPARED / name, project.get_summary_path(name))


if __name__ == "__main__":
    main()
