"""An exported graph gives the answers of its model, and the command loses no file."""

import json
import re
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

from helpers.backbones import write_backbone
from helpers.projects import ROOT
from patternbench.cli.export import export
from patternbench.core.exceptions import InputError
from patternbench.core.graph import Graph, create_session
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.images.resize import fit_to_shape
from patternbench.model.config import ExperimentConfig
from patternbench.model.export.assembly import UNKNOWN_REASONS, build_onnx_model
from patternbench.model.export.novelty import add_textures
from patternbench.model.export.resize import add_fit_to_shape
from patternbench.model.texture import describe_textures
from patternbench.prediction.predictor import Predictor
from patternbench.training.trainer import train_model


def create_split(shape=(16, 20, 3), seed=0):
    """Return noisy images of overlapping classes. The class 'absent' has no samples."""
    labels = np.tile([0, 2, 3], 30)
    pixels = np.random.default_rng(seed).normal(100, 20, (len(labels), *shape))
    images = (pixels.T + labels).T.clip(0, 255).astype(np.uint8)
    return Split(images, labels, DatasetMetadata(["crack", "absent", "good", "rüst"]))


def run_export(*arguments):
    return CliRunner().invoke(export, list(arguments), catch_exceptions=False).output


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model that is saved as model.npz in the working directory."""
    monkeypatch.chdir(tmp_path)
    trained = train_model(ExperimentConfig("parts", "min_distance", reject_unknown=True), create_split())
    trained.save(tmp_path / "model.npz")
    return trained


@pytest.mark.parametrize("shape", [(8, 8), (21, 34), (30, 17, 3), (1, 9, 3)])
def test_fitting_gives_the_pixels_of_pillow(shape):
    graph = Graph()
    fitted = add_fit_to_shape(graph, graph.add_input("image", np.uint8, ["n", "h", "w", "c"]), shape)
    graph.add_output("fitted", fitted, np.float32, None)
    session = create_session(graph.to_model())
    generator = np.random.default_rng(0)
    sizes = [shape[:2], (shape[0], 3), (1, 1), (1, 200), (90, 1), (480, 640), *generator.integers(2, 300, (40, 2))]
    for size in sizes:
        for channel_count in (1, 3):
            images = generator.integers(0, 256, (2, *size, channel_count), np.uint8)
            arrays = images if channel_count == 3 else images[..., 0]
            expected = [fit_to_shape(Image.fromarray(array), shape) for array in arrays]
            np.testing.assert_array_equal(session.run(None, {"image": images})[0], expected, err_msg=str(size))


@pytest.mark.parametrize("shape", [(1, 5), (9, 7), (70, 65, 3), (301, 530)])
def test_textures_equal_those_of_the_detector(shape):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    graph = Graph()
    textures = add_textures(graph, graph.add_input("image", np.float32, [None] * 4), shape)
    graph.add_output("textures", textures, np.float32, None)
    pixels = images.reshape(2, *shape[:2], -1).astype(np.float32)
    [actual] = create_session(graph.to_model()).run(None, {"image": pixels})
    np.testing.assert_allclose(actual, describe_textures(images), rtol=1e-4)


@pytest.mark.parametrize("shape", [(16, 20), (16, 20, 3)])
@pytest.mark.parametrize("has_backbone", [False, True])
def test_all_outputs_equal_the_answers_of_the_model(shape, has_backbone, tmp_path):
    write_backbone(tmp_path / "backbone.onnx")
    steps = [{"embed": {"model": str(tmp_path / "backbone.onnx"), "size": 32}}] if has_backbone else [{"pca": 5}]
    point = {"negative_class": "good", "max_miss_rate": 0.05}
    config = ExperimentConfig("parts", "bayes", [*steps, "standardise"], operating_point=point, reject_unknown=True)
    model = train_model(config, create_split(shape))
    images = create_split(shape, seed=1).images
    images[0] = 7
    images[1, :8] = 255
    if has_backbone:  # only the embedding rule rejects
        model.novelty_detector.max_texture_distance = None
    expected = model.compute_predictions(images)
    assert len(set(expected.unknown_reasons)) == 3
    assert (expected.candidates != expected.probabilities.argmax(axis=1)).any()

    onnx_model = build_onnx_model(model)
    onnx.checker.check_model(onnx_model)
    assert {entry.domain for entry in onnx_model.opset_import} == {""}
    outputs = create_session(onnx_model).run(None, {"image": images.reshape(len(images), 16, 20, -1)})
    np.testing.assert_allclose(outputs[0], expected.probabilities, atol=0.01)
    np.testing.assert_array_equal(outputs[1], expected.labels)
    np.testing.assert_array_equal(outputs[2], expected.candidates)
    np.testing.assert_array_equal(np.take(UNKNOWN_REASONS, outputs[3]), expected.unknown_reasons)
    assert np.isneginf(outputs[4][:, 1]).all()


def test_scores_of_negative_infinity_mean_unknown(model, monkeypatch):
    def add_scores(self, graph, X, dtype):
        return graph.add_node("MatMul", graph.add_node("Flatten", X), np.full((960, 3), -np.inf, np.float32))

    monkeypatch.setattr(type(model.classifier), "to_onnx", add_scores)
    session = create_session(build_onnx_model(model))
    probabilities, labels, _, reasons, _ = session.run(None, {"image": create_split().images[:1]})
    assert (probabilities.tolist(), labels.tolist(), reasons.tolist()) == ([[0] * 4], [-1], [1])


def test_the_example_of_the_manual_gives_the_labels_of_predict(model, tmp_path, monkeypatch, capsys):
    assert "20 of 20 generated samples" in run_export("model.npz", "model.onnx")
    paths = [f"{index}.{'jpg' if index % 2 else 'png'}" for index in range(20)]
    for index, (path, pixels) in enumerate(zip(paths, create_split().images, strict=False)):
        Image.fromarray(pixels).resize((20 + 20 * (index % 5), 16 + 16 * (index % 5)), 0).save(path, quality=98)
    expected = [label or "unknown" for label in Predictor(model).predict(paths)]
    assert len(set(expected)) > 2

    [example] = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/shipping.md").read_text("utf-8"))
    assert len(example.splitlines()) <= 10
    monkeypatch.setattr("sys.argv", ["classify.py", *paths])
    capsys.readouterr()
    exec(example, {})
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == expected


def test_digits_are_read_at_both_ranges_and_the_clean_up_is_noted(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = train_model(ExperimentConfig("digits", "min_distance"), digits.train)
    model.save(tmp_path / "model.npz")
    digits.test.save(tmp_path / "data/prepared/digits/test.npz")
    for name in ("params.yaml", "dvc.yaml"):
        (tmp_path / name).touch()
    output = run_export("model.npz", "model.onnx")
    assert "test samples" in output
    assert "handwriting clean-up stays outside" in output

    session = create_session(onnx.load("model.onnx"))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("0123456789")
    for gain in (1, 255 / 16):
        images = np.rint(digits.test.images[..., np.newaxis] * gain).astype(np.uint8)
        [labels] = session.run(["label"], {"image": images})
        np.testing.assert_array_equal(labels, model.compute_predictions(digits.test.images).labels)


def test_a_model_of_vectors_takes_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    split = create_split((5,))
    train_model(ExperimentConfig("", "bayes"), replace(split, images=split.images / 99)).save(tmp_path / "model.npz")
    assert "16 of 16" in run_export("model.npz", "model.onnx")
    assert onnx.load("model.onnx").graph.input[0].name == "features"


def test_the_intensity_range_is_noted(model, tmp_path):
    model.metadata = replace(model.metadata, intensity_range=[0, 4095])
    model.save(tmp_path / "model.npz")
    assert "map 0..4095 to 0..255" in run_export("model.npz", "model.onnx")


def test_unsupported_estimators_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_model(ExperimentConfig("", "correlation", ["deskew"]), create_split((16, 16))).save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="the step 'deskew' or the classifier 'correlation'"):
        run_export("model.npz", "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def test_a_refusal_suggests_the_best_exportable_experiment(tmp_path, monkeypatch):
    configs = {
        "best": ExperimentConfig("parts", "correlation"),
        "second": ExperimentConfig("parts", "bayes", ["deskew"]),
        "third": ExperimentConfig("parts", "bayes"),
        "fourth": ExperimentConfig("parts", "min_distance"),
    }
    records = {name: SimpleNamespace(recipe=asdict(config)) for name, config in configs.items()}
    results = SimpleNamespace(rank_experiments={"parts": records}.get)
    monkeypatch.setattr("patternbench.report.results.Results.read", lambda root: results)
    monkeypatch.chdir(tmp_path)
    for name in ("params.yaml", "dvc.yaml"):
        (tmp_path / name).touch()
    train_model(configs["best"], create_split((16, 16))).save(tmp_path / "model.npz")
    with pytest.raises(InputError, match=r"best exportable experiment of parts.* is third"):
        run_export("model.npz", "model.onnx")


def test_a_wrong_graph_is_not_written(model, tmp_path, monkeypatch):
    run_export("model.npz", "model.onnx")
    content = (tmp_path / "model.onnx").read_bytes()
    add_scores = type(model.classifier).to_onnx
    monkeypatch.setattr(
        type(model.classifier),
        "to_onnx",
        lambda self, graph, X, dtype: graph.add_node("Mul", add_scores(self, graph, X, dtype), 2.0),
    )
    with pytest.raises(InputError, match="differs from the model"):
        run_export("model.npz", "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == content


def test_only_an_earlier_export_is_replaced(model, tmp_path):
    for _ in range(2):
        assert "Wrote" in run_export("model.npz", "new/model.onnx")
    write_backbone(tmp_path / "backbone.onnx")
    (tmp_path / "notes.onnx").write_text("my notes")
    for name in ("backbone.onnx", "notes.onnx", "model.npz"):
        content = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=name):
            run_export("model.npz", name)
        assert (tmp_path / name).read_bytes() == content
