import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from helpers.projects import SMALL_PARAMS
from helpers.synthetic_images import save_image
from patternbench.core.arrays import flat
from patternbench.core.exceptions import InputError
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import params_file
from patternbench.pipeline.project import parse_yaml
from patternbench.training import folds, trainer
from patternbench.training.search_space import Range
from patternbench.tuning.trial import Trial, TrialEvaluator, TrialResult

optuna = pytest.importorskip("optuna", reason="needs the 'tune' extra")

from patternbench.tuning import experiments  # noqa: E402
from patternbench.tuning.search import Search  # noqa: E402
from patternbench.tuning.study import Study  # noqa: E402


def read_trials(project, experiment):
    """Return the latest search's finished trials in completion order, without modifying its journal."""
    path = project.root / f".tuning/{experiment}.journal"
    if not path.exists():
        return []
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(path)))
    studies = [optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)]
    trial_lists = [study.trials for study in studies if study.trials]
    latest = max(trial_lists, key=lambda trials: trials[-1].datetime_start, default=[])
    records = [trial.user_attrs["record"] for trial in latest if trial.user_attrs]
    return [record["result"] for record in sorted(records, key=lambda record: record["index"])]


@contextmanager
def run_in_background(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for descendant in [*psutil.Process(process.pid).children(recursive=True), process]:
                    descendant.kill()


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_search_recovers_from_poor_options_without_the_test_split(project):
    project.edit("shrinkage: 0.2", "shrinkage: 0.999")
    before = project.read("params.yaml")
    for path in ("data/prepared/digits/test.npz", "metrics.json"):
        (project.root / path).unlink()
    for directory in ("results", ".dvc/cache"):
        shutil.rmtree(project.root / directory, onexc=lambda remove, path, _: Path(path).chmod(0o700) or remove(path))
    output = project.run("patternbench", "tune", "bayes", "--trials", 25, "--workers", 1, "--apply")
    assert not (project.root / "data/prepared/digits/test.npz").exists()
    assert (project.root / ".tuning/bayes.png").exists()
    assert "25 trials: 25 complete" in output
    assert sum(not trial["values"] for trial in read_trials(project, "bayes")) == 1
    edits = set(project.read("params.yaml").splitlines()) - set(before.splitlines())
    assert len(edits) == 1, edits
    [changed_line] = edits
    assert "pooling" in changed_line and changed_line.endswith("# tuned by hand")
    project.repro("evaluate@bayes", program="patternbench")
    assert json.loads(project.read("results/experiments/bayes/evaluation.json"))["scores"]["accuracy"] >= 0.98


@pytest.mark.filterwarnings("ignore")
def test_preprocessing_is_fitted_inside_each_fold(digits):
    data = digits.train[np.arange(100)]
    masks = folds.make_fold_masks(data.labels, None, 2, 0)
    X = flat(data.images).astype(float)
    correct_count = 0
    for mask in masks:
        reference = make_pipeline(PCA(3), NearestCentroid()).fit(X[~mask], data.labels[~mask])
        correct_count += (reference.predict(X[mask]) == data.labels[mask]).sum()
    trial = Trial(ExperimentConfig("digits", "min_distance", [{"pca": 3}]))
    assert TrialEvaluator(data, masks).evaluate_trial(trial).score == correct_count / 100


def test_preprocessing_is_reused_until_the_steps_change(digits):
    evaluator = TrialEvaluator(digits.train, folds.make_fold_masks(digits.train.labels, None, 2, 0))
    with mock.patch.object(trainer, "fit_steps", wraps=trainer.fit_steps) as fit_steps:
        for n_components in (3, 3, 4):
            evaluator.evaluate_trial(Trial(ExperimentConfig("digits", "min_distance", [{"pca": n_components}])))
    assert sum(bool(call.args[0]) for call in fit_steps.call_args_list) == 2 * 2


@pytest.mark.parametrize(
    ("validation", "equivalent_validation"),
    [
        ({"folds": 1, "share": 0.3, "seed": 4}, {"folds": 1, "share": 0.3, "seed": 4}),
        ({"folds": 1, "refit": False}, {"folds": 1, "refit": False}),
        ({"folds": 3, "seed": 2}, {"folds": 3, "seed": 2}),
        ({"folds": 0, "seed": 2}, {"folds": 5, "seed": 2}),
    ],
)
def test_trials_use_the_validation_settings_of_the_experiment(digits, tmp_path, validation, equivalent_validation):
    config = ExperimentConfig("digits", "min_distance", validation=validation)
    evaluator = Search(config, {"preprocess": [[]]}, digits.train, tmp_path / "search.journal").evaluator
    expected = trainer.train_model(replace(config, validation=equivalent_validation), digits.train).validation
    assert len(evaluator.validation_masks) == expected["folds"]
    assert np.sum(evaluator.validation_masks) == expected["samples"]
    assert round(evaluator.evaluate_trial(Trial(config)).score, 6) == expected["score"]


def test_a_study_resumes_after_a_partial_write_and_restarts_after_corruption(tmp_path):
    path = tmp_path / "search.journal"
    space = {"ridge": Range(1, 9)}
    study = Study(path, "name", space)
    study.add_trial({"ridge": 100}, TrialResult({}, "complete", 0.5))  # a baseline outside the space
    study.sample_trial()  # never finishes
    path.write_bytes(path.read_bytes() + b'{"op_code":')

    study = Study(path, "name", space)
    trial, values = study.sample_trial()
    study.finish_trial(trial, TrialResult(values, "complete", 0.7))
    assert [result.score for result in Study(path, "name", space).results] == [0.5, 0.7]
    path.write_bytes(b"corrupt\n" + path.read_bytes())
    assert Study(path, "name", space).results == []


def test_failed_and_pruned_trials_do_not_end_the_search(project):
    project.append("params.yaml", "tuning:\n  net:\n    learning_rate: [1.0e-9, 0.02, 0.03, 0.04, 1.0e+30]\n")
    assert "stopped being finite" in project.run("patternbench", "tune", "net", "--trials", 24, "--workers", 1)
    assert {trial["state"] for trial in read_trials(project, "net")} == {"complete", "pruned", "failed"}


def test_a_trial_that_crashes_its_process_does_not_affect_other_trials(project):
    project.use_own_classifier(
        "import os", "def _fit(self, X, y): os._exit(9) if self.ridge == 2 else super()._fit(X, y)"
    )
    project.append("params.yaml", "tuning: {bayes: {ridge: [1, 2, 3]}}\n")
    assert "its worker died" in project.run("patternbench", "tune", "bayes", "--trials", 10, "--workers", 2)
    states = {(trial["values"].get("ridge"), trial["state"]) for trial in read_trials(project, "bayes")}
    assert states == {(None, "complete"), (1, "complete"), (2, "failed"), (3, "complete")}


def test_a_search_restarts_when_an_image_is_added(project, digits):
    def add_image(index):
        save_image(
            digits.train.get_display_image(index),
            project.root / f"data/raw/{digits.train.labels[index]}/{index}.png",
        )

    for index in range(100):
        add_image(index)
    project.edit("  generate:", "  ingest: {own: {path: data/raw}}\n  generate:")
    project.append("params.yaml", "  mine: {dataset: own, classifier: bayes}\n")
    command = ("patternbench", "tune", "mine", "--trials", 2, "--workers", 1)
    project.run(*command)
    assert "Resuming" in project.run(*command)
    for index in range(100, 110):
        add_image(index)
    assert "Resuming" not in project.run(*command)


def test_an_interrupted_search_resumes_and_a_changed_one_restarts(project):
    source = project.use_own_classifier()
    with run_in_background("patternbench", "tune", "bayes", "--trials", 5000, cwd=project.root) as search:
        wait_until(lambda: len(read_trials(project, "bayes")) >= 5)
        process_tree = [psutil.Process(search.pid), *psutil.Process(search.pid).children(recursive=True)]
        connections = [connection for process in process_tree for connection in process.net_connections()]
        assert [connection for connection in connections if connection.status == "LISTEN"] == []
        search.kill()
        wait_until(lambda: not any(map(is_alive, process_tree)))
    finished = read_trials(project, "bayes")
    assert "Resuming" in project.run("patternbench", "tune", "bayes", "--trials", len(finished) + 2, "--workers", 1)
    assert read_trials(project, "bayes")[:-2] == finished
    project.append(source, "# edited\n")
    output = project.run("patternbench", "tune", "bayes", "--trials", 9999, "--timeout", 0.01, "--workers", 1)
    assert "Resuming" not in output
    assert len(read_trials(project, "bayes")) < 5


def test_a_cluster_search_handles_a_killed_worker_a_version_mismatch_and_a_lost_scheduler(project, tmp_path):
    source = project.use_own_classifier()
    project.commit("Use a custom classifier")
    shutil.copytree(project.root / "src", tmp_path / "src")
    scheduler_file = tmp_path / "scheduler.json"
    loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
    with ExitStack() as stack:
        options = {
            "cwd": tmp_path,
            "stderr": subprocess.DEVNULL,
            "env": os.environ | {"PYTHONPATH": str(tmp_path / "src")},
        }
        scheduler = stack.enter_context(
            run_in_background(
                "dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", scheduler_file, **options
            )
        )
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        worker_command = ("dask", "worker", address, *loopback, "--nthreads", 1, "--no-nanny")
        first_worker, _ = (stack.enter_context(run_in_background(*worker_command, **options)) for _ in range(2))
        with pytest.importorskip("distributed").Client(address) as client:
            client.wait_for_workers(2, 60)

        command = ("patternbench", "tune", "bayes", "--scheduler", address, "--trials", 60)
        search = stack.enter_context(run_in_background(*command, cwd=project.root))
        wait_until(lambda: len(read_trials(project, "bayes")) >= 6)
        first_worker.kill()
        assert len(read_trials(project, "bayes")) < 60
        assert search.wait(120) == 0
        finished = read_trials(project, "bayes")
        assert [trial["state"] for trial in finished] == ["complete"] * 60
        assert len({str(trial["values"]) for trial in finished}) == 60

        project.append(source, "# edited\n")
        assert "another version of patternbench" in project.run(*command, ok=False)

        project.run("git", "restore", source)
        search = stack.enter_context(run_in_background(*command[:-1], 5000, cwd=project.root, stderr=subprocess.PIPE))
        wait_until(lambda: len(read_trials(project, "bayes")) > 60)
        scheduler.kill()
        assert search.communicate(timeout=90)[1].startswith(b"error: lost the scheduler")
        assert read_trials(project, "bayes")[:60] == finished


@pytest.mark.parametrize(
    ("role", "has_package", "expected"),
    [
        ("scheduler", False, "cannot import patternbench: ModuleNotFoundError"),
        ("scheduler", True, "has another version of patternbench"),
        ("worker", False, "cannot import patternbench: ModuleNotFoundError"),
    ],
)
def test_a_cluster_process_without_this_version_of_the_package_is_named(project, tmp_path, role, has_package, expected):
    import_directory = tmp_path / "site-packages"
    if has_package:
        shutil.copytree(Path(experiments.__file__).parents[1], import_directory / "patternbench")
        with (import_directory / "patternbench/tuning/trial.py").open("a") as file:
            file.write("VERSION = 2\n")
    else:
        import_directory.mkdir()
        (import_directory / "sitecustomize.py").write_text("import sys; sys.modules['patternbench'] = None")
    scheduler_file = tmp_path / "scheduler.json"
    flags = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", scheduler_file)
    with ExitStack() as stack:
        for name, role_flags in (("scheduler", ["--port", 0]), ("worker", ["--nthreads", 1, "--no-nanny"])):
            environment = os.environ | ({"PYTHONPATH": str(import_directory)} if name == role else {})
            options = {"cwd": tmp_path, "env": environment, "stderr": subprocess.DEVNULL}
            stack.enter_context(run_in_background("dask", name, *flags, "--no-dashboard", *role_flags, **options))
            wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        with pytest.importorskip("distributed").Client(address) as client:
            client.wait_for_workers(1, 60)
        output = project.run("patternbench", "tune", "bayes", "--scheduler", address, ok=False)
    assert f"error: the {role} at tcp://127.0.0.1:" in output
    assert expected in output
    assert "Traceback" not in output


def test_a_missing_extra_names_the_install_command(reproduced_project):
    script = "import sys; sys.modules['optuna'] = None; from patternbench.cli.main import main; main(['tune', 'bayes'])"
    assert 'pip install "patternbench[tune]"' in reproduced_project.run(sys.executable, "-c", script, ok=False)


BLOCKS = """\
experiments:
  a:
    classifier: bayes  # on its line
    options: &shared
      ridge: 1  # kept

  # About b.
  b:
    classifier: bayes
    options: *shared

  c:
    classifier: bayes  # of c

  # About d.
  d:
    options:
      ridge: 2  # of d

# The end.
"""


@pytest.mark.parametrize("name", "abcd")
def test_applying_changes_one_experiment_and_keeps_the_comments(tmp_path, name):
    (tmp_path / "params.yaml").write_text(BLOCKS)
    expected = parse_yaml(BLOCKS.encode(), "params")["experiments"]
    expected[name] = expected[name] | {"options": expected[name].get("options", {}) | {"pooling": 1e-05}}
    searched_block = parse_yaml(BLOCKS.encode(), "params")["experiments"][name]
    experiments.apply_options(tmp_path, name, {"pooling": 1e-05}, searched_block)
    text = (tmp_path / "params.yaml").read_text()
    assert params_file.load_document(text.encode())["experiments"] == expected
    for comment in (
        "bayes  # on its line\n",
        "1  # kept\n",
        "\n\n  # About b.\n  b:",
        "# of c\n",
        "\n\n  # About d.\n  d:",
        "2  # of d\n",
    ):
        assert comment in text, text
    assert text.endswith("\n\n# The end.\n")


def test_an_experiment_that_was_edited_during_the_search_is_not_modified(tmp_path):
    (tmp_path / "params.yaml").write_text(SMALL_PARAMS)
    searched_block = {"dataset": "digits", "classifier": "bayes", "options": {"shrinkage": 0.6}}
    with pytest.raises(InputError, match="bayes was edited during the search"):
        experiments.apply_options(tmp_path, "bayes", {"shrinkage": 0.1}, searched_block)
    assert (tmp_path / "params.yaml").read_text() == SMALL_PARAMS
