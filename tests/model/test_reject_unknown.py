"""How training, storage, evaluation and prediction use a novelty detector, tested with a recording fake."""

import csv
import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from helpers.backbones import write_backbone
from patternbench.core.exceptions import OptionError
from patternbench.evaluation.evaluate import evaluate_model
from patternbench.model.config import ExperimentConfig
from patternbench.model.model import Model
from patternbench.prediction import output
from patternbench.prediction.predictor import Predictor
from patternbench.training.trainer import train_model


@dataclass
class FakeDetector:
    embeddings: np.ndarray | None

    @classmethod
    def fit(cls, images, embeddings, groups, embed, labels):
        return cls(embeddings)

    def explain_rejections(self, images, embeddings):
        self.last_embeddings = embeddings
        return np.where(images[:, 0, 0] == 255, "white corner", "")


@pytest.fixture(autouse=True)
def use_fake_detector(monkeypatch):
    for module in ("model.model", "training.trainer"):
        monkeypatch.setattr(f"patternbench.{module}.NoveltyDetector", FakeDetector)


@pytest.fixture
def data(digits):
    return replace(digits.train[np.arange(100)], metadata=replace(digits.train.metadata, handwriting=None))


@pytest.mark.parametrize(
    ("is_ingested", "setting", "expected"),
    [(True, None, True), (True, False, False), (False, None, False), (False, True, True)],
)
def test_the_default_depends_on_the_origin_of_the_data(data, is_ingested, setting, expected):
    data = replace(data, identities=np.arange(100).astype("S32") if is_ingested else None)
    model = train_model(ExperimentConfig("", "min_distance", reject_unknown=setting), data)
    assert bool(model.novelty_detector) == expected


def test_vectors_have_no_detector(data):
    vectors = replace(data, images=data.images.reshape(100, -1), identities=np.arange(100).astype("S32"))
    assert train_model(ExperimentConfig("", "min_distance"), vectors).novelty_detector is None
    with pytest.raises(OptionError, match="reject_unknown"):
        train_model(ExperimentConfig("", "min_distance", reject_unknown=True), vectors)


def test_a_stored_detector_receives_the_raw_embeddings(data, tmp_path):
    write_backbone(tmp_path / "backbone.onnx")
    steps = [{"embed": {"model": str(tmp_path / "backbone.onnx"), "size": 32}}, "standardise"]
    trained = train_model(ExperimentConfig("", "min_distance", steps, reject_unknown=True), data)
    trained.save(tmp_path / "a.npz")
    model = Model.load(tmp_path / "a.npz")
    model.compute_predictions(data.images)
    expected = model.steps[0].transform(data.images)
    np.testing.assert_array_equal(model.novelty_detector.embeddings, expected)
    np.testing.assert_array_equal(model.novelty_detector.last_embeddings, expected)
    assert model.compute_content_hash() == trained.compute_content_hash()


def test_rejections_are_counted_and_explained_in_every_format(data):
    model = train_model(ExperimentConfig("", "min_distance", reject_unknown=True), data)
    data.images[0, 0, 0] = 255
    scores = evaluate_model(model, data)["scores"]
    assert scores["rejected"] == scores["unknown"] == 1

    predictor = Predictor(model)
    answers = [*predictor.answers(data.images[:2], top=2), *predictor.answers(data.images[1], 2, min_confidence=1)]
    answers = [answer._replace(source="a.png") for answer in answers]
    expected_reasons = ["white corner", None, "confidence below 1"]
    assert [answer.reason for answer in answers] == expected_reasons
    assert [answer.label is None for answer in answers] == [True, False, True]
    candidate, runner_up = (label for label, _ in answers[0].top)
    json_rows = json.loads(output.format_json(answers, 2))
    csv_rows = list(csv.DictReader(output.format_csv(answers, 2).splitlines()))
    for rows in (json_rows, csv_rows):
        assert [row.get("reason") or None for row in rows] == expected_reasons
        assert rows[0]["candidate"] == candidate
    assert csv_rows[0]["label_2"] == json_rows[0]["runners_up"][0]["label"] == runner_up
    assert output.format_table(answers, 2).splitlines()[1].endswith(f"  white corner (candidate: {candidate})")
