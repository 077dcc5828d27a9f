"""Finding the evaluated samples that a model was trained on."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from patternbench.core.exceptions import InputError
from patternbench.datasets.split import Split, join_splits
from patternbench.inspection.classification import iter_batches
from patternbench.inspection.samples import NamedSplit, open_named_split
from patternbench.model.model import Model


def open_training_split(root: Path | None, model: Model) -> NamedSplit | None:
    """Return the samples that ``model`` was trained on, or None if the project at ``root`` does not have them."""
    if root is None:
        return None
    with suppress(InputError):
        training = open_named_split(root, model.config.dataset, "train")
        if model.includes_test_data:
            test = open_named_split(root, model.config.dataset, "test")
            training = NamedSplit(join_splits(training.split, test.split), [*training.paths, *test.paths])
        if training.split.compute_content_hash() == model.training_data_hash:
            return NamedSplit(training.split.with_image_shape(model.input_shape), training.paths)
    return None


def find_training_samples(split: Split, training: Split) -> np.ndarray:
    """Return a mask of the samples of ``split`` that have the identity of a sample of ``training``.

    If ``training`` was not read from image files, equal pixels count too.
    """
    is_trained = np.zeros(len(split.labels), bool)
    if split.identities is not None and training.identities is not None:
        is_trained = np.isin(split.identities, training.identities)
    if isinstance(training.images, np.ndarray):
        hashes = {hashlib.sha256(image.tobytes()).digest() for image in training.images}
        for batch in iter_batches(split.images.shape):
            is_trained[batch] |= [hashlib.sha256(image.tobytes()).digest() in hashes for image in split.images[batch]]
    return is_trained
