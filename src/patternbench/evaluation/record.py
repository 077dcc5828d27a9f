"""The schema of ``evaluation.json``, which the ``evaluate`` stage writes."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from patternbench.core.options import Count, FiniteFloat, Metric, NonNegativeInt, UnitFloat
from patternbench.datasets.record import Record
from patternbench.datasets.summary import DatasetSummary
from patternbench.model.operating_point import OperatingPoint


class ConfusionCount(BaseModel):
    """One non-zero cell of the confusion matrix, by class name."""

    actual: str
    predicted: str
    count: Count


class ErrorRate(BaseModel):
    """The ``errors`` among ``samples`` in independent ``groups``, and the 95% confidence interval of their rate."""

    errors: NonNegativeInt
    samples: Count
    groups: Count
    interval: tuple[UnitFloat, UnitFloat]

    @property
    def value(self) -> float:
        return self.errors / self.samples


class EvaluationRecord(Record):
    """The result of one experiment on its test split."""

    recipe: dict[str, Any]
    """The experiment's block of params."""
    model_hash: str | None = None
    test_fingerprint: str
    metric: Metric
    scores: dict[str, NonNegativeInt | FiniteFloat]
    interval: tuple[UnitFloat, UnitFloat]
    """The 95% confidence interval of the metric."""
    validation: dict[str, Any] | None = None
    operating_point: OperatingPoint | None = Field(default=None, exclude_if=lambda value: value is None)
    error_rates: dict[str, ErrorRate] = Field(default_factory=dict, exclude_if=lambda value: not value)
    """With an operating point: the result of `compute_error_rates`."""
    seeded: bool
    """Whether training draws random numbers."""
    thresholds: dict[str, tuple[NonNegativeInt, NonNegativeInt]]
    """By confidence threshold: the number of predictions that reach it, and the number of errors among them."""
    curves: dict[str, list[NonNegativeInt | FiniteFloat]]
    confusion: list[ConfusionCount] = Field(default_factory=list)
    mistakes: dict[NonNegativeInt, Annotated[int, Field(ge=-1)]]
    """The predicted class index (-1 for unknown) of each misclassified image, by its index in the test split."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if missing_keys := {self.metric, "accuracy", "errors", "unknown", "n_test"} - set(self.scores):
            raise ValueError(f"scores: missing keys {sorted(missing_keys)}")
        if len(self.mistakes) != self.scores["errors"]:
            raise ValueError(f"mistakes: expected {self.scores['errors']} entries, got {len(self.mistakes)}")
        max_index = max(self.mistakes, default=0)
        if max_index >= self.scores["n_test"]:
            raise ValueError(f"mistakes: expected indices below {self.scores['n_test']}, got {max_index}")
        for key in ("dataset", "classifier"):
            if not isinstance(self.recipe.get(key), str):
                raise ValueError(f"recipe.{key}: expected a string, got {self.recipe.get(key)!r}")
        point_count = len(self.curves.get("epoch", ()))
        for name, curve in self.curves.items():
            if len(curve) != point_count:
                raise ValueError(f"curves: expected {point_count} points in {name!r}, got {len(curve)}")
        return self

    @property
    def test_score(self) -> float:
        return self.scores[self.metric]

    @property
    def validation_score(self) -> float | None:
        return self.scores.get(f"validation_{self.metric}")

    def matches_dataset(self, summary: DatasetSummary) -> bool:
        """Return whether this record was computed on the test split that ``summary`` describes."""
        return (
            self.test_fingerprint == summary.fingerprint
            and self.scores["n_test"] == len(summary.test_images)
            and max(self.mistakes.values(), default=0) < len(summary.classes)
        )
