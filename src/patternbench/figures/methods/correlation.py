"""Score distributions of two classes, and the correlation surface."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from patternbench.core import arrays
from patternbench.figures.canvas import BLUE, ERROR_COLOUR, ORANGE, create_panels, stretch_contrast
from patternbench.figures.context import FigureContext
from patternbench.figures.labels import wrap_label


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield box plots of the scores and, for image data, the surface of the first test image."""
    yield "scores", _draw_box_plots(context)
    if len(context.classifier.input_shape_) > 1:
        yield "surface", _draw_surface(context)


def _draw_box_plots(context: FigureContext) -> Figure:
    pair = context.get_contrasted_classes()
    figure, panels = create_panels("Scores of two classes against the prototypes of both", 2, size=(3.0, 2.4))
    panels[1].sharey(panels[0])
    for axes, label in zip(panels, pair, strict=True):
        images = context.test.images[context.test.labels == label][:500]
        scores = context.model.predict_scores(images)[:, pair].T if len(images) else np.zeros((2, 0))
        finite = [class_scores[np.isfinite(class_scores)] for class_scores in scores]
        names = [wrap_label(context.class_labels[index], 15) for index in pair]
        artists = axes.boxplot(finite, tick_labels=names, patch_artist=True, widths=0.5, medianprops={"color": "black"})
        for box, colour in zip(artists["boxes"], (BLUE, ORANGE), strict=True):
            box.set_facecolor(colour)
        axes.set(title=wrap_label(f"test images of {context.class_labels[label]}", 32), xlabel="prototype")
    panels[0].set_ylabel("correlation coefficient" if context.classifier.normalise else "sum of products")
    return figure


def _draw_surface(context: FigureContext) -> Figure:
    classifier = context.classifier
    label = context.test.labels[0]
    image = context.model.extract_features(context.test.images[:1])[0]
    candidates = arrays.subsample_evenly(np.flatnonzero(classifier.labels_ == label), 20)
    best_index = max(candidates, key=lambda index: classifier.compute_surface(image, index, classifier.shift_).max())
    max_shift = min(max(image.shape[:2]) // 2, 24)
    surface = np.ma.masked_invalid(classifier.compute_surface(image, best_index, max_shift))

    figure, (left, middle, right) = create_panels("The correlation surface", 3, size=(2.3, 2.1))
    for axes, pixels, title in ((left, image, "image"), (middle, classifier.prototypes_[best_index], "prototype")):
        displayed = pixels if pixels.shape[2:] == (3,) else np.atleast_3d(pixels)[..., 0]
        axes.imshow(stretch_contrast(displayed), cmap="gray")
        axes.set_title(wrap_label(f"{title} of {context.class_labels[label]}", 26))
        axes.set_axis_off()
    limit = max_shift + 0.5
    heatmap = right.imshow(surface, extent=(-limit, limit, limit, -limit), interpolation="nearest")
    figure.colorbar(heatmap, shrink=0.8)
    peak_y, peak_x = np.unravel_index(surface.argmax(), surface.shape)
    right.plot(peak_x - max_shift, peak_y - max_shift, "+", color=ERROR_COLOUR)
    right.set_title("score at each shift")
    return figure
