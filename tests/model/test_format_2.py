"""Files of format 2 must load, with the same predictions, in every later release. Never regenerate them."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import patternbench
from helpers.projects import ROOT
from patternbench.core.exceptions import InputError
from patternbench.datasets import archive
from patternbench.model.model import Model

MODEL_PATH = ROOT / "tests/format_2/min_distance.npz"
EXPECTED = json.loads((ROOT / "tests/format_2/answers.json").read_text())


@pytest.mark.parametrize("source_type", ["array", "float array", "image", "file", "colour file", "colour image"])
def test_the_stored_range_applies_to_every_source_type(tmp_path, source_type):
    predictor = patternbench.load(MODEL_PATH)
    for value, label, confidence in zip(*EXPECTED.values(), strict=True):
        values = np.full((6, 6, 3) if "colour" in source_type else (6, 6), value, np.uint16)
        path = tmp_path / "a.png"
        cv2.imwrite(str(path), values)
        with Image.open(path) as image:
            sources = {"array": values, "float array": values.astype(float), "image": image, "colour image": image}
            (answer,) = predictor.answers(sources.get(source_type, path))
        assert (answer.label, answer.confidence) == (label, pytest.approx(confidence, abs=0.01))


@pytest.mark.parametrize(("path", "version"), [(ROOT / "tests/format_1/bayes.npz", 1), (MODEL_PATH, 2)])
def test_only_a_model_with_a_range_is_written_as_format_2(tmp_path, path, version):
    Model.load(path).save(tmp_path / "a.npz")
    header, _ = archive.read_archive(tmp_path / "a.npz", "a model")
    assert header["format_version"] == version
    assert ("intensity_range" in header) == (version == 2)


@pytest.mark.parametrize("intensity_range", [[1], [5, 5], "12"])
def test_an_invalid_range_is_rejected(tmp_path, intensity_range):
    header, arrays = archive.read_archive(MODEL_PATH, "a model")
    archive.write_archive(tmp_path / "a.npz", header | {"intensity_range": intensity_range}, arrays)
    with pytest.raises(InputError, match="intensity_range"):
        patternbench.load(tmp_path / "a.npz")
