"""Comparison of Bayes with minimum distance, which uses the same means but no covariances."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from patternbench.core import arrays
from patternbench.figures.canvas import BLUE, ERROR_COLOUR, ORANGE, CaptionedSheet, create_panels
from patternbench.figures.context import FigureContext


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield both accuracies and, for image data, test images on which the two classifiers disagree."""
    means = context.classifier.means_.astype(np.float64)
    actual = context.test.labels
    bayes = context.predicted

    def predict_nearest_mean(features: np.ndarray) -> np.ndarray:
        return (features @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)

    test_features = arrays.flat(context.model.extract_features(context.test.images))
    nearest = arrays.map_in_chunks(predict_nearest_mean, test_features)
    figure, [axes] = create_panels("Test accuracy on the same features", size=(4.6, 1.1))
    accuracies = [100 * np.mean(labels == actual) for labels in (nearest, bayes)]
    bars = axes.barh(["minimum distance", "Bayes"], accuracies, color=[ORANGE, BLUE])
    axes.bar_label(bars, fmt=" %.2f%%")
    axes.set_xlim(0, 100)
    yield "beside_minimum_distance", figure

    if context.test.images.ndim > 2:
        disagreements = np.flatnonzero(nearest != bayes)
        indices = arrays.subsample_evenly(disagreements if len(disagreements) else np.arange(len(actual)), 10)
        title = "True label, Bayes (B) and minimum distance (M). Red: Bayes errors"
        caption_lines = [f"M: {label}" for label in context.class_labels]
        sheet = CaptionedSheet(title, len(indices), 10, (64, 64), 3, caption_lines=caption_lines)
        for position, index in enumerate(indices):
            true_name, bayes_name, nearest_name = (
                context.class_labels[labels[index]] for labels in (actual, bayes, nearest)
            )
            colour = "black" if bayes[index] == actual[index] else ERROR_COLOUR
            caption = f"{true_name}\nB: {bayes_name}\nM: {nearest_name}"
            sheet.add_image(position, context.convert_for_display(context.test.images[index]), caption, colour)
        yield "both_answers", sheet.to_figure()
