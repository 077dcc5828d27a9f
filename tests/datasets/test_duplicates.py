import csv
import io

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import synthetic_images
from patternbench.datasets.ingest import duplicates, neighbours


def create_scene(rng, size=96):
    return cv2.resize(rng.integers(256, size=(8, 8, 3), dtype=np.uint8), (size, size), interpolation=cv2.INTER_CUBIC)


def add_noise(image, rng, deviation=2):
    return (image + rng.normal(0, deviation, image.shape)).clip(0, 255).astype(np.uint8)


def recompress_image(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=50)
    return np.asarray(Image.open(file))


def find_groups(images, labels=None):
    return duplicates.find_components(len(images), duplicates.find_near_duplicates(np.array(images), labels))


def read_thumbnails(paths):
    return [duplicates.create_thumbnail(Image.open(path), 64) for path in paths]


@pytest.mark.parametrize(("height", "width", "expected"), [(480, 640, 64), (28, 28, 28), (20, 40, 40), (1, 1, 8)])
def test_thumbnail_side(height, width, expected):
    assert duplicates.choose_thumbnail_side(height, width) == expected


@pytest.mark.parametrize(("mode", "size"), [("L", (1, 1)), ("RGB", (80, 60)), ("RGB", (3, 500))])
def test_thumbnail_shape_depends_only_on_side(mode, size):
    thumbnail = duplicates.create_thumbnail(Image.new(mode, size, "white"), 48)
    np.testing.assert_array_equal(thumbnail, np.full((48, 48), 255, np.uint8), strict=True)


def test_components_follow_chains():
    assert duplicates.find_components(5, np.array([[0, 4], [2, 2]])).tolist() == [0, 1, 0, 2, 0]


@pytest.mark.parametrize(
    "edit",
    [
        recompress_image,
        lambda image: cv2.resize(image, (50, 50), interpolation=cv2.INTER_AREA),
        lambda image: (150 * (image / 255) ** 0.8).astype(np.uint8),
        lambda image: np.roll(image, (3, -4), (0, 1)),
        lambda image: image[5:, :-6],
    ],
    ids=["recompressed", "resized", "re-exposed", "shifted", "cropped"],
)
def test_copies_are_joined_across_classes(edit):
    rng = np.random.default_rng(0)
    scenes = [create_scene(rng) for _ in range(30)]
    thumbnails = [duplicates.create_thumbnail(Image.fromarray(image), 64) for image in [*scenes, *map(edit, scenes)]]
    assert find_groups(thumbnails, np.repeat([0, 1], 30)).tolist() == 2 * list(range(30))


@pytest.mark.parametrize("size", [16, 48])
def test_burst_with_several_pauses_is_one_component(size):
    rng = np.random.default_rng(0)
    poses = [add_noise(scene, rng, 4) for scene in (create_scene(rng, size) for _ in range(3)) for _ in range(5)]
    frames = [add_noise(pose, rng, 0.5) for pose in poses for _ in range(20)]
    assert find_groups(frames).tolist() == np.repeat(range(3), 100).tolist()


def test_panning_burst_is_one_component():
    rng = np.random.default_rng(0)
    panoramas = [np.hstack([create_scene(rng, 64) for _ in range(3)]) for _ in range(3)]
    frames = [add_noise(panorama[:, x : x + 64], rng) for panorama in panoramas for x in range(0, 100, 2)]
    assert find_groups(frames).tolist() == np.repeat(range(3), 50).tolist()


def test_bursts_longer_than_a_cell(monkeypatch):
    monkeypatch.setattr(neighbours, "_MAX_CELL_SIZE", 128)
    rng = np.random.default_rng(0)
    frames = [add_noise(scene, rng) for scene in (create_scene(rng, 16) for _ in range(3)) for _ in range(400)]
    assert find_groups(frames).tolist() == np.repeat(range(3), 400).tolist()


def test_shared_lighting_does_not_join_surfaces():
    rng = np.random.default_rng(0)
    lighting = np.add.outer(np.linspace(0, 60, 64), np.linspace(30, 180, 64))
    assert find_groups([add_noise(lighting, rng) for _ in range(40)]).tolist() == list(range(40))


def test_classes_of_look_alikes_stay_splittable():
    rng = np.random.default_rng(0)
    images = [add_noise(scene, rng) for scene in (create_scene(rng, 32) for _ in range(2)) for _ in range(100)]
    images += 2 * [images[0]]
    groups = find_groups(images, np.repeat([0, 1, 0], [100, 100, 2]))
    assert np.bincount(groups).max() <= 60
    assert groups[0] == groups[-2] == groups[-1]


def test_shots_of_a_part_are_joined_under_a_fixed_camera(tmp_path):
    synthetic_images.write_inspection_photos(tmp_path, size=64, shot_count=2)
    groups = find_groups(read_thumbnails(sorted(tmp_path.rglob("*.jpg"))))
    assert np.mean(groups[::2] == groups[1::2]) > 0.95
    assert np.bincount(groups).max() <= 4


@pytest.mark.parametrize("shape", [(0, 8, 8), (1, 64, 64), (2, 1, 1), (9, 64, 64), (3, 5, 200, 3), (3, 28, 28, 1)])
def test_blank_images_give_no_pairs(shape):
    assert duplicates.find_near_duplicates(np.full(shape, 7, np.uint8)).shape == (2, 0)


def test_index_finds_copies_among_many_images():
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(5000, 12, 12), dtype=np.uint8)
    groups = find_groups([*images, *add_noise(images[:200], rng)])
    assert groups.tolist() == [*range(5000), *range(200)]


def test_magnetic_tiles_are_grouped_by_part(require_dataset):
    directory = require_dataset("magnetic-tiles")
    rows = list(csv.DictReader(directory.with_name("magnetic-tiles-parts.csv").read_text().splitlines()))
    groups = find_groups(read_thumbnails(directory / row["file"] for row in rows))
    parts = np.array([row["part"] for row in rows])
    group_counts = np.array([len(set(groups[parts == part])) for part in set(parts)])
    assert np.mean(1 - 0.25**group_counts - 0.75**group_counts) <= 0.05
    assert np.bincount(groups).max() <= 20


def test_neu_has_only_small_groups(require_dataset):
    paths = sorted(require_dataset("neu").glob("*.jpg"))
    groups = find_groups(read_thumbnails(paths))
    names = [path.stem for path in paths]
    assert groups[names.index("patches_101")] == groups[names.index("patches_105")]
    assert groups.max() > 1740  # about 45 pairs are overlapping crops of one photo
    assert np.bincount(groups).max() <= 4
