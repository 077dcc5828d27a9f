"""From a manifest to the splits: stability under change, leaks, pixel formats and shards."""

import csv
import hashlib
import os
import shutil
from unittest import mock

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import synthetic_images
from helpers.splits import load_split
from helpers.synthetic_images import save_image
from patternbench.core.exceptions import InputError
from patternbench.datasets import ingest
from patternbench.datasets.ingest import image_store, splitting
from patternbench.datasets.ingest.builder import build_dataset
from patternbench.datasets.split import Split
from patternbench.datasets.store import save_dataset
from patternbench.images import decode
from patternbench.images.resize import fit_to_shape
from patternbench.model.config import ExperimentConfig
from patternbench.training import input_shape

IMAGES = np.random.default_rng(0).integers(256, size=(120, 6, 6), dtype=np.uint8)


class Workspace:
    """Runs what the ingest stage does, on the directory ``data``."""

    def __init__(self, root):
        self.data = root / "data"
        self.prepared = root / "prepared"
        self.results = root / "results"

    def write_images(self, count=36, pattern="{label}/{index}.png"):
        for index in range(count):
            split = "train" if index < 30 else "test"
            save_image(IMAGES[index], self.data / pattern.format(label="abc"[index % 3], index=index, split=split))

    def build_dataset(self, **settings):
        settings = {"path": str(self.data), **settings}
        dataset = build_dataset(ingest.parse_settings(settings), self.prepared, self.results, self.data.parent)
        dataset.save_state(self.results)
        save_dataset(dataset, settings, self.prepared, self.results / "summary.json")
        dataset.save_manifest(self.prepared)
        return dataset

    def read_manifest(self):
        return {
            row["path"]: row for row in csv.DictReader((self.prepared / "manifest.csv").read_text("utf-8").splitlines())
        }

    def read_sides(self):
        return {row["sha256"]: row["split"] for row in self.read_manifest().values() if row["status"] == "used"}


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def draw_scene(rng, size=(96, 96)):
    return cv2.resize(rng.integers(256, size=(6, 6, 3), dtype=np.uint8), size, interpolation=cv2.INTER_CUBIC)


def test_the_manifest_accounts_for_every_file(workspace):
    workspace.write_images()
    for name in (".DS_Store", "a/Thumbs.db", "notes.docx", "b/old.png", "c/scratch.png", "=1+1.docx"):
        (workspace.data / name).write_bytes(b"junk")
    (workspace.data.parent / ".dvcignore").write_text("data/c/scratch.*\n")
    dataset = workspace.build_dataset(exclude=["old.*"])
    rows = workspace.read_manifest()
    assert len(rows) == 42 and sum(row["status"] == "used" for row in rows.values()) == 36
    assert ".dvcignore" in rows["c/scratch.png"]["status"] and "exclude" in rows["b/old.png"]["status"]
    assert rows["a/Thumbs.db"]["split"] == rows["'=1+1.docx"]["label"] == ""
    assert rows["b/1.png"]["sha256"] == hashlib.sha256((workspace.data / "b/1.png").read_bytes()).hexdigest()
    assert np.bincount(dataset.test.labels).tolist() == [3, 3, 3]
    assert "notes.docx" in dataset.format_class_counts() and "manifest.csv" in dataset.notes[-1]
    stored = {
        image.tobytes() for name in ("train", "test") for image in load_split(workspace.prepared / f"{name}.npz").images
    }
    assert stored == {image.tobytes() for image in IMAGES[:36]}


def test_an_unreadable_directory_stops_the_run_unless_it_is_hidden(workspace, monkeypatch):
    workspace.write_images()
    (workspace.data / ".Trash").mkdir()
    unreadable_names = {".Trash"}
    scandir = os.scandir

    def scan_readable(path):
        if os.fspath(path).rpartition(os.sep)[2] in unreadable_names:
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_readable)
    assert workspace.build_dataset().train.metadata.classes == ["a", "b", "c"]
    unreadable_names.add("c")
    with pytest.raises(PermissionError):
        workspace.build_dataset()


def test_an_error_lists_the_skipped_files(workspace):
    workspace.write_images()
    with pytest.raises(InputError, match=r"Not used, not matched by 'include' \(24\): b/1.png"):
        workspace.build_dataset(include=["a/*"])


def test_class_map_merges_and_drops_classes(workspace):
    workspace.write_images()
    assert workspace.build_dataset(class_map={"a": "defect", "b": "defect"}).train.metadata.classes == ["c", "defect"]
    assert workspace.build_dataset(class_map={"c": None}).train.metadata.classes == ["a", "b"]
    assert "class_map" in workspace.read_manifest()["c/2.png"]["status"]
    with pytest.raises(InputError, match="class_map: unknown class 'd'"):
        workspace.build_dataset(class_map={"d": "a"})


def test_label_spellings_are_one_class(workspace):
    workspace.write_images(pattern="{index}.png")
    labels = ["Hex  nut.", "n/a", "N/A", "hex\xa0nut", *["hex nut", ".", "a", "A"] * 8]
    rows = "".join(f"{index}.png,{label}\n" for index, label in enumerate(labels))
    (workspace.data / "labels.csv").write_text(rows, "utf-8")
    dataset = workspace.build_dataset()
    assert any(note.startswith("Taken as one class (1): hex nut = ") for note in dataset.notes)
    counts = {row["class"]: row["train"] + row["test"] for row in dataset.count_samples_by_class()}
    assert counts == {"hex nut": 10, ".": 8, "a": 8, "A": 8}


def test_a_given_split_is_kept_and_its_leaks_are_reported(workspace):
    workspace.write_images(pattern="{split}/{label}/{index}.png")
    save_image(IMAGES[0], workspace.data / "test/a/copy.png")
    save_image(IMAGES[50], workspace.data / "valid/a/extra.png")
    dataset = workspace.build_dataset()
    assert (len(dataset.train.labels), len(dataset.test.labels)) == (31, 7)
    assert "test/a/copy.png = train/a/0.png" in dataset.format_class_counts()
    save_image(IMAGES[51], workspace.data / "test/new/0.png")
    with pytest.raises(InputError, match="not in training: 'new'"):
        workspace.build_dataset()


def test_unreadable_files_stop_the_run_or_are_skipped(workspace):
    workspace.write_images()
    workspace.build_dataset()
    damaged = workspace.data / "b/1.png"
    damaged.write_bytes(damaged.read_bytes()[:60])
    (workspace.data / "a/0.png").write_text("<html>")
    with pytest.raises(InputError, match=r"2 of the images .*on_error: skip.*\n.*a/0.png.*\n.*b/1.png"):
        workspace.build_dataset()
    assert len(load_split(workspace.prepared / "train.npz").images) == 27
    workspace.build_dataset(on_error="skip")
    assert len(workspace.read_sides()) == 34 and workspace.read_manifest()["b/1.png"]["status"] == "cannot be decoded"


def test_imbalanced_classes_choose_the_metric(workspace):
    workspace.write_images()
    for path in sorted(workspace.data.glob("c/*"))[3:]:
        path.unlink()
    assert workspace.build_dataset().train.metadata.metric == "balanced_accuracy"
    assert any("balanced_accuracy" in note for note in workspace.build_dataset(metric="accuracy").notes)


def test_no_change_moves_another_image(workspace):
    workspace.write_images(60)
    workspace.build_dataset()
    first_sides = workspace.read_sides()
    for count in range(61, 120, 7):
        workspace.write_images(count)
        dataset = workspace.build_dataset()
        assert workspace.read_sides().items() >= first_sides.items()
    assert np.bincount(dataset.test.labels).tolist() == [10, 10, 10]

    sides = workspace.read_sides()
    for index in range(0, 30, 3):
        (workspace.data / f"a/{index}.png").rename(workspace.data / f"b/moved{index}.png")
    (workspace.data / "c").rename(workspace.data / "0 renamed")
    workspace.build_dataset(size=12)
    assert workspace.read_sides() == sides
    workspace.build_dataset(seed=1)
    assert sum(side == sides[identity] == "test" for identity, side in workspace.read_sides().items()) < 20


@pytest.mark.parametrize("layout", ["directories", "arrays"])
def test_ignore_split_replaces_a_given_split_that_was_stored(workspace, layout):
    labels = np.arange(36) % 3
    workspace.data.mkdir()
    if layout == "arrays":
        arrays = {"x_train": IMAGES[:12], "y_train": labels[:12], "x_test": IMAGES[12:36], "y_test": labels[12:]}
        np.savez(workspace.data / "set.npz", **arrays)
    else:
        for index, label in enumerate(labels):
            save_image(IMAGES[index], workspace.data / ("train" if index < 12 else "test") / f"{label}/{index}.png")
    assert np.bincount(workspace.build_dataset().test.labels).tolist() == [8, 8, 8]
    assert np.bincount(workspace.build_dataset(ignore_split=True).test.labels).tolist() == [3, 3, 3]


def test_restored_images_return_to_their_side(workspace):
    for count in (12, 24, 60):
        workspace.write_images(count)
        workspace.build_dataset()
    sides = workspace.read_sides()
    workspace.build_dataset(class_map={"c": None}, exclude=["*[0-5].png"])
    workspace.build_dataset()
    assert workspace.read_sides() == sides


def test_added_frames_keep_the_division_of_a_scene(workspace):
    rng = np.random.default_rng(0)
    scenes = [draw_scene(rng, (200, 64)) for _ in range(2)]
    scenes = [scene + cv2.GaussianBlur(rng.normal(0, 60, scene.shape), (0, 0), 1.2) for scene in scenes]
    sides = {}
    for indices in (range(40), range(40, 70)):
        for label, scene in enumerate(scenes):
            for index in indices:
                frame = scene[:, index // 2 : index // 2 + 64] + rng.normal(0, rng.uniform(1, 6), (64, 64, 3))
                save_image(frame.clip(0, 255).astype(np.uint8), workspace.data / f"{label}/{index}.png")
        assert "looks like one scene" in workspace.build_dataset().format_class_counts()
        assert workspace.read_sides().items() >= sides.items()
        sides = workspace.read_sides()


def test_breeds_in_file_names_with_stray_files_and_false_suffixes(workspace):
    workspace.data.mkdir()
    breeds = ["Abyssinian", "american_bulldog", "British_Shorthair"]
    for index in range(12):
        path = workspace.data / f"{breeds[index % 3]}_{index * 10}.jpg"
        Image.fromarray(IMAGES[index]).save(path, ("PNG", "GIF")[index % 2])
    (workspace.data / "Abyssinian_0.mat").write_bytes(b"MATLAB 5.0")
    dataset = workspace.build_dataset()
    assert dataset.train.metadata.classes == breeds
    stored = {
        image.tobytes(): label
        for split in (dataset.train, dataset.test)
        for image, label in zip(split.images[:], split.labels, strict=True)
    }
    assert stored == {IMAGES[index].tobytes(): index % 3 for index in range(12)}


def test_new_images_follow_their_group_and_never_link_the_splits():
    labels = np.zeros(6, int)
    previous = np.array([0, 1, 1, -1, -1, -1])
    pairs = np.array([[3, 4, 4], [1, 0, 2]])
    sides = splitting.assign_sides(labels, pairs, list("abcdef"), previous, 0.25, 0)
    assert sides.tolist() == [0, 1, 1, 1, splitting.UNASSIGNED, 0]
    known_leak = splitting.assign_sides(labels, np.array([[0], [2]]), list("abcdef"), sides.clip(0), 0.25, 0)
    assert known_leak.tolist() == [0, 1, 0, 1, 0, 0]


def test_added_images_do_not_change_the_stored_size(workspace):
    workspace.write_images(12)
    workspace.build_dataset()
    for index in range(20):
        save_image(draw_scene(np.random.default_rng(index), (40, 30)), workspace.data / f"a/large{index}.png")
    assert workspace.build_dataset().train.images.shape[1:] == (6, 6)


def test_near_copies_stay_on_one_side(workspace):
    rng = np.random.default_rng(0)
    for index in range(40):
        scene = draw_scene(rng)
        copies = {"a.png": scene, "b.jpg": np.roll(scene, 1, axis=1), "c.png": (0.9 * scene[::2, ::2]).astype(np.uint8)}
        for name, image in copies.items():
            save_image(image, workspace.data / str(index % 2) / f"{index}{name}")
    dataset = workspace.build_dataset()
    assert set(np.bincount(dataset.train.groups)) == set(np.bincount(dataset.test.groups)) == {3}


def test_a_class_of_one_scene_is_split_with_a_warning(workspace):
    rng = np.random.default_rng(0)
    scenes = [draw_scene(rng) for _ in range(9)]
    for index in range(8):
        save_image(np.roll(scenes[8], index % 3, axis=1) // 2 + np.uint8(index), workspace.data / f"a/{index}.png")
        save_image(scenes[index], workspace.data / f"b/{index}.png")
    assert "Most of a class looks like one scene" in workspace.build_dataset().format_class_counts()


def test_the_shots_of_an_inspected_part_stay_together(workspace):
    synthetic_images.write_inspection_photos(workspace.data, size=64)
    named = workspace.build_dataset(group=r"part(\d+)")
    assert named.train.metadata.metric == "balanced_accuracy" and named.train.images.shape[1:] == (64, 64, 3)
    for split in (named.train, named.test):
        assert not (np.bincount(split.groups) % 5).any()
    assert np.mean(np.bincount(workspace.build_dataset().test.groups) % 5 == 0) > 0.9


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_one_intensity_range_serves_the_whole_data_set(workspace, dtype):
    for index in range(8):
        pixels = (400 + IMAGES[index] / 8).astype(dtype)
        pixels[0, 0] = 1000 if index % 2 else 400
        save_image(pixels, workspace.data / ("cool", "hot")[index % 2] / f"{index}.tif")
    dataset = workspace.build_dataset()
    black, white = dataset.settings.intensity_range
    assert dataset.train.metadata.intensity_range == [black, white] and black <= 400 and 1000 <= white < 1300
    expected = np.where(dataset.train.labels, 1000 - black, 400 - black) * 255 / (white - black)
    np.testing.assert_allclose(dataset.train.images[:][:, 0, 0], expected, atol=0.51)


def test_further_pages_are_named(workspace):
    workspace.write_images()
    Image.fromarray(IMAGES[50]).save(workspace.data / "a/stack.tif", append_images=[Image.fromarray(IMAGES[51])])
    assert "a/stack.tif (2 pages)" in workspace.build_dataset().format_class_counts()


def test_arrays_take_the_same_path(workspace):
    workspace.data.mkdir()
    labels = np.arange(36) % 3
    np.savez(workspace.data / "set.npz", x=np.repeat(IMAGES[:36, ..., None], 3, axis=3) / 255, y=labels)
    dataset = workspace.build_dataset(class_map={2: None})
    assert (dataset.settings.size, dataset.settings.colour) == ([6, 6], False)
    stored = {image.tobytes() for split in (dataset.train, dataset.test) for image in split.images}
    assert stored == {image.tobytes() for image in IMAGES[:36][labels < 2]}


@pytest.fixture
def photos(workspace):
    rng = np.random.default_rng(0)
    for index in range(24):
        save_image(draw_scene(rng, (320, 240)), workspace.data / "ab"[index % 2] / f"{index}.jpg")
    return workspace


def test_adding_one_photo_decodes_one_and_writes_one_shard(photos):
    assert photos.build_dataset().train.images.shape[1:] == (240, 320, 3)
    shards = set(photos.prepared.glob("shards/*.shard"))
    save_image(draw_scene(np.random.default_rng(1), (1280, 960)), photos.data / "a/new.jpg")
    with mock.patch.object(image_store.decode, "read_image", wraps=decode.read_image) as read_image:
        photos.build_dataset()
    assert read_image.call_count == 1 and len(set(photos.prepared.glob("shards/*.shard")) - shards) == 1

    damaged = next(photos.prepared.glob("shards/*.shard"))
    content = damaged.read_bytes()
    damaged.write_bytes(content[:200])
    photos.build_dataset()
    assert damaged.read_bytes() == content


def test_a_large_split_is_read_at_the_size_of_the_first_resize(photos, monkeypatch):
    dataset = photos.build_dataset()
    split = Split.open(photos.prepared / "train.npz")
    config = ExperimentConfig("photos", "min_distance", ["grey", {"resize": 64}])
    assert input_shape.load_for_experiments(split, [config]).images.shape == (18, 240, 320, 3)
    monkeypatch.setattr(input_shape, "FULL_SIZE_BYTES", 1000)
    reduced = input_shape.load_for_experiments(split, [config])
    path = photos.data / next(entry.path for entry in dataset.manifest.files if entry.split == "train")
    np.testing.assert_array_equal(reduced.images[0], fit_to_shape(decode.read_image(path, 64, True), (48, 64, 3)))
    assert reduced.compute_content_hash() == split.compute_content_hash()

    shutil.rmtree(photos.prepared / "shards")
    with pytest.raises(InputError, match="dvc pull"):
        load_split(photos.prepared / "train.npz")


def test_sizes_that_cannot_fit_in_memory_are_refused_with_the_largest_that_can(workspace, digits):
    config = ExperimentConfig("digits", "min_distance", [{"resize": 4096}])
    largest = int((2**31 / len(digits.train.labels)) ** 0.5)
    with pytest.raises(InputError, match=rf"preprocess\[0\].resize: .* at most \{{resize: {largest}\}}"):
        input_shape.load_for_experiments(digits.train, [config])
    workspace.write_images(120)
    with pytest.raises(InputError, match=rf"size: .* at most {int((2**31 / 360) ** 0.5)}"):
        workspace.build_dataset(size=4096, colour=True)


@pytest.mark.parametrize(("name", "class_count", "sample_count"), [("neu", 6, 1800), ("magnetic-tiles", 6, 708)])
def test_public_sets_need_no_option(require_dataset, tmp_path, name, class_count, sample_count):
    dataset = build_dataset(ingest.parse_settings({"path": str(require_dataset(name))}), tmp_path)
    assert len(dataset.train.metadata.classes) == class_count
    assert len(dataset.train.labels) + len(dataset.test.labels) == sample_count
