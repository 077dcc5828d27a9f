"""Decoding of image files to upright 8-bit pixels."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.images import decode
from patternbench.images.resize import fit_to_shape


def read_pixels(path):
    return np.asarray(decode.read_image(path, 4096, colour=True))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_scaled(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), np.array([[0, 257, 32896, 65535]], np.uint16))
    assert read_pixels(tmp_path / f"a.{suffix}").tolist() == [[0, 1, 128, 255]]


@pytest.mark.parametrize(
    ("mode", "suffix"), [("P", "gif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "webp"), ("RGBA", "png")]
)
def test_colour_models_are_converted(tmp_path, mode, suffix):
    Image.new("RGB", (16, 16), (204, 51, 0)).convert(mode).save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(read_pixels(tmp_path / f"a.{suffix}")[8, 8], (204, 51, 0), atol=4)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("foreground", [0, 255])
def test_strokes_on_a_transparent_background_are_kept(tmp_path, mode, foreground):
    drawing = np.full((4, 4, 4), foreground, np.uint8)
    drawing[..., 3] = 255 * np.eye(4)
    Image.fromarray(drawing).convert(mode).save(tmp_path / "a.png")
    assert np.atleast_3d(read_pixels(tmp_path / "a.png"))[0, :2, 0].tolist() == [foreground, 255 - foreground]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_orientation_is_applied(tmp_path, suffix):
    stored, exif = np.zeros((16, 32), np.uint8), Image.Exif()
    stored[:, :16], exif[0x0112] = 255, 6
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    upright = read_pixels(tmp_path / f"a.{suffix}")
    assert upright.shape[:2] == decode.read_header(tmp_path / f"a.{suffix}")[:2] == (32, 16)
    assert upright[:12].min() > 200 > 50 > upright[20:].max()


def test_real_photos_under_every_orientation(require_dataset):
    for directory in ("landscape", "portrait"):
        views = [
            fit_to_shape(decode.read_image(path, 64, True), (64, 64, 3))
            for path in (require_dataset("exif-orientation") / directory).glob("*.jpg")
        ]
        assert len(views) >= 8 and np.abs(np.array(views, int) - views[0]).mean(axis=(1, 2, 3)).max() < 4


def test_every_kind_of_png_against_opencv(require_dataset):
    paths = list(require_dataset("pngsuite").rglob("*.png"))
    assert len(paths) == 161
    for path in paths:
        actual = read_pixels(path)
        if not Image.open(path).has_transparency_data:
            expected = cv2.imread(str(path), cv2.IMREAD_COLOR)[..., ::-1]
            assert np.abs(np.atleast_3d(actual).astype(int) - expected).max() <= 1, path


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    def encode_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT", b""))
    with pytest.raises(InputError, match=r"a.png is over the limit of 260 megapixels"):
        read_pixels(tmp_path / "a.png")


def test_fitting_keeps_proportions_on_the_images_own_background():
    wide = np.full((10, 40), 200, np.uint8)
    wide[2:8, 4:36] = 0
    square = fit_to_shape(Image.fromarray(wide), (20, 20))
    assert square[0, 0] == 200 and square[9, 10] == 0 and (square < 100).any(axis=1).sum() == 3
