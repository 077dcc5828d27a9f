"""The nearest training images of some test images, by the model's features and by raw pixels."""

import math

import numpy as np
from matplotlib.figure import Figure

from patternbench.core import arrays
from patternbench.evaluation.neighbours import find_nearest, scale_to_unit_length
from patternbench.figures.canvas import ERROR_COLOUR, CaptionedSheet
from patternbench.figures.context import FigureContext
from patternbench.figures.labels import wrap_label

_MAX_QUERIES = 5
_MAX_NEIGHBOURS = 3
_MAX_CANDIDATES = 1000
_MAX_CANDIDATE_BYTES = 2**28
_TILE_SIDE = 112
_MAX_LINE_LENGTH = 17


def draw_neighbours(context: FigureContext) -> Figure:
    """Draw a row for each of some test images: the image, its neighbours by features, and those by pixels.

    Features are compared by cosine similarity, and pixels by Euclidean distance. A large training split
    is subsampled evenly over its classes, which bounds the time and the memory.
    """
    queries = context.test[context.select_test_indices(_MAX_QUERIES)]
    max_count = min(_MAX_CANDIDATES, _MAX_CANDIDATE_BYTES // math.prod(context.train.images.shape[1:]))
    candidates = context.train[arrays.subsample_evenly(np.argsort(context.train.labels, kind="stable"), max_count)]
    features = [scale_to_unit_length(context.model.extract_features(split.images)) for split in (queries, candidates)]
    neighbours = {
        "nearest by features": find_nearest(features[0], [features[1]], _MAX_NEIGHBOURS),
        "nearest by pixels": find_nearest(queries.images, [candidates.images], _MAX_NEIGHBOURS),
    }

    searched = f"{len(candidates.labels):,}"
    if len(candidates.labels) < len(context.train.labels):
        searched += f" of {len(context.train.labels):,}"
    names = [wrap_label(label, _MAX_LINE_LENGTH) for label in context.class_labels]
    neighbour_count = min(_MAX_NEIGHBOURS, len(candidates.labels))
    column_count = 1 + 2 * neighbour_count
    sheet = CaptionedSheet(
        f"Nearest neighbours among {searched} training images. ✗ marks another class",
        len(queries.labels) * column_count,
        column_count,
        (_TILE_SIDE, _TILE_SIDE),
        lines=1 + max(name.count("\n") for name in names),
        headings={"test image": 1} | dict.fromkeys(neighbours, neighbour_count),
    )
    for row, label in enumerate(queries.labels):
        sheet.add_image(row * column_count, queries.get_display_image(row), names[label])
        for column, index in enumerate(np.concatenate([indices[row] for indices in neighbours.values()]), 1):
            symbol, colour = ("✓", "black") if candidates.labels[index] == label else ("✗", ERROR_COLOUR)
            caption = f"{symbol} {names[candidates.labels[index]]}"
            sheet.add_image(row * column_count + column, candidates.get_display_image(index), caption, colour)
    return sheet.to_figure()
