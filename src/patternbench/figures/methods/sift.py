"""Keypoints on prototypes, and matches between a prototype and a query."""

from collections.abc import Iterator

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from patternbench.core import arrays
from patternbench.figures.canvas import ORANGE, CaptionedSheet
from patternbench.figures.context import FigureContext

_MAX_DRAWN_KEYPOINTS = 40


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield the keypoints of up to six prototypes, and the matches of up to three test images."""
    yield "keypoints", _draw_keypoints(context)
    yield "matches", _draw_matches(context)


def _get_prototype_image(context: FigureContext, prototype_index: int) -> np.ndarray:
    return context.model.extract_features(context.train.images[context.classifier.rows_[[prototype_index]]])[0]


def _draw_keypoints(context: FigureContext) -> Figure:
    sift = context.classifier
    prototype_indices = arrays.subsample_evenly(np.unique(sift.labels_, return_index=True)[1], 6)
    caption_lines = [f"{label} (1000)" for label in context.class_labels]
    sheet = CaptionedSheet(
        "Keypoints on prototypes", len(prototype_indices), 6, (120, 120), caption_lines=caption_lines
    )
    for position, prototype_index in enumerate(prototype_indices):
        image = _get_prototype_image(context, prototype_index)
        points = sift.detect_features(image).points
        caption = f"{context.class_labels[sift.labels_[prototype_index]]} ({len(points)})"
        origin, scale = sheet.add_image(position, context.convert_for_display(image), caption)
        largest = points[np.argsort(-points[:, 2], kind="stable")[:_MAX_DRAWN_KEYPOINTS]]
        areas = (0.72 * scale * largest[:, 2]) ** 2 + 4  # in pt²; one pixel is 0.72 pt
        sheet.axes.scatter(*(origin + scale * largest[:, :2]).T, areas, "none", edgecolors=ORANGE, linewidths=0.8)
    return sheet.to_figure()


def _draw_matches(context: FigureContext) -> Figure:
    sift = context.classifier
    test_indices = context.select_test_indices(3)
    title = "Matches between the best prototype and a test image"
    caption_lines = [f"prototype: {label}" for label in context.class_labels]
    sheet = CaptionedSheet(title, 2 * len(test_indices), 6, (120, 120), caption_lines=caption_lines)
    for position, test_index in enumerate(test_indices):
        image = context.model.extract_features(context.test.images[[test_index]])[0]
        query = sift.detect_features(image)
        predicted = context.predicted[test_index]
        label = predicted if predicted >= 0 else context.test.labels[test_index]
        candidates = np.flatnonzero(sift.labels_ == label).tolist()
        best_index = max(candidates, key=lambda prototype_index: len(sift.find_matches(query, prototype_index)[0]))
        images_by_caption = {
            f"prototype: {context.class_labels[sift.labels_[best_index]]}": _get_prototype_image(context, best_index),
            f"test: {context.class_labels[context.test.labels[test_index]]}": image,
        }
        endpoints = []
        matches = sift.find_matches(query, best_index)
        for side, (caption, points) in enumerate(zip(images_by_caption, matches, strict=True)):
            displayed = context.convert_for_display(images_by_caption[caption])
            origin, scale = sheet.add_image(2 * position + side, displayed, caption)
            endpoints.append(origin + scale * arrays.subsample_evenly(points, _MAX_DRAWN_KEYPOINTS))
        sheet.axes.add_collection(LineCollection(list(np.stack(endpoints, axis=1)), colors=ORANGE, linewidths=0.7))
    return sheet.to_figure()
