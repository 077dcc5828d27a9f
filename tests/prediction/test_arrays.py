import io

import cv2
import numpy as np
import pytest
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.model.config import ExperimentConfig
from patternbench.prediction.predictor import Predictor
from patternbench.training.trainer import fit_model

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 12, 10, 3), np.uint8)
COLOUR[:, 0, 0] = 0
GREY = COLOUR[..., 0]


class Tensor:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def fit_predictor(images=COLOUR, intensity_range=None):
    metadata = DatasetMetadata(["a", "b"], intensity_range=intensity_range)
    return Predictor(fit_model(ExperimentConfig("noise", "min_distance"), Split(images, np.arange(6) % 2, metadata)))


def get_model_inputs(predictor, images, **options):
    return np.array([answer.model_input for answer in predictor.answers(images, **options)])


@pytest.mark.parametrize("model_range", [None, [0, 1], [0, 255]])
@pytest.mark.parametrize("images", [COLOUR, GREY], ids=["colour", "grey"])
def test_equivalent_arrays_give_the_same_model_input(images, model_range):
    predictor = fit_predictor(images, model_range)
    with_channels = images.reshape(6, 12, 10, -1)
    for inputs in (
        *(images.astype(dtype) for dtype in ("u2", ">u2", "i2", "i8", "f2", "f4")),
        images / 255,
        images / 127.5 - 1,
        images * np.uint16(257),
        images.tolist(),
        with_channels,
        Tensor(np.moveaxis(with_channels, 3, 1) / 255),
        [Tensor(image) for image in np.moveaxis(with_channels, 3, 1)],
        np.concatenate([with_channels, np.ones((6, 12, 10, 1))], axis=3),
    ):
        np.testing.assert_array_equal(get_model_inputs(predictor, inputs), images)
    np.testing.assert_array_equal(get_model_inputs(predictor, images > 99), 255 * (images > 99))


@pytest.mark.parametrize("interpolation", [cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])
@pytest.mark.parametrize("white", [1, 255])
def test_ringing_is_clipped(interpolation, white):
    image = cv2.resize(np.pad(np.full((4, 3), white, np.float32), 1), (10, 12), interpolation=interpolation)
    assert image.min() < 0 and image.max() > white
    for source in (image, Image.fromarray(image)):
        model_input = get_model_inputs(fit_predictor(GREY), source)[0]
        np.testing.assert_allclose(model_input, image.clip(0, white) * 255 / white, atol=0.51)


def test_a_model_with_a_white_of_16_accepts_each_range(digits):
    predictor = Predictor(fit_model(ExperimentConfig("digits", "min_distance"), digits.train))
    images = digits.test.images[:50]
    for inputs in (images.astype(float), images / 16, images * (255 / 16), np.where(images == 16, 17.5, images)):
        np.testing.assert_array_equal(get_model_inputs(predictor, inputs), images)


def test_each_image_of_a_batch_is_scaled_alone():
    batch = np.array([GREY[0] / 255, GREY[1], GREY[2] // 64, 0 * GREY[3], np.nan * GREY[4]])
    *answers, last = fit_predictor(GREY).answers(batch)
    np.testing.assert_array_equal([answer.model_input for answer in answers], [GREY[0], *batch[1:4]])
    assert "NaN" in str(last.error)


@pytest.mark.parametrize(
    ("model_range", "image"),
    [
        (None, (GREY[0] - GREY.mean()) / GREY.std()),
        (None, GREY[0] / 100),
        (None, GREY[0] - 120.0),
        (None, GREY[0] * np.uint16(16)),
        (None, GREY[0].astype(int) % 2),
        ([0, 4095], GREY[0] / 255),
        ([0, 4095], GREY[0] * np.uint16(257)),
        ([289, 313], GREY[0] / 1),
        ([-1, 1], GREY[0] / 1),
    ],
)
def test_an_ambiguous_range_is_an_error(model_range, image):
    with pytest.raises(InputError, match=r"expected pixel values in .*intensity_range"):
        fit_predictor(GREY, model_range).predict(image)


def test_the_range_of_the_model_or_of_the_caller_is_applied():
    for images in (GREY, GREY // 32):
        values = images * np.uint16(16)
        np.testing.assert_array_equal(get_model_inputs(fit_predictor(GREY, [0, 4080]), values), images)
        np.testing.assert_array_equal(get_model_inputs(fit_predictor(GREY), values, intensity_range=(0, 4080)), images)


@pytest.mark.parametrize("shape", [(3, 30, 30), (12, 10, 7), (2, 5, 12, 10), (1, 2, 12, 10, 3), (7,)])
def test_an_ambiguous_layout_is_an_error(shape):
    with pytest.raises(InputError, match=r"expected the shape \(height, width\)"):
        fit_predictor(GREY).predict(np.zeros(shape, np.uint8))


def test_a_square_image_is_not_read_as_flattened_images():
    with pytest.raises(InputError, match="one image or 120 flattened images"):
        fit_predictor(GREY).predict(np.zeros((120, 120), np.uint8))


def test_three_planes_are_one_colour_image_or_three_grey_images():
    np.testing.assert_array_equal(get_model_inputs(fit_predictor(), COLOUR[0].transpose(2, 0, 1)), COLOUR[:1])
    np.testing.assert_array_equal(get_model_inputs(fit_predictor(GREY), GREY[:3]), GREY[:3])
    with pytest.raises(InputError, match="ambiguous shape"):
        fit_predictor(GREY).predict(GREY[[0, 0, 0]])


def test_encoded_images_and_opencv_arrays_agree(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(COLOUR[0]).save(path)
    predictor = fit_predictor()
    with path.open("rb") as file:
        encoded = [path.read_bytes(), io.BytesIO(path.read_bytes()), file]
        for inputs in (*encoded, np.array([path]), np.array([str(path)]), cv2.imread(path)):
            np.testing.assert_array_equal(get_model_inputs(predictor, inputs, channel_order="bgr"), COLOUR[:1])
    with pytest.raises(InputError, match="the image is damaged"):
        predictor.predict(b"not an image")


@pytest.mark.parametrize("options", [{"channel_order": "grb"}, {"intensity_range": (1, 1)}, {"intensity_range": 255}])
def test_an_invalid_keyword_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit_predictor().predict(COLOUR, **options)
