"""Network.fit and Network.predict compared with PyTorch and ONNX Runtime, each in its fastest configuration."""

import warnings
from functools import partial

import numpy as np
import torch

from helpers.torch_network import build_torch_network, convert_to_tensor
from patternbench.classifiers.network import Network
from patternbench.core.graph import Graph, create_session
from patternbench.utils.resources import get_thread_count
from timing import print_table, time_functions


def make_conv_block(filters, size, **options):
    return [{"conv": {"filters": filters, "size": size, **options}}, "relu"]


POOL = [{"max_pool": 2}]
DENSE = [{"dense": 128}, "relu"]
SMALL = make_conv_block(8, 3, padding="same") + POOL + DENSE
WIDE = make_conv_block(32, 3) + POOL + make_conv_block(64, 3) + POOL
LENET = make_conv_block(16, 5) + POOL + make_conv_block(32, 5) + POOL + DENSE
COLOUR = [layer for filters in (32, 64, 128) for layer in make_conv_block(filters, 3, padding="same") + POOL] + DENSE
BATCH_NORM_BLOCK = [{"conv": {"filters": 24, "size": 3}}, "batch_norm", "relu", {"max_pool": {"size": 3, "stride": 2}}]

# name: layers, shape of a sample, batch size, samples timed
CASES = {
    "conv 8 3x3 same, pool, dense 128": (SMALL, (28, 28), 128, 25600),
    "conv 32 3x3, pool, conv 64 3x3, pool": (WIDE, (28, 28), 128, 3200),
    "conv 16 5x5, pool, conv 32 5x5, pool, dense 128": (LENET, (28, 28), 128, 6400),
    "three blocks, 32x32 colour": (COLOUR, (32, 32, 3), 128, 1280),
    "dense 784-128-10": (DENSE, (784,), 128, 51200),
    "64x64 colour": (
        make_conv_block(16, 3, padding="same") + POOL + make_conv_block(32, 3) + POOL + DENSE,
        (64, 64, 3),
        128,
        1280,
    ),
    "odd sizes and channels": (
        make_conv_block(13, 4) + POOL + make_conv_block(27, 3) + [{"dense": 75}],
        (37, 29, 2),
        128,
        2560,
    ),
    "stride 2": (make_conv_block(24, 5, stride=2) + make_conv_block(48, 3, stride=2) + DENSE, (32, 32), 128, 6400),
    "two convolutions in a row": (make_conv_block(32, 3) + make_conv_block(32, 3) + POOL + DENSE, (28, 28), 128, 1280),
    "batch norm, 3x3 pool, dropout": ([*BATCH_NORM_BLOCK, *BATCH_NORM_BLOCK, {"dropout": 0.3}], (28, 28), 128, 2560),
    "wide dense 1024-1024-512": ([{"dense": 1024}, "relu", {"dense": 512}, "relu"], (1024,), 128, 5120),
    "batch 32": (LENET, (28, 28), 32, 6400),
    "one image at a time": (LENET, (28, 28), 1, 640),
}


def make_torch_functions(layers, images, labels, batch_size):
    """Return two dicts of functions, which train for one epoch and which predict, keyed by memory layout."""
    train = {}
    predict = {}
    layouts = [torch.contiguous_format] if images.ndim == 2 else [torch.contiguous_format, torch.channels_last]
    for layout in layouts:
        x = convert_to_tensor(images).to(memory_format=layout)
        y = torch.from_numpy(labels)
        model = build_torch_network(layers, images.shape[1:], 10).to(memory_format=layout)
        optimiser = torch.optim.Adam(model.parameters(), fused=True)

        def train_epoch(model=model, optimiser=optimiser, x=x, y=y):
            model.train()
            for indices in torch.randperm(len(x)).split(batch_size):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(model(x.index_select(0, indices)), y[indices]).backward()
                optimiser.step()

        def predict_in_batches(size, model=model, x=x):
            model.eval()
            with torch.inference_mode():
                return torch.cat([model(batch).argmax(1) for batch in x.split(size)])

        train[layout] = train_epoch
        for size in (1,) if batch_size == 1 else (128, 1024):
            predict[layout, size] = partial(predict_in_batches, size)
    return train, predict


def make_onnx_functions(network, images, batch_size):
    """Return prediction functions by batch size. ONNX Runtime gets channels-first images that need no scaling."""
    x = convert_to_tensor(images).numpy()
    graph = Graph()
    chain = network._build_trained_model(fusion=None).chain
    scores = chain.to_onnx(graph, graph.add_input("x", np.float32, ["n", *x.shape[1:]]))
    graph.add_output("scores", scores, np.float32, None)
    session = create_session(graph.to_model(), get_thread_count())

    def predict_in_batches(size):
        return [session.run(None, {"x": x[start : start + size]})[0].argmax(1) for start in range(0, len(x), size)]

    return {size: partial(predict_in_batches, size) for size in ((1,) if batch_size == 1 else (32, 128, 512))}


def compare_with_peers(function, peers, sample_count):
    """Return the rate of ``function``, and its speed-up over the fastest function in each dict of ``peers``."""
    contenders = {(index, key): value for index, peer in enumerate(peers) for key, value in peer.items()}
    times = time_functions({"patternbench": function} | contenders, rounds=3)
    speed_ups = [min(times[index, key] for key in peer) / times["patternbench"] for index, peer in enumerate(peers)]
    return [f"{sample_count / times['patternbench']:,.0f}", *(f"{speed_up:.2f}x" for speed_up in speed_ups)]


def benchmark_case(layers, shape, batch_size, sample_count):
    rng = np.random.default_rng(0)
    images = rng.random((sample_count, *shape), np.float32)
    labels = rng.integers(10, size=sample_count)
    network = Network(layers=layers, epochs=1, batch_size=batch_size, learning_rate=0.001, schedule="constant")
    torch_train, torch_predict = make_torch_functions(layers, images, labels, batch_size)
    train_cells = compare_with_peers(lambda: network.fit(images, labels), [torch_train], sample_count)
    batches = images[:, None] if batch_size == 1 else [images]
    peers = [torch_predict, make_onnx_functions(network, images, batch_size)]
    return train_cells + compare_with_peers(lambda: list(map(network.predict, batches)), peers, sample_count)


def benchmark_against_scikit_learn():
    from sklearn.neural_network import MLPClassifier

    rng = np.random.default_rng(0)
    x = rng.random((25600, 784), np.float32)
    y = rng.integers(10, size=25600)
    network = Network(layers=DENSE, epochs=1)
    baseline = MLPClassifier((128,), batch_size=128, max_iter=1)
    with warnings.catch_warnings(action="ignore"):
        times = time_functions({"patternbench": lambda: network.fit(x, y), "scikit-learn": lambda: baseline.fit(x, y)})
    print(f"\nDense training against MLPClassifier: {times['scikit-learn'] / times['patternbench']:.2f}x")


def main(case_names=()):
    rows = [
        [name, *benchmark_case(*case)]
        for name, case in CASES.items()
        if not case_names or name.startswith(tuple(case_names))
    ]
    headers = ["Net", "Train", "Over PyTorch", "Predict", "Over PyTorch", "Over ONNX Runtime"]
    print_table("Images per second", headers, rows)
    if not case_names:
        benchmark_against_scikit_learn()
