"""Accuracy of methods trained on unperturbed shapes and tested under rotation, scaling, noise and occlusion."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from patternbench.core.estimator import select_best_class
from patternbench.core.exceptions import OptionError, prefix_option_path, require_choice
from patternbench.core.options import FiniteFloat, build_from_options, validate_options
from patternbench.datasets.split import Split
from patternbench.datasets.synthetic.shapes import Shapes
from patternbench.model.config import ExperimentConfig
from patternbench.model.model import Model
from patternbench.training import scoring, trainer
from patternbench.utils import progress

CONDITIONS = ("rotation", "scale", "noise", "occlusion")
COLUMNS = ("condition", "level", "method", "accuracy")


@dataclass
class RobustnessStudy:
    """One block of the ``robustness`` section of params.

    Parameters
    ----------
    shapes : dict
        Settings of the shapes generator for the training split.
    levels : dict
        The perturbation levels to test, for any of `CONDITIONS`.
    methods : dict
        Experiment blocks without ``dataset``, by name.
    """

    shapes: dict[str, Any]
    levels: dict[str, list[FiniteFloat]]
    methods: dict[str, dict[str, Any]]

    def check_options(self) -> None:
        self._build_configs()
        self._build_perturbations()
        if not self.methods:
            raise OptionError("methods", "expected at least one method, got none")
        if not (self.levels and all(self.levels.values())):
            raise OptionError("levels", f"expected at least one condition, each with a level; got {self.levels!r}")

    def measure_accuracies(self) -> list[tuple[str, float, str, float]]:
        """Train each method, and return a row of `COLUMNS` for each condition, level and method."""
        baseline = self._build_baseline()
        train = baseline.create_split(training=True)
        models = {}
        for name, config in self._build_configs().items():
            with prefix_option_path(f"methods.{name}"):
                models[name] = trainer.fit_model(config, train)

        # Most conditions include a level that equals the baseline.
        score_baseline = cache(lambda: _score_models(models, baseline.create_split(training=False)))
        rows = []
        for condition, level, shapes in progress.track_progress(self._build_perturbations(), "testing", unit="level"):
            accuracies = (
                score_baseline() if shapes == baseline else _score_models(models, shapes.create_split(training=False))
            )
            rows += [(condition, level, method, accuracy) for method, accuracy in accuracies.items()]
        return rows

    def _build_baseline(self) -> Shapes:
        with prefix_option_path("shapes"):
            return build_from_options(Shapes, self.shapes)

    def _build_configs(self) -> dict[str, ExperimentConfig]:
        configs = {}
        for name, block in self.methods.items():
            with prefix_option_path(f"methods.{name}"):
                configs[name] = build_from_options(ExperimentConfig, {"dataset": "shapes", **block})
        return configs

    def _build_perturbations(self) -> list[tuple[str, float, Shapes]]:
        """Return the condition, the level and the generator of each test set."""
        baseline = self._build_baseline()
        perturbations = []
        for condition, levels in self.levels.items():
            require_choice(condition, CONDITIONS, "condition", "levels")
            for level in levels:
                overrides: dict[str, Any] = {condition: level}
                if condition == "scale":
                    overrides = {"radius": [level * radius for radius in baseline.radius]}
                with prefix_option_path(f"levels.{condition}"):
                    shapes = replace(baseline, **overrides)
                    validate_options(shapes)
                perturbations.append((condition, level, shapes))
        return perturbations


def _score_models(models: dict[str, Model], test: Split) -> dict[str, float]:
    accuracies = {}
    for name, model in models.items():
        predicted = select_best_class(model.predict_scores(test.images))
        accuracies[name] = round(scoring.score_predictions("accuracy", test.labels, predicted), 4)
    return accuracies
