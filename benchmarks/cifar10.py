"""Test accuracy and training time of the CIFAR-10 recipes in docs/recipes.yaml, and their speed beside PyTorch.

The images are read from ``cifar10-jpeg.tar.xz`` in PATTERNBENCH_DATA, which holds ``{train,test}/CLASS/FILE``.
"""

import io
import os
import tarfile
import time
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from patternbench.classifiers.network import Network
from patternbench.pipeline import project
from timing import ROOT, print_table, time_functions

RECIPES = ["cifar10_short", "cifar10_long"]


def load_splits():
    """Return the images and the labels of the training split, and of the test split."""
    samples = {"train": [], "test": []}
    with tarfile.open(Path(os.environ["PATTERNBENCH_DATA"], "cifar10-jpeg.tar.xz")) as archive:
        for member in archive:
            if member.name.endswith(".jpg"):
                *_, split_name, label, _ = PurePosixPath(member.name).parts
                image = Image.open(io.BytesIO(archive.extractfile(member).read()))
                samples[split_name].append((np.asarray(image.convert("RGB")), label))
    return [tuple(map(np.array, zip(*pairs, strict=True))) for pairs in samples.values()]


def read_options(name):
    return project.parse_yaml((ROOT / "docs/recipes.yaml").read_bytes(), "recipes")["experiments"][name]["options"]


def measure_matrix_rate():
    """Return the GFLOP/s of BLAS, which shows how fast the machine is at present."""
    matrix = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / time_functions({"blas": lambda: matrix @ matrix}, rounds=3)["blas"] / 1e9


def benchmark_recipe(name, train, test):
    network = Network(**read_options(name))
    network.set_params(max_steps=1).fit(*train).set_params(max_steps=None)  # compiles the kernels
    rates = [measure_matrix_rate()]
    start = time.perf_counter()
    network.fit(*train)
    seconds = time.perf_counter() - start
    rates.append(measure_matrix_rate())
    accuracies = [f"{network.set_params(test_flip=flip).score(*test):.2%}" for flip in (True, False)]
    return [name, *accuracies, f"{seconds:.0f} s", "{:.0f}, {:.0f}".format(*rates)]


def benchmark_against_torch(name):
    """Time ten steps. PyTorch gets batches that need no scaling or augmentation, and a float32 Muon."""
    import torch

    from helpers.torch_network import build_torch_network, convert_to_tensor

    options = read_options(name) | {"epochs": 1}
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(10 * options["batch_size"], 32, 32, 3), dtype=np.uint8)
    labels = rng.integers(10, size=len(images))

    def make_torch_function(layout):
        x = convert_to_tensor(images / np.float32(255)).to(memory_format=layout)
        batches = list(zip(*(data.split(options["batch_size"]) for data in (x, torch.tensor(labels))), strict=True))
        model = build_torch_network(options["layers"], images.shape[1:], 10).to(memory_format=layout)
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        velocities = {parameter: torch.zeros_like(parameter) for parameter in parameters if parameter.ndim == 4}
        optimiser = torch.optim.AdamW([parameter for parameter in parameters if parameter.ndim < 4], fused=True)

        def train_epoch():
            for batch, batch_labels in batches:
                model.zero_grad()
                torch.nn.functional.cross_entropy(model(batch), batch_labels, label_smoothing=0.2).backward()
                optimiser.step()
                for parameter, velocity in velocities.items():
                    apply_muon_update(parameter.data, parameter.grad, velocity)

        return train_epoch

    functions = {layout: make_torch_function(layout) for layout in (torch.contiguous_format, torch.channels_last)}
    times = time_functions(functions | {"patternbench": lambda: Network(**options).fit(images, labels)}, rounds=2)
    seconds = times.pop("patternbench")
    return [name, f"{len(images) / seconds:,.0f}", f"{min(times.values()) / seconds:.2f}x"]


def apply_muon_update(weights, gradient, velocity):
    """The update of `torch.optim.Muon`, which takes only matrices and whose bfloat16 is slow on most CPUs."""
    x = gradient.add(velocity.mul_(0.8).add_(gradient), alpha=0.8).flatten(1)
    x /= x.norm() + 1e-7
    for _ in range(5):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    weights.mul_(0.997).sub_(x.view(weights.shape), alpha=0.1)


def main(case_names=()):
    if not case_names or "pytorch" in case_names:
        rows = list(map(benchmark_against_torch, RECIPES))
        print_table("CIFAR-10 training", ["Recipe", "Images per second", "Over PyTorch"], rows)
    names = [name for name in RECIPES if not case_names or name in case_names]
    splits = load_splits() if names else ()
    for name in names:
        headers = ["Recipe", "Test accuracy", "Without test_flip", "Training", "BLAS GFLOP/s before, after"]
        print_table(name, headers, [benchmark_recipe(name, *splits)])
