"""Evaluation of a model on a test split."""

from collections import Counter
from dataclasses import asdict
from typing import Any, get_args

import numpy as np

from patternbench.core.estimator import UNKNOWN
from patternbench.core.options import Metric
from patternbench.datasets.split import Split
from patternbench.evaluation.error_rates import compute_error_rates
from patternbench.evaluation.intervals import compute_interval
from patternbench.evaluation.record import ConfusionCount, EvaluationRecord
from patternbench.model.model import NO_MATCH_REASON, Model, Predictions
from patternbench.training import scoring

CONFIDENCE_THRESHOLDS = (0.5, 0.8, 0.9, 0.95, 0.99)
_MAX_CURVE_POINTS = 100


def evaluate_model(model: Model, test: Split, predictions: Predictions | None = None) -> dict[str, Any]:
    """Evaluate a trained model.

    Parameters
    ----------
    model : Model
        The trained model.
    test : Split
        The test split. Its metadata selects the metric.
    predictions : Predictions, optional
        The result of ``model.compute_predictions(test.images)``, if it is already computed.

    Returns
    -------
    dict
        The JSON document of an `EvaluationRecord`.
    """
    actual = test.labels
    metric = test.metadata.metric
    if predictions is None:
        predictions = model.compute_predictions(test.images)
    predicted = predictions.labels  # (n,)
    confidence = predictions.confidences  # (n,)
    is_correct = predicted == actual
    is_known = predicted != UNKNOWN

    scores: dict[str, float] = {
        name: round(scoring.score_predictions(name, actual, predicted), 6) for name in get_args(Metric)
    }
    scores |= {"errors": int((~is_correct).sum()), "unknown": int((~is_known).sum()), "n_test": len(actual)}
    if model.novelty_detector:
        scores["rejected"] = int((predictions.unknown_reasons[~is_known] != NO_MATCH_REASON).sum())
    if model.validation:
        scores[f"validation_{metric}"] = model.validation["score"]
    if model.calibration and is_known.any():
        scores["calibration_error"] = round(compute_calibration_error(confidence[is_known], is_correct[is_known]), 4)

    error_rates = {}
    if model.operating_point:
        negative_label = model.metadata.classes.index(model.operating_point.negative_class)
        error_rates = compute_error_rates(actual, predicted, negative_label, test.groups)
    for name, rate in error_rates.items():
        scores |= {name: round(rate.value, 6), f"{name}_lower": rate.interval[0], f"{name}_upper": rate.interval[1]}

    lower, upper = compute_interval(metric, actual, predicted, test.groups)
    record = EvaluationRecord(
        recipe={key: value for key, value in asdict(model.config).items() if value is not None},
        model_hash=model.compute_content_hash(),
        test_fingerprint=test.compute_content_hash(),
        metric=metric,
        scores=scores,
        interval=(round(lower, 6), round(upper, 6)),
        validation=model.validation,
        operating_point=model.operating_point,
        error_rates=error_rates,
        seeded=model.classifier.is_stochastic,
        thresholds=_count_by_threshold(confidence[is_known], is_correct[is_known]) if model.calibration else {},
        curves=_subsample_curves(getattr(model.classifier, "history_", {})),
        confusion=_count_confusions(actual, predicted, test.metadata.classes),
        mistakes={int(index): int(predicted[index]) for index in np.flatnonzero(~is_correct)},
    )
    return record.to_document()


def compute_calibration_error(confidence: np.ndarray, is_correct: np.ndarray, bin_count: int = 15) -> float:
    """Compute the expected calibration error.

    Parameters
    ----------
    confidence : ndarray of shape (n,)
        Confidence of each prediction, in [0, 1].
    is_correct : ndarray of shape (n,)
        Whether each prediction is correct.
    bin_count : int
        Number of equal-width confidence bins.

    Returns
    -------
    float
        The absolute difference between mean confidence and accuracy per bin, weighted by bin size.

    Examples
    --------
    >>> compute_calibration_error(np.array([0.75, 0.75]), np.array([True, False]))
    0.25
    """
    bin_indices = np.minimum((confidence * bin_count).astype(int), bin_count - 1)
    return float(np.abs(np.bincount(bin_indices, confidence - is_correct)).sum() / len(is_correct))


def _count_by_threshold(confidence: np.ndarray, is_correct: np.ndarray) -> dict[str, tuple[int, int]]:
    counts = {}
    for threshold in CONFIDENCE_THRESHOLDS:
        is_accepted = confidence >= threshold
        counts[str(threshold)] = (int(is_accepted.sum()), int((is_accepted & ~is_correct).sum()))
    return counts


def _count_confusions(actual: np.ndarray, predicted: np.ndarray, classes: list[str]) -> list[ConfusionCount]:
    names = [*classes, "(unknown)"]  # UNKNOWN is index -1
    counts = Counter(zip(actual.tolist(), predicted.tolist(), strict=True))
    return [
        ConfusionCount(actual=names[actual_label], predicted=names[predicted_label], count=count)
        for (actual_label, predicted_label), count in sorted(counts.items())
    ]


def _subsample_curves(history: dict[str, list[float]]) -> dict[str, list[float]]:
    """Keep up to `_MAX_CURVE_POINTS` evenly spaced epochs of each curve, and add their numbers as ``epoch``."""
    if not history:
        return {}
    epoch_count = len(next(iter(history.values())))
    indices = np.unique(np.linspace(0, epoch_count - 1, _MAX_CURVE_POINTS).round().astype(int)).tolist()
    curves = {name: [round(curve[index], 5) for index in indices] for name, curve in history.items()}
    return {"epoch": [index + 1 for index in indices]} | curves
