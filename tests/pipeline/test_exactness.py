"""A change re-runs what it affects and nothing else, through the real dvc and git."""

import json
import os
import re

import pytest

from helpers.projects import SMALL_PARAMS

COMMON_STAGES = {"check", "report"}
NEGATE_SCORES = """
_original_scores = MinDistance._scores
MinDistance._scores = lambda self, X: -_original_scores(self, X)
"""


def get_stage_names(*experiments):
    return {f"{stage}@{name}" for stage in ("train", "evaluate", "draw") for name in experiments}


def test_nothing_runs_twice_and_forcing_gives_the_same_bytes(project):
    before = project.read_outputs()
    assert project.repro() == set()
    # `env` bypasses the fork server, so each stage has a new interpreter and a new hash seed.
    assert get_stage_names("nearest", "bayes", "net") < project.repro("--force", env=os.environ)
    assert project.read_outputs() == before
    assert project.run("git", "status", "--short") == ""


def test_an_option_reruns_its_experiment_and_reverting_it_uses_the_run_cache(project):
    before = project.read_outputs()
    project.edit("shrinkage: 0.2", "shrinkage: 0.9")
    assert project.repro() == get_stage_names("bayes") | COMMON_STAGES
    assert project.read_outputs() != before
    project.edit("shrinkage: 0.9", "shrinkage: 0.2")
    assert project.repro() <= COMMON_STAGES
    assert project.read_outputs() == before


def test_a_data_sets_params_rerun_what_reads_it(project):
    project.edit("noise: 0.1", "noise: 0.2")
    assert project.repro() == {"generate@circles"} | get_stage_names("net") | COMMON_STAGES


def test_experiments_are_added_and_removed_through_params_alone(project):
    project.edit("  nearest:", "  renamed:")
    assert project.repro() == get_stage_names("renamed") | COMMON_STAGES
    assert list(project.read_metrics()) == ["renamed", "bayes", "net"]
    assert "nearest" not in project.read("results/README.md") + project.read("dvc.lock")
    assert not list(project.root.glob("[!.]*/**/nearest*"))
    assert "up to date" in project.run("dvc", "status")


def test_removing_a_data_set_deletes_only_generated_files(project):
    project.write("models/kept.npz", "the user's")
    project.write("params.yaml", SMALL_PARAMS.partition("  # The last one.")[0].replace("circles: {", "rings: {"))
    project.repro()
    assert not [path for name in ("net*", "circles") for path in project.root.glob(f"[!.]*/**/{name}")]
    assert project.read("models/kept.npz") == "the user's"


def test_training_needs_no_test_split(project):
    (project.root / "data/prepared/digits/test.npz").unlink()
    model = (project.root / "models/bayes.npz").read_bytes()
    project.run_stage("train", "bayes")
    assert (project.root / "models/bayes.npz").read_bytes() == model


def test_diffs_and_the_staleness_check_work_in_a_fresh_clone(project, tmp_path):
    project.create_branch("wider", ("shrinkage: 0.2", "shrinkage: 0.9"), ("epochs: 30", "epochs: 20"))
    clone = project.clone(tmp_path / "clone")
    revisions = ("origin/main", "wider")
    metrics = json.loads(clone.run("dvc", "metrics", "diff", *revisions, "--json"))
    assert list(metrics) == ["metrics.json"] and metrics["metrics.json"]["bayes.errors"]["diff"] > 0
    assert re.search(r"experiments.bayes.options.shrinkage +0.2 +0.9", clone.run("dvc", "params", "diff", *revisions))
    assert "WARNING" not in clone.run("dvc", "plots", "diff", *revisions)
    plots = clone.read("dvc_plots/index.html")
    assert all(text in plots for text in ("curves.csv", "bayes/evaluation.json", '"count"', '"rev": "origin/main"'))

    assert "Running stage" not in clone.run("dvc", "repro", "--dry", "--allow-missing")
    clone.append("stages/train.py", "# edited\n")
    assert "Running stage" in clone.run("dvc", "repro", "--dry", "--allow-missing", ok=None)


def test_an_empty_list_in_params_keeps_its_plots(project):
    project.edit("[{dense: 16}, relu]", "[]")
    project.repro()
    assert "net" in project.read_metrics() and "WARNING" not in project.run("dvc", "plots", "show")
    assert "net/evaluation.json" in project.read("dvc_plots/index.html")


@pytest.fixture(scope="module")
def source_checkout(reproduced_project, tmp_path_factory):
    """A reproduced project with its own copy of the package, and only the experiment `nearest`."""
    project = reproduced_project.copy(tmp_path_factory.mktemp("source_checkout") / "project")
    project.copy_package()
    params = SMALL_PARAMS.partition("  bayes:")[0]
    project.write("params.yaml", re.sub(r"  generate:\n.*\n", "", params))
    project.repro(program="patternbench")
    project.commit("Work on the package itself")
    return project


@pytest.mark.parametrize("mode", [(), ("--temp",), ("--queue",)], ids=["workspace", "temp", "queue"])
def test_dvc_experiments_run_their_modified_source(source_checkout, tmp_path, mode):
    project = source_checkout.copy(tmp_path / "project")
    source = "src/patternbench/classifiers/min_distance/estimator.py"
    project.append(source, NEGATE_SCORES)
    project.edit("classifier: min_distance", "classifier: min_distance\n    options: {distance: euclidean}")
    project.run("dvc", "exp", "run", *mode, "-n", "far", "-S", "experiments.nearest.options.distance=city_block")
    if mode == ("--queue",):
        project.run("git", "restore", source)
        project.run("dvc", "exp", "run", "--run-all")
    [change] = json.loads(project.run("patternbench", "compare", "main", "far", "--format", "json"))["changed"]
    assert change["after"] < 0.05 and change["verdict"] == "worse" and change["code"] == [source]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "classifier: bayes",
            "classifier: bays",
            "experiments.bayes.classifier: unknown classifier 'bays'. Did you mean 'bayes'?",
        ),
        (
            "classifier: bayes",
            "clasifier: bayes",
            "experiments.bayes.clasifier: unknown key 'clasifier'. Did you",
        ),
        (
            "dataset: circles",
            "dataset: rings",
            "experiments.net.dataset: unknown data set 'rings'. Valid choices: digits, circles",
        ),
        (
            "learning_rate: 0.02",
            "learning_rate: 1.0e+30",
            "experiments.net.options.learning_rate: the loss stopped being finite",
        ),
    ],
)
def test_an_invalid_option_is_reported_by_path_and_keeps_the_metrics(project, old, new, message):
    metrics = project.read_metrics()
    project.edit(old, new)
    assert message in project.run("dvc", "repro", ok=False)
    assert project.read_metrics() == metrics and not list(project.root.rglob("*.partial"))


def test_a_directory_can_be_the_remote(project, tmp_path):
    project.run("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    project.run("dvc", "push")
    project.commit("Add a remote")
    clone = project.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.repro() == set() and clone.read_outputs() == project.read_outputs()
