import csv
import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import patternbench
from helpers import synthetic_images
from helpers.projects import ROOT, run_command
from helpers.synthetic_images import save_image
from patternbench.core.exceptions import InputError
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline.project import read_params
from patternbench.prediction.predictor import Predictor
from patternbench.training import trainer


@pytest.fixture(scope="module")
def mnist_predictor(mnist):
    return Predictor(
        trainer.fit_model(ExperimentConfig(**read_params(ROOT)["experiments"]["mnist_cnn_fast"]), mnist.train)
    )


def run_predict(project, *arguments, **options):
    return project.run("patternbench", "predict", *arguments, **options)


@pytest.mark.parametrize("white", [16, 255])
def test_saved_test_images_get_the_same_predictions_as_in_evaluation(reproduced_project, digits, tmp_path, white):
    for index, image in enumerate(digits.test.images):
        save_image(np.rint(image * (white / 16)).astype(np.uint8), tmp_path / f"{index}.png")
    answers = json.loads(run_predict(reproduced_project, "nearest", tmp_path, "--format", "json"))
    mistakes = {
        str(index): int(answer["label"])
        for index, answer in enumerate(answers)
        if int(answer["label"]) != digits.test.labels[index]
    }
    assert mistakes == json.loads(reproduced_project.read("results/experiments/nearest/evaluation.json"))["mistakes"]
    assert list(answers[0]) == ["path", "label", "confidence"]


def test_mnist_images_skip_handwriting_extraction(mnist_predictor, mnist):
    expected = mnist_predictor.model.predict_scores(mnist.test.images).argmax(axis=1)
    assert mnist_predictor.predict(mnist.test.images) == list(map(str, expected))


def test_real_photos_are_classified_correctly(mnist_predictor, require_dataset):
    paths = sorted(require_dataset("digit-photos").glob("*/*.png"))
    assert mnist_predictor.predict(paths) == [path.parent.name for path in paths] and len(paths) == 4


def test_thin_ink_on_shaded_and_ruled_paper(mnist_predictor, mnist):
    rng = np.random.default_rng(5)
    test = mnist.test[np.arange(100)]
    answers = mnist_predictor.predict(
        [synthetic_images.draw_digit_photo(image, rng, (600, 800)) for image in test.images]
    )
    assert np.mean(np.array(answers) == test.labels.astype(str)) >= 0.95


@pytest.mark.parametrize("light_on_dark", [False, True])
def test_thick_soft_strokes_of_either_polarity(mnist_predictor, mnist, light_on_dark):
    images = mnist.test.images[:40]
    large = [Image.fromarray(image if light_on_dark else 255 - image).resize((300, 300)) for image in images]
    assert np.mean(np.array(mnist_predictor.predict(large)) == mnist_predictor.predict(images)) >= 0.95


def test_a_blank_page_is_unknown(reproduced_project):
    rng = np.random.default_rng(11)  # three of these pages have a sharp shadow across a corner
    pages = [synthetic_images.draw_digit_photo(np.zeros((28, 28), np.uint8), rng, (450, 600)) for _ in range(60)]
    pages += [np.full((300, 400), 255, np.uint8), np.zeros((8, 8), np.uint8), np.zeros((1, 1), np.uint8)]
    pages += [np.full((8, 8), 9, np.uint8)]
    assert patternbench.load(reproduced_project.root / "models/bayes.npz").predict(pages) == [None] * len(pages)


def test_other_models_skip_handwriting_extraction(shapes):
    predictor = Predictor(trainer.fit_model(ExperimentConfig("shapes", "min_distance"), shapes.train))
    inverted = 255 - shapes.test.images[0]
    assert (next(predictor.answers(inverted)).model_input == inverted).all()


def test_paths_pillow_images_and_arrays_agree(shapes, tmp_path):
    predictor = Predictor(trainer.fit_model(ExperimentConfig("shapes", "structural"), shapes.train))
    images = shapes.test.images[:3]
    for index, image in enumerate(images):
        save_image(image, tmp_path / f"{index}.png")
    pillow_images = [Image.fromarray(image).convert("RGB").resize((150, 150)) for image in images]
    for inputs in (
        tmp_path,
        sorted(tmp_path.iterdir()),
        pillow_images,
        images,
        images / 255,
        images.reshape(3, -1),
        images[..., None],
    ):
        assert predictor.predict(inputs) == ["circle", "square", "triangle"]
    assert predictor.predict(np.asarray(pillow_images[1])) == ["square"]
    with pytest.raises(InputError, match=r"gone\.png cannot be read"):
        predictor.predict(tmp_path / "gone.png")


def test_an_unreadable_file_is_reported_and_the_others_are_classified(reproduced_project, digits, tmp_path):
    save_image(digits.test.images[0], tmp_path / "in/a.png")
    (tmp_path / "in/b.png").write_bytes(b"not an image")
    save_image(np.zeros((8, 8), np.uint8), tmp_path / "in/c.png")
    output = run_predict(
        reproduced_project, "bayes", tmp_path / "in", "--top", 3, "--show", tmp_path / "show.png", ok=False
    )
    first, second = output.splitlines()[1:3]
    assert first.split()[1] == str(digits.test.labels[0]) and first.count("%") == 3 and "(unknown)" in second
    assert second.endswith("blank page")
    assert "b.png is damaged" in output and Image.open(tmp_path / "show.png").width > 300


def test_images_of_an_unsupported_format_are_reported(reproduced_project, digits, tmp_path):
    save_image(digits.test.images[0], tmp_path / "a.png")
    (tmp_path / "b.JXL").write_bytes(b"\xff\x0a")
    output = run_predict(reproduced_project, "bayes", tmp_path, ok=False)
    assert "a.png" in output and "b.JXL has an unsupported format" in output


def test_show_replaces_only_its_own_figures(reproduced_project, digits, tmp_path):
    first, second, figure = (tmp_path / f"{name}.png" for name in "abc")
    for path in (first, second):
        save_image(digits.test.images[0], path)
    assert "would overwrite" in run_predict(reproduced_project, "bayes", "--show", first, second, ok=False)
    assert first.read_bytes() == second.read_bytes()
    for _ in range(2):
        run_predict(reproduced_project, "bayes", first, "--show", figure)


def test_an_experiment_name_is_rejected_after_its_params_change(project, digits, tmp_path):
    save_image(digits.test.images[0], tmp_path / "a.png")
    project.edit("shrinkage: 0.2", "shrinkage: 0.9")
    assert "is stale: its params changed" in run_predict(project, "bayes", tmp_path / "a.png", ok=False)
    assert "a.png" in run_predict(project, "models/bayes.npz", tmp_path / "a.png")


def test_a_model_file_needs_no_project_and_csv_labels_are_escaped(digits, tmp_path):
    metadata = replace(digits.train.metadata, classes=[f'=A{n},"螺"' for n in range(10)])
    trainer.train_model(ExperimentConfig("digits", "bayes"), replace(digits.train, metadata=metadata)).save(
        tmp_path / "model.npz"
    )
    save_image(digits.test.images[0], tmp_path / "a.png")
    command = ("patternbench", "predict", "model.npz", "a.png", "--format")
    [record] = csv.DictReader(
        run_command(sys.executable, "-X", "utf8", "-m", *command, "csv", "--top", 2, cwd=tmp_path).splitlines()
    )
    assert record["label"] == f"'{metadata.classes[digits.test.labels[0]]}"
    assert float(record["confidence"]) > float(record["confidence_2"])
    assert json.loads(run_command(*command, "json", "--min-confidence", 1, cwd=tmp_path))[0]["label"] is None


def test_thousands_of_files_keep_their_order_and_their_errors(reproduced_project, digits, tmp_path):
    count = 20_000  # more chunks than the reader pool buffers
    images = digits.test.images[:7]
    for index, image in enumerate(images):
        save_image(image, tmp_path / f"{index}.png")
    for index in range(len(images), count):
        (tmp_path / f"{index}.png").write_bytes((tmp_path / f"{index % len(images)}.png").read_bytes())
    (tmp_path / "5.5.png").write_bytes(b"not an image")
    *lines, error = run_predict(reproduced_project, "bayes", tmp_path, "--format", "csv", ok=False).splitlines()
    expected = patternbench.load(reproduced_project.root / "models/bayes.npz").predict(images)
    assert [(record["path"], record["label"]) for record in csv.DictReader(lines)] == [
        (str(tmp_path / f"{index}.png"), expected[index % len(images)]) for index in range(count)
    ]
    assert "5.5.png is damaged" in error


def test_a_model_of_another_branch_or_of_other_data_is_rejected(project, digits):
    project.create_branch("other", ("seed: 42", "seed: 1"))
    project.run("git", "switch", "main")
    save_image(digits.test.get_display_image(0), project.root / "a.png")
    assert "not the one in dvc.lock" in run_predict(project, "bayes", "a.png", ok=False)
    project.repro("train@bayes")
    run_predict(project, "bayes", "a.png")

    project.edit("test_size: 0.3", "test_size: 0.5")
    assert "the params of its data set changed" in run_predict(project, "bayes", "a.png", ok=False)
    project.repro("fetch@digits")
    assert "digits/train.npz changed" in run_predict(project, "bayes", "a.png", ok=False)
    run_predict(project, "models/bayes.npz", "a.png")


def test_a_model_is_rejected_by_code_that_computes_different_scores(project, digits):
    source = "src/patternbench/classifiers/min_distance/estimator.py"
    model = project.root / "models/nearest.npz"
    project.copy_package()
    project.append(source, "# another release\n")
    project.repro("train@nearest")
    assert len(patternbench.load(model).predict(digits.test.images)) == 540

    project.append(source, "plain = MinDistance._scores\nMinDistance._scores = lambda self, X: -plain(self, X)\n")
    project.repro("train@nearest")
    with pytest.raises(InputError, match=r"gave other scores.*PYTHONPATH"):
        patternbench.load(model)
    save_image(digits.test.get_display_image(0), project.root / "a.png")
    environment = os.environ | {"PYTHONPATH": str(project.root / "src")}
    assert "a.png" in project.run("patternbench", "predict", model, "a.png", env=environment)
