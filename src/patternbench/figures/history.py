"""A plot of test accuracy by commit."""

import math
from pathlib import Path

from patternbench.figures.canvas import COLOURS, create_panels, save_figure

_MAX_TICKS = 15


def draw_history(
    series: dict[str, list[tuple[int, float]]], current_experiments: set[str], commits: list[str], path: Path
) -> None:
    """Save a step plot to ``path``. ``series`` maps each experiment to pairs of an index in ``commits`` and accuracy.

    The lines of ``current_experiments`` extend to the last commit.
    """
    figure, [axes] = create_panels("Test accuracy by commit", size=(8, max(3.6, 0.22 * len(series) + 0.6)))
    handles = []
    for series_index, (name, points) in enumerate(series.items()):
        last_index, last_accuracy = points[-1]
        end_index = len(commits) - 1 if name in current_experiments else last_index
        commit_indices, accuracies = zip(*points, (end_index, last_accuracy), strict=True)
        style = {"marker": "os^vD"[series_index // len(COLOURS) % 5], "markersize": 4, "markevery": slice(-1)}
        handles += axes.step(commit_indices, [100 * accuracy for accuracy in accuracies], where="post", **style)
    ticks = range(0, len(commits), math.ceil(len(commits) / _MAX_TICKS))
    axes.set_xticks(ticks, [commits[tick] for tick in ticks], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_ylabel("accuracy (%)")
    figure.legend(handles, list(series), loc="outside right center")
    save_figure(figure, path)
