"""The figures of one experiment."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.figure import Figure

from patternbench.core import arrays
from patternbench.figures.canvas import COLOURS, ERROR_COLOUR, CaptionedSheet, create_panels, save_figure
from patternbench.figures.context import MAX_CLASSES_SHOWN, FigureContext
from patternbench.figures.neighbours import draw_neighbours
from patternbench.figures.precision_recall import iter_precision_recall_figures


def draw_experiment(context: FigureContext, output_directory: Path) -> None:
    """Save the standard figures, and those of the classifier's ``figures`` hook, in ``output_directory``."""
    for name, figure in _iter_figures(context):
        save_figure(figure, output_directory / f"{name}.png")


def _iter_figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    yield "confusion", _draw_confusion_matrix(context)
    if context.test.images.ndim > 2:
        yield "samples", _draw_test_samples(context)
    elif context.test.images.shape[1] == 2:
        yield "boundary", _draw_decision_boundary(context)
    if context.model.config.find_step("embed") is not None:
        yield "neighbours", draw_neighbours(context)
    yield from iter_precision_recall_figures(context)
    if history := getattr(context.classifier, "history_", None):
        yield "curves", _draw_learning_curves(history)
    module_name = f"patternbench.figures.methods.{context.model.config.classifier}"
    if importlib.util.find_spec(module_name):
        yield from importlib.import_module(module_name).figures(context)


def _draw_confusion_matrix(context: FigureContext) -> Figure:
    counts = context.confusion  # (classes, classes + 1)
    error_counts = counts.sum(axis=1) + counts.sum(axis=0)[:-1] - 2 * counts.diagonal()  # false negatives and positives
    rows = sorted(np.argsort(-error_counts, kind="stable")[:MAX_CLASSES_SHOWN].tolist())
    columns = [*rows, len(counts)] if counts[:, -1].any() else rows  # the last column counts unknown
    cells = counts[np.ix_(rows, columns)]

    max_label_length = max(len(context.class_labels[column]) for column in columns)
    side_length = max(3.0, 1.0 + min(0.36 * len(rows), 7) + 0.06 * max_label_length)
    title = "Confusion matrix"
    if len(rows) < len(counts):
        title += f": the {len(rows)} most confused classes"
    figure, [axes] = create_panels(title, size=(side_length, side_length - 0.2))
    axes.imshow(cells / cells.sum(axis=1, keepdims=True).clip(1), cmap="Blues", norm=PowerNorm(0.5, 0, 1))
    for row, column in zip(*cells.nonzero(), strict=True):
        colour = "white" if cells[row, column] > 0.4 * cells[row].sum() else "black"
        axes.text(column, row, cells[row, column], ha="center", va="center", size=7, color=colour, in_layout=False)
    tick_style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max_label_length > 2 else {}
    axes.set_xticks(range(len(columns)), [context.class_labels[column] for column in columns], **tick_style)
    axes.set_yticks(range(len(rows)), [context.class_labels[row] for row in rows])
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def _draw_test_samples(context: FigureContext) -> Figure:
    actual = context.test.labels
    predicted = context.predicted
    error_indices = arrays.subsample_evenly(np.flatnonzero(actual != predicted), 10)
    correct_indices = arrays.subsample_evenly(np.flatnonzero(actual == predicted), 20 - len(error_indices))
    indices = [*correct_indices, *error_indices]
    title = "Test images: true label, then prediction. Errors are red"
    caption_lines = [f"→ {label}" for label in context.class_labels]
    sheet = CaptionedSheet(title, len(indices), 10, (64, 64), lines=2, caption_lines=caption_lines)
    for tile_index, index in enumerate(indices):
        symbol, colour = ("✗", ERROR_COLOUR) if index in error_indices else ("→", "black")
        caption = f"{context.class_labels[actual[index]]}\n{symbol} {context.class_labels[predicted[index]]}"
        sheet.add_image(tile_index, context.convert_for_display(context.test.images[index]), caption, colour)
    return sheet.to_figure()


def _draw_decision_boundary(context: FigureContext) -> Figure:
    points = np.concatenate([context.train.images, context.test.images])
    margin = 0.1 * np.ptp(points, axis=0) + 1e-6
    xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 300).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2).astype(points.dtype)  # (300 * 300, 2)
    regions = context.model.compute_predictions(grid).labels.reshape(len(ys), len(xs)) % len(COLOURS)
    style = {"cmap": ListedColormap(COLOURS), "vmin": 0, "vmax": len(COLOURS)}

    figure, panels = create_panels("Decision boundary", 2, size=(3.3, 3.2))
    for axes, name, split in zip(panels, ("training", "test"), (context.train, context.test), strict=True):
        axes.imshow(regions, origin="lower", extent=(xs[0], xs[-1], ys[0], ys[-1]), alpha=0.2, aspect="auto", **style)
        axes.scatter(*split.images[:2000].T, c=split.labels[:2000] % len(COLOURS), s=10, linewidths=0, **style)
        axes.set_title(f"{name} points")
    return figure


def _draw_learning_curves(history: dict[str, list[float]]) -> Figure:
    quantities = [quantity for quantity in ("loss", "accuracy") if quantity in history]
    figure, panels = create_panels("Learning curves", len(quantities), size=(3.3, 2.3))
    for axes, quantity in zip(panels, quantities, strict=True):
        for label, name in (("training", quantity), ("validation", f"validation_{quantity}")):
            if curve := history.get(name):
                style = ".-" if len(curve) < 40 else "-"
                axes.plot(range(1, len(curve) + 1), curve, style, label=label, linewidth=1)
        axes.set(xlabel="epoch", ylabel=quantity)
        axes.locator_params("x", integer=True, min_n_ticks=1, nbins=6)
    panels[0].legend()
    return figure
