"""`init` and `dvc repro` on four synthetic user data sets."""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np

from helpers import synthetic_images
from patternbench.scaffold.starters import METHODS
from timing import load_public_dataset, print_table, select_cases, time_command


def write_scanned_digits(directory):
    mnist = load_public_dataset("mnist")
    for split_name, split, count in (("train", mnist.train, 7291), ("test", mnist.test, 2007)):
        for index in range(count):
            image = cv2.resize(split.images[index, 3:25, 3:25], (16, 16), interpolation=cv2.INTER_AREA)
            synthetic_images.save_image(image, directory / split_name / str(split.labels[index]) / f"{index}.png")


def write_silhouettes(directory):
    rng = np.random.default_rng(0)
    for label in range(70):
        for index in range(20):
            split_name = "train" if index < 10 else "test"
            synthetic_images.save_image(
                synthetic_images.draw_silhouette(label, rng),
                directory / split_name / f"shape{label}" / f"{index}.gif",
            )


def write_objects(directory):
    for label in range(100):
        for degrees in range(0, 360, 10):
            split_name = "test" if degrees % 60 else "train"
            synthetic_images.save_image(
                synthetic_images.draw_turntable_view(label, degrees),
                directory / split_name / f"object{label}" / f"{degrees}.png",
            )


def main(only=()):
    writers = [write_scanned_digits, write_silhouettes, write_objects, synthetic_images.write_inspection_photos]
    rows = []
    for write_dataset in select_cases(writers, only):
        with tempfile.TemporaryDirectory() as temporary_directory:
            data_directory = Path(temporary_directory, "custom")
            project_root = Path(temporary_directory, "project")
            write_dataset(data_directory)
            init_seconds = time_command("patternbench", "init", project_root, "--data", data_directory)
            repro_seconds = time_command("dvc", "repro", cwd=project_root)
            metrics = json.loads((project_root / "metrics.json").read_text())
        scores = [metrics.get(f"custom_{method}", {}).get("balanced_accuracy") for method in METHODS]
        score_cells = ["-" if score is None else f"{score:.1%}" for score in scores]
        dataset_name = write_dataset.__name__.removeprefix("write_")
        rows.append([dataset_name, f"{init_seconds:.0f} s", f"{repro_seconds:.0f} s", *score_cells])
    print_table("Unedited starters: balanced test accuracy", ["Data", "init", "dvc repro", *METHODS], rows)
