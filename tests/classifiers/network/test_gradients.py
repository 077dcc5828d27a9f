"""Outputs and gradients against plain NumPy, finite differences and PyTorch."""

from functools import partial

import numpy as np
import pytest

from helpers import reference_layers as reference
from patternbench.classifiers.network.layers import Dropout
from patternbench.classifiers.network.loss import compute_cross_entropy
from patternbench.classifiers.network.optimisers import Optimiser
from patternbench.classifiers.network.sequential import Sequential
from patternbench.core.exceptions import OptionError
from patternbench.kernels.simd import allocate


def make_conv(filters, size=3, **options):
    return {"conv": {"filters": filters, "size": size, **options}}


SAME_BLOCK = [make_conv(9, padding="same"), "batch_norm", "relu"]
# Most start with a layer that has parameters, so that the next layer's dx is checked through them.
ARCHITECTURES = {
    "dense": ([{"dense": 19}, "relu", {"dense": 7}], (11,)),
    "one unit": ([{"dense": 1}, {"dense": 3}], (1,)),
    "valid": ([make_conv(3), make_conv(5)], (8, 7, 2)),
    "same": ([make_conv(3), make_conv(17, 4, padding="same"), "relu"], (8, 7, 1)),
    "stride": ([make_conv(9, 1), make_conv(4, stride=2, padding="same"), make_conv(3, 2, stride=3)], (11, 10, 3)),
    "fused pool": ([make_conv(5), "relu", {"max_pool": 2}, make_conv(6), {"max_pool": 2}, "relu"], (17, 15, 1)),
    "winograd": ([make_conv(13), make_conv(21, padding="same"), "relu", {"max_pool": 2}], (15, 13, 1)),
    "pooled stride": ([make_conv(40, 1), make_conv(8, stride=2), {"max_pool": 2}], (13, 13, 1)),
    "overlapping pool": ([make_conv(11), {"max_pool": {"size": 3, "stride": 2}}, "relu"], (10, 11, 1)),
    "batch norm": ([make_conv(5), "batch_norm", "relu", {"max_pool": 2}, {"dense": 9}, "batch_norm"], (8, 8, 1)),
    "winograd 5x5": ([make_conv(9, 1), "batch_norm", make_conv(19, 5), {"max_pool": 2}], (13, 17, 2)),
    "winograd, odd last row": ([make_conv(8, 1), "batch_norm", make_conv(8), {"max_pool": 2}], (11, 10, 1)),
    "winograd, several blocks": ([make_conv(24, 1), make_conv(40, padding="same"), "global_pool"], (23, 26, 1)),
    "winograd, 6x6 tiles": ([make_conv(9, 1), make_conv(17), "batch_norm", make_conv(8), "max_pool"], (20, 20, 1)),
    "average pool": ([make_conv(11), {"average_pool": {"size": 3, "stride": 2}}, "average_pool"], (13, 12, 1)),
    "global mean": ([make_conv(11), "relu", "global_pool", "batch_norm"], (7, 9, 3)),
    "global maximum": ([make_conv(11), {"global_pool": "max"}], (7, 9, 3)),
    "residual": ([make_conv(9), {"residual": [*SAME_BLOCK, *SAME_BLOCK]}, "relu"], (10, 9, 1)),
    "residual first": ([{"residual": ["relu", *SAME_BLOCK]}, {"residual": [{"residual": SAME_BLOCK}]}], (6, 5, 9)),
    "projection": (
        [make_conv(3), {"residual": {"layers": [*SAME_BLOCK, "max_pool"], "shortcut": [make_conv(9, 2, stride=2)]}}],
        (10, 8, 1),
    ),
    "dense residual": ([{"dense": 6}, {"residual": ["relu", {"dense": 6}]}], (5,)),
    "whiten": (["whiten", "relu", *SAME_BLOCK, "max_pool"], (9, 9, 3)),
}


def run_random_pass(layers, shape, sample_count, rng):
    """Return a model with random parameters, after a forward and a backward pass of loss = Σ output · direction."""
    model = Sequential(layers, shape, 4)
    model.initialise_parameters("he", rng)
    model.values[: len(model.gradient)] += 0.05 * rng.standard_normal(len(model.gradient))
    x = model.get_input_buffer(sample_count)
    direction = rng.standard_normal((sample_count, 4))
    dy = allocate(sample_count, 4)
    x[:] = rng.standard_normal(x.shape)
    dy[:] = direction
    if layers[0] == "whiten":
        model.chain.layers[0].fit_patches(x)
    output = model.forward(x, rng).copy()
    model.backward(dy)
    return model, x, direction, output


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("sample_count", [3, 10])
def test_outputs_match_numpy_and_gradients_match_central_differences(name, sample_count):
    layers, shape = ARCHITECTURES[name]
    rng = np.random.default_rng(sample_count)
    model, x, direction, output = run_random_pass(layers, shape, sample_count, rng)
    parameters = {key: values.astype(float) for key, values in model.named_parameters.items()}
    np.testing.assert_allclose(
        output, reference.compute_forward_pass(model.chain, parameters, x.astype(float)), rtol=1e-3, atol=1e-4
    )

    for key in model.named_gradients:
        for _ in range(3):
            step = 1e-7 * rng.standard_normal(parameters[key].shape)
            output_plus, output_minus = (
                reference.compute_forward_pass(model.chain, parameters | {key: parameters[key] + s}, x.astype(float))
                for s in (step, -step)
            )
            numeric_derivative = ((output_plus - output_minus) * direction).sum() / 2e-7
            assert (model.named_gradients[key] * step).sum() / 1e-7 == pytest.approx(
                numeric_derivative, rel=2e-3, abs=2e-3
            ), key


def test_dropout_zeroes_the_given_fraction_and_reuses_its_mask_in_backward():
    layer = Dropout(0.3)
    x = allocate(200, 501)
    dy = allocate(200, 501)
    x[:] = 1
    dy[:] = 2
    rng = np.random.default_rng(0)
    y = layer.forward(x, rng).copy()
    assert (y == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert y.mean() == pytest.approx(1, abs=0.01)
    np.testing.assert_array_equal(layer.backward(dy), 2 * y)
    assert abs(np.corrcoef(y.ravel(), layer.forward(x, rng).ravel())[0, 1]) < 0.02
    assert layer.forward(x, None) is x


def sample_architecture(rng):
    while True:
        layers = []
        for _ in range(rng.integers(1, 4)):
            size = rng.integers(1, 6)
            stride = rng.choice([1, 1, 2])
            padding = rng.choice(["same", "valid"])
            layers.append(make_conv(int(rng.integers(1, 40)), int(size), stride=int(stride), padding=str(padding)))
            pool = {"max_pool": {"size": int(rng.choice([2, 2, 3])), "stride": 2}}
            layers += [
                layer
                for layer, probability in (("batch_norm", 0.3), ("relu", 0.8), (pool, 0.6))
                if rng.random() < probability
            ]
        layers += [{"dense": int(rng.integers(1, 70))}, "relu"][: rng.integers(3)]
        shape = (*rng.integers(9, 30, 2).tolist(), int(rng.integers(1, 4)))
        try:
            Sequential(layers, shape, 4)
        except OptionError:
            continue
        return layers, shape


def assert_model_matches_pytorch(layers, shape, sample_count, rng):
    torch = pytest.importorskip("torch")
    from helpers.torch_network import build_torch_network, convert_to_tensor, convert_to_torch_layout, copy_parameters

    model, x, direction, output = run_random_pass(layers, shape, sample_count, rng)
    torch_model = build_torch_network(layers, shape, 4).double()
    torch_parameters = copy_parameters(model, torch_model)
    expected = torch_model(convert_to_tensor(x).double())
    (expected * torch.tensor(direction)).sum().backward()

    np.testing.assert_allclose(output, expected.detach(), rtol=1e-3, atol=1e-3)
    expected_gradients = {name: value.grad for name, value in torch_parameters.items() if value.requires_grad}
    assert expected_gradients.keys() == model.named_gradients.keys()
    max_gradient = max(float(gradient.abs().max()) for gradient in expected_gradients.values())
    for name, expected_gradient in expected_gradients.items():
        layer = model.layers_by_path[name.rpartition(".")[0] + "."]
        gradient = convert_to_torch_layout(layer, model.named_gradients[name])
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-3, atol=1e-4 * max_gradient, err_msg=name)

    expected = torch_model.eval()(convert_to_tensor(x).double()).detach()
    for fusion in ("prediction", None):
        trained_model = Sequential(layers, shape, 4, fusion, model.values)
        trained_model.prepare_parameters()
        np.testing.assert_allclose(trained_model.forward(x), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_layer_matches_pytorch(name):
    assert_model_matches_pytorch(*ARCHITECTURES[name], 7, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(25))
def test_random_architectures_match_pytorch(seed):
    rng = np.random.default_rng(seed)
    assert_model_matches_pytorch(*sample_architecture(rng), int(rng.integers(4, 20)), rng)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_gradients_do_not_depend_on_the_previous_batch(name):
    rng = np.random.default_rng(0)
    model, x, direction, _ = run_random_pass(*ARCHITECTURES[name], 5, rng)
    expected = model.gradient.copy()
    dy = allocate(*direction.shape)
    dy[:] = direction
    model.forward(x, rng)
    model.backward(dy)
    np.testing.assert_array_equal(model.gradient, expected)


def test_smoothed_and_weighted_loss_matches_pytorch():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 5, (9, 4)).astype(np.float32)
    labels = rng.integers(4, size=9)
    weights = rng.random(4)
    gradient = np.empty_like(scores)
    loss, correct_count = compute_cross_entropy(scores, labels, weights, 0.1, gradient)
    torch_scores = torch.tensor(scores, requires_grad=True)
    sample_losses = torch.nn.functional.cross_entropy(
        torch_scores, torch.tensor(labels), label_smoothing=0.1, reduction="none"
    )
    expected = (sample_losses * torch.tensor(weights[labels])).mean()
    expected.backward()
    assert loss / 9 == pytest.approx(expected.item(), rel=1e-5)
    assert correct_count == (scores.argmax(axis=1) == labels).sum()
    np.testing.assert_allclose(gradient, torch_scores.grad, atol=1e-6)


@pytest.mark.parametrize("algorithm", ["sgd", "nesterov", "adam", "adamw"])
def test_optimisers_match_pytorch_and_decay_only_weights(algorithm):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    model = Sequential([{"dense": 200}], (150,), 3)
    model.values[:] = rng.standard_normal(len(model.values))
    weights, biases = (
        torch.tensor(values, requires_grad=True) for values in np.split(model.values, [model.weight_count])
    )
    groups = [{"params": [weights], "weight_decay": 0.1}, {"params": [biases], "weight_decay": 0}]
    torch_optimiser = {
        "sgd": partial(torch.optim.SGD, momentum=0.9),
        "nesterov": partial(torch.optim.SGD, momentum=0.9, nesterov=True),
        "adam": torch.optim.Adam,
        "adamw": torch.optim.AdamW,
    }[algorithm](groups, lr=0.01)
    optimiser = Optimiser(model, algorithm, 0.9, 0.1)
    for _ in range(5):
        model.gradient[:] = rng.standard_normal(len(model.gradient))
        weights.grad, biases.grad = map(torch.tensor, np.split(model.gradient, [model.weight_count]))
        optimiser.step(0.01)
        torch_optimiser.step()
    np.testing.assert_allclose(model.values, torch.cat([weights, biases]).detach(), atol=1e-5)


def test_muon_matches_pytorch_and_leaves_the_output_layer_to_adamw():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    model = Sequential([{"dense": 20}, {"dense": 45}], (70,), 3)  # a tall and a wide matrix
    model.initialise_parameters("he", rng)
    initial = {name: values.copy() for name, values in model.named_parameters.items()}
    tensors = {name: torch.tensor(values, requires_grad=True) for name, values in initial.items()}
    hidden_weights = [tensors["0.weights"], tensors["1.weights"]]
    biases = [tensor for name, tensor in tensors.items() if name.endswith("bias")]
    torch_optimisers = [
        torch.optim.Muon(hidden_weights, lr=0.01, momentum=0.9, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([tensors["2.weights"]], lr=0.01, weight_decay=0.1),
        torch.optim.AdamW(biases, lr=0.01, weight_decay=0),
    ]
    optimiser = Optimiser(model, "muon", 0.9, 0.1)
    for _ in range(5):
        for name, gradient in model.named_gradients.items():
            gradient[:] = rng.standard_normal(gradient.shape)
            tensors[name].grad = torch.tensor(gradient)
        optimiser.step(0.01)
        for torch_optimiser in torch_optimisers:
            torch_optimiser.step()
    for name, values in model.named_parameters.items():
        expected = tensors[name].detach().numpy()
        # PyTorch orthogonalises in bfloat16.
        assert np.linalg.norm(values - expected) < 0.03 * np.linalg.norm(expected - initial[name]), name
