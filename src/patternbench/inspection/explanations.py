"""The images of the evaluation page: thumbnails, occlusion maps and nearest training images."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from patternbench.core import arrays
from patternbench.datasets.shards import ShardedImages
from patternbench.datasets.split import Split
from patternbench.evaluation.neighbours import find_nearest, scale_to_unit_length
from patternbench.images.resize import scale_shape
from patternbench.inspection import occlusion
from patternbench.inspection.page import THUMBNAIL_SIDE, create_thumbnail
from patternbench.model.model import Model, Predictions
from patternbench.utils.progress import track_progress

_NEIGHBOUR_COUNT = 3
_MAX_BATCH_VALUES = 2**25
_MAX_QUERY_VALUES = 2**24


def load_thumbnails(
    model: Model, split: Split, indices: np.ndarray, side: int = THUMBNAIL_SIDE
) -> dict[int, np.ndarray]:
    """Return the image at up to ``side`` pixels, or the feature vector, of each of ``indices``."""
    images: Any = split.images
    if images.ndim == 2:
        return {index: images[index] for index in indices.tolist()}
    if isinstance(images, ShardedImages):
        side = min(side, max(images.stored_shape[:2]))
        split = split.with_image_shape(scale_shape(model.input_shape, side))
    return {
        index: np.asarray(create_thumbnail(batch.get_display_image(position), side))
        for batch_indices, batch in _iter_batches(split, _sort_by_shard(split, indices))
        for position, index in enumerate(batch_indices.tolist())
    }


def compute_occlusion_maps(
    model: Model, split: Split, predictions: Predictions, indices: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index and the map of as many of the first ``indices`` as the cost budget allows."""
    if split.images.ndim == 2:
        return
    indices = indices[predictions.confidences[indices] > 0]  # otherwise no class matches
    grid_side, map_count = occlusion.plan_occlusion(model, len(indices))
    samples = (
        sample
        for batch_indices, batch in _iter_batches(split.with_image_shape(model.input_shape), indices[:map_count])
        for sample in zip(batch_indices.tolist(), batch.images, strict=True)
    )
    for index, image in track_progress(samples, "occluding", map_count):
        yield index, occlusion.compute_occlusion_map(model, image, predictions.candidates[index], grid_side)


def find_training_neighbours(model: Model, split: Split, indices: np.ndarray, training: Split) -> dict[int, list[int]]:
    """Return the nearest samples of ``training`` for the first ``indices`` whose features fit the memory limit.

    Distances are between the classifier's inputs: cosine for pretrained features, and otherwise Euclidean.
    """
    is_pretrained = model.config.find_step("embed") is not None

    def iter_features(source: Split, source_indices: np.ndarray) -> Iterator[np.ndarray]:
        for _, batch in _iter_batches(source.with_image_shape(model.input_shape), source_indices):
            features = model.extract_features(batch.images)
            yield scale_to_unit_length(features) if is_pretrained else features

    indices = indices[: max(1, _MAX_QUERY_VALUES // math.prod(model.classifier.input_shape_))]
    queries = np.concatenate(list(iter_features(split, indices)))
    candidates = _sort_by_shard(training, np.arange(len(training.labels)))
    nearest = find_nearest(queries, iter_features(training, candidates), _NEIGHBOUR_COUNT)
    return dict(zip(indices.tolist(), candidates[nearest].tolist(), strict=True))


def _sort_by_shard(split: Split, indices: np.ndarray) -> np.ndarray:
    """Order ``indices`` by identity, which determines the shard, so that each batch reads only a few shards."""
    return indices if split.identities is None else indices[np.argsort(split.identities[indices], kind="stable")]


def _iter_batches(split: Split, indices: np.ndarray) -> Iterator[tuple[np.ndarray, Split]]:
    for chunk in arrays.iter_chunks(len(indices), math.prod(split.images.shape[1:]), _MAX_BATCH_VALUES):
        yield indices[chunk], split[indices[chunk]]
