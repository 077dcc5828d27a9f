"""How often the Python example of docs/shipping.md gives the label of `predict`, on all test images.

Each argument is a reproduced project, or a model file in a project's models/. The default is this repository.
The example reads the original files of an ingested data set, and PNG copies of other images.
"""

import contextlib
import csv
import io
import re
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import onnxruntime
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.datasets.split import Split
from patternbench.model.export.assembly import build_onnx_model
from patternbench.model.model import Model
from patternbench.pipeline import project
from patternbench.prediction.inputs import InputPreparer
from timing import ROOT, print_table

EXAMPLE = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/shipping.md").read_text("utf-8"))[0]


def list_test_files(root, dataset, directory):
    stage, settings = project.get_datasets(project.read_params(root))[dataset]
    if stage == "ingest":
        with (root / project.PREPARED / dataset / "manifest.csv").open(encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
        return [str(root / settings["path"] / row["path"]) for row in rows]
    images = Split.open(root / project.get_split_path(dataset, "test")).images
    paths = [directory / f"{root.name}_{dataset}_{index}.png" for index in range(len(images))]
    if not paths[0].exists():
        for path, image in zip(paths, images, strict=True):
            Image.fromarray(image).save(path)
    return list(map(str, paths))


def run_example(paths, directory):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # idle threads spin while the example decodes a file
    output = io.StringIO()
    with (
        contextlib.chdir(directory),
        contextlib.redirect_stdout(output),
        patch("sys.argv", ["", *paths]),
        patch("onnxruntime.InferenceSession", partial(onnxruntime.InferenceSession, sess_options=options)),
    ):
        exec(EXAMPLE, {})
    return [line.removeprefix(f"{path} ") for path, line in zip(paths, output.getvalue().splitlines(), strict=True)]


def measure_agreement(model_path, directory):
    try:
        model = Model.load(model_path)
        (directory / "model.onnx").write_bytes(build_onnx_model(model).SerializeToString())
    except InputError as error:
        return ["", str(error)]
    if len(model.input_shape) == 1:
        return ["", "takes feature vectors"]
    paths = list_test_files(model_path.parents[1], model.config.dataset, directory)
    prepare = InputPreparer(model.input_shape, model.metadata)
    if model.metadata.handwriting:  # the clean-up is outside the graph
        samples = np.array([np.asarray(Image.open(path)) for path in paths])
    else:
        samples = np.array([prepare(path) for path in paths])
    expected = np.array([*model.metadata.classes, "unknown"])[model.compute_predictions(samples).labels]
    is_equal = expected == run_example(paths, directory)
    return [f"{is_equal.sum()} of {len(paths)}", f"{is_equal.mean():.2%}"]


if __name__ == "__main__":
    arguments = [Path(argument).resolve() for argument in sys.argv[1:]] or [ROOT]
    model_paths = [path for item in arguments for path in sorted(item.glob("models/*.npz")) or [item]]
    rows = []
    with TemporaryDirectory() as directory:
        for path in model_paths:
            rows.append([path.stem, *measure_agreement(path, Path(directory))])
            print(*rows[-1], file=sys.stderr)
    print_table("Exported models", ["Model", "Equal labels", "Agreement"], rows)
