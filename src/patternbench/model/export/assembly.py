"""The graph of a whole model, from pixels to the answers of `Model.compute_predictions`."""

import json
from importlib import metadata

import numpy as np
import onnx

from patternbench.core.estimator import UNKNOWN, Estimator
from patternbench.core.exceptions import InputError
from patternbench.core.graph import Graph, Tensor
from patternbench.model.calibration import Calibration
from patternbench.model.config import ExperimentConfig, get_classifier_type, get_step_name, get_step_type
from patternbench.model.export import novelty
from patternbench.model.export.resize import add_fit_to_shape
from patternbench.model.model import NO_MATCH_REASON, Model
from patternbench.model.novelty import BLANK_REASON, DISTANT_REASON
from patternbench.model.signature import create_probe_image

PRODUCER_NAME = "patternbench export"
UNKNOWN_REASONS = ["", NO_MATCH_REASON, DISTANT_REASON, BLANK_REASON]
"""The output ``unknown_reason`` is an index into this list. The last reason that applies is reported."""


def list_unsupported_estimators(config: ExperimentConfig) -> list[str]:
    """Describe the steps and the classifier of ``config`` that do not override ``to_onnx``."""
    step_names = map(get_step_name, config.preprocess or ())
    types: dict[str, type[Estimator]] = {f"the step '{name}'": get_step_type(name) for name in step_names}
    types[f"the classifier '{config.classifier}'"] = get_classifier_type(config.classifier)
    return [description for description, cls in types.items() if cls.to_onnx is Estimator.to_onnx]


def build_onnx_model(model: Model) -> onnx.ModelProto:
    """Convert ``model``. Raises `InputError` if one of its estimators cannot be exported."""
    if unsupported := list_unsupported_estimators(model.config):
        raise InputError(f"ONNX export does not support {' or '.join(unsupported)}")
    graph = Graph()
    samples = _add_input(graph, model)
    scores, embeddings = _add_estimators(graph, model, samples)
    probabilities = _add_calibration(graph, model.calibration or Calibration(), scores)
    candidates = _add_candidates(graph, model, scores, probabilities)
    reasons = _add_unknown_reasons(graph, model, samples, embeddings, scores)
    labels = graph.add_node("Where", graph.add_node("Equal", reasons, 0), candidates, UNKNOWN)

    class_count = len(model.metadata.classes)
    graph.add_output("probabilities", graph.add_cast(probabilities, np.float32), np.float32, ["n", class_count])
    for name, value in (("label", labels), ("candidate", candidates), ("unknown_reason", reasons)):
        graph.add_output(name, value, np.int64, ["n"])
    graph.add_output("scores", scores, np.float32, ["n", class_count])
    onnx_model = graph.to_model()
    onnx_model.producer_name = PRODUCER_NAME
    onnx_model.producer_version = metadata.version("patternbench")
    onnx.helper.set_model_props(onnx_model, _describe_model(model))
    return onnx_model


def _add_input(graph: Graph, model: Model) -> Tensor:
    """Declare the input, and return it as float32 samples of the model's input shape."""
    shape = model.input_shape
    if len(shape) == 1:
        return graph.add_input("features", np.float32, ["n", *shape])
    if shape[2:] not in ((), (3,)):
        raise InputError(f"ONNX export expects the input shape (height, width[, 3]), got {shape}")
    node = graph.add_node
    images = add_fit_to_shape(graph, graph.add_input("image", np.uint8, ["n", "height", "width", "channels"]), shape)
    white = float(model.metadata.white)
    if not model.metadata.handwriting or white == 255:
        return images
    is_full_range = node("Greater", node("ReduceMax", images, [1, 2]), white)  # the rule of `InputPreparer`
    return node("Where", is_full_range, node("Round", node("Mul", images, white / 255)), images)


def _add_estimators(graph: Graph, model: Model, X: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores of all classes, and the output of the ``embed`` step or ``""``."""
    probe = create_probe_image(model.input_shape)  # gives the dtype of each step's input
    if probe.ndim == 2:
        probe = probe.astype(np.float32)
    embeddings = ""
    for step_config, step in zip(model.config.preprocess or (), model.steps, strict=True):
        X = step.to_onnx(graph, X, probe.dtype)
        probe = step.transform(probe)
        if get_step_name(step_config) == "embed" and not embeddings:
            embeddings = X
    scores = model.classifier.to_onnx(graph, X, probe.dtype)

    trained_classes = model.classifier.classes_
    columns = np.full(len(model.metadata.classes), -1, np.int64)  # the padded column, for untrained classes
    columns[trained_classes] = np.arange(len(trained_classes))
    padded = graph.add_node("Pad", scores, [0, 0, 0, 1], -np.inf)
    return graph.add_node("Gather", padded, columns, axis=1), embeddings


def _add_calibration(graph: Graph, calibration: Calibration, scores: Tensor) -> Tensor:
    """Return float64 probabilities: an operating point's threshold may be below the range of float32."""
    node = graph.add_node
    best_scores = node("Max", node("ReduceMax", scores, [1]), np.finfo(np.float32).min)
    gaps = graph.add_cast(node("Sub", best_scores, scores), np.float64)
    exponents = node("Pow", node("Div", gaps, np.float64(calibration.temperature)), np.float64(calibration.power))
    weights = node("Exp", node("Neg", exponents))
    weights = node("Mul", weights, graph.add_cast(node("Greater", scores, -np.inf), np.float64))
    return node("Div", weights, node("Max", node("ReduceSum", weights, [1]), np.float64(1)))


def _add_candidates(graph: Graph, model: Model, scores: Tensor, probabilities: Tensor) -> Tensor:
    node = graph.add_node
    point = model.operating_point
    if point is None:
        return node("ArgMax", scores, axis=1, keepdims=0)
    negative_label = model.metadata.classes.index(point.negative_class)
    defect_labels = np.delete(np.arange(len(model.metadata.classes)), negative_label)
    best_defects = node("ArgMax", node("Gather", scores, defect_labels, axis=1), axis=1, keepdims=0)
    totals = node("ReduceSum", node("Gather", probabilities, defect_labels, axis=1), [1], keepdims=0)
    is_flagged = node("Or", node("GreaterOrEqual", totals, np.float64(point.threshold)), _add_no_match(graph, scores))
    return node("Where", is_flagged, node("Gather", defect_labels, best_defects), negative_label)


def _add_no_match(graph: Graph, scores: Tensor) -> Tensor:
    best_scores = graph.add_node("ReduceMax", scores, [1], keepdims=0)
    return graph.add_node("LessOrEqual", best_scores, np.finfo(np.float32).min)


def _add_unknown_reasons(graph: Graph, model: Model, samples: Tensor, embeddings: Tensor, scores: Tensor) -> Tensor:
    rules = [(NO_MATCH_REASON, _add_no_match(graph, scores))]
    if detector := model.novelty_detector:
        images = samples if len(model.input_shape) == 3 else graph.add_node("Unsqueeze", samples, [3])
        if detector.max_texture_distance:
            rules.append((DISTANT_REASON, novelty.add_texture_rule(graph, detector, images, model.input_shape)))
        if detector.max_embedding_distance:
            rules.append((DISTANT_REASON, novelty.add_embedding_rule(graph, detector, embeddings)))
        rules.append((BLANK_REASON, novelty.add_blank_rule(graph, detector, images)))
    reasons = graph.add_constant(0)
    for reason, applies in rules:
        reasons = graph.add_node("Where", applies, UNKNOWN_REASONS.index(reason), reasons)
    return reasons


def _describe_model(model: Model) -> dict[str, str]:
    """Return the metadata of the graph, with each value as JSON."""
    point = model.operating_point
    values = {
        "classes": model.metadata.classes,
        "unknown_reasons": UNKNOWN_REASONS,
        "input_shape": [int(length) for length in model.input_shape],
        "is_calibrated": model.calibration is not None,
        "operating_point": point and {"negative_class": point.negative_class, "threshold": point.threshold},
        "intensity_range": model.metadata.intensity_range,
        "handwriting": model.metadata.handwriting,
        "dataset": model.config.dataset,
        "model_hash": model.compute_content_hash(),
    }
    return {key: json.dumps(value) for key, value in values.items()}
