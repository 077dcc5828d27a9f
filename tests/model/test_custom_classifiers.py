"""A user-defined classifier is serialised completely, and common errors in one are reported."""

from dataclasses import dataclass

import numpy as np
import pytest

from patternbench.core.arrays import flat
from patternbench.core.estimator import Classifier
from patternbench.core.exceptions import InputError
from patternbench.core.options import build_from_options
from patternbench.evaluation.evaluate import evaluate_model
from patternbench.model import config, model
from patternbench.training import trainer


@dataclass(eq=False, kw_only=True)
class Means(Classifier):
    random_state: int = 0

    def _fit(self, X, y):
        self.means_ = [flat(X)[y == label].mean(axis=0) for label in np.unique(y)]

    def _scores(self, X):
        return np.column_stack([-np.linalg.norm(flat(X) - mean.copy(), axis=1) for mean in self.means_])


@pytest.fixture
def train_and_load(digits, monkeypatch, tmp_path):
    """Train a `Means` subclass with ``members``, then save and load it."""

    def train_subclass(**members):
        classifier_type = type("Mine", (Means,), members)
        for module in (config, model):
            monkeypatch.setattr(module, "get_classifier_type", lambda _: classifier_type)
        trainer.train_model(config.ExperimentConfig("digits", "mine"), digits.train).save(tmp_path / "a.npz")
        return model.Model.load(tmp_path / "a.npz")

    return train_subclass


def make_fit(**attributes):
    def fit(self, X, y):
        Means._fit(self, X, y)
        vars(self).update(attributes)

    return fit


def test_lists_of_arrays_and_dicts_with_any_keys_round_trip(train_and_load, digits):
    table = {0: np.arange(3), (1, 2): {"array": 1.5, "a.b": [np.ones(2, np.float32)]}, np.int64(7): None}
    loaded = train_and_load(_fit=make_fit(table_=table))
    assert repr(loaded.classifier.table_) == repr(table).replace("np.int64(7)", "7")
    record = evaluate_model(loaded, digits.test)
    assert record["scores"]["errors"] == 60 and record["seeded"]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"_scores": lambda self, X: None}, "Mine._scores returned None"),
        ({"_scores": lambda self, X: Means._scores(self, X).argmax(axis=1)}, "a column for each class"),
        ({"_scores": lambda self, X: Means._scores(self, X) * np.nan}, "returned NaN"),
        ({"_fit": make_fit(seen_={1})}, "classifier.seen_ is a set"),
        (
            {"_fit": make_fit(scale=2), "_scores": lambda self, X: Means._scores(self, X * self.scale)},
            r"Mine fails .* end in '_' are saved; not saved: scale",
        ),
        (
            {
                "scale": 1,
                "_fit": make_fit(scale=2),
                "_scores": lambda self, X: Means._scores(self, X * self.scale),
            },
            "Mine gives different scores.*not saved: scale",
        ),
    ],
)
def test_an_invalid_classifier_is_reported(train_and_load, members, message):
    with pytest.raises(InputError, match=message):
        train_and_load(**members)


def test_a_baseline_may_return_random_scores(train_and_load, digits, tmp_path):
    rng = np.random.default_rng(0)
    loaded = train_and_load(_scores=lambda self, X: rng.random((len(X), 10)))
    assert evaluate_model(loaded, digits.test)["scores"]["accuracy"] == pytest.approx(0.1, abs=0.05)
    assert model.ModelFile(tmp_path / "a.npz").header["witness"] is None


def test_an_option_that_is_not_a_dataclass_field_is_reported():
    with pytest.raises(InputError, match="needs an annotation, and Mine needs @dataclass"):
        build_from_options(type("Mine", (Means,), {"neighbours": 3}), {"neighbours": 2})
