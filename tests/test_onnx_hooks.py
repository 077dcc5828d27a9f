"""Each estimator's `to_onnx` against its own `transform` or `predict_scores`."""

import numpy as np
import pytest

from helpers.backbones import write_backbone
from helpers.onnx_graphs import assert_graph_matches
from patternbench.classifiers.bayes import Bayes
from patternbench.classifiers.min_distance import MinDistance
from patternbench.classifiers.network import Network
from patternbench.classifiers.perceptron import Perceptron
from patternbench.preprocessing.crop import Crop
from patternbench.preprocessing.embed import Embed
from patternbench.preprocessing.gradient_histograms import GradientHistograms
from patternbench.preprocessing.grey import Grey
from patternbench.preprocessing.normalise_contrast import NormaliseContrast
from patternbench.preprocessing.pca import PCA
from patternbench.preprocessing.resize import Resize
from patternbench.preprocessing.standardise import Standardise

LABELS = np.arange(12) % 3


def make_images(shape, dtype=np.uint8):
    """Return 12 noise images, of which the second is padded and the last is blank."""
    images = np.random.default_rng(0).uniform(0, 256, (12, *shape)).astype(dtype)
    images[1, :3] = images[1, -3:] = images[1, -1, -1]
    images[-1] = images[-1, 0, 0]
    return images


@pytest.fixture(params=[(15, 18), (15, 18, 1), (15, 18, 3)], ids=str)
def shape(request):
    return request.param


@pytest.fixture(params=[np.uint8, np.float32, np.float64])
def images(request, shape):
    return make_images(shape, request.param)


@pytest.mark.parametrize(
    "step",
    [
        Crop(0.7),
        Crop(x=[0.1, 0.6]),
        Grey(),
        NormaliseContrast(),
        Standardise(),
        PCA(5),
        GradientHistograms(),
        GradientHistograms(grid=3, directions=5, blur=1, power=1),
    ],
    ids=repr,
)
def test_step_matches_transform(step, images):
    assert_graph_matches(step.fit(images), images, 1e-4)


@pytest.mark.parametrize("size", [18, 7, 41, [5, 6], [15, 9], [1, 1], [15, 11], [30, 36], [4, 25], [40, 11]], ids=str)
def test_resize_matches_opencv(size, images):
    assert_graph_matches(Resize(size).fit(images), images, 1e-5)


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [16, 12, 8])
def test_resize_rounds_ties_like_opencv(size, channel_count):
    images = make_images((32, 32, channel_count))
    assert_graph_matches(Resize(size).fit(images), images)


@pytest.mark.parametrize(
    "classifier",
    [
        Bayes(),
        Bayes(pooling=0.5, class_weight={0: 3}),
        Bayes(pooling=1),
        Bayes(pooling=1, normalise_means=True),
        MinDistance(),
        MinDistance(distance="city_block"),
        Perceptron(),
        Perceptron(bias=2, average=False),
    ],
    ids=repr,
)
def test_classifier_matches_scores(classifier, images):
    images = images[:, :5, :7]
    assert_graph_matches(classifier.fit(images, LABELS), images, 1e-4)


@pytest.mark.parametrize(
    "layers",
    [
        [],
        ["batch_norm", {"dense": 7}, "batch_norm", "relu", "dropout"],
        [{"conv": {"filters": 5, "size": 4, "stride": 2, "padding": "same"}}, "relu", "max_pool"],
        [{"conv": 6}, "batch_norm", "relu", {"max_pool": {"size": 3, "stride": 2}}, {"conv": 4}, {"dense": 5}],
        ["whiten", "relu", {"average_pool": {"size": 3, "stride": 2}}, "global_pool"],
        [{"conv": 9}, {"residual": [{"conv": {"filters": 9, "padding": "same"}}, "batch_norm"]}, "relu"],
        [{"residual": {"layers": [{"conv": 4}], "shortcut": [{"conv": 4}, "relu"]}}, {"global_pool": "max"}],
    ],
    ids=["linear", "dense", "strided", "convolutional", "whitened", "residual", "projection"],
)
def test_network_matches_scores(layers, images):
    assert_graph_matches(Network(layers=layers, epochs=3).fit(images, LABELS), images, 1e-4)


def test_network_with_test_flip_matches_scores(images):
    network = Network(layers=[{"conv": 4}, "relu"], epochs=3, test_flip=True)
    assert_graph_matches(network.fit(images, LABELS), images, 1e-4)


def test_network_on_scaled_vectors_matches_scores():
    vectors = make_images((9, 2), np.float32)[..., 0]
    network = Network(layers=["batch_norm", {"dense": 4}, "relu"], epochs=3, input_scale=0.01)
    assert_graph_matches(network.fit(vectors, LABELS), vectors, 1e-4)


@pytest.mark.parametrize("is_channels_last", [False, True])
def test_user_backbone_is_bit_identical(is_channels_last, shape, tmp_path, monkeypatch):
    monkeypatch.setenv("PATTERNBENCH_CACHE", str(tmp_path / "cache"))
    write_backbone(tmp_path / "backbone.onnx", is_channels_last=is_channels_last)
    images = make_images(shape)
    step = Embed(str(tmp_path / "backbone.onnx"), size=32, pooling=["salient", "global", "deviation"])
    assert_graph_matches(step.fit(images), images)


@pytest.mark.parametrize(
    "step",
    [
        Embed(size=64, layers=[3, 7], pooling=["global", "max"], tiles=2),
        Embed("dinov2-small", size=28, layers=[2]),
        Embed("dinov2-small", size=[28, 42], layers=[2], precision="int8"),
    ],
    ids=["mobilenet", "dinov2", "dinov2-int8"],
)
def test_pretrained_backbone_is_bit_identical(step, hub_weights):
    images = make_images((45, 51, 3))[:3]
    assert_graph_matches(step.fit(images), images)
