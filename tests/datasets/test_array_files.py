"""Array files and tables of pixels give the right manifest, or an error that names the cause and the setting."""

import gzip

import numpy as np
import pytest

from patternbench.core.exceptions import InputError
from patternbench.datasets.ingest import pixel_tables
from patternbench.datasets.ingest.array_files import detect_array_settings, is_array_file, read_array_files
from patternbench.datasets.ingest.inventory import create_manifest
from patternbench.datasets.ingest.settings import IngestSettings

IMAGES = np.random.default_rng(0).integers(256, size=(36, 6, 6), dtype=np.uint8)
FLAT = IMAGES.reshape(36, -1)
LABELS = np.tile([1, 2, 10], 12)
ROWS = np.column_stack([LABELS, FLAT])
SPLITS = ["train"] * 30 + ["test"] * 6
PIXELS = [f"pixel{index}" for index in range(36)]
RGB = (np.add.outer(np.arange(36), np.add.outer(range(8), range(8)) * 5)[..., None] + [90, 40, 0]).astype(np.uint8)


def read_manifest(path, **options):
    settings = IngestSettings(str(path), **options)
    settings = detect_array_settings(settings, create_manifest(settings))
    manifest = create_manifest(settings)
    read_array_files(settings, manifest)
    assert not manifest.list_undecided()
    return manifest


def assert_samples(manifest, images=IMAGES, labels=LABELS, splits=None):
    order = np.argsort([sample.split == "test" for sample in manifest.array_samples], stable=True)
    np.testing.assert_array_equal(manifest.pixels[order], images)
    assert [manifest.array_samples[index].label for index in order] == list(map(str, labels))
    assert splits is None or [manifest.array_samples[index].split for index in order] == splits


def encode_idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


def write_idx_files(directory, pattern, compress=bytes, images=IMAGES, labels=LABELS):
    for split_name, rows in (("train", slice(30)), ("t10k", slice(30, None))):
        for role, array in (("images", images[rows]), ("labels", labels[rows])):
            path = directory / pattern.format(f"{split_name}-{role}", array.ndim)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(compress(encode_idx(array)))


def write_table(path, headers, *columns):
    np.savetxt(path, np.column_stack(columns), "%s", ",", header=",".join(headers), comments="")
    return path


@pytest.mark.parametrize(
    ("pattern", "compress"),
    [("{}-idx{}-ubyte.gz", bytes), ("{}.idx{}-ubyte", gzip.compress), ("{0}-idx{1}-ubyte/{0}-idx{1}-ubyte", bytes)],
)
def test_idx_files_with_copies(tmp_path, pattern, compress):
    write_idx_files(tmp_path, pattern, compress)
    write_idx_files(tmp_path, "copies/{}-idx{}-ubyte", compress)
    manifest = read_manifest(tmp_path)
    assert_samples(manifest, splits=SPLITS)
    assert sum(file.status == "used" for file in manifest.files) == 4


def test_emnist_is_transposed_and_one_of_its_sets_must_be_selected(tmp_path):
    write_idx_files(tmp_path, "emnist-letters-{}-idx{}-ubyte", images=IMAGES.swapaxes(1, 2))
    write_table(tmp_path / "emnist-digits-train.csv", [], LABELS, 255 - IMAGES.swapaxes(1, 2).reshape(36, -1))
    with pytest.raises(InputError, match=r"several sets of images.*'include'"):
        read_manifest(tmp_path)
    assert_samples(read_manifest(tmp_path, include=["*letters*"]), splits=SPLITS)
    assert_samples(read_manifest(tmp_path, include=["*digits*"]), 255 - IMAGES)


def test_qmnist_has_the_class_first_and_the_writer_third(tmp_path):
    write_idx_files(tmp_path, "qmnist-{}-idx{}-int", labels=np.column_stack([LABELS, FLAT[:, :7]]))
    manifest = read_manifest(tmp_path, group=3)
    assert_samples(manifest, splits=SPLITS)
    assert manifest.array_samples[0].group == str(FLAT[30, 1])


PIXEL_TABLES = {
    "kaggle": (ROWS, ",", ",".join(["label", *PIXELS])),
    "no header": (ROWS, ",", ""),
    "spaces": (ROWS, " ", ""),
    "units": (ROWS, ",", ",".join(["label", *PIXELS]) + "\n" + ",".join(["unit"] * 37)),
    "label last": (np.roll(ROWS, -1, axis=1), ";", "My digits\n" + ";".join([*PIXELS, "Class"])),
    "numbered header": (ROWS, "\t", "\t".join(map(str, range(37)))),
    "sorted as text": (ROWS[:, [0, *np.argsort(PIXELS) + 1]], ",", ",".join(["label", *sorted(PIXELS)])),
    "pandas index": (np.column_stack([range(36), ROWS]), ",", ",".join(["", "label", *PIXELS])),
}


@pytest.mark.parametrize(("rows", "separator", "header"), PIXEL_TABLES.values(), ids=PIXEL_TABLES)
def test_a_table_of_pixels_beside_an_unlabelled_one(tmp_path, rows, separator, header):
    np.savetxt(tmp_path / "train.csv", rows, "%d", separator, "\n\n", header, comments="")
    write_table(tmp_path / "test.csv", PIXELS, FLAT)
    manifest = read_manifest(tmp_path)
    assert_samples(manifest)
    assert [file.status for file in manifest.files] == ["images without labels", "used"]
    assert_samples(read_manifest(tmp_path / "train.csv"))


@pytest.mark.parametrize(
    ("pixels", "dtype"),
    [(FLAT, "uint8"), (FLAT // 128, "bool"), (FLAT * np.uint16(9), "uint16"), (FLAT / 4, "float32")],
)
def test_a_table_of_floats_has_integer_labels_and_keeps_its_values(tmp_path, pixels, dtype):
    np.savetxt(tmp_path / "a.csv", np.column_stack([LABELS, pixels]), delimiter=",")
    manifest = read_manifest(tmp_path / "a.csv")
    assert_samples(manifest, pixels.reshape(IMAGES.shape))
    assert manifest.pixels.dtype == dtype


@pytest.mark.parametrize(
    ("line", "message"),
    [("1,2,3", "3 values"), ("1,x" + ",0" * 35, "a pixel is not a number: 'x'"), (",0" * 36, "the label is missing")],
)
def test_an_invalid_row_is_named(tmp_path, line, message):
    path = write_table(tmp_path / "a.csv", [], ROWS)
    path.write_text(path.read_text() + line)
    with pytest.raises(InputError, match=f"line 37: {message}"):
        read_manifest(path)


@pytest.mark.parametrize(("header", "cells"), [("split", SPLITS), ("other", SPLITS), ("is_test", [0] * 30 + [1] * 6)])
def test_a_split_column_and_a_group_column(tmp_path, header, cells):
    path = write_table(tmp_path / "a.csv", ["writer", header, "label", *PIXELS], np.arange(36) // 2, cells, ROWS)
    manifest = read_manifest(path, group="Writer")
    assert_samples(manifest, splits=SPLITS)
    assert (manifest.array_samples[5].path, manifest.array_samples[5].group) == ("a.csv:7", "2")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [('"hex\n\nnut"', "hex  nut"), ("R&amp;D", "R&amp;D"), ('5" bolt', '5" bolt'), ("\x1b[32mnut\x1b[0m", "nut")],
)
def test_special_characters_in_the_first_label(tmp_path, cell, expected):
    path = write_table(tmp_path / "a.csv", ["label", *PIXELS], [cell, *LABELS[1:]], FLAT)
    assert_samples(read_manifest(path), labels=[expected, *LABELS[1:]])


def test_a_row_of_totals_is_rejected(tmp_path):
    path = write_table(tmp_path / "a.csv", ["label", *PIXELS], [*LABELS, "Total"], [*FLAT, FLAT.sum(axis=0)])
    with pytest.raises(InputError, match="line 38: got 'Total'"):
        read_manifest(path)


def test_a_column_of_folds_must_be_ignored_explicitly(tmp_path):
    path = write_table(tmp_path / "a.csv", ["fold", "label", *PIXELS], np.arange(36) % 5, ROWS)
    with pytest.raises(InputError, match=r"split_column: .*'fold'"):
        read_manifest(path)
    assert_samples(read_manifest(path, split_column="none"), splits=[None] * 36)


@pytest.mark.parametrize("format_cell", [lambda row: " ".join(map(str, row)), lambda row: f'"{row}"'])
def test_pixels_in_one_cell(tmp_path, format_cell):
    cells = list(map(format_cell, FLAT.tolist()))
    usage = ["Training"] * 30 + ["PublicTest", "PrivateTest"] * 3
    write_table(tmp_path / "a.csv", ["emotion", " pixels", " Usage"], LABELS, cells, usage)
    assert_samples(read_manifest(tmp_path), splits=SPLITS)


@pytest.mark.parametrize(
    "convert",
    [lambda x: x, lambda x: x[..., None] / 255, lambda x: x[:, None].astype(int), lambda x: x.reshape(-1, 36)],
)
def test_keras_archives(tmp_path, convert):
    pixels = convert(IMAGES)
    np.savez(
        tmp_path / "a", x_train=pixels[:30], y_train=LABELS[:30, None], X_test=pixels[30:], y_test=LABELS[30:] * 1.0
    )
    manifest = read_manifest(tmp_path / "a.npz")
    assert_samples(manifest, pixels.reshape(IMAGES.shape), splits=SPLITS)
    assert manifest.pixels.dtype == pixels.dtype


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_a_file_for_each_array(tmp_path, save):
    for split_name, rows in (("train", slice(30)), ("test", slice(30, None))):
        save(tmp_path / f"k49-{split_name}-imgs", IMAGES[rows])
        save(tmp_path / f"k49-{split_name}-labels", LABELS[rows])
    assert_samples(read_manifest(tmp_path), splits=SPLITS)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 3, 0)])
def test_axis_orders(tmp_path, axes):
    np.savez(tmp_path / "a", X=RGB.transpose(axes), y=LABELS)
    assert_samples(read_manifest(tmp_path), RGB)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_flat_colour_batches(tmp_path, axes):
    for index, rows in enumerate((slice(18), slice(18, None))):
        np.savez(tmp_path / f"batch_{index}", data=RGB[rows].transpose(axes).reshape(18, -1), labels=LABELS[rows])
    assert_samples(read_manifest(tmp_path), RGB)


def test_one_hot_labels(tmp_path):
    one_hot = np.eye(3, dtype=int)[np.arange(36) % 3]
    np.savez(tmp_path / "a", x=IMAGES, y=one_hot)
    write_table(tmp_path / "a.csv", [*PIXELS, "label_0", "label_1", "label_2"], FLAT, one_hot)
    for name in ("a.npz", "a.csv"):
        assert_samples(read_manifest(tmp_path / name), labels=np.arange(36) % 3)


@pytest.mark.parametrize(
    ("arrays", "message", "options"),
    [
        ({"y": LABELS.astype(object)}, "pickled", None),
        ({"y": LABELS[1:]}, r"36 images.*has 35", None),
        ({"y": FLAT[:, :3] > 128}, "multi-label", None),
        ({"x": np.zeros((36, 6, 6, 6)), "y": LABELS}, "expected 2D images", None),
        ({"x": np.zeros((36, 48)), "y": LABELS}, "channel_axis: first.*channel_axis: last", None),
        ({"x": np.zeros((36, 40)), "y": LABELS}, "shape: .* 40 values", None),
        ({"fine_labels": LABELS, "coarse_labels": LABELS % 2}, "coarse_labels", {"label_column": "fine_labels"}),
        ({"y": LABELS, "test_indices": np.arange(6)}, "test_indices", {"split_column": "none"}),
    ],
)
def test_invalid_and_ambiguous_archives(tmp_path, arrays, message, options):
    np.savez(tmp_path / "a", **{"x": IMAGES, **arrays})
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path)
    if options:
        assert_samples(read_manifest(tmp_path, **options))


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_tables, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="needs 1,296 bytes"):
        read_manifest(write_table(tmp_path / "a.csv", [], ROWS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"file,label\na.png,1\n"),
        ("a.csv", b"a.png" + b",0,1" * 10),
        ("a.csv", b"a" + b",0" * 99 + b",1"),
        ("a.csv", b"a,1" + b" 5" * 20 + b"\nb,1" + b" 5" * 30),
        ("a.txt", "1,2".encode("utf-16")),
        ("a.gz", b"\x1f\x8bdamaged"),
        ("labels", encode_idx(LABELS)),
    ],
)
def test_other_files_are_not_array_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert not is_array_file(tmp_path / name)


def test_splits_in_different_intensity_ranges_are_rejected(tmp_path):
    np.savez(tmp_path / "a", x_train=IMAGES / 255, y_train=LABELS, x_test=IMAGES, y_test=LABELS)
    with pytest.raises(InputError, match="x_test reaches 255"):
        read_manifest(tmp_path)


def test_an_unreadable_split_is_not_skipped(tmp_path):
    content = write_table(tmp_path / "test.csv", [], ROWS).read_text()
    (tmp_path / "train.csv").write_text(content, "utf-16")
    with pytest.raises(InputError, match=r"train\.csv is not UTF-8"):
        read_manifest(tmp_path)


def test_a_damaged_first_row_is_not_skipped_as_a_header(tmp_path):
    cells = ["", *(" ".join(map(str, row)) for row in FLAT[1:])]
    with pytest.raises(InputError, match="line 2: 0 pixels"):
        read_manifest(write_table(tmp_path / "a.csv", ["emotion", "pixels"], LABELS, cells))
