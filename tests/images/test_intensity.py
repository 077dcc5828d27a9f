"""One intensity range for sources that are not 8-bit."""

import cv2
import numpy as np
import pytest
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.images import decode
from patternbench.images.intensity import choose_intensity_range

TEN_BIT_VALUES = np.array([[0, 4, 512, 1023, 2000]])
EXPECTED = [[0, 1, 128, 255, 255]]


@pytest.mark.parametrize(
    ("minimum", "maximum", "is_integer", "expected"),
    [
        (3, 40, True, [0, 255]),
        (0, 1, True, [0, 1]),
        (64, 1023, True, [0, 1023]),
        (0, 1024, True, [0, 4095]),
        (900, 60000, True, [0, 65535]),
        (29000, 31000, True, [28800, 31200]),
        (-1024, 3071, True, [-1500, 3500]),
        (0.02, 1.0001, False, [0, 1]),
        (-0.9, 0.8, False, [-1, 1]),
        (3, 240, False, [0, 255]),
        (20.5, 38.2, False, [18, 40]),
        (0, 0.0031, False, [0, 0.0035]),
        (0, 0, False, [0, 0.1]),
    ],
)
def test_the_range_is_conventional_or_rounded(minimum, maximum, is_integer, expected):
    assert choose_intensity_range(minimum, maximum, is_integer) == expected


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("png", "u2"), ("pnm", "u2"), ("tif", "u2"), ("tif", "i2"), ("tif", "i4"), ("tif", "f4"), ("tif", "f8")],
)
@pytest.mark.parametrize("is_colour", [False, True])
def test_values_are_mapped_from_the_range(tmp_path, suffix, dtype, is_colour):
    path = tmp_path / f"a.{suffix}"
    values = TEN_BIT_VALUES.astype(dtype)
    cv2.imwrite(str(path), np.dstack([0 * values, 0 * values, values]) if is_colour else values)  # BGR
    header = decode.read_header(path)
    assert header[:4] == (1, 5, is_colour, False) and header.page_count == 1
    assert decode.measure_value_range(path) == (0, 2000, dtype[0] != "f")
    assert np.atleast_3d(decode.read_image(path, 8, True, [0, 1023]))[..., 0].tolist() == EXPECTED


def test_a_pgm_is_not_stretched_by_its_declared_maximum(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 5 1 4095\n" + TEN_BIT_VALUES.astype(">u2").tobytes())
    assert decode.measure_value_range(tmp_path / "a.pgm") == (0, 2000, True)
    assert np.asarray(decode.read_image(tmp_path / "a.pgm", 8, False, [0, 1023])).tolist() == EXPECTED


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_alpha_is_independent_of_the_range(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), np.array([[[512, 512, 512, 65535], [0, 0, 0, 1028]]], np.uint16))
    assert decode.measure_value_range(path) == (0, 512, True)
    assert np.asarray(decode.read_image(path, 8, True, [0, 1023]))[0, :, 0].tolist() == [128, 251]


def test_eight_bit_sources_ignore_the_range(tmp_path):
    values = np.array([[0, 7, 255]], np.uint8)
    Image.fromarray(values).save(tmp_path / "a.png")
    assert np.asarray(decode.read_image(tmp_path / "a.png", 8, False, [0, 1023])).tolist() == values.tolist()
    assert decode.scale_to_uint8(values, [0, 1023]).tolist() == values.tolist()
    assert decode.scale_to_uint8(values > 0, [0, 1023]).tolist() == [[0, 255, 255]]


def test_nan_is_reported_with_the_file_name(tmp_path):
    Image.fromarray(np.array([[1, np.nan]], np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a.tif cannot be read: .*NaN"):
        decode.measure_value_range(tmp_path / "a.tif")
