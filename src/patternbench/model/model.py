"""A trained experiment, and its file. docs/formats.md describes the format."""

import hashlib
import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from patternbench.core.estimator import UNKNOWN, Classifier, Estimator, Transformer
from patternbench.core.exceptions import InputError, OptionError, require_choice
from patternbench.core.options import build_from_options
from patternbench.datasets import archive
from patternbench.datasets.split import DatasetMetadata
from patternbench.model import serialization, signature
from patternbench.model.calibration import Calibration
from patternbench.model.config import ExperimentConfig, get_classifier_type, get_step_name, get_step_type
from patternbench.model.novelty import NoveltyDetector
from patternbench.model.operating_point import OperatingPoint

FORMAT = 3
"""The newest format. A model is written in the oldest format that can hold it."""
NO_MATCH_REASON = "no class matches"
_FORMAT_3_CONFIG_KEYS = ("operating_point", "reject_unknown")
_FILE_DESCRIPTION = "a patternbench model"
_CODE_MISMATCH_HINT = (
    ". Train it again, or use the code that trained it: run 'patternbench predict' in its project, "
    "or put that project's root and src directories on PYTHONPATH"
)
_LIBRARIES = ("numpy", "scipy", "numba", "opencv-contrib-python-headless", "pillow")


@dataclass(frozen=True)
class Predictions:
    """A model's answers for some samples.

    Attributes
    ----------
    probabilities : ndarray of shape (n_samples, n_classes)
        The calibrated confidence of each class, also for an unknown sample.
    candidates : ndarray of shape (n_samples,)
        The index of the class that is predicted unless the sample is unknown.
    unknown_reasons : ndarray of str, of shape (n_samples,)
        Why the sample is unknown; empty if it is not.
    scores : ndarray of shape (n_samples, n_classes), optional
        The classifier's scores, which also order the classes whose probabilities underflow to 0.
    """

    probabilities: np.ndarray
    candidates: np.ndarray
    unknown_reasons: np.ndarray
    scores: np.ndarray | None = None

    @property
    def labels(self) -> np.ndarray:
        """The predicted class indices, with `UNKNOWN` for unknown samples."""
        return np.where(self.unknown_reasons == "", self.candidates, UNKNOWN)

    @property
    def confidences(self) -> np.ndarray:
        """The probability of each of ``candidates``."""
        return self.probabilities[np.arange(len(self.candidates)), self.candidates]

    def rank_classes(self, count: int) -> np.ndarray:
        """Return ``(n_samples, count)`` class indices: the candidate, then the others in descending order."""
        sort_keys = -(self.probabilities if self.scores is None else self.scores)
        sort_keys[np.arange(len(self.candidates)), self.candidates] = -np.inf
        return np.argsort(sort_keys, axis=1, kind="stable")[:, :count]


@dataclass
class Model:
    """The fitted preprocessing steps and classifier of one experiment.

    Attributes
    ----------
    config : ExperimentConfig
        The experiment's params.
    metadata : DatasetMetadata
        The class names, metric and image format of the training data.
    steps : list of Transformer
        The fitted preprocessing steps.
    classifier : Classifier
        The fitted classifier, whose labels are indices into ``metadata.classes``.
    calibration : Calibration or None
        None if no training data was held out.
    validation : dict or None
        The cross-validation ``score``, and the numbers of ``folds`` and ``samples``.
    training_data_hash : str or None
        The content hash of the training split.
    novelty_detector : NoveltyDetector or None
        None if the model accepts every input.
    operating_point : OperatingPoint or None
        None if the model predicts the class with the highest score.
    includes_test_data : bool
        Whether ``refit`` trained the model on the test split too.
    """

    config: ExperimentConfig
    metadata: DatasetMetadata
    steps: list[Transformer]
    classifier: Classifier
    calibration: Calibration | None = None
    validation: dict[str, Any] | None = None
    training_data_hash: str | None = None
    novelty_detector: NoveltyDetector | None = None
    operating_point: OperatingPoint | None = None
    includes_test_data: bool = False

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input sample."""
        first_estimator: Estimator = self.steps[0] if self.steps else self.classifier
        return tuple(first_estimator.input_shape_)

    def extract_features(self, X: np.ndarray) -> np.ndarray:
        """Apply all preprocessing steps to ``X``."""
        return self.apply_steps(X)[0]

    def apply_steps(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the output of the last step for ``X``, and that of the ``embed`` step or None."""
        embedding_index = self.config.find_step("embed")
        embeddings = None
        for index, step in enumerate(self.steps):
            X = step.transform(X)
            if index == embedding_index:
                embeddings = X
        return X, embeddings

    def preprocess_images(self, X: np.ndarray) -> np.ndarray:
        """Apply the preprocessing steps to ``X``, stopping before the first that returns feature vectors."""
        for step, consumer in zip(self.steps, [*self.steps, self.classifier][1:], strict=True):
            if len(consumer.input_shape_) == 1:
                break
            X = step.transform(X)
        return X

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Preprocess and score samples.

        Parameters
        ----------
        X : ndarray of shape (n_samples, *input_shape)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``metadata.classes``. A class that was absent from the training data scores ``-inf``.
        """
        return self._score_features(self.extract_features(X))

    def compute_predictions(self, X: np.ndarray) -> Predictions:
        """Return the model's answers for the samples ``X``. Evaluation and prediction both use these."""
        features, embeddings = self.apply_steps(X)
        scores = self._score_features(features)
        probabilities = self.compute_confidences(scores)
        candidates = scores.argmax(axis=1)
        if self.operating_point:
            candidates = self.operating_point.select_classes(scores, probabilities, self.metadata.classes)
        reasons = np.where(scores.max(axis=1) == -np.inf, NO_MATCH_REASON, "")
        if self.novelty_detector:
            rejections = self.novelty_detector.explain_rejections(X, embeddings)
            reasons = np.where(rejections != "", rejections, reasons)
        return Predictions(probabilities, candidates, reasons, scores)

    def _score_features(self, features: np.ndarray) -> np.ndarray:
        scores = self._score_all_classes(features)
        if not (scores < np.inf).all():
            raise InputError(
                f"{type(self.classifier).__name__}._scores returned NaN or +inf; "
                "expected finite scores, or -inf for no match. Check for a division by zero"
            )
        return scores

    def score_probe_image(self) -> np.ndarray:
        """Return the scores of the signature's probe image, ``(1, len(classifier.classes_))``. They may be NaN."""
        probe = signature.create_probe_image(self.input_shape)
        with np.errstate(all="ignore"):
            features, embeddings = self.apply_steps(probe)
            scores = self._score_all_classes(features)
            if self.novelty_detector:  # inconsistent stored fields then raise on loading, not in `compute_predictions`
                self.novelty_detector.explain_rejections(probe, embeddings)
        return scores[:, self.classifier.classes_]

    def _score_all_classes(self, features: np.ndarray) -> np.ndarray:
        classifier_scores = self.classifier.predict_scores(features)
        expected_shape = (len(features), *np.shape(self.classifier.classes_))
        if np.shape(classifier_scores) != expected_shape:
            received = "None" if classifier_scores is None else f"shape {np.shape(classifier_scores)}"
            raise InputError(
                f"{type(self.classifier).__name__}._scores returned {received}; "
                f"expected shape {expected_shape}, a column for each class"
            )
        scores = np.full((len(features), len(self.metadata.classes)), -np.inf)
        scores[:, self.classifier.classes_] = classifier_scores
        return scores

    def compute_confidences(self, scores: np.ndarray) -> np.ndarray:
        """Convert ``scores`` from `predict_scores` to confidences of the same shape."""
        return (self.calibration or Calibration())(scores)

    def compute_content_hash(self) -> str:
        """Hash the options, the learned values and the training data, but not the code."""
        header, arrays = self._serialise_contents()
        digest = hashlib.sha256(archive.encode_header(header))
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        """Write the model to ``path``, with its signature and the versions of the numerical libraries."""
        header, arrays = self._serialise_contents()
        header["witness"] = signature.compute_model_signature(self.config, self.score_probe_image)
        header["libraries"] = {name: _get_library_version(name) for name in _LIBRARIES}
        archive.write_archive(path, header, arrays)

    def _serialise_contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays: dict[str, np.ndarray] = {}
        step_names = [get_step_name(step) for step in self.config.preprocess or ()]
        metadata_fields = asdict(self.metadata)
        format_version = self._choose_format_version()
        if format_version == 1:
            del metadata_fields["intensity_range"]
        recipe = asdict(self.config)
        for key in _FORMAT_3_CONFIG_KEYS:
            if recipe[key] is None:
                del recipe[key]
        header = {
            "format_version": format_version,
            **metadata_fields,
            "recipe": recipe,
            "preprocess": [
                {"name": step_names[index], **serialization.serialise_estimator(step, f"step{index}", arrays)}
                for index, step in enumerate(self.steps)
            ],
            "classifier": {
                "name": self.config.classifier,
                **serialization.serialise_estimator(self.classifier, "classifier", arrays),
            },
            "calibration": self.calibration and asdict(self.calibration),
            "validation": self.validation,
            "training_data_hash": self.training_data_hash,
        }
        if self.includes_test_data:
            header["includes_test_data"] = True
        if format_version == 3:
            for key in ("operating_point", "novelty_detector"):
                value = getattr(self, key)
                header[key] = value and serialization.serialise_fields(value, key, arrays)
        return header, arrays

    def _choose_format_version(self) -> int:
        if self.operating_point or self.novelty_detector:
            return 3
        return 1 if self.metadata.intensity_range is None else 2

    @staticmethod
    def load(path: Path) -> Model:
        """Read the model at ``path``. Raises `InputError` if it is corrupt or needs different code."""
        return ModelFile(path).load_model()


class ModelFile:
    """The model file at ``path``. ``metadata`` and ``input_shape`` need none of the slow imports of `load_model`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header, self.arrays = archive.read_archive(path, _FILE_DESCRIPTION)
        archive.require_format(self.header.get("format_version"), FORMAT, path)
        with self._translate_errors():
            self.metadata = _parse_metadata(self.header)
            first_estimator = next(iter(self.header["preprocess"]), self.header["classifier"])
            shape = tuple(map(operator.index, first_estimator["learned"]["input_shape_"]))
            if len(shape) > 3 or min(shape) < 1 or math.prod(shape) > 2**26:
                raise ValueError(f"input_shape_ is {shape}; expected 1 to 3 positive sizes and at most 2**26 values")
            self.input_shape = shape

    def load_model(self) -> Model:
        """Import and restore the estimators, and verify the model's signature."""
        header = self.header
        with self._translate_errors():
            config = ExperimentConfig(**header["recipe"])
            steps = [
                serialization.deserialise_estimator(get_step_type(step["name"]), step, self.arrays)
                for step in header["preprocess"]
            ]
            classifier_name = header["classifier"]["name"]
            classifier_type = get_classifier_type(classifier_name)
            classifier = serialization.deserialise_estimator(classifier_type, header["classifier"], self.arrays)
            model = Model(config, self.metadata, steps, classifier)
            if header["calibration"] is not None:
                model.calibration = build_from_options(Calibration, header["calibration"])
            model.validation = header["validation"]
            model.training_data_hash = header.get("training_data_hash")
            model.includes_test_data = bool(header.get("includes_test_data"))
            if header["format_version"] >= 3:
                model.operating_point = _parse_operating_point(header["operating_point"], self.metadata.classes)
                if (document := header["novelty_detector"]) is not None:
                    model.novelty_detector = serialization.deserialise_fields(NoveltyDetector, document, self.arrays)

            try:
                probe_scores = model.score_probe_image()
            except InputError as error:  # the stored arrays are inconsistent: report the file as corrupt
                raise ValueError(str(error)) from None
            if header.get("witness") and signature.is_signature_mismatch(header["witness"], config, probe_scores):
                raise OptionError("classifier", f"the '{classifier_name}' that trained it gave other scores")
        return model

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            with archive.translate_read_errors(self.path, _FILE_DESCRIPTION):
                yield
        except OptionError as error:
            hint = _CODE_MISMATCH_HINT if error.path == "classifier" else ""
            raise InputError(f"{self.path} cannot be used with this patternbench: {error}{hint}") from None


def _parse_metadata(header: dict[str, Any]) -> DatasetMetadata:
    if header["format_version"] == 1:
        header = header | {"intensity_range": None}
    fields = {key: header[key] for key in DatasetMetadata.__dataclass_fields__}
    dataset_metadata = build_from_options(DatasetMetadata, fields)
    bounds = dataset_metadata.intensity_range
    if bounds is not None and not (len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf):
        raise ValueError(f"intensity_range is {bounds}; expected finite [black, white] with black < white")
    return dataset_metadata


def _parse_operating_point(document: object, classes: list[str]) -> OperatingPoint | None:
    if document is None:
        return None
    try:
        point = build_from_options(OperatingPoint, document)
        require_choice(point.negative_class, classes, "class", "negative_class")
    except OptionError as error:  # not an option that the user can change: report the file as corrupt
        raise ValueError(f"operating_point: {error}") from None
    return point


def _get_library_version(name: str) -> str | None:
    return next((distribution.version for distribution in metadata.distributions(name=name)), None)
