"""Probabilities, margins, DataFrames and scikit-learn's meta-estimators."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from patternbench.classifiers.bayes import Bayes
from patternbench.classifiers.correlation import Correlation
from patternbench.classifiers.min_distance import MinDistance
from patternbench.classifiers.network import Network
from patternbench.classifiers.perceptron import Perceptron
from patternbench.core.estimator import Classifier, Transformer
from patternbench.core.exceptions import InputError
from patternbench.preprocessing.colour_histogram import ColourHistogram
from patternbench.preprocessing.crop import Crop
from patternbench.preprocessing.deskew import Deskew
from patternbench.preprocessing.gradient_histograms import GradientHistograms
from patternbench.preprocessing.grey import Grey
from patternbench.preprocessing.normalise_contrast import NormaliseContrast
from patternbench.preprocessing.pca import PCA
from patternbench.preprocessing.resize import Resize
from patternbench.preprocessing.standardise import Standardise


@dataclass(eq=False)
class NearestMedian(Classifier):
    def _fit(self, X, y):
        self.medians_ = np.array([np.median(X[y == label], axis=0) for label in np.unique(y)])

    def _scores(self, X):
        return -np.abs(X[:, np.newaxis] - self.medians_).sum(axis=2)


class LogarithmicScores(Classifier):
    def _fit(self, X, y):
        pass

    def _scores(self, X):
        return np.log(X, out=np.full(X.shape, -np.inf), where=X > 0)


def get_type_name(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize(
    "classifier",
    [MinDistance(), Bayes(), Perceptron(), Correlation(), Network(epochs=15, batch_size=16), NearestMedian()],
    ids=get_type_name,
)
def test_meta_estimators_and_roc_auc(classifier, digits):
    data = digits.train[np.flatnonzero(digits.train.labels < 3)[:180]]
    X, y = data.images.reshape(180, -1), data.labels
    voters = [("first", classifier), ("second", Bayes()), ("third", MinDistance())]
    for ensemble in [
        CalibratedClassifierCV(classifier, cv=2),
        OneVsRestClassifier(classifier),
        VotingClassifier(voters, voting="hard"),
        VotingClassifier(voters, voting="soft"),
    ]:
        assert ensemble.fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.85
    for labels, scoring in [(y == 1, "roc_auc"), (y, "roc_auc_ovr")]:
        assert cross_val_score(classifier, X, labels, scoring=scoring, cv=2, error_score="raise").mean() > 0.9


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
@pytest.mark.parametrize(
    "classifier", [MinDistance(), Perceptron(), Correlation(normalise=False), NearestMedian()], ids=get_type_name
)
def test_probabilities_do_not_depend_on_the_scale_of_the_scores(classifier, factor):
    X, y = load_iris(return_X_y=True)
    X -= X.mean(axis=0)
    expected = clone(classifier).fit(X, y).predict_proba(X)
    assert 0.8 < np.median(expected.max(axis=1)) < 0.99
    np.testing.assert_allclose(clone(classifier).fit(X * factor, y).predict_proba(X * factor), expected, atol=1e-4)


def test_infinite_scores_give_finite_margins_and_probabilities():
    classifier = LogarithmicScores().fit(np.eye(2), ["a", "b"])
    X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 3.0]])
    np.testing.assert_allclose(classifier.predict_proba(X), [[0.5, 0.5], [0, 1], [1, 0], [0.25, 0.75]])
    np.testing.assert_allclose(classifier.decision_function(X), [0, 10, -10, np.log(3)])


@pytest.mark.parametrize("estimator", [Bayes(), Correlation(), Standardise()], ids=get_type_name)
def test_reordered_columns_are_rejected_until_a_fit_on_an_array(estimator):
    X, y = load_iris(return_X_y=True, as_frame=True)
    fitted = clone(estimator).fit(X, y)
    with pytest.raises(InputError, match="same order"):
        (getattr(fitted, "predict", None) or fitted.transform)(X[X.columns[::-1]])
    assert not hasattr(fitted.fit(X.to_numpy(), y), "feature_names_in_")


def test_set_output_gives_data_frames_for_vectors_and_arrays_for_images(digits):
    pipeline = make_pipeline(Resize(12), GradientHistograms(), Standardise(), PCA(components=2))
    expected = pipeline.fit_transform(digits.test.images)
    output = clone(pipeline.set_output(transform="pandas")).fit_transform(digits.test.images)
    assert isinstance(output, pd.DataFrame)
    assert output.columns.tolist() == pipeline.get_feature_names_out().tolist() == ["pca0", "pca1"]
    np.testing.assert_array_equal(output, expected)


def test_standardise_keeps_column_names():
    X, _ = load_iris(return_X_y=True, as_frame=True)
    assert Standardise().set_output(transform="pandas").fit_transform(X).columns.equals(X.columns)


def list_failed_checks(step):
    results = estimator_checks.check_estimator(step, on_fail=None, on_skip=None)
    assert len(results) > 35
    return {result["check_name"]: str(result["exception"])[:200] for result in results if result["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", [Standardise(), PCA(components=2)], ids=get_type_name)
def test_vector_steps_pass_scikit_learns_checks(step):
    assert list_failed_checks(step) == {}
    for check in [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
    ]:
        check(get_type_name(step), step)


@dataclass(eq=False)
class VectorAdapter(Transformer):
    """Run an image step on square images made from vectors, the only input that scikit-learn's checks generate."""

    step_name: str = "Grey"

    def _make_images(self, X):
        return np.tile(X[:, np.newaxis, :, np.newaxis], (1, 8 * X.shape[1], 8, 3))

    def _fit(self, X):
        self.step_ = clone(IMAGE_STEPS[self.step_name]).fit(self._make_images(X))

    def _transform(self, X):
        return self.step_.transform(self._make_images(X)).reshape(len(X), -1)


IMAGE_STEPS = {
    get_type_name(step): step
    for step in [Resize(6), Grey(), Crop(0.5), Deskew(), NormaliseContrast(), GradientHistograms(), ColourHistogram()]
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step_name", IMAGE_STEPS)
def test_image_steps_pass_scikit_learns_checks(step_name):
    for step, check in estimator_checks.estimator_checks_generator(IMAGE_STEPS[step_name]):
        check(step)
    assert list_failed_checks(VectorAdapter(step_name)) == {}


def test_arrays_need_neither_scikit_learn_nor_pandas():
    script = """
import sys, numpy as np
from patternbench.classifiers.bayes import Bayes
from patternbench.preprocessing.standardise import Standardise
X = Standardise().fit_transform(np.eye(4))
classifier = Bayes().fit(X, np.array([0, 0, 1, 1]), np.arange(4))
classifier.predict_proba(X), classifier.decision_function(X)
print(sorted({"sklearn", "pandas"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
