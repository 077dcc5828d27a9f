"""Occlusion maps: how much a class's lead over the others falls when a region of the image is covered.

The method (Zeiler and Fergus, 2014) needs only scores, so it applies to every classifier.
"""

import math
from itertools import product

import numpy as np
from PIL import Image, ImageFilter

from patternbench.core import arrays
from patternbench.images.resize import scale_shape
from patternbench.inspection.page import THUMBNAIL_SIDE, create_thumbnail
from patternbench.model.model import Model
from patternbench.preprocessing.embed import Embed
from patternbench.utils.disk_cache import disable_embedding_cache

# Nominal CPU milliseconds. They are constants, not measurements, so that a page is reproducible.
_TOTAL_COST = 20_000
_COST_PER_VALUE = 1e-5
_CLASSIFIER_COSTS = {"bayes": 0.5, "min_distance": 0.5, "perceptron": 0.5, "network": 2, "correlation": 5, "sift": 40}
_DEFAULT_CLASSIFIER_COST = 10
_BACKBONE_COSTS = {"mobilenetv3": 8}  # at 224 × 224 pixels
_DEFAULT_BACKBONE_COST = 70

_GRID_SIDES = (8, 6, 5)
_MIN_MAP_COUNT = 40  # the grid is made coarser until this many maps fit the budget
_HIGHLIGHT_COLOUR = (255, 60, 0)


def plan_occlusion(model: Model, image_count: int) -> tuple[int, int]:
    """Return the grid side, and for how many of ``image_count`` images the cost budget allows a map."""
    cost = _CLASSIFIER_COSTS.get(model.config.classifier, _DEFAULT_CLASSIFIER_COST)
    cost += _COST_PER_VALUE * math.prod(model.input_shape)
    for step in model.steps:
        if isinstance(step, Embed):
            relative_area = math.prod(step.get_required_size()) / 224**2
            cost += _BACKBONE_COSTS.get(step.model, _DEFAULT_BACKBONE_COST) * relative_area
    for grid_side in _GRID_SIDES:
        map_count = int(_TOTAL_COST / (cost * (1 + (grid_side - 1) ** 2)))
        if map_count >= min(image_count, _MIN_MAP_COUNT):
            break
    return grid_side, min(image_count, max(1, map_count))


def compute_occlusion_map(model: Model, image: np.ndarray, class_index: int, grid_side: int) -> np.ndarray:
    """Return for each pixel ``(height, width)`` the mean fall in the lead of ``class_index`` when it is covered.

    Each window of 2 × 2 grid cells is filled in turn with the image's median colour. Padding is never covered.
    """
    rows, columns = _find_content(image)
    fill_colour = np.median(image[rows, columns], axis=(0, 1))
    windows = [(slice(0), slice(0))]  # the empty window gives the scores of the unchanged image
    windows += product(_list_windows(rows, grid_side), _list_windows(columns, grid_side))
    scores = []
    with disable_embedding_cache():
        for chunk in arrays.iter_chunks(len(windows), image.size, max_elements=2**24):
            variants = np.repeat(image[np.newaxis], len(windows[chunk]), axis=0)
            for variant, window in zip(variants, windows[chunk], strict=True):
                variant[window] = fill_colour
            scores.append(model.predict_scores(variants))
    leads = _compute_leads(np.concatenate(scores), class_index)

    totals = np.zeros(image.shape[:2])
    counts = np.zeros(image.shape[:2])
    for window, lead in zip(windows, leads, strict=True):
        totals[window] += leads[0] - lead
        counts[window] += 1
    return totals / counts.clip(1)


def draw_occlusion_map(image: np.ndarray, occlusion_map: np.ndarray) -> np.ndarray:
    """Return an RGB thumbnail of ``image`` in grey, tinted in proportion to the positive values of the map."""
    height, width = scale_shape(image.shape[:2], THUMBNAIL_SIDE)
    size = (width, height)
    background = create_thumbnail(image).convert("L").resize(size, Image.Resampling.NEAREST).convert("RGB")
    opacity = 0.7 * occlusion_map.clip(0) / max(occlusion_map.max(), 1e-12)
    mask = Image.fromarray((255 * opacity).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    mask = mask.filter(ImageFilter.GaussianBlur(THUMBNAIL_SIDE / 32))
    return np.asarray(Image.composite(Image.new("RGB", size, _HIGHLIGHT_COLOUR), background, mask))


def _find_content(image: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns without padding, which is uniform margins on only two opposite sides."""
    is_content = np.atleast_3d(image != image[0, 0]).any(axis=2)
    profiles = [is_content.any(axis=1), is_content.any(axis=0)]
    if not any(profile[0] or profile[-1] for profile in profiles):  # an object on a uniform background
        return slice(0, image.shape[0]), slice(0, image.shape[1])
    rows, columns = (slice(profile.argmax(), len(profile) - profile[::-1].argmax()) for profile in profiles)
    return rows, columns


def _list_windows(extent: slice, grid_side: int) -> list[slice]:
    edges = np.linspace(extent.start, extent.stop, grid_side + 1).round().astype(int)
    return [slice(start, stop) for start, stop in zip(edges, edges[2:], strict=False)]


def _compute_leads(scores: np.ndarray, class_index: int) -> np.ndarray:
    """Return each row's score of ``class_index`` minus its best other score. Confidences would saturate at 1."""
    finite_scores = scores[np.isfinite(scores)]
    floor = finite_scores.min() - 1 if finite_scores.size else 0  # replaces -inf, which means no match
    scores = np.maximum(scores.astype(np.float64), floor)
    return scores[:, class_index] - np.delete(scores, class_index, axis=1).max(axis=1, initial=floor)
