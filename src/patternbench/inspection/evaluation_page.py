"""A model's answers as a self-contained HTML page. ``templates/evaluation.js`` displays the data built here."""

from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from patternbench.core.estimator import UNKNOWN
from patternbench.inspection import explanations
from patternbench.inspection.occlusion import draw_occlusion_map
from patternbench.inspection.page import MAX_PAGE_BYTES, MAX_THUMBNAILS, ThumbnailEncoder, render_template
from patternbench.inspection.samples import NamedSplit
from patternbench.model.model import Model, Predictions
from patternbench.utils.text import escape_unprintable

_MAX_EXPLAINED_SAMPLES = 120
_MIN_EXPLAINED_SAMPLES = 12  # reached with the least confident correct answers, if there are fewer mistakes
_MAX_EXPLANATION_FRACTION = 0.6  # of the limit of thumbnails; the remainder is for the cells of the matrix
_MAX_LARGE_THUMBNAILS = 500
_SMALL_THUMBNAIL_SIDE = 64
_MAX_MATRIX_CLASSES = 120
_MAX_COUNT_ENTRIES = 100_000
_THRESHOLD_STEPS = (1, 5, 20)  # percentage points
_OTHER_CLASSES = -2


def render_evaluation_page(
    title: str,
    model: Model,
    samples: NamedSplit,
    predictions: Predictions,
    training: NamedSplit | None,
    summary_lines: list[str],
) -> str:
    """Render a confusion matrix, a confidence threshold, and the samples with the most confident mistakes first.

    The counts cover all ``samples``. The page stays within `MAX_PAGE_BYTES` by omitting first images, then the
    names of correct samples, then those of the least confident mistakes.

    Parameters
    ----------
    title : str
        The page's heading.
    model : Model
        The model that made ``predictions``.
    samples : NamedSplit
        The evaluated samples. Their classes start with the model's.
    predictions : Predictions
        The model's answers for ``samples``.
    training : NamedSplit or None
        The model's training split. With None, no nearest training images are shown.
    summary_lines : list of str
        Plain text to show under the heading.
    """
    labels = samples.split.labels
    predicted = predictions.labels
    confidences = predictions.confidences
    percentages = np.floor(100 * confidences).astype(int)
    is_correct = labels == predicted
    # Wrong answers, then unknown ones, each by descending confidence; then correct ones by ascending confidence.
    order = np.lexsort((np.where(is_correct, confidences, -confidences), predicted == UNKNOWN, is_correct))
    mistake_count = int((~is_correct).sum())
    explained = order[: np.clip(mistake_count, _MIN_EXPLAINED_SAMPLES, _MAX_EXPLAINED_SAMPLES)]
    illustrated = _select_illustrated(labels, predicted, order, len(explained))
    images = _encode_images(model, samples, predictions, training, explained, illustrated)

    classes = [escape_unprintable(name) for name in samples.split.metadata.classes]
    data = {"classes": classes, "samples": [], **_count_answers(labels, predicted, percentages, len(classes))}
    variables = {"title": title, "summary_lines": summary_lines, "data": data, "has_training": training is not None}
    remaining_bytes = MAX_PAGE_BYTES - len(render_template("evaluation", **variables).encode())
    rows = {}
    for index in dict.fromkeys([*images, *order.tolist()]):
        row = [
            escape_unprintable(samples.paths[index]),
            int(labels[index]),
            int(predictions.candidates[index]),
            int(percentages[index]),
            round(100 * float(confidences[index]), 1),
            escape_unprintable(predictions.unknown_reasons[index]),
            *([images[index]] if index in images else []),
        ]
        remaining_bytes -= len(htmlsafe_json_dumps(row, separators=(",", ":"), ensure_ascii=False).encode()) + 1
        if remaining_bytes < 0:
            break
        rows[index] = row
    data["samples"] = [rows[index] for index in order.tolist() if index in rows]
    return render_template("evaluation", **variables)


def _select_illustrated(labels: np.ndarray, predicted: np.ndarray, order: np.ndarray, first_count: int) -> np.ndarray:
    """Return the first samples of ``order``, then samples from each cell of the confusion matrix in turn."""
    cell_counts: dict[tuple[int, int], int] = {}
    priorities = np.empty(len(order))
    for position, cell in enumerate(zip(labels[order].tolist(), predicted[order].tolist(), strict=True)):
        rank = cell_counts.get(cell, 0)
        cell_counts[cell] = rank + 1
        # A cell of correct answers gets its first image early, and further ones at a quarter of the rate.
        priorities[position] = 4 * rank - 0.5 if cell[0] == cell[1] else rank
    priorities[:first_count] = -1
    return order[np.argsort(priorities, kind="stable")[:MAX_THUMBNAILS]]


def _encode_images(
    model: Model,
    samples: NamedSplit,
    predictions: Predictions,
    training: NamedSplit | None,
    explained: np.ndarray,
    illustrated: np.ndarray,
) -> dict[int, dict[str, Any]]:
    """Return the ``thumbnail`` of each of ``illustrated``, and the ``map`` and ``neighbours`` of ``explained``."""
    large_count = len(illustrated) if len(illustrated) <= _MAX_LARGE_THUMBNAILS else len(explained)
    thumbnails = explanations.load_thumbnails(model, samples.split, illustrated[:large_count])
    thumbnails |= explanations.load_thumbnails(model, samples.split, illustrated[large_count:], _SMALL_THUMBNAIL_SIDE)
    maps = {
        index: draw_occlusion_map(thumbnails[index], occlusion_map)
        for index, occlusion_map in explanations.compute_occlusion_maps(model, samples.split, predictions, explained)
    }
    neighbours = _load_neighbours(model, samples, explained, training) if training is not None else {}

    encoder = ThumbnailEncoder()
    images = {}
    for index in illustrated.tolist():
        if encoder.is_full:
            break
        entry: dict[str, Any] = {"thumbnail": encoder.encode_sample(thumbnails[index])}
        can_explain = encoder.used_fraction < _MAX_EXPLANATION_FRACTION
        if can_explain and index in maps:
            entry["map"] = encoder.encode_sample(maps[index])
        if can_explain and index in neighbours:
            entry["neighbours"] = [[*names, encoder.encode_sample(image)] for *names, image in neighbours[index]]
        images[index] = entry
    return images


def _load_neighbours(
    model: Model, samples: NamedSplit, indices: np.ndarray, training: NamedSplit
) -> dict[int, list[tuple[Any, ...]]]:
    """Return the path, the class name and the thumbnail of the nearest training samples of each of ``indices``."""
    split = training.split
    nearest = explanations.find_training_neighbours(model, samples.split, indices, split)
    thumbnails = explanations.load_thumbnails(model, split, np.unique(list(nearest.values())))
    descriptions = {
        index: (
            escape_unprintable(training.paths[index]),
            escape_unprintable(split.metadata.classes[split.labels[index]]),
            thumbnail,
        )
        for index, thumbnail in thumbnails.items()
    }
    return {index: [descriptions[neighbour] for neighbour in neighbours] for index, neighbours in nearest.items()}


def _count_answers(
    labels: np.ndarray, predicted: np.ndarray, percentages: np.ndarray, class_count: int
) -> dict[str, Any]:
    """Count the samples by true class, predicted class, correctness and confidence.

    The least confused classes beyond `_MAX_MATRIX_CLASSES` are merged. The confidence is rounded down to the
    smallest threshold step that gives at most `_MAX_COUNT_ENTRIES` counts.
    """
    is_correct = labels == predicted
    confused = np.concatenate([labels[~is_correct], predicted[~is_correct]])
    error_counts = np.bincount(confused[confused != UNKNOWN], minlength=class_count)
    matrix_classes = np.sort(np.argsort(-error_counts, kind="stable")[:_MAX_MATRIX_CLASSES])
    cells = np.column_stack([labels, predicted])
    cells = np.where(np.isin(cells, [*matrix_classes, UNKNOWN]), cells, _OTHER_CLASSES)
    for step in _THRESHOLD_STEPS:
        keys = np.column_stack([cells, is_correct, percentages // step * step])
        entries, counts = np.unique(keys, axis=0, return_counts=True)
        if len(entries) <= _MAX_COUNT_ENTRIES:
            break
    return {
        "matrixClasses": matrix_classes.tolist(),
        "thresholdStep": step,
        "counts": np.column_stack([entries, counts]).tolist(),
    }
