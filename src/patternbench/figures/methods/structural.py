"""The contour and the fitted polygon over the image."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from patternbench.classifiers.structural import polygon
from patternbench.classifiers.structural.outline import extract_outline
from patternbench.figures.canvas import BLUE, ORANGE, CaptionedSheet
from patternbench.figures.context import FigureContext


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield the outlines of one test image from each of up to eight classes."""
    test_indices = context.select_test_indices(8)
    title = "The contour (blue) and the fitted polygon (orange)"
    caption_lines = [f"{label}: 10 vertices" for label in context.class_labels]
    sheet = CaptionedSheet(title, len(test_indices), 4, (140, 140), caption_lines=caption_lines)
    for position, image in enumerate(context.model.extract_features(context.test.images[test_indices])):
        points = extract_outline(image, context.classifier.threshold)
        label = context.class_labels[context.test.labels[test_indices[position]]]
        if points is None:
            sheet.add_image(position, context.convert_for_display(image), f"{label}: no shape")
            continue
        vertices = polygon.fit_polygon(points)
        origin, scale = sheet.add_image(
            position, context.convert_for_display(image), f"{label}: {len(vertices)} vertices"
        )
        for path, style, colour, width in ((points, "-", BLUE, 2.5), (vertices, ".-", ORANGE, 1)):
            sheet.axes.plot(*(origin + scale * np.vstack([path, path[:1]])).T, style, color=colour, linewidth=width)
    yield "contours", sheet.to_figure()
