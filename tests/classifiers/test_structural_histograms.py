"""Histograms of point pairs, and their ridge regression."""

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import Ridge

from helpers import synthetic_images
from patternbench.classifiers.structural import Structural, histograms, ridge
from patternbench.classifiers.structural.outline import extract_shape, smooth_outline


def describe_image(image, mirror=True):
    return histograms.describe_shape(extract_shape(image, None), mirror)


def draw_disc():
    return cv2.circle(np.zeros((300, 300), np.uint8), (150, 150), 120, 255, -1)


def draw_square():
    return np.pad(np.full((220, 220), 255, np.uint8), 40)


@pytest.mark.parametrize("sample_count", [12, 60], ids=["dual", "primal"])
def test_ridge_weights_match_scikit_learn(sample_count):
    X = np.random.default_rng(0).random((sample_count, 30), np.float32)
    labels = np.arange(sample_count) % 5
    expected = Ridge(alpha=0.03).fit(X.astype(float), np.eye(5)[labels])
    weights, intercepts = ridge.fit_weights(X, labels, 5)
    np.testing.assert_allclose(weights, expected.coef_.T, atol=1e-4)
    np.testing.assert_allclose(intercepts, expected.intercept_, atol=1e-4)


def test_smooth_outline_matches_numpy_interpolation():
    def resample_points(points, count):
        closed = np.append(points, points[0])
        arc_lengths = np.append(0, np.abs(np.diff(closed)).cumsum())
        return np.interp(np.linspace(0, arc_lengths[-1], count, endpoint=False), arc_lengths, closed)

    outline = np.random.default_rng(0).random((20, 2)).repeat(2, axis=0)  # includes edges of length 0
    oversampled = resample_points(outline @ [1, 1j], 200)
    filtered = np.convolve(np.pad(oversampled, 2, "wrap"), np.array([1, 2, 2, 2, 1]) / 8, "valid")
    np.testing.assert_allclose(smooth_outline(outline, 50), resample_points(filtered, 50))


def test_the_chords_of_a_circle_have_the_angles_and_lengths_of_geometry():
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    counts = histograms._count_arc_pairs(np.column_stack([np.cos(angles), np.sin(angles)]))
    # A diameter is perpendicular to both tangents (bin 3 of 12), and has 2 / π of its arc's length.
    upper_weight = 2 * (2 / np.pi) - 1
    assert counts[-1, :, 3, 3] / 256 == pytest.approx([0, 1 - upper_weight, upper_weight], abs=0.01)


@pytest.mark.parametrize("mirror", [False, True])
def test_the_descriptor_is_invariant_to_rotation_and_optionally_to_reflection(mirror):
    image = np.pad(synthetic_images.draw_silhouette(2, np.random.default_rng(0)), 9)
    descriptor = describe_image(image, mirror)
    assert np.linalg.norm(descriptor) == pytest.approx(2, abs=1e-3)  # four parts of unit length
    assert np.linalg.norm(describe_image(np.rot90(image), mirror) - descriptor) < 0.3
    assert (np.linalg.norm(describe_image(np.fliplr(image), mirror) - descriptor) < 0.3) == mirror


def test_a_hole_distinguishes_equal_outlines():
    images = [draw_disc(), cv2.circle(draw_disc(), (150, 150), 60, 0, -1)]
    classifier = Structural().fit(images, ["disc", "ring"])
    assert classifier.predict([image[::2, ::2] for image in images]).tolist() == ["disc", "ring"]


def test_deep_thin_cuts_do_not_change_the_class():
    images = [draw_disc(), draw_square()]
    classifier = Structural().fit(images, ["disc", "square"])
    for image in images:
        for row in (90, 150, 210):
            image[row : row + 6, :200] = 0
    assert classifier.predict(images).tolist() == ["disc", "square"]


def test_a_class_without_shapes_is_never_predicted():
    classifier = Structural().fit([draw_disc(), np.zeros((50, 50), np.uint8)], ["disc", "blank"])
    assert np.isfinite(classifier.predict_scores([draw_square()])).tolist() == [[False, True]]


@pytest.mark.parametrize("threshold", [None, 127])
def test_tiny_and_thin_shapes_have_finite_scores(threshold):
    rng = np.random.default_rng(0)
    images = [np.pad(255 * (rng.random((side, side)) < 0.7).astype(np.uint8), 9) for side in (2, 3, 4, 9) * 10]
    images.append(np.pad(np.full((2, 40000), 255, np.uint8), 9))
    images = [image for image in images if extract_shape(image, threshold)]
    classifier = Structural(threshold=threshold).fit(images, np.arange(len(images)) % 2)
    assert np.isfinite(classifier.predict_scores(images)).all()


def test_scores_do_not_depend_on_the_other_queries(shapes):
    classifier = Structural(prototypes=5).fit(shapes.train.images, shapes.train.labels)
    queries = shapes.test.images[:6]
    np.testing.assert_array_equal(classifier.predict_scores(queries)[2:3], classifier.predict_scores(queries[2:3]))


def test_accuracy_on_mpeg7_with_five_training_images_per_class(require_dataset):
    paths = sorted(require_dataset("mpeg7-half").glob("train/*/*"))
    images = [np.asarray(Image.open(path).convert("L")) for path in paths]
    labels = np.array([path.parent.name for path in paths])
    assert Structural().fit(images[::2], labels[::2]).score(images[1::2], labels[1::2]) >= 0.95
