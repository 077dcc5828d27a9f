from unittest import mock

import numpy as np
import pytest

from patternbench.core.exceptions import OptionError
from patternbench.model.config import ExperimentConfig, get_step_type
from patternbench.preprocessing.resize import Resize
from patternbench.training import folds, trainer
from patternbench.tuning.trial import Trial, TrialEvaluator


@pytest.fixture
def count_resized_images():
    with mock.patch.object(Resize, "_transform", autospec=True, side_effect=Resize._transform) as transform:
        yield lambda: sum(len(call.args[1]) for call in transform.call_args_list)


@pytest.mark.parametrize("validation", [{}, {"folds": 0}, {"folds": 1, "refit": False}], ids=str)
def test_stateless_steps_run_once_and_give_the_same_model(digits, validation, monkeypatch, count_resized_images):
    preprocess = ["deskew", {"resize": 12}, {"gradient_histograms": 3}, {"pca": 10}]
    config = ExperimentConfig("digits", "bayes", preprocess, validation=validation)
    data = digits.train[np.arange(203)]
    model = trainer.train_model(config, data)
    assert count_resized_images() == 203
    monkeypatch.setattr(get_step_type("deskew"), "is_stateless", False)
    assert model.compute_content_hash() == trainer.train_model(config, data).compute_content_hash()


def test_a_stateless_step_after_one_that_learns_stays_inside_the_folds():
    assert trainer.count_stateless_steps(ExperimentConfig("digits", "bayes", ["grey", "standardise", "grey"])) == 1


def test_an_error_has_the_index_of_the_step_in_the_experiment(digits):
    with pytest.raises(OptionError, match=r"preprocess\[2\]: Grey needs images"):
        trainer.train_model(ExperimentConfig("digits", "bayes", ["grey", "pca", "grey"]), digits.train)


def test_trials_reuse_features_when_the_settings_alternate(digits, count_resized_images):
    evaluator = TrialEvaluator(digits.train, folds.make_fold_masks(digits.train.labels, None, 5, 0))
    configs = [ExperimentConfig("digits", "bayes", [{"resize": size}, "standardise"]) for size in (4, 6, 4, 6)]
    scores = [evaluator.evaluate_trial(Trial(config)).score for config in configs]
    assert count_resized_images() == 2 * len(digits.train.labels)
    assert scores == pytest.approx([trainer.train_model(c, digits.train).validation["score"] for c in configs])
