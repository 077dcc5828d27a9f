"""Figures of data sets with long class names."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from patternbench.figures.context import FigureContext
from patternbench.figures.experiment import _iter_figures
from patternbench.model.config import ExperimentConfig
from patternbench.training.trainer import fit_model


@pytest.mark.parametrize("name", ["rolled-in_scale", "Corn_(maize)___Cercospora_leaf_spot Gray_leaf_spot"])
def test_captions_have_whole_names_in_a_legible_font_and_do_not_overlap(digits, name):
    metadata = replace(digits.train.metadata, classes=[f"{name}{digit}" for digit in range(10)])
    train = replace(digits.train[np.arange(200)], metadata=metadata)
    model = fit_model(ExperimentConfig("digits", "bayes"), train)
    figures = dict(_iter_figures(FigureContext(model, train, digits.test[np.arange(30)], {})))
    for figure in (figures["samples"], figures["both_answers"]):
        renderer = FigureCanvasAgg(figure).get_renderer()
        _, *captions = figure.axes[0].texts
        boxes = [caption.get_window_extent(renderer) for caption in captions]
        assert all(caption.get_size() >= 7 for caption in captions)
        assert all("".join(name.split()) in "".join(caption.get_text().split()) for caption in captions)
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
