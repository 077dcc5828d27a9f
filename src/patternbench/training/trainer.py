"""Training an experiment: cross-validation, confidence calibration and the final fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from patternbench.core.estimator import Classifier, ImageMatcher, Transformer
from patternbench.core.exceptions import InputError, OptionError, prefix_option_path, require_choice
from patternbench.datasets.split import Split
from patternbench.model import serialization
from patternbench.model.calibration import Calibration
from patternbench.model.config import ExperimentConfig, OperatingPointConfig, ValidationConfig
from patternbench.model.model import Model
from patternbench.model.novelty import NoveltyDetector
from patternbench.model.operating_point import OperatingPoint
from patternbench.training import folds
from patternbench.training.cross_validation import Fold, cross_validate, split_folds
from patternbench.utils import progress
from patternbench.utils.cache import FeatureCache

MAX_CROSS_VALIDATION_SAMPLES = 5000
_ROUND_TRIP_SAMPLE_COUNT = 4


def make_validation_masks(validation: ValidationConfig, data: Split) -> list[np.ndarray]:
    """Return one mask over ``data`` for each fold. Equal ``validation`` settings give equal masks."""
    n_folds = validation.folds
    if n_folds is None:
        n_folds = 5 if len(data.labels) <= MAX_CROSS_VALIDATION_SAMPLES else 1
    if n_folds == 0:
        return []
    if n_folds == 1:
        mask = folds.make_holdout_mask(data.labels, data.groups, validation.share, validation.seed)
        return [mask] if mask.any() else []
    return folds.make_fold_masks(data.labels, data.groups, n_folds, validation.seed)


def fit_steps(steps: list[Transformer], X: np.ndarray, first_step_index: int = 0) -> np.ndarray:
    """Fit ``steps`` in sequence on ``X``, and return the last output. Errors count from ``first_step_index``."""
    for index, step in enumerate(steps, first_step_index):
        with prefix_option_path(f"preprocess[{index}]"):
            X = _call_with_option_path(step.fit_transform, X)
    return X


def count_stateless_steps(config: ExperimentConfig) -> int:
    """Return the number of steps of ``config`` before the first that learns from the data."""
    return len(list(takewhile(lambda step: step.is_stateless, config.create_steps())))


def apply_stateless_steps(config: ExperimentConfig, data: Split) -> tuple[list[Transformer], ExperimentConfig, Split]:
    """Apply the leading steps that learn nothing to all of ``data``, so that its folds share their output.

    Parameters
    ----------
    config : ExperimentConfig
        The experiment.
    data : Split
        The training split.

    Returns
    -------
    steps : list of Transformer
        The fitted stateless steps.
    remaining_config : ExperimentConfig
        ``config`` without them.
    features : Split
        ``data`` with their output as its samples.

    Examples
    --------
    >>> from patternbench.datasets import public
    >>> digits = public.parse_settings({"source": "digits"}).create_dataset()
    >>> config = ExperimentConfig("digits", "bayes", [{"resize": 4}, "standardise"])
    >>> steps, remaining_config, features = apply_stateless_steps(config, digits.train)
    >>> steps, remaining_config.preprocess, features.images.shape[1:]
    ([Resize(size=4)], ['standardise'], (4, 4))
    """
    steps = config.create_steps()[: count_stateless_steps(config)]
    remaining_config = replace(config, preprocess=(config.preprocess or [])[len(steps) :])
    return steps, remaining_config, replace(data, images=fit_steps(steps, data.images))


def fit_model(
    config: ExperimentConfig,
    data: Split,
    validation_data: Split | None = None,
    epoch_callback: Callable[..., None] | None = None,
    feature_cache: FeatureCache | None = None,
    first_step_index: int = 0,
) -> Model:
    """Fit the preprocessing steps and the classifier once, without cross-validation or calibration.

    Parameters
    ----------
    config : ExperimentConfig
        The steps, the classifier and its options.
    data : Split
        The training samples.
    validation_data : Split, optional
        Samples for the learning curves of a classifier that has ``accepts_validation_data``.
    epoch_callback : callable, optional
        Called with the history after each epoch, by a classifier that has ``accepts_epoch_callback``.
    feature_cache : FeatureCache, optional
        Per-image features that an `ImageMatcher` shares between fits.
    first_step_index : int, default=0
        The index of the first step in error messages: the number that `apply_stateless_steps` removed.

    Returns
    -------
    Model
    """
    model = Model(config, data.metadata, config.create_steps(), config.create_classifier())
    X = fit_steps(model.steps, data.images, first_step_index)
    if model.classifier.accepts_metric:
        model.classifier.set_params(metric=data.metadata.metric)
    if feature_cache and isinstance(model.classifier, ImageMatcher):
        model.classifier.feature_cache = feature_cache
    _encode_class_names(model.classifier, data)

    fit_arguments: dict[str, Any] = {}
    if model.classifier.accepts_groups:
        fit_arguments["groups"] = data.groups
    if model.classifier.accepts_epoch_callback:
        fit_arguments["epoch_callback"] = epoch_callback
    if model.classifier.accepts_validation_data and validation_data is not None:
        validation_data = validation_data[np.isin(validation_data.labels, data.labels)]
        fit_arguments["validation_data"] = (model.extract_features(validation_data.images), validation_data.labels)
    with prefix_option_path("options"):
        _call_with_option_path(model.classifier.fit, X, data.labels, **fit_arguments)
    return model


def train_model(config: ExperimentConfig, data: Split) -> Model:
    """Cross-validate an experiment, calibrate it, and fit its final model, operating point and novelty detector.

    Parameters
    ----------
    config : ExperimentConfig
        The experiment. Its ``validation`` settings define the folds.
    data : Split
        The training split.

    Returns
    -------
    Model
        Its ``calibration`` and ``validation`` are None if there are no folds.

    Examples
    --------
    >>> from patternbench.datasets import public
    >>> digits = public.parse_settings({"source": "digits"}).create_dataset()
    >>> model = train_model(ExperimentConfig("digits", "min_distance"), digits.train)
    >>> model.validation["folds"]
    5
    >>> model.predict_scores(digits.test.images[:3]).shape
    (3, 10)
    """
    validation = config.get_validation_config()
    masks = make_validation_masks(validation, data)
    target = config.get_operating_point_config()
    if target:
        _require_held_out_classes(target, data, masks)
    needs_detector = _needs_novelty_detector(config, data)
    feature_cache = FeatureCache() if masks else FeatureCache(max_bytes=0)
    stateless_steps, remaining_config, features = apply_stateless_steps(config, data)
    fit_remaining = partial(
        fit_model, remaining_config, feature_cache=feature_cache, first_step_index=len(stateless_steps)
    )

    def fit_fold(fold: Fold) -> Model:
        validation_data = None if validation.refit else fold.validation
        return fit_remaining(fold.train, validation_data)

    result = None
    if masks:
        tracked_masks = progress.track_progress(masks, "validating", unit="fold")
        result = cross_validate(fit_fold, split_folds(features, tracked_masks))
    model = fit_remaining(features) if result is None or validation.refit else result.last_model
    feature_cache.clear()

    round_trip_samples = model.extract_features(features.images[:_ROUND_TRIP_SAMPLE_COUNT])
    serialization.require_round_trip(model.classifier, round_trip_samples)
    model = replace(model, config=config, steps=[*stateless_steps, *model.steps])
    model.training_data_hash = data.compute_content_hash()
    if result is not None:
        model.calibration = Calibration.fit(result.class_scores, result.labels)
        model.validation = {"score": round(result.score, 6), "folds": len(masks), "samples": len(result.labels)}
        if target:
            model.operating_point = OperatingPoint.fit(
                model.compute_confidences(result.class_scores),
                result.labels,
                None if data.groups is None else np.concatenate([data.groups[mask] for mask in masks]),
                data.metadata.classes,
                str(target.negative_class),
                target.max_miss_rate,
            )
    if needs_detector:
        embeddings = _get_embeddings(model, data, features, len(stateless_steps))
        model.novelty_detector = NoveltyDetector.fit(
            data.images, embeddings, data.groups, lambda images: model.apply_steps(images)[1], data.labels
        )
    return model


def _require_held_out_classes(target: OperatingPointConfig, data: Split, masks: list[np.ndarray]) -> None:
    """Raise `OptionError` unless ``masks`` hold out samples of the negative class and of another class."""
    negative_class = str(target.negative_class)
    require_choice(negative_class, data.metadata.classes, "class", "operating_point.negative_class")
    is_negative = data.labels == data.metadata.classes.index(negative_class)
    negative_count = sum(np.count_nonzero(mask & is_negative) for mask in masks)
    defect_count = sum(np.count_nonzero(mask & ~is_negative) for mask in masks)
    if not (negative_count and defect_count):
        raise OptionError(
            "operating_point",
            f"validation holds out {negative_count} samples of {negative_class!r} and {defect_count} of other classes; "
            "expected at least 1 of each. A class needs 2 or more groups of training images to be held out",
        )


def _needs_novelty_detector(config: ExperimentConfig, data: Split) -> bool:
    has_images = data.images.ndim > 2
    if config.reject_unknown is None:
        return has_images and data.identities is not None
    if config.reject_unknown and not has_images:
        raise OptionError("reject_unknown", "got true; expected false, since the samples are vectors, not images")
    return config.reject_unknown


def _get_embeddings(model: Model, data: Split, features: Split, stateless_count: int) -> np.ndarray | None:
    """Return the output of the ``embed`` step for ``data``. It is ``features`` if that is the last stateless step."""
    embedding_index = model.config.find_step("embed")
    if embedding_index is None:
        return None
    if embedding_index == stateless_count - 1:
        return features.images
    return model.apply_steps(data.images)[1]


def _encode_class_names(classifier: Classifier, data: Split) -> None:
    """Replace class names with indices in the options that are keyed by class. Omit classes that ``data`` lacks."""
    classes = data.metadata.classes
    for option in classifier.keyed_by_class:
        if isinstance(values := getattr(classifier, option, None), dict):
            for name in values:
                require_choice(str(name), classes, "class", f"options.{option}")
            by_index = {classes.index(str(name)): value for name, value in values.items()}
            setattr(classifier, option, {index: value for index, value in by_index.items() if index in data.labels})


def _call_with_option_path(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call ``function``, converting `InputError` to `OptionError` so that it gets a path in ``params.yaml``."""
    try:
        return function(*args, **kwargs)
    except InputError as error:
        raise (error if isinstance(error, OptionError) else OptionError("", str(error))) from None
