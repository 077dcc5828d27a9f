"""The precision-recall curve of a model with an operating point."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from patternbench.core.estimator import UNKNOWN
from patternbench.figures.canvas import ERROR_COLOUR, create_panels
from patternbench.figures.context import FigureContext
from patternbench.model.operating_point import compute_defect_probabilities


def iter_precision_recall_figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield the named figure, if the model has an operating point and the test split has defects."""
    point = context.model.operating_point
    if point is None:
        return
    negative_label = context.model.metadata.classes.index(point.negative_class)
    is_defect = context.test.labels != negative_label
    if not is_defect.any():
        return
    from sklearn.metrics import precision_recall_curve

    predictions = context.model.compute_predictions(context.test.images)
    defect_probabilities = compute_defect_probabilities(predictions.probabilities, negative_label)
    defect_probabilities[predictions.labels == UNKNOWN] = 1  # flagged at every threshold
    precision, recall, _ = precision_recall_curve(is_defect, defect_probabilities)
    is_flagged = predictions.labels != negative_label
    point_recall = is_flagged[is_defect].mean()
    point_precision = np.mean(is_defect[is_flagged]) if is_flagged.any() else 1.0

    figure, [axes] = create_panels("Precision and recall of defects on the test images", size=(4.6, 3.6))
    axes.plot(recall, precision, drawstyle="steps-post", label="all thresholds")
    point_label = f"operating point: recall {point_recall:.1%}, precision {point_precision:.1%}"
    axes.plot(point_recall, point_precision, "o", color=ERROR_COLOUR, label=point_label, zorder=3)
    axes.axvline(1 - point.max_miss_rate, color="grey", linestyle="--", linewidth=1, label="target recall")
    axes.axhline(is_defect.mean(), color="grey", linestyle=":", linewidth=1, label="flagging every image")
    axes.set(xlabel="recall (1 − miss rate)", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    figure.legend(loc="outside lower center")
    yield "precision_recall", figure
