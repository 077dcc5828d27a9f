"""Figures of experiments whose first step turns images into vectors."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from patternbench.core.arrays import flat
from patternbench.evaluation.neighbours import find_nearest
from patternbench.figures import neighbours
from patternbench.figures.context import FigureContext
from patternbench.figures.experiment import draw_experiment
from patternbench.model.config import ExperimentConfig
from patternbench.preprocessing.colour_histogram import ColourHistogram
from patternbench.training.trainer import fit_model


@pytest.mark.parametrize("classifier", ["bayes", "min_distance", "perceptron", "correlation", "network"])
def test_figures_extract_no_more_features_than_the_test_split_has(digits, classifier, tmp_path):
    train = digits.train[np.arange(100)]
    test = digits.test[np.arange(30)]
    options = {"epochs": 1} if classifier == "network" else None
    model = fit_model(ExperimentConfig("digits", classifier, ["colour_histogram", "standardise"], options), train)
    with mock.patch.object(ColourHistogram, "_transform", side_effect=model.steps[0]._transform) as transform:
        draw_experiment(FigureContext(model, train, test, {}), tmp_path)
    assert sum(len(call.args[0]) for call in transform.call_args_list) <= 30
    assert (tmp_path / "samples.png").exists()
    assert not (tmp_path / "neighbours.png").exists()


def test_nearest_neighbours_match_scikit_learn():
    queries, candidates = np.split(np.random.default_rng(0).integers(256, size=(60, 9, 9, 3), dtype=np.uint8), [5])
    expected = NearestNeighbors(n_neighbors=3).fit(flat(candidates)).kneighbors(flat(queries), return_distance=False)
    np.testing.assert_array_equal(find_nearest(queries, np.split(candidates, [2, 30]), 3), expected)


@pytest.mark.parametrize(("train_count", "searched"), [(2, "among 2 training"), (1200, "among 1,000 of 1,200")])
def test_the_neighbours_figure_wraps_names_and_bounds_the_search(digits, train_count, searched):
    metadata = replace(digits.train.metadata, classes=[f"handwritten decimal digit {digit}" for digit in range(10)])
    train = replace(digits.train[np.arange(train_count)], metadata=metadata)
    model = fit_model(ExperimentConfig("digits", "min_distance", [{"pca": 10}]), train)
    figure = neighbours.draw_neighbours(FigureContext(model, train, digits.test, {}))
    title, *texts = (text.get_text() for text in figure.axes[0].texts)
    assert searched in title
    assert sum(text.startswith(("✓", "✗")) for text in texts) == 5 * 2 * min(3, train_count)
    assert max(len(line) for text in texts for line in text.splitlines()) < 20


def test_an_experiment_with_an_embed_step_gets_the_neighbours_figure(digits, tmp_path):
    model = fit_model(ExperimentConfig("digits", "perceptron", [{"pca": 10}], {"epochs": 1}), digits.train)
    model.config.preprocess = [{"embed": "mobilenetv3"}]  # the fitted PCA replaces the backbone, which is a download
    draw_experiment(FigureContext(model, digits.train, digits.test, {}), tmp_path)
    assert (tmp_path / "neighbours.png").exists()
