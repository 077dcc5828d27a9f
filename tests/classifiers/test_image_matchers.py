"""SIFT and structural matching."""

import importlib
from unittest import mock

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from helpers import demonstration_shapes, synthetic_images
from helpers.projects import ROOT
from patternbench.classifiers.sift import Sift
from patternbench.classifiers.sift.nearest import DescriptorIndex
from patternbench.classifiers.structural import Structural, contours
from patternbench.datasets import synthetic
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.prediction.predictor import Predictor
from patternbench.training import trainer
from patternbench.utils.cache import FeatureCache

TEXTBOOK_SIFT = {
    "voting": "ratio",
    "prototypes": 1,
    "contrast_threshold": 0.04,
    "octave_layers": 3,
    "max_keypoints": 0,
    "root_sift": False,
    "side_views": False,
    "colour": 0.0,
}


def load_labelled_images(directory, mode):
    paths = sorted(directory.glob("*/*.*"))
    images = [np.asarray(Image.open(path).convert(mode)) for path in paths]
    return images, np.array([path.parent.name for path in paths])


@pytest.mark.parametrize("estimator", [Sift(), Structural()], ids=["sift", "structural"])
def test_a_blank_image_is_unknown(estimator):
    estimator.fit(demonstration_shapes.draw_prototypes(), demonstration_shapes.NAMES)
    blank_images = [np.zeros((50, 50), np.uint8), np.full((9, 30), 255, np.uint8)]
    assert estimator.predict(blank_images).tolist() == ["unknown"] * 2


@pytest.mark.parametrize("name", ["shapes_sift", "shapes_structural"])
def test_the_shapes_experiments_classify_the_demonstration_queries(name):
    params = project.read_params(ROOT)
    train = synthetic.parse_settings(params["datasets"]["generate"]["shapes"]).create_split(training=True)
    model = trainer.fit_model(ExperimentConfig(**params["experiments"][name]), train)
    assert Predictor(model).predict(list(demonstration_shapes.draw_queries())) == demonstration_shapes.NAMES


@pytest.mark.parametrize(("method", "function_name"), [("sift", "extract_features"), ("structural", "extract_shape")])
def test_the_feature_cache_saves_calls_across_folds_without_changing_the_model(
    method, function_name, shapes, monkeypatch, tmp_path
):
    module = importlib.import_module(f"patternbench.classifiers.{method}.estimator")
    data = shapes.train[np.arange(32)]
    config = ExperimentConfig("", method, validation={"folds": 3})
    call_counts = []
    for cache_bytes in (2**28, 20_000, 0):
        with mock.patch.object(module, function_name, wraps=getattr(module, function_name)) as spy:
            monkeypatch.setattr(trainer, "FeatureCache", lambda max_bytes=cache_bytes: FeatureCache(max_bytes))
            trainer.train_model(config, data).save(tmp_path / str(cache_bytes))
        call_counts.append(len(spy.call_args_list))
    assert call_counts == sorted(set(call_counts))
    assert call_counts[0] <= call_counts[2] / 3
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_sift_on_three_shapes():
    data = synthetic.parse_settings({"source": "shapes", "classes": demonstration_shapes.NAMES}).create_dataset()
    options = project.read_params(ROOT)["experiments"]["shapes_sift"]["options"]
    assert Sift(**options).fit(data.train.images, data.train.labels).score(data.test.images, data.test.labels) >= 0.97


def test_textbook_sift_misclassifies_every_demonstration_query():
    sift = Sift(**TEXTBOOK_SIFT).fit(demonstration_shapes.draw_prototypes(), demonstration_shapes.NAMES)
    assert (sift.predict(list(demonstration_shapes.draw_queries())) != demonstration_shapes.NAMES).all()


def test_ratio_votes_equal_opencv_brute_force_match_counts():
    data = synthetic.parse_settings(
        {"source": "objects", "objects": 3, "train_per_class": 1, "test_per_class": 1}
    ).create_dataset()
    train = data.train.images[..., 1]
    query = data.test.images[0, ..., 1]
    detector = cv2.SIFT_create()
    _, query_descriptors = detector.detectAndCompute(query, None)
    expected = []
    for image in train:
        pairs = cv2.BFMatcher().knnMatch(detector.detectAndCompute(image, None)[1], query_descriptors, k=2)
        expected.append(sum(first.distance < 0.7 * second.distance for first, second in pairs))
    scores = Sift(**TEXTBOOK_SIFT).fit(train, data.train.labels).predict_scores(query[None])[0]
    assert np.rint(scores.clip(0) ** 2).tolist() == expected
    assert max(expected) > 4


@pytest.mark.parametrize("query_count", [1, 7, 64])
def test_minimum_class_distances_equal_scipy_exactly(query_count):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 2, 3], [1, 64, 150])
    references, queries = (rng.integers(256, size=(n, 132), dtype=np.uint8) for n in (len(labels), query_count))
    references[0] = 0
    references[1] = 255
    queries[0] = 255
    squared_distances = cdist(queries, references, "sqeuclidean")
    expected = [squared_distances[:, labels == label].min(axis=1, initial=np.inf) for label in range(5)]
    np.testing.assert_array_equal(DescriptorIndex(references, labels, 5).compute_class_distances(queries).T, expected)


@pytest.mark.parametrize("options", [{}, {"verify": 8}], ids=["votes", "verified"])
def test_sift_rejects_unseen_objects(options):
    settings = {"source": "objects", "size": 128, "objects": 6, "train_per_class": 2, "test_per_class": 5}
    seen, unseen = (synthetic.parse_settings(settings | {"seed": seed}).create_dataset() for seed in (1, 2))
    sift = Sift(**options).fit(seen.train.images, seen.train.labels)
    assert sift.score(seen.test.images, seen.test.labels) >= 0.9
    assert np.mean(sift.predict(unseen.test.images) == -1) >= 0.8


def test_sift_learns_weakly_textured_objects_from_six_views():
    def draw_views(angles):
        images = [synthetic_images.draw_turntable_view(label, angle) for label in range(12) for angle in angles]
        return images, np.repeat(range(12), len(angles))

    assert Sift().fit(*draw_views(range(0, 360, 60))).score(*draw_views(range(15, 360, 70))) >= 0.9


def test_sift_on_oxford_scenes(require_dataset):
    sift = Sift().fit(*load_labelled_images(require_dataset("oxford-affine") / "train", "RGB"))
    assert sift.score(*load_labelled_images(require_dataset("oxford-affine") / "test", "RGB")) == 1


def test_the_pipeline_finds_typed_prototypes_by_class_name():
    typed = {"triangle": [3, 3, 0.433], "circle": [0, 1, 0.785], "square": [4, 4, 1]}
    config = ExperimentConfig("", "structural", options={"method": "polygon", "typed_prototypes": typed})
    data = Split(
        np.array(demonstration_shapes.draw_prototypes()), np.arange(3), DatasetMetadata(demonstration_shapes.NAMES)
    )
    assert trainer.fit_model(config, data).classifier.prototypes_.tolist() == [
        typed[n] for n in demonstration_shapes.NAMES
    ]


def test_structural_with_textbook_options():
    typed = {"circle": [0, 1, 0.785], "square": [4, 4, 1], "triangle": [3, 3, 0.433]}
    textbook = Structural(method="polygon", threshold=127, upright_box=True, typed_prototypes=typed)
    textbook.fit(demonstration_shapes.draw_prototypes(), demonstration_shapes.NAMES)
    assert textbook.predict(list(demonstration_shapes.draw_queries())).tolist() == demonstration_shapes.NAMES
    # The upright box of the rotated square gives an extent of only 0.54.
    assert -textbook.predict_scores(demonstration_shapes.draw_queries())[1, 1] == pytest.approx(
        0.2 * (1 - 0.54), abs=0.005
    )


@pytest.mark.parametrize(
    ("method", "min_accuracy"),
    [("histograms", 1), ("contour", 1), ("strings", 0.9), ("shape_numbers", 0.8), ("polygon", 0.7)],
)
def test_each_structural_method_learns_shapes(method, min_accuracy, shapes):
    model = Structural(method=method).fit(shapes.train.images, shapes.train.labels)
    assert model.score(shapes.test.images, shapes.test.labels) >= min_accuracy


@pytest.mark.parametrize("mirror", [False, True])
def test_contour_distances_match_exhaustive_dynamic_time_warping(mirror):
    def compute_warping_cost(a, b):
        costs = cdist(a, b).clip(max=1.5)
        totals = dict.fromkeys(range(-10, 11), 0.0)
        for i in range(96):
            for k in range(-10, 11):
                neighbour_total = min(totals.get(k + 1, np.inf), totals.get(k - 1, np.inf))
                totals[k] = costs[i, (i + k) % 96] + min(totals[k], neighbour_total + 0.25)
        return min(totals.values()) / 96

    rng = np.random.default_rng(0)
    prototype, query = (
        Structural(method="contour")
        .fit([synthetic_images.draw_silhouette(3, rng) for _ in range(2)], [0, 1])
        .prototypes_
    )
    query = np.roll(query if mirror else prototype + 0.1 * query, 37, axis=0)
    views = [query, contours._mirror_descriptor(query)] if mirror else [query]
    expected = min(
        compute_warping_cost(np.roll(view, -start, axis=0), prototype) for view in views for start in range(0, 96, 2)
    )
    assert contours.build_distance_function(prototype[np.newaxis], mirror)(query) == pytest.approx([expected], rel=0.02)


@pytest.mark.parametrize("method", ["histograms", "contour"])
def test_structural_is_invariant_to_rotation_scale_polarity_cropping_and_optionally_mirroring(method):
    images = [np.pad(synthetic_images.draw_silhouette(label, np.random.default_rng(0)), 9) for label in range(8)]
    model = Structural(method=method).fit(images, range(8))
    for transform in (
        np.rot90,
        np.fliplr,
        lambda image: 255 - image,
        lambda image: image[::2, ::2],
        lambda image: image[16:-16, 16:-16],
    ):
        assert model.predict([transform(image) for image in images]).tolist() == list(range(8))
    pair = [images[0], np.fliplr(images[0])]
    chiral_model = Structural(method=method, mirror=False).fit(pair, ["left", "right"])
    assert chiral_model.predict([np.rot90(image) for image in pair]).tolist() == ["left", "right"]


def test_contour_leave_one_out_accuracy_on_kimia(require_dataset):
    images, labels = load_labelled_images(require_dataset("kimia99"), "L")
    distances = -Structural(method="contour").fit(images, np.arange(99)).predict_scores(images)
    np.fill_diagonal(distances, np.inf)
    assert (labels[distances.argmin(axis=1)] == labels).sum() >= 98
