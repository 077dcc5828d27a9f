"""Sample and class weights, against repeated samples and scikit-learn's estimators."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.naive_bayes import GaussianNB

from patternbench.classifiers.bayes import Bayes
from patternbench.classifiers.min_distance import MinDistance
from patternbench.classifiers.network import Network
from patternbench.classifiers.perceptron import Perceptron
from patternbench.core.exceptions import InputError, OptionError
from patternbench.model.config import ExperimentConfig
from patternbench.training.trainer import fit_model

CLOSED_FORM_CLASSIFIERS = [
    MinDistance(),
    Bayes(pooling=0.3, class_weight="balanced"),
    Bayes(pooling=1, normalise_means=True, class_weight={1: 4.0}),
]


def make_weighted_samples(feature_count=4, class_count=3):
    X, y = make_blobs(60, feature_count, centers=class_count, cluster_std=8, random_state=0)
    return X, y, np.random.default_rng(0).integers(4, size=60)


@pytest.mark.parametrize("feature_count", [4, 70])
@pytest.mark.parametrize("classifier", CLOSED_FORM_CLASSIFIERS, ids=["min_distance", "quadratic", "linear"])
def test_integer_weights_equal_repeated_samples(classifier, feature_count):
    X, y, weights = make_weighted_samples(feature_count)
    expected = clone(classifier).fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_scores(X)
    np.testing.assert_allclose(clone(classifier).fit(X, y, weights).predict_scores(X), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("pooling", [0, 1])
@pytest.mark.parametrize("weight", [1 / 60, 1e-60])
def test_small_uniform_weights_leave_bayes_unchanged(pooling, weight):
    X, y, _ = make_weighted_samples()
    weighted = Bayes(pooling=pooling).fit(X, y, np.full(60, weight))
    np.testing.assert_allclose(weighted.predict_proba(X), Bayes(pooling=pooling).fit(X, y).predict_proba(X), atol=1e-5)


def test_weighted_means_and_covariances_match_scikit_learn_and_numpy():
    X, y, weights = make_weighted_samples()
    expected_means = GaussianNB().fit(X, y, weights).theta_
    bayes = Bayes(shrinkage=0).fit(X, y, weights)
    np.testing.assert_allclose(MinDistance().fit(X, y, weights).means_, expected_means)
    np.testing.assert_allclose(bayes.means_, expected_means)
    covariance = np.linalg.inv(bayes.whiteners_[0] @ bayes.whiteners_[0].T)
    np.testing.assert_allclose(covariance, np.cov(X[y == 0].T, fweights=weights[y == 0]))


def test_the_weighted_perceptron_matches_scikit_learn():
    X, y, weights = make_weighted_samples(class_count=2)
    expected = linear_model.Perceptron(max_iter=3, tol=None, shuffle=False).fit(X, y, sample_weight=weights)
    perceptron = Perceptron(epochs=3, learning_rate=1, bias=1, average=False, shuffle=False).fit(X, y, weights)
    np.testing.assert_allclose(perceptron.weights_[1], np.append(expected.coef_, expected.intercept_))


def test_a_weighted_network_without_hidden_layers_matches_logistic_regression():
    X, y, weights = make_weighted_samples()
    expected = linear_model.LogisticRegression(C=1e9, tol=1e-8, max_iter=1000).fit(X, y, weights).predict_proba(X)
    network = Network(layers=[], epochs=600, learning_rate=0.2)
    repeated = clone(network).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(network.fit(X, y, sample_weight=weights).predict_proba(X), expected, atol=0.01)
    np.testing.assert_allclose(network.predict_proba(X), repeated.predict_proba(X), atol=0.01)


def test_a_class_of_weight_zero_is_removed_with_its_groups():
    X, y, _ = make_weighted_samples()
    network = Network(epochs=1, validation=0.2, class_weight={0: 2.0})
    assert network.fit(X, y, groups=np.arange(60) // 2, sample_weight=y > 0).classes_.tolist() == [1, 2]


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [1, np.nan, 1], [0, 0, 0], ["a", "b", "c"]], ids=str)
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(InputError, match="sample_weight: expected"):
        MinDistance().fit(np.eye(3), [0, 1, 1], weights)


@pytest.mark.parametrize("classifier_type", [Bayes, Perceptron, Network])
@pytest.mark.parametrize("label", [7, "1"])
def test_an_unknown_class_in_class_weight_is_rejected(classifier_type, label):
    with pytest.raises(OptionError, match=rf"class_weight: unknown class {label!r}; expected one of \[0, 1\]"):
        classifier_type(class_weight={label: 2.0}).fit(np.eye(2), [0, 1])


def test_an_experiment_may_weight_a_class_that_a_fold_lacks(digits):
    config = ExperimentConfig("digits", "bayes", options={"class_weight": {"3": 5.0, "4": 2.0}})
    model = fit_model(config, digits.train[digits.train.labels != 3])
    assert model.classifier.class_weight == {4: 2.0}


def test_class_weight_accepts_numpy_keys():
    X, y, _ = make_weighted_samples()
    classifier = Bayes(class_weight=dict(zip(np.unique(y), np.arange(1, 4), strict=True))).fit(X, y)
    np.testing.assert_array_equal(classifier.offsets_, Bayes(class_weight={1: 2, 2: 3}).fit(X, y).offsets_)
