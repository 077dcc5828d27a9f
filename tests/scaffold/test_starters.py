"""The probes that select the starter experiments, their augmentation and their share of the time."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import NearestCentroid

from helpers import synthetic_images
from patternbench.classifiers.network.sequential import Sequential
from patternbench.datasets import ingest
from patternbench.datasets.ingest.builder import build_dataset
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.images.resize import fit_to_shape, scale_shape
from patternbench.scaffold import starters
from patternbench.scaffold.starter_augmentation import choose_augmentation
from patternbench.scaffold.starter_networks import TrainingProfile, design_cnn
from patternbench.scaffold.starter_probes import ProbeResult, make_probe_masks, run_probe
from patternbench.scaffold.starter_selection import find_omission_reasons, is_far_behind
from patternbench.scaffold.starter_shapes import shows_single_shape

PRETRAINED_BLOCK = {"classifier": "bayes", "preprocess": [{"embed": "mobilenetv3"}]}


def make_split(images, labels, groups=None, metric="accuracy"):
    classes = [str(label) for label in range(max(labels) + 1)]
    return Split(np.asarray(images), np.asarray(labels), DatasetMetadata(classes, metric), groups)


def draw_noise(count, side):
    return np.random.default_rng(0).integers(256, size=(count, side, side), dtype=np.uint8)


def draw_stripes(degrees, period, rng):
    y, x = np.mgrid[:40, :40]
    position = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return (128 + 80 * np.sin(2 * np.pi * (position / period + rng.random())) + rng.normal(0, 9, x.shape)).astype("u1")


@pytest.fixture
def design(monkeypatch):
    """A function that returns the starters of a split and the logged lines, given the pretrained starter."""

    def design_with_pretrained(data, pretrained="no network"):
        monkeypatch.setattr(starters, "design_pretrained", lambda *_: pretrained)
        lines = []
        return starters.design_starters(data, lines.append), lines

    return design_with_pretrained


def test_probe_score_equals_scikit_learn_on_the_same_folds(digits):
    data = digits.train[np.arange(300)]
    data = replace(data, metadata=replace(data.metadata, metric="balanced_accuracy"))
    cv = PredefinedSplit(np.argmax(make_probe_masks(data), axis=0))
    with pytest.warns(UserWarning, match="zero standard deviation"):
        predicted = cross_val_predict(NearestCentroid(), data.images.reshape(300, -1) / 1.0, data.labels, cv=cv)
    result = run_probe({"classifier": "min_distance"}, data)
    assert result.score == pytest.approx(balanced_accuracy_score(data.labels, predicted))
    assert result.lower < result.score < result.upper and result.baseline == pytest.approx(0.1)


def test_probe_keeps_copies_of_an_image_in_one_fold():
    groups = np.repeat(np.arange(90), 4)
    data = make_split(draw_noise(90, 8)[groups], groups % 3)
    block = {"classifier": "correlation", "options": {"prototypes": 200}}
    assert run_probe(block, data).score > 0.9
    assert run_probe(block, replace(data, groups=groups)).is_at_baseline()


def test_methods_at_the_baseline_are_left_out_but_never_all(design):
    blocks, lines = design(make_split(draw_noise(600, 3), np.arange(600) % 3))
    kept = [method for method, block in blocks.items() if not isinstance(block, str)]
    assert 0 < len(kept) == len(lines) < 4
    assert "no better than the baseline's 33." in blocks["min_distance"]


def test_nothing_is_left_out_for_its_score_with_one_image_per_class(design):
    images = [cv2.resize(image, (64, 64)) for image in draw_noise(4, 16)]
    blocks, lines = design(make_split(images, range(4)), (PRETRAINED_BLOCK, None))
    assert [method for method, block in blocks.items() if isinstance(block, str)] == ["structural"]
    assert all(line.endswith("(not probed)") for line in lines)
    assert blocks["pretrained"] == PRETRAINED_BLOCK | {"validation": {"folds": 3}}


def test_networks_get_fewer_epochs_only_far_behind_pretrained(design, digits):
    data = digits.train[np.arange(90)]
    data = replace(data, images=data.images + draw_noise(90, 8) // 10)
    full, lines = design(data)
    assert design(data) == (full, lines)
    reduced, lines = design(data, (PRETRAINED_BLOCK, 1.0))
    for method in ("mlp", "cnn"):
        assert reduced[method]["options"]["epochs"] == full[method]["options"]["epochs"] // 5
    assert lines[-1].startswith("  cnn: epochs 60, rotation 10,") and "since the best is 100.0%" in lines[-1]


def test_omission_allows_for_sampling_noise_and_slow_convergence():
    at_baseline = ProbeResult(0.26, 0.22, 0.30, 0.25)
    weak = ProbeResult(0.38, 0.33, 0.43, 0.25)
    results = {
        "min_distance": at_baseline,
        "correlation": ProbeResult(0.25, 0.05, 0.70, 0.25),
        "bayes": weak,
        "sift": weak,
        "cnn": at_baseline,
    }
    assert list(find_omission_reasons(results, 0.9)) == ["min_distance", "sift"]
    assert list(find_omission_reasons(results, 0.4)) == ["min_distance"]


@pytest.mark.parametrize(
    ("method", "best_score", "pretrained_score", "n_samples", "expected"),
    [
        ("cnn", 0.8, 0.8, 3000, True),
        ("cnn", 0.5, 0.5, 3000, False),
        ("cnn", 0.8, None, 3000, False),
        ("cnn", 0.8, 0.8, 50_000, False),
        ("cnn", 0.8, 0.8, 600, False),
        ("cnn", 0.99, 0.99, 600, True),
        ("mlp", 0.8, None, 600, True),
    ],
)
def test_effort_is_reduced_only_if_the_probe_is_predictive(method, best_score, pretrained_score, n_samples, expected):
    result = ProbeResult(0.4, 0.35, 0.45, 0.1)
    assert is_far_behind(method, result, best_score, pretrained_score, n_samples) == expected


@pytest.mark.parametrize(
    ("class_degrees", "periods", "expected"),
    [
        ((0, 90), (8, 8), (True, False)),
        ((30, 150), (8, 8), (False, False)),
        (None, (5, 20), (True, True)),
    ],
)
def test_augmentation_excludes_transformations_that_change_the_class(class_degrees, periods, expected):
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    angles = rng.uniform(0, 180, 120) if class_degrees is None else np.take(class_degrees, labels)
    images = [draw_stripes(angle, periods[label], rng) for angle, label in zip(angles, labels, strict=True)]
    bayes_block = {"classifier": "bayes", "preprocess": [{"pca": 20}], "options": {"shrinkage": 0.1}}
    assert choose_augmentation(make_split(images, labels), "gradient_histograms", bayes_block) == expected


@pytest.mark.parametrize("size", [(128, 60), (60, 128)])
def test_padding_is_not_a_background(size):
    photo = cv2.resize(draw_noise(1, 12)[0], size, interpolation=cv2.INTER_NEAREST)
    assert not shows_single_shape(fit_to_shape(Image.fromarray(photo), (128, 128)))
    silhouette = cv2.resize(synthetic_images.draw_silhouette(0, np.random.default_rng(0)), size)
    assert shows_single_shape(fit_to_shape(Image.fromarray(silhouette), (128, 128)))


def test_matchers_are_kept_on_real_silhouettes(design, require_dataset, tmp_path):
    dataset = build_dataset(ingest.parse_settings({"path": str(require_dataset("kimia99"))}), tmp_path)
    blocks, _ = design(dataset.train, (PRETRAINED_BLOCK, 0.99))
    assert blocks["structural"]["classifier"] == "structural" and blocks["sift"]["classifier"] == "sift"


@pytest.mark.parametrize("shape", [(32, 32, 3), (24, 40, 3), (47, 64, 3), (48, 64, 3), (300, 400, 3)])
def test_the_network_for_many_colour_images_fits_their_shape(shape):
    side, options = design_cnn(TrainingProfile(shape, n_samples=6000, n_classes=3, fit_count=1, use_flip=True))
    assert options["optimizer"] == "muon" and options["test_flip"]
    assert Sequential(options["layers"], scale_shape(shape, side), 3).named_parameters["0.weights"].shape == (12, 24)
