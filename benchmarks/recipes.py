"""Test accuracy and training time of the networks for MNIST and Fashion-MNIST, over five seeds."""

import statistics
import time
from dataclasses import replace

import numpy as np

from patternbench.core.options import build_from_options
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.training import trainer
from timing import ROOT, load_public_dataset, print_table, time_functions


def benchmark_seeds(config, data):
    accuracies = []
    times = []
    for seed in range(5):
        start = time.perf_counter()
        model = trainer.train_model(replace(config, options=config.options | {"seed": seed}), data.train)
        times.append(time.perf_counter() - start)
        accuracies.append(100 * np.mean(model.predict_scores(data.test.images).argmax(axis=1) == data.test.labels))
    mean_and_std = f"{statistics.mean(accuracies):.2f}% ± {statistics.stdev(accuracies):.2f}"
    return [mean_and_std, f"{min(accuracies):.2f} to {max(accuracies):.2f}", f"{statistics.median(times):.1f} s"]


def benchmark_fast_cnn_against_torch(config, train):
    from networks import LENET, make_torch_functions

    images = (train.images / 255).astype(np.float32)
    functions = make_torch_functions(LENET, images, train.labels.astype(np.int64), 128)[0]
    times = time_functions(functions | {"patternbench": lambda: trainer.fit_model(config, train)}, rounds=3)
    network_seconds = times.pop("patternbench")
    print(f"\nmnist_cnn_fast fits in {network_seconds:.2f} s; PyTorch's epoch takes {min(times.values()):.2f} s")


def main(case_names=()):
    default_params = project.read_params(ROOT)
    recipe_params = project.parse_yaml((ROOT / "docs/recipes.yaml").read_bytes(), "recipes")
    experiments = [
        (default_params, "mnist_cnn_fast"),
        (default_params, "mnist_cnn"),
        *((recipe_params, name) for name in recipe_params["experiments"] if not name.startswith("cifar10")),
    ]
    for params, name in experiments:
        if not case_names or name in case_names:
            config = build_from_options(ExperimentConfig, params["experiments"][name])
            data = load_public_dataset(project.get_datasets(params)[config.dataset][1]["source"])
            print_table(name, ["Mean ± deviation", "Range", "Training"], [benchmark_seeds(config, data)])
            if name == "mnist_cnn_fast":
                benchmark_fast_cnn_against_torch(config, data.train)
