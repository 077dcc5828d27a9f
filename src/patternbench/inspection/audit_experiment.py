"""The experiment whose features and classifier an audit uses."""

from copy import copy
from typing import Any

from patternbench.core.exceptions import InputError, prefix_option_path, require_choice
from patternbench.core.options import build_from_options
from patternbench.datasets.split import Split
from patternbench.model.config import ExperimentConfig, get_step_name
from patternbench.pipeline import project
from patternbench.pipeline.revision import Revision
from patternbench.pipeline.staleness import find_stale_reason

_CLOSED_FORM_CLASSIFIERS = ("bayes", "min_distance")  # cheap to cross-validate


def require_current_data(revision: Revision, dataset: str) -> None:
    """Raise `InputError`, with the command to run, unless ``dataset`` exists and its splits are current."""
    datasets = project.get_datasets(revision.params)
    require_choice(dataset, list(datasets), "data set")
    probe = copy(revision)  # staleness is defined by experiment, and the data set may have none
    probe.params = revision.params | {"experiments": {"audit": {"dataset": dataset}}}
    if reason := find_stale_reason(probe, "audit", "data"):
        raise InputError(f"the data set {dataset} is stale: {reason}. Run: dvc repro {datasets[dataset][0]}@{dataset}")


def choose_experiment(
    revision: Revision, dataset: str, train: Split, experiment: str | None
) -> tuple[str, ExperimentConfig]:
    """Return the name and the configuration of ``experiment``, by default the best one with a closed-form fit.

    If ``dataset`` has no such experiment, return a Bayes classifier that suits the samples of ``train``.
    """
    blocks = {name: block for name, block in revision.params["experiments"].items() if block["dataset"] == dataset}
    if experiment is None:
        candidates = [name for name, block in blocks.items() if block.get("classifier") in _CLOSED_FORM_CLASSIFIERS]
        if not candidates:
            return _create_default_experiment(dataset, train)
        metric_key = f"validation_{train.metadata.metric}"
        scores = {name: revision.metrics.get(name, {}).get(metric_key) for name in candidates}
        experiment = max(candidates, key=lambda name: _rank_experiment(blocks[name], scores[name]))
    require_choice(experiment, list(blocks), f"experiment of {dataset}")
    with prefix_option_path(f"experiments.{experiment}"):
        return experiment, build_from_options(ExperimentConfig, blocks[experiment])


def _rank_experiment(block: dict[str, Any], validation_score: float | None) -> tuple[float, bool, bool]:
    """Without a ``validation_score``, pretrained features rank first and other features last."""
    steps = block.get("preprocess")
    is_pretrained = isinstance(steps, list) and any(
        isinstance(step, str | dict) and step and get_step_name(step) == "embed" for step in steps
    )
    score = float(is_pretrained) if validation_score is None else validation_score
    return score, is_pretrained, block["classifier"] == "bayes"


def _create_default_experiment(dataset: str, train: Split) -> tuple[str, ExperimentConfig]:
    if train.images.ndim == 2:
        return "Bayes", ExperimentConfig(dataset, "bayes")
    steps = [{"resize": 64}, {"gradient_histograms": {"directions": 12}}, {"pca": 80}]
    return "Bayes on gradient histograms", ExperimentConfig(dataset, "bayes", steps, {"pooling": 0.5})
