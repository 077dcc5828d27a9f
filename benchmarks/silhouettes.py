"""Accuracy and speed of the structural methods on silhouettes.

The real sets are read from PATTERNBENCH_DATA: ``mpeg7-half/{train,test}/CLASS/`` and ``kimia99/CLASS/``.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from helpers import synthetic_images
from patternbench.classifiers.structural import Structural
from timing import print_table, select_cases, time_functions


def load_images(relative_path):
    paths = sorted(Path(os.environ["PATTERNBENCH_DATA"], relative_path).glob("*/*"))
    return [np.asarray(Image.open(path).convert("L")) for path in paths], [path.parent.name for path in paths]


def measure_methods(name, train, test):
    """Yield a table row for each method. ``train`` and ``test`` are pairs of images and labels."""
    for method in ("histograms", "contour"):
        estimator = Structural(method=method)
        functions = {"fit": partial(estimator.fit, *train), "predict": partial(estimator.predict, test[0])}
        seconds = time_functions(functions, rounds=2)
        fit_rate = len(train[0]) / seconds["fit"]
        predict_rate = len(test[0]) / seconds["predict"]
        yield [name, method, f"{estimator.score(*test):.1%}", f"{fit_rate:,.0f}", f"{predict_rate:,.0f}"]


def mpeg7():
    return measure_methods("MPEG-7, 35 classes", load_images("mpeg7-half/train"), load_images("mpeg7-half/test"))


def kimia():
    images, labels = load_images("kimia99")
    return measure_methods("Kimia99, alternate images", (images[::2], labels[::2]), (images[1::2], labels[1::2]))


def generated():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(70), 10)
    train, test = ([synthetic_images.draw_silhouette(label, rng) for label in labels] for _ in range(2))
    return measure_methods("Generated, 70 classes", (train, labels), (test, labels))


def main(case_names=()):
    cases = [mpeg7, kimia, generated] if os.environ.get("PATTERNBENCH_DATA") else [generated]
    rows = [row for case in select_cases(cases, case_names) for row in case()]
    print_table("Silhouettes", ["Data", "Method", "Accuracy", "Fit, images/s", "Predict, images/s"], rows)
