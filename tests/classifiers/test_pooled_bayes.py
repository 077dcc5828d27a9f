"""Bayes with ``pooling=1``, against scikit-learn and the formula for separate covariances."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

from patternbench.classifiers.bayes import Bayes, pooled

ALMOST_POOLED = 1 - 1e-12


def make_samples(sample_count, feature_count, class_count=4):
    rng = np.random.default_rng(0)
    y = np.arange(sample_count) % class_count
    X = rng.normal(size=(sample_count, 5)) @ rng.normal(size=(5, feature_count))
    X += rng.normal(size=X.shape) + rng.normal(0, 0.2, (class_count, feature_count))[y]
    return X, y, X[np.arange(20) % sample_count] + rng.normal(0, 3, (20, feature_count))


@pytest.mark.parametrize("shape", [(200, 30), (40, 90)], ids=["primal", "dual"])
def test_posteriors_match_linear_discriminant_analysis(shape):
    X, y, queries = make_samples(*shape)
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(X, y)
    expected = reference.decision_function(queries) * (len(X) - 4) / len(X)  # its covariance divides by n
    scores = Bayes(pooling=1, shrinkage=0.3).fit(X, y).predict_scores(queries)
    np.testing.assert_allclose(scores - scores[:, :1], expected - expected[:, :1], atol=1e-3)


@pytest.mark.parametrize("shape", [(201, 30), (41, 90), (4, 90)], ids=["primal", "dual", "singletons"])
@pytest.mark.parametrize(
    "options", [{}, {"shrinkage": 1}, {"shrinkage": 0, "ridge": 0.5}, {"class_weight": {0: 9.0}}], ids=str
)
def test_posteriors_match_the_quadratic_formula(shape, options, monkeypatch):
    monkeypatch.setattr(pooled, "_CHUNK_ELEMENTS", 1000)
    X, y, queries = make_samples(*shape)
    X, queries = X + 1e6, queries + 1e6
    expected = Bayes(pooling=ALMOST_POOLED, **options).fit(X, y).predict_proba(queries)
    np.testing.assert_allclose(Bayes(pooling=1, **options).fit(X, y).predict_proba(queries), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(200, 30), (20, 90)], ids=["primal", "dual"])
def test_a_singular_covariance_needs_no_shrinkage(shape):
    X, y, _ = make_samples(*shape)
    X = np.column_stack([X, X[:, 0], np.ones(len(X)), y])
    assert Bayes(pooling=1, shrinkage=0).fit(X, y).score(X, y) == 1


def test_the_learned_arrays_are_linear_in_features_and_classes():
    X, y, _ = make_samples(400, 8000, class_count=200)
    classifier = Bayes(pooling=1).fit(X.astype(np.float32), y)
    assert sum(np.asarray(value).nbytes for value in classifier.get_learned_attributes().values()) < 9 * 200 * 8000
    assert classifier.score(X, y) == 1


def test_a_fitted_classifier_with_whiteners_keeps_its_scores_until_it_is_fitted_again():
    X, y, queries = make_samples(200, 30)
    classifier = Bayes(pooling=ALMOST_POOLED).fit(X, y)
    expected = classifier.predict_scores(queries)
    np.testing.assert_array_equal(classifier.set_params(pooling=1).predict_scores(queries), expected)
    assert not hasattr(classifier.fit(X, y), "whiteners_")
    np.testing.assert_array_equal(
        classifier.set_params(pooling=ALMOST_POOLED).fit(X, y).predict_scores(queries), expected
    )


@pytest.mark.filterwarnings("ignore")
def test_passes_scikit_learns_checks():
    # Without shrinkage it computes in float64, which the tolerance of the sample weight check requires.
    results = check_estimator(Bayes(pooling=1, shrinkage=0, ridge=0.1), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
