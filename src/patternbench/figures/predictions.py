"""The figure of ``predict --show``: each source image beside the model's input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from patternbench.figures.canvas import CaptionedSheet, save_figure


def draw_predictions(pairs: Sequence[tuple[np.ndarray, str, np.ndarray | None, str]], title: str, path: Path) -> None:
    """Save a contact sheet to ``path``.

    Each of ``pairs`` holds a source image, its name, the model's input (None for a blank page) and the prediction.
    """
    caption_lines = [prediction for *_, prediction in pairs]
    sheet = CaptionedSheet(title, 2 * len(pairs), 8, (112, 112), caption_lines=caption_lines)
    for index, (source_image, name, model_input, prediction) in enumerate(pairs):
        sheet.add_image(2 * index, source_image, name)
        sheet.add_image(2 * index + 1, np.zeros((1, 1), np.uint8) if model_input is None else model_input, prediction)
    save_figure(sheet.to_figure(), path)
