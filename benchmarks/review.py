"""The speed of `compare` and `history`, and the false positive rate of `compare` under a change of seed."""

import json
import os
import tempfile
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from helpers.projects import Project
from patternbench.evaluation import significance
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.training import trainer
from timing import ROOT, load_public_dataset, print_table, select_cases, time_commands


def measure_speed():
    """Time the commands on a clone of this repository, with 500 commits that each change one result."""
    os.environ |= {f"GIT_{role}_{key}": "bench" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    with tempfile.TemporaryDirectory() as directory:
        clone = Project(ROOT).clone(Path(directory, "clone"))
        clone.edit("pooling: 0.3", "pooling: 0.9")
        clone.repro("draw@digits_bayes")
        clone.repro("--single-item", "report")
        clone.commit("Increase pooling")
        commands = [
            ("patternbench", "compare", "HEAD~", "HEAD"),
            ("dvc", "metrics", "diff", "HEAD~", "HEAD"),
        ]
        compare_seconds, diff_seconds = time_commands(commands, cwd=clone.root)

        metrics = clone.read_metrics()
        for step in range(500):
            previous_value = f"0.9{step - 1}" if step else "0.9"
            clone.edit(f"pooling: {previous_value}", f"pooling: 0.9{step}")
            metrics["digits_bayes"]["accuracy"] = step / 500
            clone.write("metrics.json", json.dumps(metrics, indent=2))
            clone.commit(f"Step {step}")
        [history_seconds] = time_commands([("patternbench", "history")], cwd=clone.root)
    rows = [[f"{compare_seconds:.2f} s", f"{diff_seconds:.2f} s", f"{history_seconds:.2f} s"]]
    print_table("Reviewing", ["compare", "dvc metrics diff", "history, 500 commits"], rows)


def measure_false_positives():
    """Test every pair of 20 seeds, with and without the correction for seed variance."""
    rows = []
    for name in ("mnist_mlp", "mnist_cnn_fast", "digits_cnn"):
        config = ExperimentConfig(**project.read_params(ROOT)["experiments"][name])
        dataset = load_public_dataset(config.dataset)
        models = (
            trainer.fit_model(replace(config, options=config.options | {"seed": seed}), dataset.train)
            for seed in range(20)
        )
        predictions = [model.predict_scores(dataset.test.images).argmax(axis=1) for model in models]
        tests = [
            significance.run_paired_test("accuracy", dataset.test.labels, before, after, None, 0.05)
            for before, after in combinations(predictions, 2)
        ]
        variance_factors = (1, significance.SEED_VARIANCE_FACTOR)
        rates = (
            np.mean([significance.rescale_p_value(test.p_value, factor) <= 0.05 for test in tests])
            for factor in variance_factors
        )
        rows.append([name, *(f"{rate:.1%}" for rate in rates)])
    print_table("False positive rate under a change of seed", ["Experiment", "By McNemar", "By compare"], rows)


def measure_permutation_test():
    """Time one test in CPU seconds, on 10 images per class. Each side replaces 20% of the labels at random."""
    rows = []
    for class_count in (200, 2000):
        rng = np.random.default_rng(0)
        actual = np.arange(class_count).repeat(10)
        shape = (2, len(actual))
        predictions = np.where(rng.random(shape) < 0.2, rng.integers(class_count, size=shape), actual)
        row = [f"{class_count:,}"]
        for metric in ("balanced_accuracy", "macro_f1"):
            start = time.process_time()
            significance.run_paired_test(metric, actual, *predictions, None, 0.05)
            row.append(f"{time.process_time() - start:.2f} s")
        rows.append(row)
    print_table("Permutation test", ["Classes", "Balanced accuracy", "Macro F1"], rows)


def main(only=()):
    for case in select_cases([measure_speed, measure_permutation_test, measure_false_positives], only):
        case()
