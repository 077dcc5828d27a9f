"""The activations of a convolutional network for one image, before and after training."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from patternbench.core.estimator import softmax
from patternbench.figures.canvas import BLUE, ORANGE, create_panels, stretch_contrast
from patternbench.figures.context import FigureContext

_DRAWN_LAYERS = ("whiten", "conv", "residual", "max_pool", "average_pool")
_MAX_LAYERS = 4
_MAX_CHANNELS = 64
_MAX_BARS = 10


def figures(context: FigureContext) -> Iterator[tuple[str, Figure]]:
    """Yield "forward_pass" for the first test image of ``context``, if the network has layers that output images."""
    sample = context.model.extract_features(context.test.images[:1])[0]
    true_class = context.test.labels[0]
    initial = context.classifier.compute_activations(sample, trained=False)
    trained = context.classifier.compute_activations(sample, trained=True)
    layer_indices = [i for i, (name, output) in enumerate(initial) if name in _DRAWN_LAYERS and output.ndim == 3]
    del layer_indices[_MAX_LAYERS:]
    if not layer_indices:
        return
    column_count = len(layer_indices) + 2
    input_image = stretch_contrast(sample) if sample.shape[2:] == (3,) else _tile_channels(np.atleast_3d(sample))
    _, trained_scores = trained[-1]
    classes = np.sort(np.argsort(-trained_scores, kind="stable")[:_MAX_BARS])
    colours = [ORANGE if class_index == true_class else BLUE for class_index in classes]
    class_names = [context.class_labels[class_index] for class_index in classes]
    extra_width = 0.055 * max(0, max(map(len, class_names)) - 12)  # inches, for long tick labels
    title = f"The forward pass of a test image of {context.class_labels[true_class]}"
    figure, panels = create_panels(title, column_count, 2, (1.75 + extra_width / column_count, 1.9))

    for row, (input_title, activations) in enumerate([("before training", initial), ("after training", trained)]):
        *image_panels, bar_panel = panels[row * column_count : (row + 1) * column_count]
        titled_images = [(input_title, input_image)]
        for index in layer_indices:
            name, output = activations[index]
            titled_images.append((f"{name}: {'×'.join(map(str, output.shape))}", _tile_channels(output)))
        for axes, (title, image) in zip(image_panels, titled_images, strict=True):
            axes.imshow(image, cmap="gray", interpolation="nearest")
            axes.set_title(title)
            axes.set_axis_off()
        _, scores = activations[-1]
        probabilities = softmax(scores[np.newaxis])[0, classes]
        bar_panel.barh(range(len(classes)), probabilities, color=colours, tick_label=class_names)
        bar_panel.set(title="probabilities", xlim=(0, 1), ylim=(len(classes) - 0.5, -0.5))
        bar_panel.tick_params(labelsize=7)
    yield "forward_pass", figure


def _tile_channels(output: np.ndarray) -> np.ndarray:
    """Arrange the channels of ``output`` in a square grid, each contrast-stretched and quantised to 16 grey levels."""
    planes = output.transpose(2, 0, 1)[:_MAX_CHANNELS]  # (channels, height, width)
    tiles = [np.pad(stretch_contrast(plane) // 16 * 17, 1, constant_values=255) for plane in planes]
    side = math.ceil(math.sqrt(len(tiles)))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % side)
    return np.block([tiles[start : start + side] for start in range(0, len(tiles), side)])
