"""The label ranking and the outlier search."""

from dataclasses import replace

import numpy as np
from sklearn.neighbors import NearestNeighbors

from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.evaluation.audit import audit_labels, compute_neighbour_distances, find_outliers
from patternbench.model.config import ExperimentConfig

BAYES = ExperimentConfig("", "bayes", options={"pooling": 1})


def test_planted_labels_lead_the_ranking(digits):
    labels = digits.train.labels.copy()
    planted = np.arange(0, len(labels), 50)
    labels[planted] = (labels[planted] + 3) % 10
    result = audit_labels(BAYES, replace(digits.train, labels=labels))
    assert np.isin(result.ranking[: len(planted)], planted).mean() > 0.8
    assert np.isin(planted, result.select_suspects()).mean() > 0.8
    assert np.mean(result.suggestions[planted] == digits.train.labels[planted]) > 0.85


def test_copies_do_not_confirm_each_others_label():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    features = rng.normal(size=(60, 400)) + 0.4 * labels[:, np.newaxis]
    labels[0] = 1
    groups = np.r_[np.zeros(8, int), np.arange(1, 60)]
    data = Split(features[groups], labels[groups], DatasetMetadata(["a", "b"]))
    assert not audit_labels(BAYES, data).suggestions[:8].tolist().count(0)
    assert set(audit_labels(BAYES, replace(data, groups=groups)).ranking[:8]) == set(range(8))


def test_a_class_of_one_group_is_not_checked():
    labels = np.repeat([0, 1, 2], 10)
    features = np.random.default_rng(0).normal(size=(30, 2)) + 9 * labels[:, np.newaxis]
    data = Split(features, labels, DatasetMetadata(["a", "b", "c"]), np.minimum(np.arange(30), 20))
    assert sorted(audit_labels(BAYES, data).ranking) == list(range(20))
    assert audit_labels(BAYES, replace(data, groups=labels)).select_suspects().tolist() == []


def test_neighbour_distances_match_scikit_learn():
    vectors = np.random.default_rng(0).normal(5, 2, size=(500, 12))
    expected = NearestNeighbors(n_neighbors=10).fit(vectors).kneighbors()[0].mean(axis=1)
    np.testing.assert_allclose(compute_neighbour_distances(vectors, np.arange(500)), expected, rtol=0.01)


def test_copies_do_not_hide_an_outlier():
    features = np.random.default_rng(0).normal(size=(300, 600))
    features[:20] = 3
    assert find_outliers(features, np.maximum(np.arange(300), 19))[0].tolist() == list(range(20))


def test_constant_features_have_no_outliers():
    assert find_outliers(np.ones((5, 3)), np.arange(5))[0].tolist() == []
