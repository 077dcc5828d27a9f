"""Recall, false positives, CPU time and memory of the near-duplicate search. Set PATTERNBENCH_DATA."""

import csv
import io
import os
import tarfile
import tempfile
import time
import tracemalloc
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from helpers import synthetic_images
from patternbench.datasets.ingest import duplicates
from timing import load_public_dataset, print_table, select_cases

DATA_DIRECTORY = Path(os.environ.get("PATTERNBENCH_DATA", ""))
EDITS = ["recompressed", "resized", "re-exposed", "shifted"]


def read_thumbnails(files, side=64):
    """Decode JPEG files at a reduced scale, as ingestion does."""
    thumbnails = []
    for file in files:
        with Image.open(file) as image:
            scale = 1.25 * side / max(image.size)
            image.draft(None, tuple(max(1, int(length * scale)) for length in image.size))
            thumbnails.append(duplicates.create_thumbnail(image, side))
    return np.array(thumbnails)


def list_files(name, pattern="*.jpg"):
    return sorted((DATA_DIRECTORY / name).rglob(pattern))


def find_groups(thumbnails, labels=None):
    return duplicates.find_components(len(thumbnails), duplicates.find_near_duplicates(thumbnails, labels))


def compute_straddle_rate(groups, parts):
    """Return the expected fraction of parts on both sides of a random 25% split of the groups."""
    group_counts = np.array([len(set(groups[parts == part])) for part in np.unique(parts)])
    return np.mean(1 - 0.25**group_counts - 0.75**group_counts)


def read_tiles():
    with (DATA_DIRECTORY / "magnetic-tiles-parts.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    thumbnails = read_thumbnails(DATA_DIRECTORY / "magnetic-tiles" / row["file"] for row in rows)
    return thumbnails, np.array([int(row["part"]) for row in rows])


def read_washers(size):
    with tempfile.TemporaryDirectory() as directory:
        synthetic_images.write_inspection_photos(Path(directory), size=size)
        files = sorted(Path(directory).rglob("*.jpg"))
        return read_thumbnails(files), np.array([file.name.split("_")[0] for file in files])


@cache
def read_cifar_files():
    with tarfile.open(DATA_DIRECTORY / "cifar10-jpeg.tar.xz", "r|xz") as archive:
        contents = [archive.extractfile(member).read() for member in archive if member.name.endswith(".jpg")]
    return [io.BytesIO(content) for content in contents[::5]]


def create_copy(file, edit, rng):
    """Return a JPEG copy of ``file``. A shift is up to 5 pixels along each axis, or 2 in an image of 32x32."""
    image = Image.open(file).convert("RGB")
    width, height = image.size
    if edit == "resized":
        scale = rng.uniform(0.5, 0.9) if width > 32 else rng.uniform(0.75, 2)
        image = image.resize((round(width * scale), round(height * scale)))
    elif edit == "re-exposed":
        gain = rng.uniform(0.6, 1.3)
        gamma = rng.uniform(0.8, 1.25)
        image = image.point(lambda value: min(255, round(255 * gain * (value / 255) ** gamma)))
    elif edit == "shifted":
        x, y = rng.integers(1, 6 if width > 32 else 3, 2)
        padded = np.pad(image, ((y, 0), (0, x), (0, 0)), "edge")
        image = Image.fromarray(padded[:height, x:])
    copy = io.BytesIO()
    image.save(copy, "JPEG", quality=int(rng.integers(40, 75)) if edit == "recompressed" else 90)
    return copy


def read_planted_copies(seed, copy_count=400):
    """Return the thumbnails of 16,000 images followed by the copies, and each copy's original, source and edit."""
    rng = np.random.default_rng(seed)
    sources = {"plantdoc": list_files("plantdoc"), "neu": list_files("neu")}
    sources["cifar10"] = read_cifar_files()[: 16_000 - sum(map(len, sources.values()))]
    files = []
    records = []
    for name, source_files in sources.items():
        originals = len(files) + rng.choice(len(source_files), copy_count, replace=False)
        records += [(original, name, EDITS[index % len(EDITS)]) for index, original in enumerate(originals)]
        files += source_files
    files += [create_copy(files[original], edit, rng) for original, _, edit in records]
    return read_thumbnails(files), *map(np.array, zip(*records, strict=True))


def measure_parts():
    rows = []
    datasets = {"magnetic tiles": read_tiles(), "washers, 64": read_washers(64), "washers, 256": read_washers(256)}
    for name, (thumbnails, parts) in datasets.items():
        groups = find_groups(thumbnails)
        straddle_rate = compute_straddle_rate(groups, parts)
        rows.append([name, len(set(parts)), groups.max() + 1, np.bincount(groups).max(), f"{straddle_rate:.1%}"])
    print_table("Several photos of each part", ["Data", "Parts", "Groups", "Largest", "Parts that straddle"], rows)


def measure_planted_copies():
    thumbnails, originals, sources, edits = read_planted_copies(seed=1)  # the thresholds were chosen on seed 0
    groups = find_groups(thumbnails)
    is_found = groups[originals] == groups[-len(originals) :]
    rows = [
        [source, *(f"{is_found[(sources == source) & (edits == edit)].mean():.0%}" for edit in EDITS)]
        for source in np.unique(sources)
    ]
    title = f"Planted copies among 16,000 images: {is_found.mean():.1%} found"
    print_table(title, ["Source", *EDITS], rows)


def correlate_grain(first_file, second_file):
    """Return the peak correlation of two photos' full-resolution noise, which the thumbnails do not contain."""
    grains = []
    for file in (first_file, second_file):
        grain = np.asarray(Image.open(file).convert("L"), np.float32)
        grain -= cv2.blur(grain, (1, 7))
        grain -= cv2.blur(grain, (7, 1))
        grains.append(grain / np.sqrt(cv2.blur(grain * grain, (9, 9)) + 0.3))
    return cv2.matchTemplate(grains[0], grains[1][36:-36, 36:-36], cv2.TM_CCOEFF_NORMED).max()


def measure_false_positives():
    """NEU contains overlapping crops of one photo. A pair is wrong unless its grain correlates at twice chance."""
    files = list_files("neu")
    pairs = duplicates.find_near_duplicates(read_thumbnails(files))
    chance = np.percentile([correlate_grain(*files[index : index + 2]) for index in range(0, len(files), 9)], 90)
    is_wrong = [correlate_grain(files[first], files[second]) < 2 * chance for first, second in pairs.T]
    rows = [[len(files), len(np.unique(pairs)), len(np.unique(pairs[:, is_wrong]))]]
    print_table("NEU", ["Images", "Joined", "Wrongly joined"], rows)


def measure_search(name, thumbnails):
    start = time.process_time()
    sizes = np.bincount(find_groups(thumbnails))
    seconds = time.process_time() - start
    return [name, len(thumbnails), sizes[sizes > 1].sum(), sizes.max(), f"{seconds:.1f} s"]


def read_arrays(source):
    dataset = load_public_dataset(source)
    images = np.concatenate([dataset.train.images, dataset.test.images])
    return images if images.dtype == np.uint8 else (255 * images).round().astype(np.uint8)


def measure_distinct_images():
    rows = [measure_search(name, read_thumbnails(list_files(name))) for name in ("neu", "plantdoc")]
    rows += [measure_search(name, read_thumbnails(list_files(name, "*.png"))) for name in ("kimia99", "mpeg7-half")]
    rows.append(measure_search("cifar10", read_thumbnails(read_cifar_files(), 32)))
    rows += [measure_search(name, read_arrays(name)) for name in ("digits", "mnist", "fashion-mnist")]
    print_table("Mostly distinct images", ["Data", "Images", "Joined", "Largest group", "CPU time"], rows)


def measure_scale():
    rng = np.random.default_rng(0)
    look_alikes = rng.integers(40, 200, (32, 32), np.uint8) + rng.integers(20, size=(24_000, 32, 32), dtype=np.uint8)
    digits = read_arrays("mnist")[:60_000]
    variants = [np.rot90(images, turns, (1, 2)) for images in (digits, digits.mT) for turns in range(4)]
    variants += [np.roll(digits, 14, axis) for axis in (1, 2)]
    rows = []
    for name, thumbnails in {"look-alikes": look_alikes, "transformed digits": np.concatenate(variants)}.items():
        tracemalloc.start()
        rows.append([*measure_search(name, thumbnails), f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"])
        tracemalloc.stop()
    print_table("Scale", ["Data", "Images", "Joined", "Largest group", "CPU time, traced", "Peak memory"], rows)


def main(only=()):
    cases = [measure_parts, measure_planted_copies, measure_false_positives, measure_distinct_images, measure_scale]
    for case in select_cases(cases, only):
        case()
