"""A plot of a search's validation scores by trial and against each numeric option."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from patternbench.figures.canvas import BLUE, ORANGE, create_panels, save_figure


def draw_search(
    title: str,
    scores: Sequence[float],
    options: Mapping[str, tuple[Sequence[float], bool]],
    from_current: bool,
    path: Path,
) -> None:
    """Plot the trials' ``scores``, and save the figure to ``path``.

    ``options`` maps each name to its value in each trial and whether its scale is logarithmic. If
    ``from_current`` is true, the first trial used the current params and is highlighted.
    """
    figure, panels = create_panels(title, 1 + len(options), size=(2.8, 2.8))
    percents = [100 * score for score in scores]
    trials = range(1, len(scores) + 1)
    current_count = 1 if from_current else 0
    panels[0].step(trials, list(accumulate(percents, max)), where="post", color="grey", label="best so far")
    for axes, (name, (values, is_log_scale)) in zip(
        panels, {"finished trial": (trials, False), **options}.items(), strict=True
    ):
        axes.scatter(values, percents, 12, BLUE)
        axes.scatter(values[:current_count], percents[:current_count], 36, ORANGE, "D", label="current")
        axes.set(xlabel=name, xscale="log" if is_log_scale else "linear")
        if is_log_scale:  # the default labels need mathtext, which is disabled
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
    panels[0].set_ylabel("validation score (%)")
    panels[0].locator_params("x", integer=True)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    save_figure(figure, path)
