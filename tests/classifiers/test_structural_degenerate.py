"""Shapes without an area are unknown."""

import cv2
import numpy as np
import pytest

from patternbench.classifiers.structural.estimator import Structural
from patternbench.classifiers.structural.outline import extract_outline


@pytest.mark.parametrize("side", [32, 96, 200, 400])
@pytest.mark.parametrize("end", [(4, 4), (28, 4), (4, 28), (28, 28), (28, 13), (7, 28)])
def test_a_point_or_line_has_no_outline(side, end):
    image = cv2.line(np.zeros((side, side), np.uint8), (4, 4), end, 255)
    assert extract_outline(image, None) is None
    assert extract_outline(255 - image, None) is None


def test_a_line_matches_no_class_but_a_thin_bar_does():
    shapes = np.array([np.pad(np.ones((30, 30)), 8), np.pad(np.tri(30), 8)])
    classifier = Structural(method="strings").fit(shapes, np.array(["square", "triangle"]))
    line, bar = images = np.zeros((2, 46, 46))
    line[20, 5:40] = 1
    bar[20:22, 5:40] = 1
    assert np.isfinite(classifier.predict_scores(images)).tolist() == [[False, False], [True, True]]
