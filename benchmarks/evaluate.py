"""`patternbench evaluate` as a whole process, on the test split and on a directory, with and without its page."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from helpers import synthetic_images
from timing import measure_process, print_table

CLASS_COUNT = 10
TRAINING_COUNT = 500
PARAMS = {
    "datasets": {"ingest": {"images": {"path": "data/images"}}},
    "experiments": {"nearest": {"dataset": "images", "classifier": "min_distance"}},
}


def write_images(directory, count, seed):
    """Write 32x32 images of class patterns, with enough noise for some to be misclassified."""
    patterns = np.random.default_rng(0).normal(128, 4, (CLASS_COUNT, 32, 32))
    rng = np.random.default_rng(seed)
    for index in range(count):
        label = index % CLASS_COUNT
        image = rng.normal(patterns[label], 30).clip(0, 255).astype(np.uint8)
        synthetic_images.save_image(image, directory / f"class_{label}" / f"{index}.png")


def main(only=()):
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        measure_process("patternbench", "init", root)
        (root / "params.yaml").write_text(json.dumps(PARAMS))
        write_images(root / "data/images/train", TRAINING_COUNT, seed=1)
        test_directory = root / "data/images/test"
        for count in (1000, 10_000):
            shutil.rmtree(test_directory, ignore_errors=True)
            write_images(test_directory, count, seed=2)
            measure_process("patternbench", "repro", "train@nearest", cwd=root)
            for title, path in (("Test split", []), ("Directory", [test_directory])):
                row = [title, f"{count:,}"]
                for options in ([], ["--html", "page.html"]):
                    seconds, megabytes = measure_process(
                        "patternbench", "evaluate", "nearest", *path, *options, cwd=root
                    )
                    row.append(f"{seconds:.1f} s, {megabytes:.0f} MB")
                rows.append([*row, f"{(root / 'page.html').stat().st_size / 1e6:.1f} MB"])
    print_table("Evaluating", ["Input", "Images", "Table", "With `--html`", "Page size"], rows)
