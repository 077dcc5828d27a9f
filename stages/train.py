"""Train one experiment on its training split."""

from patternbench.core.options import build_from_options
from patternbench.datasets.split import Split
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context
from patternbench.training.input_shape import load_for_experiments
from patternbench.training.trainer import train_model


def main() -> None:
    with stage_context("experiments") as (name, block):
        config = build_from_options(ExperimentConfig, block)
        data = load_for_experiments(Split.open(project.get_split_path(config.dataset, "train")), [config])
        model = train_model(config, data)
        model.save(project.get_model_path(name))


if __name__ == "__main__":
    main()
