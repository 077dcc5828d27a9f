"""File formats, metadata and Pillow's limits."""

import io
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from patternbench.core.exceptions import InputError
from patternbench.images import decode

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)


def encode_image(image_format, pixels=PIXELS, **options):
    buffer = io.BytesIO()
    buffer.name = "archive.zip/a"
    Image.fromarray(pixels).save(buffer, image_format, **options)
    return buffer


def create_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def encode_sixteen_bit_tiff(values, orientation, is_planar):
    """Write an uncompressed RGB TIFF with one strip for each plane."""
    content = (values.transpose(2, 0, 1) if is_planar else values).astype("<u2").tobytes()
    strip_count = 3 if is_planar else 1
    strip_size = len(content) // strip_count
    arrays = struct.pack("<9H", 16, 16, 16, 26, 26 + strip_size, 26 + 2 * strip_size, *[strip_size] * 3)
    tags = [
        (256, 1, values.shape[1]), (257, 1, values.shape[0]), (258, 3, 8), (259, 1, 1), (262, 1, 2),
        (273, strip_count, 14 if is_planar else 26), (274, 1, orientation), (277, 1, 3), (278, 1, values.shape[0]),
        (279, strip_count, 20 if is_planar else strip_size), (284, 1, 1 + is_planar),
    ]  # fmt: skip
    entries = b"".join(struct.pack("<HHII", tag, 3, count, value) for tag, count, value in tags)
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return io.BytesIO(b"II*\0" + struct.pack("<I", 26 + len(content)) + arrays + content + directory)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_orientation_agrees_with_pillow(image_format, orientation):
    source = encode_image(image_format, exif=create_exif(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(source)))
    np.testing.assert_array_equal(decode.read_image(source, 32, True), expected)
    assert decode.read_header(source) == (*expected.shape[:2], True, True, image_format, 1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_sixteen_bit_colour_tiffs_are_upright(orientation):
    source = encode_sixteen_bit_tiff(PIXELS.astype(int) * 4, orientation, is_planar=False)
    expected = decode.read_image(encode_image("PNG", exif=create_exif(orientation)), 32, True)
    np.testing.assert_array_equal(decode.read_image(source, 32, True, [0, 1020]), expected)


def test_a_planar_sixteen_bit_tiff_is_rejected():
    with pytest.raises(InputError, match="got planar"):
        decode.measure_value_range(encode_sixteen_bit_tiff(PIXELS, 1, is_planar=True))


def test_orientation_is_applied_beside_a_mistyped_tag():
    entries = struct.pack("<HHIIHHI4s", 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72")  # XResolution as ASCII
    source = encode_image("JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4))
    assert decode.normalise_image(decode.read_image(source, 32, True)).size == (16, 32)


def test_invalid_exif_is_ignored():
    assert decode.read_image(encode_image("PNG", exif=b"Exif\0\0invalid data"), 32, True).size == (32, 16)


@pytest.mark.parametrize(("image_format", "expected"), [("TIFF", 2), ("GIF", 2), ("WEBP", 2), ("MPO", 1)])
def test_pages_are_counted(image_format, expected):
    source = encode_image(image_format, save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    assert decode.read_header(source).page_count == expected


def test_heic_is_upright_and_needs_the_optional_decoder(monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    source = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(PIXELS)).save(source, exif=create_exif(6).tobytes(), quality=-1, chroma=444)
    assert decode.read_header(source) == (32, 16, True, True, "HEIF", 1)
    np.testing.assert_allclose(decode.read_image(source, 32, True), np.rot90(PIXELS, -1).astype(int), atol=3)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="pip install pillow-heif"):
        decode.read_header(source)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF"])
def test_a_truncated_file_is_an_error(image_format):
    source = encode_image(image_format)
    source.truncate(len(source.getvalue()) - 40)
    with pytest.raises(InputError, match=r"archive.zip/a .*damaged"):
        decode.read_image(source, 4, False)


def test_the_host_limits_are_neither_applied_nor_changed(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 10)
    sources = [encode_image("PNG", icc_profile=bytes(2**21)) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert {image.size for image in pool.map(lambda source: decode.read_image(source, 32, True), sources)} == {
            (32, 16)
        }
    with pytest.raises(InputError):
        decode.read_header(io.BytesIO(b"text"))
    assert (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK) == (10, 10)
