import cv2
import numpy as np

from patternbench.classifiers.correlation import Correlation
from patternbench.classifiers.min_distance import MinDistance


def test_accuracy_with_textbook_options(digits):
    textbook = Correlation(prototypes=1, shift=0, normalise=False).fit(digits.train.images, digits.train.labels)
    assert (textbook.predict(digits.test.images) == digits.test.labels).sum() == 474


def test_the_surface_matches_opencv():
    rng = np.random.default_rng(0)
    prototypes = rng.integers(256, size=(2, 9, 7), dtype=np.uint8)
    image = rng.integers(256, size=(20, 16), dtype=np.uint8)
    surface = Correlation().fit(prototypes, ["a", "b"]).compute_surface(image, 1, 0)
    np.testing.assert_allclose(surface, cv2.matchTemplate(image, prototypes[1], cv2.TM_CCOEFF_NORMED), atol=1e-4)


def test_constant_images_and_prototypes_never_match():
    ramp = np.arange(64.0).reshape(8, 8)
    constant = np.full((8, 8), 7.0)
    model = Correlation(shift=1).fit(np.array([constant, ramp]), ["constant", "ramp"])
    assert model.predict(np.array([constant, -ramp])).tolist() == ["unknown", "ramp"]


def test_shift_search_loses_at_most_three_points_on_translated_digits(digits):
    def paste_on_canvas(images, max_shift):
        canvas = np.zeros((len(images), 20, 20), np.uint8)
        offsets = 6 + np.random.default_rng(0).integers(-max_shift, max_shift + 1, (len(images), 2))
        for index, (y, x) in enumerate(offsets):
            canvas[index, y : y + 8, x : x + 8] = images[index]
        return canvas

    def compute_accuracy(classifier, max_shift):
        classifier.fit(paste_on_canvas(digits.train.images, 0), digits.train.labels)
        return classifier.score(paste_on_canvas(digits.test.images, max_shift), digits.test.labels)

    centred_accuracy = compute_accuracy(Correlation(), max_shift=0)
    assert compute_accuracy(Correlation(shift=6), max_shift=6) >= centred_accuracy - 0.03 > 0.9
    assert compute_accuracy(MinDistance(), max_shift=6) < 0.3


def test_rotations_and_scales_are_searched(mnist):
    train = mnist.train[np.arange(2000)]
    test = mnist.test[np.arange(200)]
    matrix = cv2.getRotationMatrix2D((13.5, 13.5), 40, 0.75)
    warped = np.array([cv2.warpAffine(image, matrix, (28, 28)) for image in test.images])
    with_search = Correlation(rotations=[0, 40], scales=[0.75, 1]).fit(train.images, train.labels)
    without_search = Correlation().fit(train.images, train.labels)
    assert with_search.score(warped, test.labels) > 0.8
    assert without_search.score(warped, test.labels) < 0.6
