"""Staleness and recovery when a project's images change, are versioned with DVC, or are absent."""

import shutil

import pytest

from helpers.projects import Project, run_command
from helpers.synthetic_images import save_image

PARAMS = """\
datasets:
  ingest:
    images: {path: data/images}
experiments:
  nearest: {dataset: images, classifier: min_distance}
"""


def add_image(project, digits, index):
    save_image(
        digits.train.get_display_image(index),
        project.root / f"data/images/{digits.train.labels[index]}/{index}.png",
    )


@pytest.fixture(scope="module")
def pushed_project(digits, tmp_path_factory):
    """A reproduced project whose splits and model, but not its images, are on a remote."""
    directory = tmp_path_factory.mktemp("pushed")
    project = Project(directory / "project")
    for index in range(100):
        add_image(project, digits, index)
    run_command("patternbench", "init", project.root, "--data", project.root / "data/images")
    project.write("params.yaml", PARAMS)
    project.repro()
    project.run("dvc", "remote", "add", "--default", "shared", directory / "remote")
    project.run("dvc", "push")
    project.commit("Run the pipeline")
    assert "images/" not in project.run("git", "ls-files", "data")
    return project


@pytest.fixture
def project(pushed_project, tmp_path):
    return pushed_project.copy(tmp_path / "project")


def test_an_added_image_is_stale_in_every_command(project, digits):
    assert "STALE" not in project.run("patternbench", "leaderboard")
    add_image(project, digits, 100)
    assert "STALE: nearest (data/images changed)" in project.run("patternbench", "leaderboard")
    assert "data/images changed" in project.run("patternbench", "predict", "nearest", "a.png", ok=False)
    assert "data/images changed" in project.run("patternbench", "compare", "--fail-on-regression", ok=False)
    project.repro()
    assert "STALE" not in project.run("patternbench", "leaderboard")


def test_images_that_git_tracks_are_checked_at_a_commit(project, digits):
    project.run("git", "add", "--force", "data/images")
    project.commit("Track the images")
    add_image(project, digits, 100)
    project.run("git", "add", "--force", "data/images")
    project.commit("Add an image")
    output = project.run("patternbench", "compare", "HEAD~1", "HEAD")
    assert "STALE in HEAD: nearest (data/images changed)" in output and "STALE in HEAD~1" not in output


def test_images_versioned_with_dvc_add(project, digits, tmp_path):
    project.run("dvc", "add", "data/images")
    project.run("dvc", "push")
    project.commit("Version the images")
    clone = project.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert len(list(clone.root.glob("data/images/*/*.png"))) == 100
    clone.run("dvc", "exp", "run", "--temp", "-n", "smaller", "-S", "+datasets.ingest.images.test_size=0.4")
    assert "dataset.test_size: unset -> 0.4" in clone.run("patternbench", "compare", "main", "smaller")

    add_image(project, digits, 100)
    project.run("dvc", "add", "data/images")
    project.commit("Add an image, without a run")
    clone.run("git", "pull")
    for command in (("leaderboard",), ("predict", "nearest", "a.png"), ("compare", "HEAD~1", "HEAD")):
        assert "data/images.dvc changed" in clone.run("patternbench", *command, ok=None)


@pytest.mark.parametrize("program", ["dvc", "patternbench"])
def test_a_clone_without_the_images_keeps_its_outputs(pushed_project, tmp_path, program):
    clone = pushed_project.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    output = clone.run(program, "repro", ok=False)
    assert "data/images does not exist" in output and "--allow-missing" in output
    assert clone.read_outputs() == pushed_project.read_outputs()
    assert (clone.root / "data/prepared/images/train.npz").exists()
    clone.edit("min_distance", "bayes")
    assert clone.repro("--allow-missing", program=program) == {
        "check", "train@nearest", "evaluate@nearest", "draw@nearest", "report"
    }  # fmt: skip
    assert "STALE" not in clone.run("patternbench", "leaderboard")


def test_deleting_the_images_keeps_the_outputs(project, pushed_project):
    shutil.rmtree(project.root / "data/images")
    assert "data/images" in project.run("dvc", "repro", ok=False)
    assert "--allow-missing" in project.run("patternbench", "repro", ok=False)
    assert project.read_outputs() == pushed_project.read_outputs()
    assert (project.root / "data/prepared/images/test.npz").exists()


def test_a_class_map_with_numeric_keys_keeps_the_results_listed(project):
    project.edit("path: data/images", "path: data/images, class_map: {0: round, 6: round}")
    project.repro(program="patternbench")
    assert list(project.read_metrics()) == ["nearest"]
    assert '"round"' in project.read("results/datasets/images/summary.json")
