"""How many foreign images, blank frames and own test images the starters reject, on NEU and PlantDoc."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import patternbench
from patternbench.core.arrays import subsample_evenly
from timing import print_table, select_cases, time_command

DATA = Path(os.environ.get("PATTERNBENCH_DATA", "")).resolve()
PATTERNS = {
    "plantdoc": "test/*/*.jpg",
    "neu": "*.jpg",
    "magnetic-tiles": "*/Imgs/*.jpg",
    "oxford-affine": "test/*/*.jpg",
    "mpeg7-half": "test/*/*",
    "kimia99": "**/*.png",
}


def measure_rejections(name, data_path, directory, methods):
    root = Path(directory, "project")
    time_command("patternbench", "init", root, "--data", data_path, "--name", "own")
    time_command("patternbench", "repro", *(f"evaluate@own_{method}" for method in methods), cwd=root)
    queries = {
        other: subsample_evenly(np.array(sorted((DATA / other).glob(pattern))), 100).tolist()
        for other, pattern in PATTERNS.items()
        if other != name
    }
    noise = np.random.default_rng(0).normal(0, 2, (300, 400, 3))
    queries["blank"] = [
        (level + gain * noise).clip(0, 255).astype(np.uint8) for level in (0, 90, 255) for gain in (0, 1)
    ]
    rows = []
    for method in methods:
        predictor = patternbench.load(root / f"models/own_{method}.npz")
        scores = json.loads((root / f"results/experiments/own_{method}/evaluation.json").read_text())["scores"]
        rates = [np.mean([label is None for label in predictor.predict(images)]) for images in queries.values()]
        cells = [scores["accuracy"], scores["rejected"] / scores["n_test"], np.mean(rates[:-1]), *rates]
        rows.append([method, *(f"{cell:.1%}" for cell in cells)])
    print_table(f"Rejected by the starters of {name}", ["Starter", "Accuracy", "Own", "Mean foreign", *queries], rows)


def neu():
    """The numbers above 225 are the test set."""
    with TemporaryDirectory() as directory:
        for path in (DATA / "neu").glob("*.jpg"):
            target = Path(directory, "neu", "test" if int(path.stem.rpartition("_")[2]) > 225 else "train")
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
        methods = ("pretrained", "min_distance", "correlation", "bayes", "sift", "mlp", "cnn")
        measure_rejections("neu", Path(directory, "neu"), directory, methods)


def plantdoc():
    with TemporaryDirectory() as directory:
        measure_rejections("plantdoc", DATA / "plantdoc", directory, ["pretrained"])


def main(only):
    for case in select_cases([neu, plantdoc], only):
        case()
