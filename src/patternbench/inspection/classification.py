"""Classifying labelled samples in batches of bounded size: a stored split, or new data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from patternbench.core import arrays
from patternbench.core.exceptions import InputError
from patternbench.datasets.ingest.classes import MAX_CLASSES
from patternbench.datasets.ingest.manifest import USED, Entry, Manifest
from patternbench.datasets.ingest.names import get_class_key, normalise_text
from patternbench.datasets.lazy_images import LazyImages
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.images import decode
from patternbench.inspection.samples import NamedSplit
from patternbench.model.model import Model, Predictions
from patternbench.prediction.inputs import InputPreparer, Source
from patternbench.prediction.reading import prepare_in_threads
from patternbench.utils.progress import track_progress

_MAX_BATCH_ELEMENTS = 2**24
_MAX_BATCH_SIZE = 2000
_MAX_LISTED_ERRORS = 100


@dataclass(frozen=True)
class PreparedImages(LazyImages):
    """A read-only array ``(n, *prepare.shape)`` whose images are prepared from ``sources`` when it is indexed."""

    prepare: InputPreparer
    sources: list[Source]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.sources), *self.prepare.shape)

    def __getitem__(self, indices: Any) -> np.ndarray:
        if isinstance(indices, int | np.integer):
            return self[[indices]][0]
        images, _, errors = self.read_batch(indices)
        if errors:
            raise next(iter(errors.values()))
        return images

    def read_batch(self, indices: Any) -> tuple[np.ndarray, np.ndarray, dict[int, InputError]]:
        """Return the images at ``indices``, a mask of blank pages, and the errors by index. Both kinds are black."""
        selected = np.arange(len(self))[indices].tolist()
        images = np.zeros((len(selected), *self.prepare.shape), np.uint8)
        is_blank = np.zeros(len(selected), bool)
        errors = {}
        samples = prepare_in_threads(self.prepare, [self.sources[index] for index in selected])
        for row, sample in enumerate(samples):
            if isinstance(sample, InputError):
                errors[selected[row]] = sample
            elif sample is None:
                is_blank[row] = True
            else:
                images[row] = sample
        return images, is_blank, errors


def iter_batches(shape: tuple[int, ...]) -> Iterator[slice]:
    """Yield slices of bounded size over an array of ``shape``."""
    sample_size = max(math.prod(shape[1:]), _MAX_BATCH_ELEMENTS // _MAX_BATCH_SIZE)
    yield from track_progress(list(arrays.iter_chunks(shape[0], sample_size, _MAX_BATCH_ELEMENTS)), "evaluating")


def classify_split(model: Model, samples: NamedSplit) -> tuple[NamedSplit, Predictions]:
    """Return ``samples`` at the model's input shape and with its class indices, and the model's predictions."""
    split = samples.split.with_image_shape(model.input_shape)
    classes, indices = _match_classes(model.metadata.classes, split.metadata.classes)
    split = replace(split, labels=indices[split.labels], metadata=replace(split.metadata, classes=classes))
    batches = [model.compute_predictions(split.images[batch]) for batch in iter_batches(split.images.shape)]
    return NamedSplit(split, samples.paths), _concatenate_predictions(batches)


def classify_manifest(
    model: Model, manifest: Manifest, metadata: DatasetMetadata, on_error: str
) -> tuple[NamedSplit, Predictions]:
    """Prepare the samples of ``manifest`` as ``predict`` does for ``metadata``, and classify them.

    An unreadable image raises `InputError` if ``on_error`` is ``stop``. Otherwise it gets a status and is left out.
    """
    if len(model.input_shape) == 1:
        raise InputError(f"expected vectors of {model.input_shape[0]} features for this model; got images")
    entries = manifest.list_samples()
    root = manifest.root.relative_to(Path.cwd()) if manifest.root.is_relative_to(Path.cwd()) else manifest.root
    paths = [str(root / entry.path) for entry in entries]
    sources: list[Source] = list(paths)
    if manifest.pixels is not None:
        pixels = decode.scale_to_uint8(manifest.pixels, metadata.intensity_range)
        sources = [image for image, entry in zip(pixels, manifest.array_samples, strict=True) if entry.status == USED]
    images = PreparedImages(InputPreparer(model.input_shape, metadata), sources)

    batches = []
    errors: dict[int, InputError] = {}
    for batch in iter_batches(images.shape):
        inputs, is_blank, batch_errors = images.read_batch(batch)
        errors |= batch_errors
        if not (errors and on_error == "stop"):
            batches.append(_reject_blank_pages(model.compute_predictions(inputs), is_blank))
    if errors and (on_error == "stop" or len(errors) == len(entries)):
        advice = ". To skip them, add '--on-error skip'" if len(errors) < len(entries) else ""
        lines = list(map(str, errors.values()))[:_MAX_LISTED_ERRORS]
        raise InputError("\n  ".join([f"{len(errors):,} of {len(entries):,} images cannot be read{advice}:", *lines]))
    for index in errors:
        entries[index].status = "cannot be decoded"

    readable = [index for index in range(len(entries)) if index not in errors]
    images = replace(images, sources=[sources[index] for index in readable])
    split = _create_split(images, [entries[index] for index in readable], metadata)
    return NamedSplit(split, [paths[index] for index in readable]), _concatenate_predictions(batches, readable)


def _create_split(images: Any, entries: list[Entry], metadata: DatasetMetadata) -> Split:
    classes, labels = _match_classes(metadata.classes, [entry.label or "" for entry in entries])
    group_names, groups = np.unique([entry.group or entry.sha256 for entry in entries], return_inverse=True)
    has_groups = len(group_names) < len(entries)
    identities = np.array([entry.sha256 for entry in entries], "S32")
    return Split(images, labels, replace(metadata, classes=classes), groups if has_groups else None, identities)


def _match_classes(model_classes: list[str], labels: list[str]) -> tuple[list[str], np.ndarray]:
    """Return ``model_classes`` followed by the other classes of ``labels``, and the class index of each label."""
    classes = list(model_classes)
    indices = {get_class_key(name): index for index, name in enumerate(classes)}
    for label in dict.fromkeys(labels):
        if indices.setdefault(get_class_key(label), len(classes)) == len(classes):
            classes.append(normalise_text(label).strip())
    if (count := len(classes) - len(model_classes)) > MAX_CLASSES:
        raise InputError(f"expected at most {MAX_CLASSES:,} new classes; got {count:,}. Check the source of labels")
    return classes, np.array([indices[get_class_key(label)] for label in labels])


def _reject_blank_pages(predictions: Predictions, is_blank: np.ndarray) -> Predictions:
    return replace(
        predictions,
        probabilities=np.where(is_blank[:, np.newaxis], 0, predictions.probabilities),
        unknown_reasons=np.where(is_blank, "blank page", predictions.unknown_reasons),
    )


def _concatenate_predictions(batches: list[Predictions], indices: list[int] | slice = slice(None)) -> Predictions:
    """Join ``batches``, and keep the rows at ``indices``."""
    columns = ([getattr(batch, field.name) for batch in batches] for field in fields(Predictions))
    return Predictions(*(np.concatenate(column)[indices] for column in columns))
