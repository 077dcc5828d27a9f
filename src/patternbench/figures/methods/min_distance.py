"""The class means."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from patternbench.core import arrays
from patternbench.figures.canvas import draw_gallery, stretch_contrast
from patternbench.figures.context import MAX_CLASSES_SHOWN, FigureContext


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield the mean image of each class, for image data."""
    if context.train.images.ndim == 2:
        return
    title = "The prototypes"
    means = context.classifier.means_[:MAX_CLASSES_SHOWN]
    if means.ndim == 2:  # feature vectors cannot be displayed, so average the images before feature extraction
        title = "The mean image behind each prototype"
        image_input_count = sum(len(step.input_shape_) > 1 for step in context.model.steps)
        image_model = replace(context.model, steps=context.model.steps[: image_input_count - 1])  # without extraction
        means = []
        for indices in arrays.by_class(context.train.labels)[:MAX_CLASSES_SHOWN]:
            images = context.train.images[arrays.subsample_evenly(indices, 500)]
            means.append(np.mean(image_model.extract_features(images), axis=0))
    yield (
        "prototypes",
        draw_gallery(title, [stretch_contrast(mean) for mean in means], context.class_labels[: len(means)]),
    )
