import numpy as np
import pytest
from PIL import Image

from patternbench.core.exceptions import OptionError
from patternbench.images.resize import fit_to_shape
from patternbench.model.config import ExperimentConfig
from patternbench.preprocessing.normalise_contrast import NormaliseContrast

TEXTURE = np.random.default_rng(0).normal(60, 8, (40, 60, 3)).astype(np.uint8)


def crop_images(options, images):
    [step] = ExperimentConfig("data", "bayes", [{"crop": options}]).create_steps()
    return step.fit_transform(images)


def normalise_image(image):
    return NormaliseContrast().fit_transform(image[np.newaxis])[0]


@pytest.mark.parametrize(
    ("options", "box"),
    [
        (0.5, (15, 10, 45, 30)),
        (1, (0, 0, 60, 40)),
        ({"x": [0.1, 0.5]}, (6, 0, 30, 40)),
        ({"x": [0, 0.3], "y": [0.25, 1]}, (0, 10, 18, 40)),
    ],
)
@pytest.mark.parametrize("scale", [1, 3])
def test_crop_matches_pillow_at_any_resolution(options, box, scale):
    image = TEXTURE.repeat(scale, 0).repeat(scale, 1)
    expected = Image.fromarray(image).crop([scale * edge for edge in box])
    np.testing.assert_array_equal(crop_images(options, image[np.newaxis])[0], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (None, "expected either"),
        ({"centre": 0.5, "x": [0, 1]}, "expected either"),
        ([0.1, 0.1, 0.9, 0.9], r"x: \[left, right\]"),
        (224, "fractions from 0 to 1"),
        (0, "fractions from 0 to 1"),
        ({"x": [10, 50]}, "not pixels"),
        ({"y": [0.1, 0.1]}, "or margins"),
        ({"y": []}, "start < end"),
        ({"y": [0.5, 0.501]}, "0 of the 40 pixels along y"),
    ],
)
def test_crop_rejects_ambiguous_and_empty_regions(options, message):
    with pytest.raises(OptionError, match=message):
        crop_images(options, TEXTURE[np.newaxis])


@pytest.mark.parametrize("image", [TEXTURE, TEXTURE[..., 0], TEXTURE / 255], ids=["colour", "grey", "float"])
def test_normalise_contrast_follows_its_formula_at_any_exposure(image):
    centred = image - image.mean()
    expected = 127.5 * (1 + centred / (np.abs(centred) + 3 * image.std()))
    for exposed in (image, 2 * image + 30):
        output = normalise_image(exposed)
        assert output.dtype == (np.uint8 if image.dtype == np.uint8 else np.float32)
        np.testing.assert_allclose(output, expected, atol=0.51)


def test_normalise_contrast_distinguishes_small_defects_far_from_the_mean():
    image = TEXTURE[..., 0].copy()
    image[5, :3] = [150, 200, 255]
    assert (np.diff([*normalise_image(image)[5, :3].tolist(), 255]) > 3).all()


@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(77), np.uint8(255), np.float64(0.3)])
def test_normalise_contrast_keeps_a_blank_image_uniform(value):
    np.testing.assert_allclose(normalise_image(np.full((9, 7, 3), value)), 127.5, atol=0.5)


@pytest.mark.parametrize(
    ("shape", "region"),
    [((200, 60, 3), np.s_[80:120]), ((40, 200, 3), np.s_[:, 70:130])],
    ids=["rows", "columns"],
)
def test_normalise_contrast_ignores_padding(shape, region):
    output = normalise_image(fit_to_shape(Image.fromarray(TEXTURE), shape))
    np.testing.assert_allclose(output[region], normalise_image(TEXTURE), atol=1)
    output[region] = output[0, 0]
    assert (output == output[0, 0]).all()
