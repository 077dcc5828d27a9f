"""Files of format 3 must load, with the same predictions, in every later release. Never regenerate them."""

import json

import numpy as np
import pytest

import patternbench
from helpers.projects import ROOT
from patternbench.core.exceptions import InputError
from patternbench.datasets import archive
from patternbench.model.model import Model

FIXTURES = ROOT / "tests/format_3"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.npz")), ids=lambda path: path.stem)
def test_stored_models_keep_their_answers(path):
    predictor = patternbench.load(path)
    for expected in json.loads(path.with_suffix(".json").read_text()):
        [answer] = predictor.answers(np.array(expected["image"], np.uint8))
        assert (answer.label, answer.reason) == (expected["label"], expected["reason"])
        assert answer.confidence == pytest.approx(expected["confidence"], abs=0.001)


def test_other_models_store_no_key_of_format_3(tmp_path):
    Model.load(ROOT / "tests/format_2/min_distance.npz").save(tmp_path / "a.npz")
    header, _ = archive.read_archive(tmp_path / "a.npz", "a model")
    assert not {"operating_point", "novelty_detector", "reject_unknown"} & {*header, *header["recipe"]}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("operating_point", {"threshold": float("nan")}),
        ("operating_point", {"threshold": "0.5"}),
        ("operating_point", {"negative_class": "absent"}),
        ("operating_point", []),
        ("novelty_detector", {"unexpected": 1}),
        ("novelty_detector", {"centre": {"array": "absent"}}),
        ("novelty_detector", 3),
    ],
)
def test_a_malformed_threshold_or_detector_is_reported_as_damage(tmp_path, key, value):
    header, arrays = archive.read_archive(FIXTURES / "operating_point.npz", "a model")
    header[key] = (header[key] or {}) | value if isinstance(value, dict) else value
    archive.write_archive(tmp_path / "a.npz", header, arrays)
    with pytest.raises(InputError, match="is damaged"):
        patternbench.load(tmp_path / "a.npz")
