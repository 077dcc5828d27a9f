"""The weights of each class, as an image."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from patternbench.figures.canvas import draw_gallery, stretch_contrast
from patternbench.figures.context import MAX_CLASSES_SHOWN, FigureContext


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield the weights without the intercept, if the classifier's input is an image."""
    shape = context.classifier.input_shape_
    if len(shape) > 1:
        class_weights = context.classifier.weights_[:MAX_CLASSES_SHOWN, :-1]
        images = [stretch_contrast(weights.reshape(shape)) for weights in class_weights]
        title = "Weights: bright pixels increase the class score"
        yield "weights", draw_gallery(title, images, context.class_labels[: len(images)])
