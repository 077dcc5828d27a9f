"""The pin of the installed package, and the conversion of a project made by release 0.4."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from helpers.projects import ROOT, SMALL_PARAMS, Project, run_command
from helpers.splits import load_split
from helpers.synthetic_images import save_image
from patternbench.scaffold import pin
from patternbench.scaffold.pipeline_file import merge_pipeline
from patternbench.utils.modules import PACKAGE_DIRECTORY, hash_directories

RELEASE_0_4 = "89ca3ad"
CUSTOM_FIGURES = """
from matplotlib.figure import Figure

def figures(context):
    yield "empty", Figure((1, 1))
"""


def export_release(directory):
    archive = subprocess.run(["git", "archive", RELEASE_0_4], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE_0_4} of this repository")
    directory.with_suffix(".tar").write_bytes(archive.stdout)
    shutil.unpack_archive(directory.with_suffix(".tar"), directory)
    return directory


def test_a_project_of_release_0_4_is_converted(tmp_path, digits):
    release = export_release(tmp_path / "release")
    project = Project(tmp_path / "project")
    run_command("patternbench", "init", project.root, env=os.environ | {"PYTHONPATH": str(release / "src")})
    guide = (release / "docs/contributing.md").read_text("utf-8")
    classifier, block = (re.search(rf"(?s)```{language}\n(.*?)```", guide)[1] for language in ("python", "yaml"))
    project.write("src/patternbench/classifiers/nearest/__init__.py", classifier)
    project.write("src/patternbench/figures/methods/nearest.py", CUSTOM_FIGURES)
    project.write("params.yaml", SMALL_PARAMS.partition("  bayes:")[0] + block)
    project.write("notes.txt", "mine")
    project.write("data/raw/private.png", "not for git")
    project.write("stages/greet.py", "print('hello')\n")
    project.edit("- stages/train.py", "- stages/train.py\n        - notes.txt  # the rig", "dvc.yaml")
    project.edit("  evaluate:\n", "  # Ask before changing this.\n  evaluate:\n", "dvc.yaml")
    project.append(
        "dvc.yaml",
        "  # Says hello.\n  greet:\n    cmd: python src/patternbench/core/launch.py greet\n"
        "    deps: [data/checked, stages/greet.py, src/patternbench/core]\n",
    )
    project.append("src/patternbench/figures/canvas.py", "# edited\n")
    project.repro()
    assert "commit these first" in project.run("patternbench", "upgrade", ok=False)
    project.commit("Run release 0.4")
    save_image(digits.test.get_display_image(0), tmp_path / "a.png")
    prediction = project.run("patternbench", "predict", "digits_nearest", tmp_path / "a.png")
    assert "patternbench upgrade" in project.run("patternbench", "tune", "nearest", ok=False)
    outputs = project.read_outputs()
    params = project.read("params.yaml")
    metrics = project.read_metrics()

    assert "only in git: src/patternbench/figures/canvas.py\n" in project.run("patternbench", "upgrade")
    assert "Up to date" in project.run("patternbench", "upgrade")
    assert (project.read_outputs(), project.read("params.yaml")) == (outputs, params)
    assert {path.relative_to(project.root / "src").as_posix() for path in project.root.glob("src/**/*.py")} == {
        "patternbench/classifiers/nearest/__init__.py",
        "patternbench/figures/methods/nearest.py",
    }
    pipeline = project.read("dvc.yaml")
    for expected_text in (
        "- notes.txt  # the rig\n",
        "  # Ask before changing this.\n  evaluate:",
        "  # Says hello.\n  greet:",
    ):
        assert expected_text in pipeline
    assert "launch.py" not in pipeline and "src/patternbench" not in pipeline and "data/checked" not in pipeline
    assert project.run("patternbench", "predict", "models/digits_nearest.npz", tmp_path / "a.png") == prediction

    assert "greet" in project.repro()
    assert project.read_metrics() == metrics
    assert (project.root / "results/experiments/digits_nearest/figures/empty.png").exists()
    project.commit("Upgrade")
    assert project.run("git", "ls-files", "data") == "data/README.md\n"
    assert "Unchanged (2)" in project.run("patternbench", "compare", "HEAD~1", "--fail-on-regression")
    project.run("dvc", "add", "data/raw")


def test_a_package_that_differs_from_the_pin_stops_the_stages_and_upgrade_reruns_only_what_changed(project, tmp_path):
    for name in ("src", "stages", ".dvc/plots", ".github"):
        shutil.copytree(ROOT / name, tmp_path / "newer" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        ".dvc/.gitignore",
        ".dvcignore",
        ".gitattributes",
        ".gitignore",
        "dvc.yaml",
        "pyproject.toml",
    ):
        shutil.copy(ROOT / name, tmp_path / "newer" / name)
    Project(tmp_path / "newer").append("src/patternbench/classifiers/bayes/estimator.py", "# a newer release\n")
    run_options = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "newer/src")}}
    project.append("requirements.txt", "# Ours.\nsix==1.17.0\n")
    assert "Run 'patternbench upgrade'" in project.run("dvc", "repro", ok=False, **run_options)
    assert "only this machine has" in project.run("patternbench", "upgrade", **run_options)
    assert "# Ours.\nsix==1.17.0\n" in project.read("requirements.txt")
    assert "the pin of patternbench changed" in project.run("patternbench", "leaderboard", **run_options)
    assert project.repro(program="patternbench", **run_options) == {
        "check",
        "train@bayes",
        "evaluate@bayes",
        "draw@bayes",
    }


def test_an_upgrade_keeps_what_the_user_added_to_the_pipeline(project):
    project.edit("- fingerprints/train/${key}", "- fingerprints/train/${key}\n        - notes.txt", "dvc.yaml")
    project.edit("- experiments.${key}", "- experiments.${key}\n        - rig.yaml: [gain]", "dvc.yaml")
    project.edit("    robustness: {}", "    robustness: {}\n    greeting: --version", "dvc.yaml")
    project.write("rig.yaml", "gain: 1")
    project.edit("stages.draw ${key}", "stages.older ${key}", "dvc.yaml")
    project.append("dvc.yaml", "  greet:\n    cmd: git ${greeting}\n    outs: []\nplots: [results/curves.csv]\n")
    project.write("notes.txt", "mine")
    assert "commit these first" in project.run("patternbench", "upgrade", ok=False)
    project.commit("Extend an older pipeline")
    assert "Updated 1 files" in project.run("patternbench", "upgrade")
    assert "Up to date" in project.run("patternbench", "upgrade")
    pipeline = project.read("dvc.yaml")
    assert "stages.older" not in pipeline and "\nplots:" in pipeline and "rig.yaml" in pipeline
    assert project.repro(program="patternbench") == {"greet", "train@nearest", "train@bayes", "train@net"}

    project.write("dvc.yaml", "stages: [train]\n")
    assert "validation failed" in project.run("patternbench", "upgrade", ok=False)


def test_a_wheel_and_a_checkout_of_the_same_code_have_one_source_hash(tmp_path):
    wheel_package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "patternbench")
    shutil.copytree(ROOT / "stages", wheel_package / "template/stages")
    assert hash_directories(wheel_package) == hash_directories(PACKAGE_DIRECTORY)


def test_a_hash_inside_a_command_is_not_a_comment():
    template = (ROOT / "dvc.yaml").read_bytes()
    custom_stage = (
        "  own:\n    desc: 'a # b'  # first\n    cmd: |  # second\n      # shell\n      echo a#b\n# The end.\n"
    )
    merged = merge_pipeline(template, template.replace(b"stages.train", b"stages.older") + custom_stage.encode())
    assert merged.decode().endswith(custom_stage) and b"stages.older" not in merged


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://user:token@example.invalid/a/b.git", "patternbench @ git+https://example.invalid/a/b.git@"),
        ("git@example.invalid:a/b.git", "patternbench @ git+ssh://git@example.invalid/a/b.git@"),
        ("/elsewhere", "-e "),
    ],
)
def test_a_checkout_is_pinned_by_its_pushed_commit(tmp_path, monkeypatch, remote, expected):
    checkout = Project(tmp_path)
    checkout.run("git", "init")
    checkout.write("pyproject.toml", "")
    checkout.commit("Start")
    checkout.run("git", "remote", "add", "origin", remote)
    monkeypatch.setattr(pin, "TEMPLATE_ROOT", tmp_path)
    assert pin.get_package_pin().startswith("-e ")
    checkout.run("git", "update-ref", "refs/remotes/origin/main", "HEAD")
    assert pin.get_package_pin().startswith(expected)
    assert (pin.describe_local_pin() is None) == ("git+" in expected)
    checkout.write("pyproject.toml", "# edited")
    assert pin.get_package_pin().startswith("-e ")


def test_a_data_set_of_release_0_4_keeps_its_split_and_its_comparisons(tmp_path):
    release = export_release(tmp_path / "release")
    project = Project(tmp_path / "project")
    run_command("patternbench", "init", project.root, env=os.environ | {"PYTHONPATH": str(release / "src")})
    rng = np.random.default_rng(0)
    for index in range(60):  # grey photos of two sizes, in RGB files
        photo = np.kron(rng.integers(256, size=(8, 8), dtype=np.uint8), np.ones((3 + index % 2, 3), np.uint8))
        save_image(np.dstack([photo] * 3), project.root / f"data/pictures/{index % 3}/{index}.jpg")
    project.write(
        "params.yaml",
        "datasets: {ingest: {own: {path: data/pictures}}}\n"
        "experiments: {nearest: {dataset: own, classifier: min_distance}}\n",
    )
    project.repro(env=dict(os.environ))
    project.commit("Run release 0.4")
    old_test = load_split(project.root / "data/prepared/own/test.npz")
    project.run("patternbench", "upgrade")
    project.repro()
    np.testing.assert_array_equal(load_split(project.root / "data/prepared/own/test.npz").images, old_test.images)
    [change] = json.loads(project.run("patternbench", "compare", "--format", "json"))["changed"]
    assert (change["paired"], change["fixed"], change["broken"]) == (len(old_test.labels), 0, 0)
