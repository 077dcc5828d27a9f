"""`patternbench tune` as a whole process: against RandomizedSearchCV, on more workers, and from a poor start."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import loguniform
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import PredefinedSplit, RandomizedSearchCV
from sklearn.pipeline import make_pipeline

from helpers.projects import Project, run_command
from patternbench.core.arrays import flat
from patternbench.model.config import ValidationConfig
from patternbench.training import trainer
from timing import load_public_dataset, select_cases, time_command, time_functions

PARAMS = """\
datasets:
  fetch: {digits: {source: digits}, mnist: {source: mnist}}
experiments:
  bayes: {dataset: mnist, preprocess: [{pca: 80}], classifier: bayes}
  poor: {dataset: digits, classifier: bayes, options: {shrinkage: 0.999}}
  dense: {dataset: mnist, classifier: network, options: {epochs: 8}}
tuning:
  bayes: {shrinkage: {low: 0.01, high: 0.9, log: true}}
  dense: {label_smoothing: {low: 0.0, high: 0.2}}
"""


def time_search(project, *arguments, **environment):
    shutil.rmtree(project.root / ".tuning", ignore_errors=True)
    return time_command("patternbench", "tune", *arguments, cwd=project.root, **environment)


def compare_with_scikit_learn(project):
    train = load_public_dataset("mnist").train
    [validation_mask] = trainer.make_validation_masks(ValidationConfig(), train)
    pipeline = make_pipeline(PCA(80), QuadraticDiscriminantAnalysis(solver="eigen"))
    space = {"quadraticdiscriminantanalysis__shrinkage": loguniform(0.01, 0.9)}
    X = flat(train.images).astype(np.float32)
    splitter = PredefinedSplit(validation_mask - 1)

    def run_baseline(n_jobs):
        RandomizedSearchCV(pipeline, space, n_iter=30, n_jobs=n_jobs, cv=splitter, refit=False).fit(X, train.labels)

    functions = {
        "serial": lambda: run_baseline(1),
        "parallel": lambda: run_baseline(-1),
        "patternbench": lambda: time_search(project, "bayes", "--trials", 30),
    }
    times = time_functions(functions, rounds=2)
    seconds = times.pop("patternbench")
    baseline_seconds = min(times.values())
    print(
        f"30 trials of Bayes on MNIST: {seconds:.1f} s; "
        f"RandomizedSearchCV {baseline_seconds:.1f} s; {baseline_seconds / seconds:.2f}x"
    )


def measure_worker_scaling(project):
    """Each worker has one core, as on a homogeneous cluster."""
    time_search(project, "dense", "--trials", 1)
    serial_seconds = time_search(project, "dense", "--trials", 30, "--workers", 1, OMP_NUM_THREADS="1")
    parallel_seconds = time_search(project, "dense", "--trials", 30, "--workers", 2, OMP_NUM_THREADS="2")
    print(
        f"30 trials of a dense network: one worker {serial_seconds:.1f} s, "
        f"two {parallel_seconds:.1f} s; {serial_seconds / parallel_seconds:.2f}x"
    )


def measure_trial_overhead(project):
    short_seconds = time_search(project, "poor", "--trials", 20)
    long_seconds = time_search(project, "poor", "--trials", 220)
    trial_milliseconds = (long_seconds - short_seconds) / 200 * 1000
    print(f"Start-up and 20 small trials: {short_seconds:.1f} s; each further trial: {trial_milliseconds:.0f} ms")


def measure_recovery(project):
    scores = []
    for _ in range(2):
        project.repro("draw@poor")
        project.repro("--single-item", "report")
        scores.append(project.read_metrics()["poor"]["accuracy"])
        time_search(project, "poor", "--apply")
    print(f"From poor options on digits: {scores[0]:.2%} to {scores[1]:.2%} on test")


def main(only=()):
    cases = [compare_with_scikit_learn, measure_worker_scaling, measure_trial_overhead, measure_recovery]
    with tempfile.TemporaryDirectory() as temporary_directory:
        project = Project(Path(temporary_directory, "project"))
        run_command("patternbench", "init", project.root)
        project.write("params.yaml", PARAMS)
        project.repro("fetch")
        for case in select_cases(cases, only):
            case(project)
