"""Ingesting photos of 640x480, beside a plain Pillow loop; then adding one, and ten times as many."""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from helpers.projects import Project, run_command
from timing import measure_process, print_table

PHOTO_COUNT = 5000
PILLOW_LOOP = """
import pathlib, numpy, PIL.Image
for path in pathlib.Path("data/photos").rglob("*.jpg"):
    numpy.asarray(PIL.Image.open(path).convert("RGB"))
"""
PARAMS = {
    "datasets": {"ingest": {"photos": {"path": "data/photos", "size": [480, 640], "colour": True}}},
    "experiments": {"nearest": {"dataset": "photos", "preprocess": [{"resize": 64}], "classifier": "min_distance"}},
}


def write_photos(directory, indices):
    """Write distinct textured JPEGs of about 70 KB."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(90, size=(960, 1280, 3), dtype=np.uint8), (0, 0), 0.8)
    for index in indices:
        rng = np.random.default_rng(index)
        scene = cv2.resize(rng.integers(166, size=(12, 16, 3), dtype=np.uint8), (640, 480))
        top, left = rng.integers(480, size=2)
        path = directory / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, scene + texture[top : top + 480, left : left + 640], [cv2.IMWRITE_JPEG_QUALITY, 85])


def measure_cache_size(project):
    return sum(path.stat().st_size for path in project.root.glob(".dvc/cache/files/*/*/*"))


def measure_ingest(photo_count):
    with tempfile.TemporaryDirectory() as temporary:
        project = Project(Path(temporary, "project"))
        run_command("patternbench", "init", project.root)
        project.write("params.yaml", json.dumps(PARAMS))
        write_photos(project.root / "data/photos", range(photo_count))
        project.repro("locate")
        stage = (sys.executable, "-m", "stages.ingest", "photos")
        pillow_seconds, _ = measure_process(sys.executable, "-c", PILLOW_LOOP, cwd=project.root)
        seconds, megabytes = measure_process(*stage, cwd=project.root)
        project.repro("ingest")
        cache_size = measure_cache_size(project)
        write_photos(project.root / "data/photos", [photo_count])
        added_seconds, _ = measure_process(*stage, cwd=project.root)
        project.repro("ingest")
        growth = measure_cache_size(project) / cache_size - 1
        cells = [f"{seconds:.1f} s, {megabytes:,.0f} MB", f"{pillow_seconds:.1f} s", f"{seconds / pillow_seconds:.2f}"]
        return [f"{photo_count:,}", *cells, f"{added_seconds:.1f} s", f"{growth:.1%}"]


def main(only=()):
    """``only`` may list other photo counts."""
    rows = [measure_ingest(count) for count in list(map(int, only)) or (PHOTO_COUNT, 10 * PHOTO_COUNT)]
    print_table("Ingest", ["Photos", "Stage", "Pillow loop", "Ratio", "One added", "Cache growth"], rows)
