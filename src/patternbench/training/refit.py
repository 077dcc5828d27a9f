"""Training on the training and test splits together."""

from dataclasses import replace

from patternbench.datasets.split import Split, join_splits
from patternbench.model.config import ExperimentConfig
from patternbench.model.model import Model
from patternbench.training.input_shape import load_for_experiments
from patternbench.training.trainer import train_model


def refit_model(config: ExperimentConfig, train: Split, test: Split) -> Model:
    """Train ``config`` on all samples of both splits, which come from `Split.open`, and mark the model as such."""
    config = replace(config, validation=(config.validation or {}) | {"refit": True})
    model = train_model(config, load_for_experiments(join_splits(train, test), [config]))
    model.includes_test_data = True
    return model
