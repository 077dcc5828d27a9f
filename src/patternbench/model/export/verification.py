"""Comparing an exported graph with the model that it came from."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx
from PIL import Image

from patternbench.core.arrays import iter_chunks, subsample_evenly
from patternbench.core.exceptions import InputError
from patternbench.core.graph import create_session, translate_runtime_errors
from patternbench.datasets.split import Split
from patternbench.images.resize import fit_to_shape
from patternbench.model.export.assembly import UNKNOWN_REASONS
from patternbench.model.model import Model, Predictions

_MAX_SAMPLES = 500
_MAX_EMBEDDED_SAMPLES = 32
_MAX_VALUES = 2**25
_GENERATED_COUNT = 16
_VARIANTS = ((0.6, 0.6, "RGB"), (1.0, 0.7, "L"), (1.3, 2.1, "RGB"), (2.0, 1.5, "L"))  # height, width factors; mode
_TOLERANCE = 0.05  # of a probability, and of a score relative to the sample's largest absolute score
_MAX_MISMATCH_FRACTION = 0.02  # near a decision boundary, rounding changes an answer
_INT8_FACTOR = 5  # quantisation amplifies the differences in rounding


class Agreement(NamedTuple):
    """The result of `verify_export`."""

    sample_count: int
    equal_label_count: int
    max_probability_error: float


def select_samples(model: Model, split: Split | None) -> np.ndarray:
    """Return samples of the model's input shape: some of ``split``, or generated ones if it is None."""
    shape = model.input_shape
    if split is not None:
        has_backbone = model.config.find_step("embed") is not None
        count = min(_MAX_EMBEDDED_SAMPLES if has_backbone else _MAX_SAMPLES, 1 + _MAX_VALUES // math.prod(shape))
        return split.with_image_shape(shape).images[subsample_evenly(np.arange(len(split.labels)), count)]
    generator = np.random.default_rng(0)
    if len(shape) == 1:
        return generator.standard_normal((_GENERATED_COUNT, *shape))
    patterns = [
        generator.integers(0, model.metadata.white + 1, (2 + index, 2 + index, *shape[2:]), np.uint8)
        for index in range(_GENERATED_COUNT)
    ]
    size = (shape[1], shape[0])
    return np.array([Image.fromarray(pattern).resize(size, Image.Resampling.BILINEAR) for pattern in patterns])


def verify_export(onnx_model: onnx.ModelProto, model: Model, samples: np.ndarray) -> Agreement:
    """Run both models on ``samples`` and on resized copies. Raises `InputError` if the answers differ."""
    is_quantised = any(step.get_params().get("precision") == "int8" for step in model.steps)
    factor = _INT8_FACTOR if is_quantised else 1
    comparisons = []
    with translate_runtime_errors("the exported graph"):
        session = create_session(onnx_model)
        for graph_input, model_input in _iter_batches(samples):
            outputs = session.run(None, {session.get_inputs()[0].name: graph_input})
            comparisons.append(_compare_answers(outputs, model.compute_predictions(model_input), factor * _TOLERANCE))
    is_match, is_equal_label, errors = map(np.concatenate, zip(*comparisons, strict=True))
    mismatch_count = np.count_nonzero(~is_match)
    max_mismatch_count = math.ceil(factor * _MAX_MISMATCH_FRACTION * len(is_match))
    if mismatch_count > max_mismatch_count:
        raise InputError(
            f"the exported graph differs from the model on {mismatch_count} of {len(is_match)} samples; "
            f"expected at most {max_mismatch_count}. Check to_onnx of its steps and classifier. No file was written"
        )
    return Agreement(len(is_match), int(is_equal_label.sum()), float(errors.max()))


def _iter_batches(samples: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield pairs of an input of the graph and the equivalent input of the model."""
    if samples.ndim == 2:
        yield samples.astype(np.float32), samples
        return
    for chunk in iter_chunks(len(samples), samples[0].size):
        yield samples[chunk].reshape(*samples[chunk].shape[:3], -1), samples[chunk]
    height, width = samples.shape[1:3]
    for index, (height_factor, width_factor, mode) in enumerate(_VARIANTS):
        size = (math.ceil(width * width_factor), math.ceil(height * height_factor))
        image = Image.fromarray(samples[index % len(samples)]).convert(mode).resize(size, Image.Resampling.BILINEAR)
        yield np.atleast_3d(np.asarray(image))[np.newaxis], fit_to_shape(image, samples.shape[1:])[np.newaxis]


def _compare_answers(outputs: list[np.ndarray], expected: Predictions, tolerance: float) -> tuple[np.ndarray, ...]:
    """Return for each sample whether all outputs match, whether the label does, and the error in probability."""
    probabilities, labels, candidates, reasons, scores = outputs
    assert expected.scores is not None
    errors = np.abs(probabilities - expected.probabilities).max(axis=1)
    scores, expected_scores = (np.nan_to_num(values, neginf=0) for values in (scores, expected.scores))
    is_match = np.abs(scores - expected_scores).max(axis=1) <= tolerance * np.abs(expected_scores).max(axis=1)
    is_match &= errors <= tolerance
    is_match &= candidates == expected.candidates
    is_match &= np.take(UNKNOWN_REASONS, reasons) == expected.unknown_reasons
    return is_match, labels == expected.labels, errors
