"""Update rules, each one pass over the flat parameter array; the learning-rate schedule; and weight averaging."""

import math

import numpy as np

from patternbench.classifiers.network.kernels.buffers import BufferCache
from patternbench.classifiers.network.kernels.elementwise import add_scaled, flush_denormal
from patternbench.classifiers.network.muon import Muon
from patternbench.classifiers.network.sequential import Sequential
from patternbench.kernels.simd import allocate, load_scalar, store_scalar
from patternbench.kernels.thread_pool import choose_task_count, compile_parallel, get_task_range

_BETA2 = 0.999
_EPSILON = 1e-8


class Optimiser:
    """Updates the parameters of ``model`` in place by ``algorithm``: "sgd", "nesterov", "adam", "adamw" or "muon".

    "muon" updates the weights of the hidden layers, and leaves the other parameters to "adamw".
    ``weight_decay`` applies only to weights: decoupled for "adamw" and "muon", and else as an L2 penalty.
    """

    def __init__(self, model: Sequential, algorithm: str, momentum: float, weight_decay: float) -> None:
        self.algorithm = algorithm
        self.momentum = float(momentum)
        self.weight_decay = float(weight_decay)
        self.muon_optimisers = []
        start = 0
        if algorithm == "muon":
            buffers = BufferCache()
            *hidden_names, _ = (name for name in model.named_gradients if name.endswith("weights"))
            for name in hidden_names:
                self.muon_optimisers.append(Muon(model.named_parameters[name], model.named_gradients[name], buffers))
            start = model.output_weights_offset
        self.values = model.values[start:]
        self.gradient = model.gradient[start:]
        self.weight_count = model.weight_count - start
        self.first_moment = allocate(len(self.gradient))
        self.second_moment = allocate(len(self.gradient))
        self.task_count = choose_task_count(len(self.gradient), 1)
        self.step_count = 0

    def step(self, learning_rate: float) -> None:
        self.step_count += 1
        for muon in self.muon_optimisers:
            muon.update_weights(learning_rate, self.momentum, self.weight_decay)
        arguments = (self.task_count, self.task_count, self.values, self.gradient, self.weight_count, self.first_moment)
        if self.algorithm in ("sgd", "nesterov"):
            _apply_sgd(*arguments, learning_rate, self.momentum, self.weight_decay, self.algorithm == "nesterov")
            return
        l2_penalty = self.weight_decay if self.algorithm == "adam" else 0.0
        decoupled_decay = 0.0 if self.algorithm == "adam" else learning_rate * self.weight_decay
        # Both moments start at zero; dividing by 1 − βᵗ removes that bias.
        second_moment_correction = math.sqrt(1 - _BETA2**self.step_count)
        corrected_rate = learning_rate * second_moment_correction / (1 - self.momentum**self.step_count)
        _apply_adam(
            *arguments,
            self.second_moment,
            corrected_rate,
            self.momentum,
            _EPSILON * second_moment_correction,
            l2_penalty,
            decoupled_decay,
        )


@compile_parallel
def _apply_sgd(
    task_index: int, thread_index: int, task_count: int, values: np.ndarray, gradient: np.ndarray, weight_count: int,
    velocity: np.ndarray, learning_rate: float, momentum: float, l2_penalty: float, nesterov: bool,
) -> None:  # fmt: skip
    """v ← momentum · v + g;    w ← w − learning_rate · v, or by g + momentum · v if ``nesterov``."""
    for i in range(*get_task_range(task_index, task_count, len(gradient))):
        w = load_scalar(values, i)
        decayed = w if np.int32(i) < np.int32(weight_count) else np.float32(0)
        g = load_scalar(gradient, i) + np.float32(l2_penalty) * decayed
        v = np.float32(momentum) * load_scalar(velocity, i) + g
        store_scalar(velocity, i, flush_denormal(v))
        store_scalar(values, i, w - np.float32(learning_rate) * (g + np.float32(momentum) * v if nesterov else v))


@compile_parallel
def _apply_adam(
    task_index: int, thread_index: int, task_count: int, values: np.ndarray, gradient: np.ndarray, weight_count: int,
    first_moment: np.ndarray, second_moment: np.ndarray, learning_rate: float, beta1: float, epsilon: float,
    l2_penalty: float, decoupled_decay: float,
) -> None:  # fmt: skip
    """m ← β₁ m + (1 − β₁) g;  v ← β₂ v + (1 − β₂) g²;  w ← w − learning_rate · m / (√v + ε) − decoupled_decay · w."""
    for i in range(*get_task_range(task_index, task_count, len(gradient))):
        w = load_scalar(values, i)
        decayed = w if np.int32(i) < np.int32(weight_count) else np.float32(0)
        g = load_scalar(gradient, i) + np.float32(l2_penalty) * decayed
        m = np.float32(beta1) * load_scalar(first_moment, i) + np.float32(1 - beta1) * g
        v = np.float32(_BETA2) * load_scalar(second_moment, i) + np.float32(1 - _BETA2) * g * g
        store_scalar(first_moment, i, flush_denormal(m))
        store_scalar(second_moment, i, flush_denormal(v))
        step = np.float32(learning_rate) * m / (np.sqrt(v) + np.float32(epsilon))
        store_scalar(values, i, flush_denormal(w - step - np.float32(decoupled_decay) * decayed))


def compute_one_cycle_factor(progress: float, warmup_fraction: float = 0.2) -> float:
    """Return the learning-rate factor at ``progress`` in [0, 1): linear from 0.04 up to 1, then down to 0."""
    if progress < warmup_fraction:
        return 0.04 + 0.96 * progress / warmup_fraction
    return (1 - progress) / (1 - warmup_fraction)


class WeightAverage:
    """``values`` is an exponential moving average of the array ``source``, or ``source`` itself if ``decay`` is 0."""

    def __init__(self, source: np.ndarray, decay: float) -> None:
        self.source = source
        self.decay = decay
        self.values = allocate(len(source)) if decay else source
        self.values[:] = source
        self.update_count = 0

    def update_values(self) -> None:
        """Add the current ``source``. The first updates use a lower decay, so that the initial weights fade quickly."""
        self.update_count += 1
        if self.decay:
            decay = min(self.decay, self.update_count / (self.update_count + 9))
            add_scaled(decay, self.values, 1 - decay, self.source, self.values)
