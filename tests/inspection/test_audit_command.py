"""`patternbench audit` in real projects."""

import csv
import json
import shutil

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from helpers.projects import Project, run_command
from helpers.synthetic_images import save_image

PARAMS = """\
datasets:
  ingest:
    images: {path: data/images}
experiments:
  small: {dataset: images, preprocess: [{resize: 8}], classifier: min_distance}
"""


def run_audit(project, *arguments):
    output = project.run("patternbench", "audit", *arguments, "--format", "json")
    findings, end = json.JSONDecoder().raw_decode(output)
    return findings, output[end:]


def read_files(project):
    paths = (path for path in project.root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if not path.is_relative_to(project.root / ".dvc/tmp")}


@pytest.fixture(scope="module")
def untrained_project(tmp_path_factory):
    """Dark and bright textures, with a wrong label in each split, two copies and an outlier."""
    project = Project(tmp_path_factory.mktemp("audit") / "project")
    run_command("patternbench", "init", project.root)
    directory = project.root / "data/images"
    rng = np.random.default_rng(0)

    def save_texture(path, mean):
        image = (mean + 60 * gaussian_filter(rng.normal(size=(64, 64)), 1)).clip(0, 250).astype(np.uint8)
        save_image(image, directory / path)
        return image

    for index in range(40):
        split_name = "train" if index < 30 else "test"
        save_texture(f"{split_name}/dark/{index}.png", 80)
        save_texture(f"{split_name}/=bright/{index}.png", 160)
    save_texture("train/dark/wrong.png", 160)
    save_texture("test/=bright/wrong.png", 80)
    save_image(save_texture("train/dark/original.png", 80) + 3, directory / "train/dark/original_lighter.png")
    shutil.copy(directory / "train/dark/0.png", directory / "test/=bright/copy.png")
    save_image(np.zeros((64, 64), np.uint8), directory / "train/dark/blank.png")
    project.write("params.yaml", PARAMS)
    project.repro("ingest@images")
    return project


def test_planted_issues_are_listed_and_no_file_changes(untrained_project):
    files = read_files(untrained_project)
    findings, _ = run_audit(untrained_project, "images")
    assert read_files(untrained_project) == files
    assert [finding["issue"] for finding in findings] == ["label"] * 3 + ["duplicate"] * 2 + ["outlier"]
    assert {finding["path"]: finding["suggested"] for finding in findings[:3]} == {
        "data/images/train/dark/wrong.png": "=bright",
        "data/images/test/=bright/wrong.png": "dark",
        "data/images/test/=bright/copy.png": "dark",
    }
    assert [finding["reason"] for finding in findings[3:5]] == [
        "identical to data/images/train/dark/0.png, in another class (dark), in the other split (train)",
        "near copy of data/images/train/dark/original.png",
    ]
    assert findings[5]["path"] == "data/images/train/dark/blank.png"


def test_csv_and_page(untrained_project, tmp_path):
    page = tmp_path / "audit.html"
    output = untrained_project.run("patternbench", "audit", "images", "--format=csv", "--labels=5", "--html", page)
    rows = [row for row in csv.DictReader(output.splitlines()) if row["issue"]]
    assert [row["issue"] for row in rows].count("label") == 5
    assert {row["label"] for row in rows} == {"dark", "'=bright"}
    assert all(row["path"] in page.read_text("utf-8") for row in rows)


def test_invalid_arguments_and_stale_data(untrained_project, tmp_path):
    project = untrained_project.copy(tmp_path / "project")
    assert "images" in project.run("patternbench", "audit", "image", ok=False)
    assert "small" in project.run("patternbench", "audit", "images", "--experiment", "smal", ok=False)
    assert "overwrite" in project.run("patternbench", "audit", "images", "--html", "params.yaml", ok=False)
    (project.root / "data/images/train/dark/wrong.png").unlink()
    assert "dvc repro ingest@images" in project.run("patternbench", "audit", "images", ok=False)


def test_built_in_data_sets(reproduced_project, tmp_path):
    findings, summary = run_audit(reproduced_project, "digits", "--labels", "2")
    assert "with bayes" in summary
    assert findings[0]["path"].startswith("digits[")
    assert "with nearest" in run_audit(reproduced_project, "digits", "--experiment", "nearest")[1]
    # The only experiment of circles is a network, and its samples are not images.
    assert "with Bayes" in run_audit(reproduced_project, "circles", "--labels=1", "--html", tmp_path / "page.html")[1]
