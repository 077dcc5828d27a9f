import numpy as np
import pytest
from PIL import Image, ImageDraw

from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.model.config import ExperimentConfig
from patternbench.scaffold import starter_pretrained
from patternbench.training.trainer import fit_model


def make_split(count, side):
    rng = np.random.default_rng(count)
    images = []
    for index in range(count):
        image = Image.fromarray(rng.integers(90, 130, (side, side, 3), np.uint8))
        left, top = rng.integers(0, side // 2, 2)
        draw = ImageDraw.Draw(image)
        (draw.ellipse if index % 2 else draw.rectangle)([left, top, left + side // 2, top + side // 2], fill="white")
        images.append(np.asarray(image))
    return Split(np.array(images), np.arange(count) % 2, DatasetMetadata(["square", "circle"]))


def test_the_chosen_experiment_classifies_new_images(hub_weights):
    lines = []
    data = make_split(12, 28)
    block, score = starter_pretrained.design_pretrained(data, lines.append)
    test = make_split(10, 28)
    predicted = fit_model(ExperimentConfig("", **block), data).predict_scores(test.images).argmax(axis=1)
    assert score > 0.9
    assert predicted.tolist() == test.labels.tolist()
    assert "tried dinov2-small at 112" in lines[0]
    assert "tried mobilenetv3 at 96" in lines[1]


def test_without_weights_the_reason_says_how_to_add_the_starter():
    reason = starter_pretrained.design_pretrained(make_split(6, 40), print)
    assert "cannot download the weights of facebook/dinov2-small" in reason
    assert "{embed: dinov2-small}" in reason


@pytest.mark.parametrize(
    ("split_shape", "expected"),
    [
        ((2300, 768, 1024, 3), [224, 224, None]),
        ((500, 384, 384), [224, 224, 448]),
        ((500, 200, 200), [224, 224, None]),
        ((500, 256, 1024), [[112, 448], [128, 448], [224, 896]]),
        ((50_000, 32, 32, 3), [None, 128, None]),
        ((600_000, 28, 28), [None, None, None]),
    ],
)
def test_sizes_follow_the_budgets(split_shape, expected):
    assert [starter_pretrained._choose_size(family, split_shape) for family in starter_pretrained._FAMILIES] == expected
