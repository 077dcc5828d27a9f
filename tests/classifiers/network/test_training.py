"""The training loop and its options."""

import os
import pickle
import sys

import numpy as np
import pytest

from helpers.projects import run_command
from patternbench.classifiers.network import Network
from patternbench.core.exceptions import OptionError
from patternbench.datasets import synthetic

SMALL_CNN = [{"conv": {"filters": 8, "size": 3, "padding": "same"}}, "relu", {"max_pool": 2}, {"dense": 128}, "relu"]
PLAIN_SGD = {"optimizer": "sgd", "momentum": 0.0, "schedule": "constant"}


def compute_test_accuracy(data, **options):
    return Network(**options).fit(data.train.images, data.train.labels).score(data.test.images, data.test.labels)


def test_textbook_deep_network():
    layers = [{"dense": 16}, "relu", {"dense": 8}, "relu"]
    options = {"epochs": 5000, "batch_size": 400, "learning_rate": 0.05, "init": "lecun", "input_scale": 1.0}
    circles = synthetic.parse_settings({"source": "circles"}).create_dataset()
    assert compute_test_accuracy(circles, layers=layers, **options, **PLAIN_SGD) >= 0.975


def test_textbook_two_layer_network(mnist):
    options = {"batch_size": 5, "max_steps": 1000, "learning_rate": 0.001, "weight_decay": 1e-6, "input_scale": 1 / 255}
    assert 0.55 < compute_test_accuracy(mnist, **options, **PLAIN_SGD) < 0.8


def test_textbook_convolutional_network(mnist):
    options = {"init": 0.01, "epochs": 5, "max_images": 1000, "batch_size": 1, "learning_rate": 0.01}
    assert 0.8 < compute_test_accuracy(mnist, layers=SMALL_CNN, input_scale=1 / 255, **options, **PLAIN_SGD) < 0.92


def test_the_seed_determines_the_weights_bit_for_bit(digits):
    layers = [*SMALL_CNN, "batch_norm", {"dropout": 0.2}]

    def train_and_serialise_weights(seed):
        network = Network(layers=layers, epochs=2, augment={"rotation": 5, "elastic": 0.3}, seed=seed)
        return b"".join(w.tobytes() for w in network.fit(digits.train.images, digits.train.labels).weights_.values())

    assert train_and_serialise_weights(0) == train_and_serialise_weights(0) != train_and_serialise_weights(1)


def test_early_stopping_keeps_the_best_epoch(digits):
    shuffled_labels = np.random.default_rng(0).permutation(digits.train.labels)
    stopped = Network(epochs=200, validation=0.3, patience=3, schedule="constant").fit(
        digits.train.images, shuffled_labels
    )
    curve = stopped.history_["validation_accuracy"]
    assert len(curve) < 200 and curve[-4] == max(curve)
    retrained = Network(epochs=len(curve) - 3, validation=0.3, schedule="constant").fit(
        digits.train.images, shuffled_labels
    )
    np.testing.assert_array_equal(
        stopped.predict_scores(digits.test.images), retrained.predict_scores(digits.test.images)
    )


def test_a_diverging_loss_raises_an_error_that_names_learning_rate(digits):
    with pytest.raises(OptionError, match=r"learning_rate: the loss stopped being finite.*Lower it"):
        compute_test_accuracy(digits, learning_rate=1e9, **PLAIN_SGD)


def test_balanced_class_weights_raise_the_recall_of_a_rare_class():
    y = (np.arange(2000) < 60).astype(int)
    X = np.random.default_rng(0).normal(size=(2000, 2)) + y[:, None]
    unweighted_recall, balanced_recall = (
        Network(class_weight=w).fit(X, y).predict(X[:60]).mean() for w in (None, "balanced")
    )
    assert unweighted_recall < 0.3 < 0.6 < balanced_recall


def test_weight_averaging_returns_the_moving_average_of_the_updates(digits):
    def fit_weights(step_count, **options):
        network = Network(layers=[], max_steps=step_count, learning_rate=0.1, **PLAIN_SGD, **options)
        return network.fit(digits.train.images, digits.train.labels).weights_["0.weights"]

    expected = fit_weights(1, weight_averaging=0.25)
    for step_count, decay in [(2, 2 / 11), (3, 0.25), (4, 0.25)]:
        expected = decay * expected + (1 - decay) * fit_weights(step_count)
    np.testing.assert_allclose(fit_weights(4, weight_averaging=0.25), expected, atol=1e-6)
    assert np.abs(expected - fit_weights(4)).max() > 1e-4


def test_validation_curves_describe_the_returned_model(digits):
    layers = [{"conv": 8}, "relu", {"conv": {"filters": 8, "padding": "same"}}, "batch_norm", "relu"]
    network = Network(layers=layers, epochs=2, weight_averaging=0.9, test_flip=True, optimizer="muon")
    network.fit(digits.train.images, digits.train.labels, validation_data=(digits.test.images, digits.test.labels))
    reloaded = pickle.loads(pickle.dumps(network))
    assert network.history_["validation_accuracy"][-1] == reloaded.score(digits.test.images, digits.test.labels)


def test_predictions_follow_the_weights_during_and_after_training(digits):
    network = Network(layers=[{"conv": 8}, {"conv": 8}, "batch_norm", "relu"], epochs=2, batch_size=16)
    accuracies = []

    def record_accuracy(history):
        accuracies.append(network.score(digits.test.images, digits.test.labels))

    network.fit(digits.train.images, digits.train.labels, epoch_callback=record_accuracy)
    assert 0.3 < accuracies[0] < accuracies[1] == network.score(digits.test.images, digits.test.labels)
    network.weights_["1.weights"][:] = 0
    assert len(set(network.predict(digits.test.images))) == 1


def test_test_flip_averages_the_scores_of_both_orientations(digits):
    network = Network(layers=SMALL_CNN, epochs=1).fit(digits.train.images, digits.train.labels)
    images = digits.test.images
    expected = (network.predict_scores(images) + network.predict_scores(images[:, :, ::-1])) / 2
    np.testing.assert_allclose(network.set_params(test_flip=True).predict_scores(images), expected, atol=1e-5)


def test_whitening_gives_uncorrelated_patches_of_unit_variance_and_is_not_trained():
    rng = np.random.default_rng(0)
    images = rng.normal(size=(200, 9, 9, 3)) + 2 * rng.normal(size=(200, 1, 1, 1))
    network = Network(layers=["whiten", "relu", {"conv": 4}], epochs=2).fit(images, np.arange(200) % 2)
    outputs = np.array([network.compute_activations(image)[0][1] for image in images]).reshape(-1, 24)
    np.testing.assert_allclose(outputs[:, 12:], -outputs[:, :12], atol=1e-5)
    np.testing.assert_allclose(outputs.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(outputs[:, :12].T), np.eye(12), atol=0.02)


def test_whitening_accepts_constant_images():
    network = Network(layers=["whiten"], epochs=1).fit(np.ones((4, 5, 5)), [0, 1, 0, 1])
    assert np.isfinite(network.predict_scores(np.zeros((1, 5, 5)))).all()


def test_identity_initialisation_passes_the_input_through_a_convolution():
    images = np.random.default_rng(0).random((4, 8, 8, 3))
    layers = [{"conv": {"filters": 8, "padding": "same"}}, {"conv": {"filters": 9, "padding": "same"}}]
    network = Network(layers=layers, init="identity", input_scale=1.0, epochs=1).fit(images, [0, 1, 0, 1])
    _, output = network.compute_activations(images[0], trained=False)[1]
    np.testing.assert_allclose(output[..., :3], images[0], atol=1e-4)
    assert output[..., 8].std() > 0


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"layers": ["relu", "whiten"]}, (8, 8), r"layers\[1\]: whiten must be the first"),
        ({"layers": [{"residual": ["whiten"]}]}, (8, 8), r"layers\[0\]: whiten must be the first"),
        ({"layers": [{"whiten": 40}]}, (40, 40), "<= 1024, got 1600"),
        ({"layers": [{"residual": ["rleu"]}]}, (8, 8), r"layers\[0\].residual.layers\[0\]: unknown layer 'rleu'"),
        ({"layers": [{"residual": []}]}, (8, 8), r"layers\[0\].residual.layers: got \[\]"),
        ({"layers": [{"residual": [{"conv": 4}]}]}, (8, 8), r"\[0\].residual: .* \(6, 6, 4\) and \(8, 8, 1\)"),
        ({"layers": ["global_pool", {"conv": 4}]}, (8, 8), r"layers\[1\]: this layer needs images"),
        ({"test_flip": True}, (8,), "test_flip: needs images"),
        ({"augment": {"cutout": -1}}, (8, 8), "augment.cutout: got -1"),
    ],
)
def test_an_invalid_option_is_reported_with_its_path(options, shape, message):
    with pytest.raises(OptionError, match=message):
        Network(**options).fit(np.zeros((4, *shape)), [0, 1, 0, 1])


TRAINING_SCRIPT = f"""
import numpy as np
from patternbench.classifiers.network import Network
X = np.random.default_rng(0).random((64, 12, 12))
layers = [{{"conv": 8}}, {{"conv": 8}}, "batch_norm", *{SMALL_CNN}]
print(Network(layers=layers, epochs=3, optimizer="sgd").fit(X, np.arange(64) % 3).history_["loss"][-1])
"""


def train_in_subprocess(**environment):
    return float(run_command(sys.executable, "-c", TRAINING_SCRIPT, env=os.environ | environment).split()[0])


def test_cached_kernels_give_the_same_loss_for_any_thread_count():
    losses = [train_in_subprocess(NUMBA_NUM_THREADS=count, OMP_NUM_THREADS=count) for count in ("1", "2", "7")]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-4)


def test_a_cpu_without_vector_extensions_gives_the_same_loss():
    assert train_in_subprocess(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == pytest.approx(
        train_in_subprocess(), rel=1e-4
    )
