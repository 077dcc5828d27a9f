"""`patternbench predict` as a whole process, beside a process that only reads the files with Pillow."""

import tempfile
from pathlib import Path

import numpy as np

from helpers import synthetic_images
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.training import trainer
from timing import ROOT, load_public_dataset, measure_process, print_table, time_commands

PILLOW_SCRIPT = """
import pathlib, sys, numpy
from PIL import Image
for path in pathlib.Path(sys.argv[1]).iterdir():
    numpy.asarray(Image.open(path).convert("L"))
"""


def main(only=()):
    mnist = load_public_dataset("mnist")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        config = ExperimentConfig(**project.read_params(ROOT)["experiments"]["mnist_cnn_fast"])
        trainer.train_model(config, mnist.train).save(directory / "model.npz")
        for index, image in enumerate(mnist.test.images):
            synthetic_images.save_image(image, directory / "small" / f"{index}.png")
        for index in range(10):
            photo = synthetic_images.draw_digit_photo(mnist.test.images[index], rng, (3000, 4000))
            synthetic_images.save_image(photo, directory / "few" / f"{index}.jpg", quality=90)
        (directory / "many").mkdir()
        for index in range(200):
            (directory / "many" / f"{index}.jpg").hardlink_to(directory / "few" / f"{index % 10}.jpg")

        predict = ("patternbench", "predict", "model.npz")
        startup_times = time_commands(
            [("patternbench", "--help"), (*predict, "small/0.png"), (*predict, "few/0.jpg")], cwd=directory
        )
        rows = [
            [title, f"{seconds:.2f} s", "", ""]
            for title, seconds in zip(["`--help`", "One small PNG", "One photo"], startup_times, strict=True)
        ]
        for title, name in (("10,000 small PNGs", "small"), ("200 JPEGs of 12 megapixels", "many")):
            predict_seconds, pillow_seconds = time_commands(
                [(*predict, name), ("python", "-c", PILLOW_SCRIPT, name)], cwd=directory
            )
            rows.append(
                [
                    title,
                    f"{predict_seconds:.2f} s",
                    f"{pillow_seconds:.2f} s",
                    f"{pillow_seconds / predict_seconds:.2f}x",
                ]
            )
        print_table("Predicting", ["Input", "patternbench", "Pillow loop", "Ratio"], rows)
        few_megabytes, many_megabytes = (measure_process(*predict, name, cwd=directory)[1] for name in ("few", "many"))
        print(f"\nMemory: {few_megabytes:.0f} MB for 10 photos, {many_megabytes:.0f} MB for 200")
