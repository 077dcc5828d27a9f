import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn import metrics

import patternbench
from helpers.synthetic_images import save_image
from patternbench.cli.evaluate import evaluate
from patternbench.core.exceptions import InputError
from patternbench.datasets import ingest
from patternbench.datasets.ingest.builder import build_dataset
from patternbench.datasets.split import Split
from patternbench.datasets.store import save_dataset
from patternbench.inspection import classification
from patternbench.inspection.output import write_page
from patternbench.model.config import ExperimentConfig
from patternbench.training import trainer

MODEL = "model.npz"
SETTINGS = {
    "path": "images",
    "layout": "file_names",
    "label_pattern": r"cam\d-(\w+)-\d+",
    "class_map": {"crack": "defect", "dent": "defect"},
    "intensity_range": [0, 4095],
}


def create_image(is_defect, seed):
    """Return a noisy 12-bit image, whose top half is bright for a defect and whose bottom half is otherwise."""
    image = np.random.default_rng(seed).integers(0, 2000, (12, 12), np.uint16)
    image[slice(6) if is_defect else slice(6, None)] += 2000
    return image


def write_batch(directory, names, is_defect=None):
    for index, name in enumerate(names):
        image = create_image("good" not in name if is_defect is None else is_defect[index], 1000 + index)
        save_image(image, Path(directory, name))


def run_evaluate(*arguments):
    result = CliRunner().invoke(evaluate, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def read_rows(*arguments):
    return list(csv.DictReader(io.StringIO(run_evaluate(*arguments, "--format", "csv").stdout)))


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    root = tmp_path_factory.mktemp("inspected")
    for index in range(36):
        label = ("good", "crack", "dent")[index % 3]
        save_image(create_image(label != "good", index), root / "images" / f"cam1-{label}-{index}.png")
    shutil.copy(root / "images/cam1-good-0.png", root / "images/=cam1-good-99.png")
    experiment = {"dataset": "parts", "classifier": "min_distance", "reject_unknown": False}
    params = {"datasets": {"ingest": {"parts": SETTINGS}}, "experiments": {"nearest": experiment}}
    (root / "params.yaml").write_text(json.dumps(params))
    (root / "dvc.yaml").touch()
    split_directory = root / "data/prepared/parts"
    dataset = build_dataset(ingest.parse_settings(SETTINGS | {"path": str(root / "images")}), split_directory)
    save_dataset(dataset, SETTINGS, split_directory, root / "results/summary.json")
    dataset.save_manifest(split_directory)
    trainer.train_model(ExperimentConfig(**experiment), dataset.train.load_images((12, 12))).save(root / MODEL)
    return root


@pytest.fixture
def root(trained_project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained_project, tmp_path / "inspected"))
    return Path.cwd()


def test_json_equals_the_entry_of_metrics_and_built_in_samples_are_numbered(reproduced_project):
    for name in ("bayes", "net"):
        output = reproduced_project.run("patternbench", "evaluate", name, "--format", "json")
        assert json.JSONDecoder().raw_decode(output)[0] == reproduced_project.read_metrics()[name]
    assert "\ndigits[1]," in reproduced_project.run("patternbench", "evaluate", "bayes", "--format", "csv")
    assert not reproduced_project.run("git", "status", "--porcelain")


def test_rows_of_the_test_split_name_its_files_from_any_directory(root, monkeypatch):
    with Path("data/prepared/parts/manifest.csv").open() as file:
        expected = [row for row in csv.DictReader(file) if row["split"] == "test"]
    for directory in (root, root / "results"):
        monkeypatch.chdir(directory)
        rows = read_rows(root / MODEL)
        assert [(Path(row["path"]).resolve(), row["label"]) for row in rows] == [
            (root / "images" / row["path"].lstrip("'"), row["label"]) for row in expected
        ]


def test_scores_equal_scikit_learn_and_answers_equal_predict_across_batches(root, monkeypatch):
    monkeypatch.setattr(classification, "_MAX_BATCH_SIZE", 4)
    names = [f"{('train', 'test')[index % 2]}/{'Good' if index < 4 else 'defect'}/{index}.png" for index in range(11)]
    write_batch("batch", names, [index in (3, 4, 5, 6, 7, 8) for index in range(11)])
    files_before = sorted(root.rglob("*"))
    rows = read_rows(MODEL, "batch")
    answers = list(patternbench.load(MODEL).answers([row["path"] for row in rows]))
    assert len(rows) == 11
    assert [(row["predicted"], float(row["confidence"])) for row in rows] == [
        (answer.label, round(answer.confidence, 4)) for answer in answers
    ]

    actual = [Path(row["path"]).parent.name.lower() for row in rows]
    predicted = [answer.label for answer in answers]
    scores = json.loads(run_evaluate(MODEL, "batch", "--format", "json").stdout)
    assert scores["errors"] == 3
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(actual, predicted), abs=1e-6)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(actual, predicted, average="macro"), abs=1e-6)
    table = run_evaluate(MODEL, "batch").stdout
    assert f"{metrics.recall_score(actual, predicted, pos_label='defect'):.1%}" in table
    assert str(Path("batch/test/Good/3.png")) in table
    assert sorted(root.rglob("*")) == files_before


@pytest.mark.parametrize(
    ("names", "path", "expected"),
    [
        (["cam2-crack-1.png", "cam2-good-2.png"], "batch", ["defect", "good"]),
        (["monday/cam2-dent-1.png", "tuesday/cam2-good-2.png"], "batch", ["defect", "good"]),
        (["crack/cam2-good-1.png", "good/cam2-dent-2.png"], "batch", ["defect", "good"]),
        (["cam2-dent-1.png"], "batch/cam2-dent-1.png", ["defect"]),
        (["crack/good_1.png", "crack/good_2.png", "crack/dent_1.png", "crack/dent_2.png"], "batch", ["defect"] * 4),
        (["good/a.png"], "batch", ["good"]),
        (["crack/a.png", "crack/b.png", "good/c.png"], "batch/crack", ["defect", "defect"]),
    ],
)
def test_labels_of_small_batches_follow_their_layout_and_the_projects_settings(root, names, path, expected):
    write_batch("batch", names)
    assert [row["label"] for row in read_rows(MODEL, path)] == expected


def test_tables_and_arrays_are_read(root):
    write_batch("batch", ["a.png", "b.png"], [True, False])
    Path("batch/labels.csv").write_text("file,label,split\na.png,dent,train\nb.png,good,test\n")
    images = [create_image(True, 1000), create_image(False, 1001)]
    np.savez("batch.npz", x=images, y=["dent", "good"])
    for path in ("batch", "batch/labels.csv", "batch.npz"):
        assert [(row["label"], row["predicted"]) for row in read_rows(MODEL, path)] == [("defect",) * 2, ("good",) * 2]


def test_a_table_that_disagrees_with_the_directories_is_not_overruled(root):
    write_batch("batch", ["defect/1.png", "defect/2.png", "good/3.png", "good/4.png"])
    Path("batch/labels.csv").write_text("file,label\n1.png,defect\n2.png,good\n3.png,good\n4.png,good\n")
    with pytest.raises(InputError, match="disagree"):
        run_evaluate(MODEL, "batch")


def test_a_class_that_the_model_lacks_is_reported_and_can_be_mapped(root):
    write_batch("batch", ["good/1.png", "=rust/2.png"])
    result = run_evaluate(MODEL, "batch", "--format", "csv")
    assert "1 of 2 images count as errors" in result.stderr and ",'=rust,defect," in result.stdout
    Path("batch/=rust").rename("batch/rust")
    result = run_evaluate(MODEL, "batch", "--class-map", "rust=defect")
    assert "Errors: 0" in result.stdout and not result.stderr


def test_training_images_are_reported_or_said_to_be_unchecked(root):
    test_count = len(read_rows(MODEL))
    assert f"trained on {37 - test_count} of 37 images" in run_evaluate(MODEL, "images").stderr
    shutil.copy("data/prepared/parts/test.npz", "data/prepared/parts/train.npz")
    assert "not checked" in run_evaluate(MODEL, "images").stderr
    Path("params.yaml").unlink()
    assert "not checked" in run_evaluate(MODEL, "images", "--label-pattern", r"-(\w+)-").stderr
    with pytest.raises(InputError, match="PATH is required"):
        run_evaluate(MODEL)


def test_handwriting_is_prepared_as_in_predict(reproduced_project, digits, tmp_path, monkeypatch):
    monkeypatch.chdir(reproduced_project.root)
    save_image(digits.train.images[0], tmp_path / str(digits.train.labels[0]) / "trained.png")
    save_image(np.full((60, 60), 255, np.uint8), tmp_path / "9" / "white.png")
    result = run_evaluate("models/bayes.npz", tmp_path)
    assert "Unknown, counted as errors: 1 (blank page: 1)" in result.stdout
    assert "trained on 1 of 2 images" in result.stderr


def test_an_unreadable_image_stops_or_is_skipped(root):
    write_batch("batch", ["defect/2.png", "good/3.png"])
    Path("batch/defect/1.png").write_text("not an image")
    with pytest.raises(InputError, match=r"1 of 3 images cannot be read"):
        run_evaluate(MODEL, "batch")
    rows = read_rows(MODEL, "batch", "--on-error", "skip")
    assert [(Path(row["path"]).name, row["predicted"]) for row in rows] == [("2.png", "defect"), ("3.png", "good")]


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "no labels"), (["--set", "size=4"], "only to training"), (["--set", "colur=1"], "colur")],
)
def test_bad_input_is_explained(root, options, message):
    write_batch("batch", ["a.png", "b.png"])
    with pytest.raises(InputError, match=message):
        run_evaluate(MODEL, "batch", *options)


def test_a_page_replaces_only_an_earlier_page(root):
    write_page(Path("page.html"), "first")
    write_page(Path("page.html"), "second")
    assert Path("page.html").read_text().startswith("second")
    for path in (Path(MODEL), Path("images/cam1-good-0.png"), Path("params.yaml")):
        content = path.read_bytes()
        with pytest.raises(InputError, match="would overwrite"):
            run_evaluate(MODEL, "images", "--html", path)
        assert path.read_bytes() == content


def test_the_rates_of_an_operating_point_are_printed(root):
    target = {"negative_class": "good", "max_miss_rate": 0.1}
    config = ExperimentConfig("parts", "min_distance", reject_unknown=False, operating_point=target)
    trainer.train_model(config, Split.open(Path("data/prepared/parts/train.npz")).load_images((12, 12))).save(
        Path(MODEL)
    )
    write_batch("batch", ["defect/1.png", "defect/2.png", "good/3.png"], [True, False, True])
    output = run_evaluate(MODEL, "batch").stdout
    assert "Miss rate: 50.00%" in output and "False-alarm rate: 100.00%" in output


def test_the_page_names_the_mistakes_of_new_data_with_a_new_class(root):
    write_batch("batch", ["good/1.png", "good/mislabelled.png", "rust/3.png"], [False, True, True])
    run_evaluate(MODEL, "batch", "--html", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "mislabelled.png" in page and "rust" in page and "Errors: 2" in page
