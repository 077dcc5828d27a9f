"""init, add, and a user-defined classifier."""

import os
import re
import shutil

import numpy as np
import pytest

from helpers import synthetic_images
from helpers.projects import ROOT, SMALL_PARAMS, Project, run_command
from helpers.synthetic_images import save_image
from patternbench.pipeline.project import get_datasets, parse_yaml, read_params

CLASS_NAMES = ["螺丝, M3", "a|b $x$", "10"]


@pytest.fixture
def image_directory(digits, tmp_path):
    for label, count in enumerate((40, 20, 8)):
        for index in np.flatnonzero(digits.train.labels == label)[:count]:
            save_image(
                digits.train.get_display_image(index), tmp_path / "my images" / CLASS_NAMES[label] / f"{index}.png"
            )
    return tmp_path / "my images"


def test_init_on_an_image_directory_gives_a_leaderboard_and_predictions(image_directory, tmp_path):
    output = run_command("patternbench", "init", tmp_path / "new", "--data", image_directory)
    assert "Skipped my_images_sift: images under 32 pixels" in output
    assert "Skipped my_images_structural" in output and "Skipped my_images_pretrained" in output
    assert re.search(r"(?m)^  bayes: .*pca \d+, pooling 0.\d \(probe [\d.]+%\)$", output)
    project = Project(tmp_path / "new")
    project.write("params.yaml", re.sub(r"epochs: \d+", "epochs: 10", project.read("params.yaml")))
    output = project.run("dvc", "repro")
    assert "Ranked by validation balanced accuracy" in output and "Glyph" not in output
    assert re.search(r"majority class +- +33.33%", output) and "100% (10/10)" in output
    assert list(project.read_metrics()) == [
        f"my_images_{method}" for method in ("min_distance", "correlation", "bayes", "mlp", "cnn")
    ]
    assert "`#3` `螺丝, M3`" in project.read("results/README.md")
    assert "class_weight: balanced" in project.read("params.yaml")
    assert project.run("patternbench", "predict", "my_images_bayes", image_directory / "10").count("  10  ") >= 7

    next((image_directory / "10").iterdir()).unlink()
    assert {"ingest@my_images", "report"} < project.repro("evaluate@my_images_bayes", "report", program="patternbench")
    assert "already" in run_command("patternbench", "init", project.root, ok=False)


def test_add_keeps_comments_and_overwrites_nothing(project, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(24):
        save_image(
            synthetic_images.draw_silhouette(index % 3, rng)[::4, ::4],
            project.root / "data/raw" / f"{index}.png",
        )
    project.write("data/raw/labels.csv", "file,label\n" + "".join(f"{index}.png,{index % 3}\n" for index in range(24)))
    before = project.read("params.yaml")
    project.run("patternbench", "add", "parts", "data/raw/labels.csv")
    after = project.read("params.yaml")
    params = read_params(project.root)
    assert [line for line in after.splitlines() if line in before.splitlines() and "#" in line] == re.findall(
        ".*#.*", before
    )
    assert params["datasets"]["ingest"]["parts"] == {
        "path": "data/raw",
        "layout": "table",
        "labels": "labels.csv",
        "tables": ["labels.csv"],
        "label_column": "label",
        "group": "none",
        "size": [96, 96],
        "colour": False,
        "metric": "accuracy",
    }
    assert len(params["experiments"]) == 3 + 7
    assert "taken already" in project.run("patternbench", "add", "Parts", "data/raw", ok=False)
    (tmp_path / "empty").mkdir()
    assert "no labelled images" in project.run("patternbench", "add", "other", tmp_path / "empty", ok=False)
    assert project.read("params.yaml") == after


def test_init_without_data_needs_no_download(tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    run_command("patternbench", "init", tmp_path)
    assert list(get_datasets(read_params(tmp_path))) == [
        "digits",
        "circles",
        "shapes",
        "objects",
    ]
    assert (tmp_path / "README.md").read_text() == "Mine"
    for path in ("dvc.yaml", "stages/train.py", ".github/workflows/compare.yml"):
        assert (tmp_path / path).read_bytes() == (ROOT / path).read_bytes()


def test_init_keeps_existing_files_and_can_be_repeated_after_an_interruption(tmp_path):
    project = Project(tmp_path)
    project.write(".gitignore", "*.tmp")
    project.write("requirements.txt", "six\nnumpy>=1\n")
    environment = os.environ | {"GIT_DEFAULT_HASH": "sha256", "GIT_DEFAULT_REF_FORMAT": "reftable"}
    run_command("patternbench", "init", tmp_path, env=environment)
    assert project.run("git", "rev-parse", "--show-object-format") == "sha1\n"
    assert not (tmp_path / ".git/reftable").exists()
    assert project.read(".gitignore").startswith("*.tmp\n") and "__pycache__/\n" in project.read(".gitignore")
    assert project.read("requirements.txt").startswith(f"six\nnumpy=={np.__version__}\n")
    assert not list(tmp_path.glob("src/**/*.py"))
    tree = project.run("git", "rev-parse", "HEAD^{tree}")

    project.run("git", "update-ref", "-d", "HEAD")
    for name in ("params.yaml", "stages/train.py"):
        (tmp_path / name).unlink()
    run_command("patternbench", "init", tmp_path)
    assert project.run("git", "rev-parse", "HEAD^{tree}") == tree
    project.append("params.yaml", "# edited\n")
    assert "has params.yaml already" in run_command("patternbench", "init", tmp_path, ok=False)


def test_init_inside_a_repository_uses_that_repository(tmp_path):
    repository = Project(tmp_path)
    repository.run("git", "init", "--initial-branch=main")
    repository.run("patternbench", "init", "vision/parts")
    project = Project(tmp_path / "vision/parts")
    assert not (project.root / ".git").exists() and not (project.root / ".github").exists()
    workflow = parse_yaml(repository.read(".github/workflows/compare-vision-parts.yml").encode(), "workflow")
    assert workflow["defaults"]["run"]["working-directory"] == "vision/parts"
    project.write("params.yaml", SMALL_PARAMS.partition("  # The last one.")[0])
    project.repro(program="patternbench")
    project.commit("Add a project")
    project.run("git", "switch", "--create", "worse")
    project.edit("shrinkage: 0.2", "shrinkage: 0.99")
    project.repro(program="patternbench")
    project.commit("Raise the shrinkage")
    output = project.run("patternbench", "compare", "main", "worse")
    assert re.search("bayes .* worse", output) and "STALE" not in output
    assert "Up to date" in project.run("patternbench", "upgrade")


@pytest.mark.parametrize(("directory", "name"), [("2024 Prüfung", "images_2024_Prufung"), ("螺丝", "images")])
def test_init_writes_only_names_that_dvc_exp_can_parse(image_directory, tmp_path, directory, name):
    from dvc.utils.hydra import to_hydra_overrides

    data = image_directory.rename(tmp_path / directory)
    assert "dvc exp run -S" in run_command(
        "patternbench", "init", tmp_path / "new", "--data", data, "--name", directory, ok=False
    )
    run_command("patternbench", "init", tmp_path / "new", "--data", data)
    assert f"{name}_bayes" in read_params(tmp_path / "new")["experiments"]
    assert to_hydra_overrides([f"experiments.{name}_bayes.options.shrinkage=0.5"])[0].value() == 0.5


def test_the_documented_classifier_needs_one_package_and_one_params_block(project, digits):
    guide = (ROOT / "docs/contributing.md").read_text("utf-8")
    project.write(
        "src/patternbench/classifiers/nearest/__init__.py",
        re.search(r"(?s)```python\n(.*?)```", guide).group(1),
    )
    project.append("params.yaml", re.search(r"(?s)```yaml\n(.*?)```", guide).group(1))
    project.repro(program="patternbench")
    assert project.read_metrics()["digits_nearest"]["accuracy"] > 0.97
    save_image(digits.test.images[0], project.root / "a.png")
    assert f"a.png  {digits.test.labels[0]}" in project.run("patternbench", "predict", "digits_nearest", "a.png")
    shutil.rmtree(project.root / "src/patternbench/classifiers/nearest")
    assert "unknown classifier 'nearest'" in project.run(
        "patternbench", "predict", "models/digits_nearest.npz", "a.png", ok=False
    )


def test_data_that_overlaps_the_output_directory_is_rejected(image_directory, tmp_path):
    shutil.copytree(image_directory, tmp_path / "new/data")
    output = run_command("patternbench", "init", ".", "--data", "data", cwd=tmp_path / "new", ok=False)
    assert "such as data/images" in output and not (tmp_path / "new/params.yaml").exists()
