"""A plot of accuracy against perturbation level, with a panel per condition and a line per method."""

import csv
from collections import defaultdict
from pathlib import Path

from patternbench.figures.canvas import create_panels, save_figure

_AXIS_LABELS = {
    "rotation": "maximum rotation (degrees)",
    "scale": "scale relative to training",
    "noise": "noise (fraction of full scale)",
    "occlusion": "occluded fraction of width",
}


def draw_robustness(csv_path: Path, path: Path) -> None:
    """Plot the robustness stage's CSV file at ``csv_path``, and save the figure to ``path``."""
    series: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(csv_path.read_text("utf-8").splitlines()):
        series[row["condition"]][row["method"]].append((float(row["level"]), 100 * float(row["accuracy"])))
    figure, panels = create_panels("Accuracy under perturbation", len(series), size=(2.4, 2.8))
    for axes, (condition, methods) in zip(panels, series.items(), strict=True):
        for index, (method, points) in enumerate(methods.items()):
            axes.plot(*zip(*sorted(points), strict=True), marker="os^vD"[index % 5], markersize=4, label=method)
        axes.set(xlabel=_AXIS_LABELS[condition], ylim=(0, 104))
    panels[0].set_ylabel("accuracy (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    save_figure(figure, path)
