"""Network options for a data set, with the epoch count limited to about a minute of training."""

import math
from dataclasses import dataclass
from typing import Any

from patternbench.training.trainer import MAX_CROSS_VALIDATION_SAMPLES

_MIN_PHOTO_SIDE = 24
_MIN_EPOCHS_FOR_WARPING = 20  # in a shorter training, the blur of interpolation costs more than it regularises


@dataclass
class TrainingProfile:
    """The properties of a training split that determine the size and the augmentation of a network."""

    image_shape: tuple[int, ...]
    n_samples: int
    n_classes: int
    fit_count: int
    """The cost of validation and the final fit, in fits on the whole split."""
    use_flip: bool = False
    use_rotation: bool = False
    effort: float = 1.0
    """The fraction of the full training budget."""


def design_mlp(profile: TrainingProfile) -> tuple[int, dict[str, Any]]:
    """Return the longer input side and the options of a multilayer perceptron for ``profile``."""
    shape = profile.image_shape
    side = min(max(shape[:2]), 24 if len(shape) == 3 else 32)
    input_size = math.prod(shape) * (side / max(shape[:2])) ** 2
    layers = [{"dense": 256}, "batch_norm", "relu", {"dense": 256}, "batch_norm", "relu"]
    multiply_adds = (input_size + 256 + profile.n_classes) * 256 + 200 * input_size  # per image, with augmentation
    sample_budget = 4e11 / (profile.fit_count * multiply_adds)
    return side, {"layers": layers, **_choose_training_options(profile, side, sample_budget)}


def design_cnn(profile: TrainingProfile) -> tuple[int, dict[str, Any]]:
    """Return the longer input side and the options of a convolutional network for ``profile``."""
    shape = profile.image_shape
    max_side = 64 if len(shape) == 3 else 48
    if profile.n_samples > 20_000:
        max_side = 32
    side = min(max(shape[:2]), max_side)
    height, width = (max(1, round(length * side / max(shape[:2]))) for length in shape[:2])
    if len(shape) == 3 and min(height, width) >= _MIN_PHOTO_SIDE and profile.n_samples > MAX_CROSS_VALIDATION_SAMPLES:
        return side, _design_photo_cnn(profile, height, width)
    channels = math.prod(shape[2:])
    filters = 16 if side > 32 else 32
    multiply_adds = 0  # per image
    layers: list[Any] = []
    while min(height, width) >= 6 or not layers:
        kernel_size = 3 if layers or side < 24 else 5
        layers += [{"conv": {"filters": filters, "size": kernel_size, "padding": "same"}}, "relu"]
        if min(height, width) > 1:
            layers.append({"max_pool": 2})
        layers.append("batch_norm")
        multiply_adds += height * width * kernel_size**2 * channels * filters
        height, width = max(1, height // 2), max(1, width // 2)
        channels = filters
        filters = min(2 * filters, 128)
    pool_size = min(height, width)
    if side > 32 and pool_size > 1:  # global pooling makes the features of a photograph translation-invariant
        layers.append({"max_pool": pool_size})
        height, width = height // pool_size, width // pool_size
    layers += [{"dense": 256}, "batch_norm", "relu", {"dropout": 0.1}]
    multiply_adds += (height * width * channels + profile.n_classes) * 256
    sample_budget = 2e12 / (profile.fit_count * multiply_adds)
    return side, {"layers": layers, **_choose_training_options(profile, side, sample_budget)}


def _design_photo_cnn(profile: TrainingProfile, height: int, width: int) -> dict[str, Any]:
    """Return the options for many colour images: whitening, three stages of two convolutions, and Muon."""
    stride = 2 if min(height, width) >= 2 * _MIN_PHOTO_SIDE else 1
    layers: list[Any] = [{"whiten": {"size": 2, "stride": stride}}, "relu"]
    for filters, padding in ((32, "valid"), (64, "same"), (128, "same")):
        for pooling in ([{"max_pool": 2}], []):
            layers += [{"conv": {"filters": filters, "size": 3, "padding": padding}}, *pooling, "batch_norm", "relu"]
    layers.append({"global_pool": "max"})
    multiply_adds = 15_000 * height * width / stride**2  # per image; Winograd's algorithm halves their cost
    sample_budget = 4e12 / (profile.fit_count * multiply_adds)
    options = _choose_training_options(profile, max(height, width), sample_budget)
    if options["epochs"] < _MIN_EPOCHS_FOR_WARPING and not profile.use_rotation:
        options["augment"] = {"shift": max(height, width) // 16, "subpixel": False, "flip": profile.use_flip}
    muon_options = {"optimizer": "muon", "learning_rate": 0.03, "momentum": 0.8, "weight_decay": 0.1}
    return {"layers": layers, **options, **muon_options, "init": "identity", "test_flip": profile.use_flip}


def _choose_training_options(profile: TrainingProfile, side: int, sample_budget: float) -> dict[str, Any]:
    """Return options that process about ``profile.effort * sample_budget`` samples over all epochs."""
    sample_budget = min(sample_budget, 40 * profile.n_samples + 60_000)  # more gives diminishing returns
    return {
        "epochs": max(1, int(profile.effort * min(sample_budget / profile.n_samples, 300))),
        "batch_size": 32 if profile.n_samples < 3000 else 128,
        "optimizer": "adamw",
        "learning_rate": 0.004,
        "weight_decay": 0.05,
        "label_smoothing": 0.1,
        "augment": {
            "shift": round(side / 18, 1),
            "rotation": 180 if profile.use_rotation else 10,
            "scale": 0.12,
            "flip": profile.use_flip,
        },
        "seed": 0,
    }
