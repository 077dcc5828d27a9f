"""Minimum distance, Bayes and the perceptron, against independent implementations and the textbook's results."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.neighbors import NearestCentroid

from patternbench.classifiers.bayes import Bayes
from patternbench.classifiers.min_distance import MinDistance
from patternbench.classifiers.perceptron import Perceptron
from patternbench.core.arrays import flat
from patternbench.datasets import synthetic


def count_correct(estimator, data):
    return (estimator.fit(data.train.images, data.train.labels).predict(data.test.images) == data.test.labels).sum()


@pytest.mark.filterwarnings("ignore")
def test_minimum_distance_matches_nearest_centroid(digits):
    classifier = MinDistance()
    assert count_correct(classifier, digits) == 480
    reference = NearestCentroid().fit(flat(digits.train.images), digits.train.labels)
    assert (classifier.predict(digits.test.images) == reference.predict(flat(digits.test.images))).all()


def test_minimum_distance_on_mnist(mnist):
    assert count_correct(MinDistance(), mnist) == 8203


def test_bayes_with_textbook_options(digits):
    assert count_correct(Bayes(shrinkage=0, ridge=1e-6), digits) == 516


def test_bayes_scores_are_log_densities():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [150, 200, 400])
    X = rng.normal(size=(750, 70)) @ rng.normal(size=(70, 70)) + y[:, None]
    scores = Bayes(shrinkage=0, ridge=0.1).fit(X, y).predict_scores(X[:20])
    for label in range(3):
        density = multivariate_normal(X[y == label].mean(0), np.cov(X[y == label].T) + 0.1 * np.eye(70))
        expected = density.logpdf(X[:20]) + np.log(np.mean(y == label)) + 35 * np.log(2 * np.pi)
        np.testing.assert_allclose(scores[:, label], expected, rtol=1e-6)


@pytest.mark.parametrize("shrinkage", [0, 0.2])
def test_bayes_handles_constant_features_few_samples_and_a_singleton_class(shrinkage):
    y = np.array([0, 0, 0, 1, 1, 1, 2])
    X = np.hstack([np.random.default_rng(0).normal(size=(7, 30)) + 10 * y[:, None], np.ones((7, 5))])
    bayes = Bayes(shrinkage=shrinkage).fit(X, y)
    assert (bayes.predict(X) == y).all()
    assert np.isfinite(bayes.predict_proba(X + 100)).all()


def test_perceptron_follows_rosenblatts_rule():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    signs = np.sign(X @ [1, -2, 0.5] + 0.3)
    weights = np.zeros(4)
    for _ in range(200):
        for x, sign in zip(np.column_stack([X, np.ones(60)]), signs, strict=True):
            if sign * (weights @ x) <= 0:
                weights += 0.01 * sign * x
    classifier = Perceptron(epochs=200, bias=1, average=False, shuffle=False).fit(X, signs)
    np.testing.assert_allclose(classifier.weights_[1], weights, atol=1e-9)
    assert classifier.score(X, signs) == 1


def test_perceptron_fails_on_circles():
    circles = synthetic.parse_settings({"source": "circles"}).create_dataset()
    assert 0.3 < count_correct(Perceptron(epochs=1000, average=False, shuffle=False), circles) / 120 < 0.7


def test_bayes_with_normalised_means_ranks_classes_by_whitened_correlation():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [40, 12, 4])
    X = rng.normal(size=(56, 6)) @ rng.normal(size=(6, 6)) + rng.normal(size=(3, 6))[y]
    means = np.array([X[y == label].mean(axis=0) for label in range(3)])
    whitener = np.linalg.cholesky(np.linalg.inv((X - means[y]).T @ (X - means[y])))
    directions = (means - X.mean(axis=0)) @ whitener
    expected = ((X - X.mean(axis=0)) @ whitener @ directions.T / np.linalg.norm(directions, axis=1)).argmax(axis=1)
    classifier = Bayes(shrinkage=0, pooling=1, class_weight="balanced").fit(X, y)
    assert (classifier.predict(X) != expected).any()
    assert (classifier.set_params(normalise_means=True).fit(X, y).predict(X) == expected).all()
