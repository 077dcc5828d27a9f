"""The size at which an experiment reads a split."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from patternbench.core.exceptions import OptionError
from patternbench.datasets.idx import MAX_BYTES
from patternbench.datasets.shards import ShardedImages, find_largest_side
from patternbench.datasets.split import Split
from patternbench.images.resize import scale_shape
from patternbench.model.config import ExperimentConfig, get_step_name

FULL_SIZE_BYTES = 2**28
"""A split up to this size is read as it is stored. A larger one is read at the size of the first ``resize``."""
_EMBEDDING_MARGIN = 8 / 7  # for the padding that ``embed`` removes


def load_for_experiments(split: Split, configs: Iterable[ExperimentConfig]) -> Split:
    """Read the images of ``split``, from `Split.open`, at the largest size that one of ``configs`` needs."""
    if split.images.ndim == 2:
        return split
    return split.load_images(max(_choose_input_shape(split, config) for config in configs))


def _choose_input_shape(split: Split, config: ExperimentConfig) -> tuple[int, ...]:
    count, *stored_shape = split.images.shape
    names = [get_step_name(step) for step in config.preprocess or ()]
    embedding_index = config.find_step("embed")
    if embedding_index is not None and set(names[:embedding_index]) <= {"grey", "normalise_contrast"}:
        shape = choose_embedding_shape(stored_shape, config.create_steps()[embedding_index])
        _require_fits_in_memory(count, shape, "preprocess")
        return shape
    input_shape = None
    for index, step in enumerate(config.create_steps()):
        if names[index] == "resize":
            size = step.get_params()["size"]
            shape = scale_shape(stored_shape, size) if isinstance(size, int) else (*size, *stored_shape[2:])
            _require_fits_in_memory(count, shape, f"preprocess[{index}].resize")
            if input_shape is None and set(names[:index]) <= {"grey"}:
                input_shape = scale_shape(stored_shape, min(max(shape[:2]), max(stored_shape[:2])))
    is_large = isinstance(split.images, ShardedImages) and math.prod(split.images.shape) > FULL_SIZE_BYTES
    if input_shape is None or not is_large:
        input_shape = tuple(stored_shape)
    _require_fits_in_memory(count, input_shape, "preprocess")
    return input_shape


def choose_embedding_shape(stored_shape: Sequence[int], step: Any) -> tuple[int, ...]:
    """Return the shape at which an `Embed` ``step`` reads images. Added images change neither it nor the cache keys."""
    scale = _EMBEDDING_MARGIN * max(np.divide(step.get_required_size(), stored_shape[:2]))
    return scale_shape(stored_shape, round(min(scale, 1) * max(stored_shape[:2])))


def _require_fits_in_memory(count: int, shape: tuple[int, ...], option_path: str) -> None:
    if count * math.prod(shape) > MAX_BYTES:
        raise OptionError(
            option_path,
            f"{count:,} images of {'x'.join(map(str, shape))} exceed the limit of {MAX_BYTES >> 30} GB; "
            f"expected a first step of at most {{resize: {find_largest_side(count, shape, MAX_BYTES)}}}",
        )
