"""Prediction with a trained model on images of any size and format."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from patternbench.core import arrays
from patternbench.core.exceptions import InputError
from patternbench.model.model import Model, ModelFile
from patternbench.prediction import reading
from patternbench.prediction.inputs import InputPreparer, Sample, Source
from patternbench.utils.disk_cache import disable_embedding_cache
from patternbench.utils.resources import get_thread_count

_MIN_IMAGES_PER_THREAD = 8  # in a batch, so that threads which process whole images are rarely idle

type Ranking = tuple[tuple[str, float], ...]


class Answer(NamedTuple):
    """The prediction for one image.

    Attributes
    ----------
    source : str, BytesIO, Pillow image or array
        The input. Bytes and file objects are given as a buffer.
    label : str or None
        The predicted class, or None for unknown.
    confidence : float
        The confidence of the first class in ``top``, even if the label is unknown.
    top : tuple of (str, float)
        Classes and their confidences: the class that is predicted unless the label is unknown, then the others
        in descending order. Empty for a blank page, or if no class matches.
    model_input : array of the model's input shape, or None
        The sample passed to the model.
    error : InputError or None
        The reason that the source could not be read.
    reason : str or None
        Why the label is unknown. None if there is a label or an ``error``.
    """

    source: Source
    label: str | None = None
    confidence: float = 0.0
    top: Ranking = ()
    model_input: np.ndarray | None = None
    error: InputError | None = None
    reason: str | None = None


class Predictor:
    """A trained model that converts its inputs to the training format. `patternbench.load` returns one.

    Parameters
    ----------
    model : Model

    Attributes
    ----------
    classes : list of str
        The class names.

    Examples
    --------
    >>> from patternbench.datasets.public import Digits
    >>> from patternbench.model.config import ExperimentConfig
    >>> from patternbench.training.trainer import fit_model
    >>> digits = Digits().create_dataset()
    >>> predictor = Predictor(fit_model(ExperimentConfig("digits", "bayes"), digits.train))
    >>> predictor.predict(digits.test.images[:3])
    ['6', '9', '3']
    >>> answer = next(predictor.answers(digits.test.images[0], top=2))
    >>> answer.label, len(answer.top)
    ('6', 2)
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.classes = model.metadata.classes
        self.input_preparer = InputPreparer(model.input_shape, model.metadata)

    @classmethod
    def load(cls, path: str | PathLike[str] | ModelFile) -> Self:
        """Load the model file at ``path``."""
        with disable_embedding_cache():
            return cls(path.load_model() if isinstance(path, ModelFile) else Model.load(Path(path)))

    def predict(
        self,
        images: Any,
        min_confidence: float = 0.0,
        *,
        channel_order: str = "rgb",
        intensity_range: Sequence[float] | None = None,
    ) -> list[str | None]:
        """Predict the label of each image.

        Parameters
        ----------
        images : path, directory, bytes, binary file object, Pillow image, array, or an iterable of these
            An array is ``(height, width[, channels])`` or a batch of these, in RGB order, with values in 0..255 or
            floats in 0..1. Channels may come first where that is unambiguous.
        min_confidence : float, default 0
            A prediction with a lower confidence is unknown.
        channel_order : {"rgb", "bgr"}, default "rgb"
            The channel order of arrays. OpenCV's is "bgr".
        intensity_range : (float, float), optional
            The values of black and white in arrays. By default they are inferred for each image.

        Returns
        -------
        list of str or None
            One label for each image; None means unknown.

        Raises
        ------
        InputError
            If an image cannot be read, or an array's layout or range is ambiguous.
        """
        labels = []
        for answer in self.answers(
            images, 1, min_confidence, channel_order=channel_order, intensity_range=intensity_range
        ):
            if answer.error:
                raise answer.error
            labels.append(answer.label)
        return labels

    def answers(
        self,
        images: Any,
        top: int = 1,
        min_confidence: float = 0.0,
        *,
        channel_order: str = "rgb",
        intensity_range: Sequence[float] | None = None,
    ) -> Iterator[Answer]:
        """Predict each image with confidences, without raising for unreadable ones.

        Parameters
        ----------
        images, min_confidence, channel_order, intensity_range
            As for `predict`.
        top : int, default 1
            The number of classes in `Answer.top`.

        Returns
        -------
        iterator of Answer
            In input order. The answer for an unreadable image has ``error`` set.
        """
        prepare = replace(self.input_preparer, channel_order=channel_order, intensity_range=intensity_range)
        sources = list(prepare.iter_sources(images))
        return self.classify_samples(sources, reading.prepare_in_threads(prepare, sources), top, min_confidence)

    def classify_samples(
        self, sources: Sequence[Source], samples: Iterator[Sample], top: int, min_confidence: float
    ) -> Iterator[Answer]:
        """Classify ``samples``, the prepared form of each of ``sources``, in batches of bounded size."""
        sample_size = math.prod(self.model.input_shape)
        max_elements = max(2**20, _MIN_IMAGES_PER_THREAD * get_thread_count() * sample_size)
        for chunk in arrays.iter_chunks(len(sources), sample_size, max_elements):
            batch = list(islice(samples, len(sources[chunk])))
            rankings = self._rank_classes([sample for sample in batch if isinstance(sample, np.ndarray)], top)
            for source, sample in zip(sources[chunk], batch, strict=True):
                if not isinstance(sample, np.ndarray):
                    yield Answer(source, error=sample, reason=None if sample else "blank page")
                    continue
                ranking, reason = next(rankings)
                label, confidence = ranking[0] if ranking else (None, 0.0)
                if not reason and confidence < min_confidence:
                    reason = f"confidence below {min_confidence:g}"
                yield Answer(source, None if reason else label, confidence, ranking, sample, reason=reason or None)

    def _rank_classes(self, samples: list[np.ndarray], top: int) -> Iterator[tuple[Ranking, str]]:
        """Yield the ``top`` classes of each of ``samples``, and the reason that it is unknown or ``""``."""
        with disable_embedding_cache():
            predictions = self.model.compute_predictions(np.array(samples))
        order = predictions.rank_classes(top)  # (n, top)
        labels = np.array(self.classes, object)[order].tolist()
        confidences = np.take_along_axis(predictions.probabilities, order, axis=1).tolist()
        has_match = predictions.probabilities.any(axis=1).tolist()
        for index, reason in enumerate(predictions.unknown_reasons.tolist()):
            ranking = tuple(zip(labels[index], confidences[index], strict=True))
            yield (ranking if has_match[index] else ()), reason
