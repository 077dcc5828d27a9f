"""Detecting whether the code that loads a model behaves like the code that trained it.

A model is rejected only if the source hash differs and the probe scores differ by more than `_TOLERANCE`:
every release changes the source, and CPUs round differently.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from patternbench.model.config import ExperimentConfig, list_estimator_modules
from patternbench.model.determinism import is_reproducible
from patternbench.utils.modules import hash_modules

_TOLERANCE = 0.01  # relative to the largest absolute score
_INT8_TOLERANCE = 0.5  # quantisation amplifies the differences in rounding


def create_probe_image(shape: tuple[int, ...]) -> np.ndarray:
    """Return a white square on black, ``(1, *shape)``. Its outline and keypoints exercise every classifier."""
    images = np.zeros((1, *shape), np.uint8)
    centre = tuple(slice(side // 3, side - side // 3) for side in shape[:2])
    images[0][centre] = 255
    return images


def compute_model_signature(config: ExperimentConfig, score_probe: Callable[[], np.ndarray]) -> dict[str, Any] | None:
    """Return the source hash for ``config`` and the result of ``score_probe``, or None if that result is random."""
    scores = score_probe()
    if not is_reproducible(scores, score_probe):
        return None
    return {"code": _hash_estimator_code(config), "scores": _encode_scores(scores)}


def is_signature_mismatch(signature: dict[str, Any], config: ExperimentConfig, probe_scores: np.ndarray) -> bool:
    """Return whether both ``probe_scores`` and the source hash for ``config`` differ from ``signature``."""
    expected = np.array(signature["scores"], float)  # None becomes NaN
    actual = np.array(_encode_scores(probe_scores), float)
    is_quantised = any(step.get_params().get("precision") == "int8" for step in config.create_steps())
    tolerance = (_INT8_TOLERANCE if is_quantised else _TOLERANCE) * np.abs(np.nan_to_num(expected)).max()
    if np.allclose(expected, actual, rtol=0, atol=tolerance, equal_nan=True):
        return False
    return signature["code"] != _hash_estimator_code(config)


def _encode_scores(scores: np.ndarray) -> list[float | None]:
    return [float(score) if np.isfinite(score) else None for score in np.ravel(scores)]


def _hash_estimator_code(config: ExperimentConfig) -> str:
    return hash_modules(list_estimator_modules(config.classifier, config.preprocess))
