"""An experiment's block of ``params.yaml``, and the estimators that it names."""

import importlib
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from patternbench.core.estimator import Classifier, Transformer
from patternbench.core.exceptions import OptionError, prefix_option_path, require_choice
from patternbench.core.options import OpenUnitFloat, Seed, build_from_options, build_steps
from patternbench.utils.modules import list_submodules


def get_classifier_type(name: str) -> type[Classifier]:
    """Import ``classifiers/<name>``, and return the classifier that it exports."""
    return _import_estimator_type("classifiers", name, Classifier, "classifier")


def get_step_type(name: str) -> type[Transformer]:
    """Import ``preprocessing/<name>``, and return the preprocessing step that it exports."""
    return _import_estimator_type("preprocessing", name, Transformer, "step")


def list_estimator_modules(classifier: str, preprocess: list[Any] | None) -> list[str]:
    """Return the names of the modules that implement an experiment's classifier and steps."""
    steps = [f"patternbench.preprocessing.{get_step_name(step)}" for step in preprocess or ()]
    return [f"patternbench.classifiers.{classifier}", *steps]


def get_step_name(step: str | dict[str, Any]) -> str:
    """Return the name in one item of ``preprocess``."""
    return step if isinstance(step, str) else next(iter(step))


def _import_estimator_type(package: str, name: str, base: type, description: str) -> Any:
    path = "classifier" if base is Classifier else ""
    require_choice(name, list_submodules(package), description, path)
    module_name = f"patternbench.{package}.{name}"
    exported = [
        value
        for value in vars(importlib.import_module(module_name)).values()
        if isinstance(value, type) and issubclass(value, base) and f"{value.__module__}.".startswith(f"{module_name}.")
    ]
    if len(exported) != 1:
        raise OptionError(path, f"{package}/{name} exports {len(exported)} subclasses of {base.__name__}; expected 1")
    return exported[0]


@dataclass
class ValidationConfig:
    """How training data is held out, for the validation score and the confidence calibration."""

    folds: Annotated[int, Field(ge=0, le=100)] | None = None
    """1 is a single hold-out split, and 0 disables validation. By default 5, or 1 above 5,000 samples."""
    share: OpenUnitFloat = 0.1
    """The fraction that a single hold-out split reserves for validation."""
    refit: bool = True
    """Fit the final model on all training data. False keeps the model of the hold-out split."""
    seed: Seed = 0

    def check_options(self) -> None:
        if not self.refit and self.folds != 1:
            raise OptionError("refit", f"'false' needs 'folds: 1'; got folds={self.folds}")


@dataclass
class FigureOptions:
    """An experiment's ``figures`` block."""

    classes: Annotated[list[str | int], Field(min_length=2, max_length=2)] | None = None
    """The two classes that figures contrast; by default the two most confused."""


@dataclass
class OperatingPointConfig:
    """An experiment's ``operating_point`` block."""

    negative_class: str | int
    """The class without a defect. Every other class is a defect."""
    max_miss_rate: OpenUnitFloat
    """The largest acceptable fraction of defects that are predicted as ``negative_class``."""


@dataclass
class ExperimentConfig:
    """One entry of ``experiments`` in ``params.yaml``.

    Parameters
    ----------
    dataset : str
        The name of a data set.
    classifier : str
        The name of a package in ``patternbench.classifiers``.
    preprocess : list, optional
        Preprocessing steps, each a name or a mapping of one name to its options.
    options : dict, optional
        The classifier's options.
    validation : dict, optional
        The fields of `ValidationConfig`.
    figures : dict, optional
        The fields of `FigureOptions`.
    operating_point : dict, optional
        The fields of `OperatingPointConfig`.
    reject_unknown : bool, optional
        Whether to predict unknown for an image unlike the training data. By default true for ingested images.

    Examples
    --------
    >>> config = ExperimentConfig("digits", "bayes", [{"pca": 20}], {"shrinkage": 0.2})
    >>> config.create_classifier().shrinkage
    0.2
    """

    dataset: str
    classifier: str
    preprocess: list[Any] | None = None
    options: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None
    figures: dict[str, Any] | None = None
    operating_point: dict[str, Any] | None = None
    reject_unknown: bool | None = None

    def check_options(self) -> None:
        self.create_steps()
        self.create_classifier()
        self.get_validation_config()
        self.get_figure_options()
        if self.get_operating_point_config() and self.get_validation_config().folds == 0:
            raise OptionError("operating_point", "needs held-out data; got validation.folds=0, expected at least 1")
        if "metric" in (self.options or {}):
            raise OptionError("options.metric", "set 'metric' on the data set; it applies to all its experiments")

    def find_step(self, name: str) -> int | None:
        """Return the index of the first step called ``name``, or None if there is none."""
        return next((index for index, step in enumerate(self.preprocess or ()) if get_step_name(step) == name), None)

    def create_steps(self) -> list[Transformer]:
        """Return new, unfitted preprocessing steps."""
        with prefix_option_path("preprocess"):
            return build_steps(self.preprocess or [], get_step_type, "step")

    def create_classifier(self) -> Classifier:
        """Return a new, unfitted classifier."""
        classifier_type = get_classifier_type(self.classifier)
        with prefix_option_path("options"):
            return build_from_options(classifier_type, self.options)

    def get_validation_config(self) -> ValidationConfig:
        with prefix_option_path("validation"):
            return build_from_options(ValidationConfig, self.validation)

    def get_figure_options(self) -> FigureOptions:
        with prefix_option_path("figures"):
            return build_from_options(FigureOptions, self.figures)

    def get_operating_point_config(self) -> OperatingPointConfig | None:
        if self.operating_point is None:
            return None
        with prefix_option_path("operating_point"):
            return build_from_options(OperatingPointConfig, self.operating_point)
