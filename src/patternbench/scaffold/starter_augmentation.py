"""Validation of flips and rotations as augmentation.

A briefly trained network scores lower under any strong augmentation, even one that helps it when fully trained.
So the transformations are validated with Gaussian Bayes on gradient histograms, which has a closed-form fit.
"""

import math
from dataclasses import replace

import numpy as np

from patternbench.core.estimator import select_best_class
from patternbench.datasets.split import Split
from patternbench.evaluation.intervals import compute_jackknife_variance, score_leave_one_out
from patternbench.model.config import ExperimentConfig
from patternbench.scaffold.starter_probes import Block, apply_steps, make_probe_masks
from patternbench.training import trainer
from patternbench.training.scoring import score_predictions


def choose_augmentation(data: Split, feature_step: Block, bayes_block: Block) -> tuple[bool, bool]:
    """Return whether to augment ``data`` with horizontal flips, and whether with rotations by any angle.

    A transformation is used if transformed validation images score as well as the originals, so that orientation
    does not identify the class, or if transformed training copies raise the score. ``bayes_block`` is validated on
    the output of ``feature_step``.
    """
    masks = make_probe_masks(data)
    if not masks:
        is_photo = max(data.images.shape[1:3]) > 32  # smaller images are probably characters
        return is_photo, is_photo
    config = ExperimentConfig("", **bayes_block)
    images = _crop_to_square(data.images)
    original = apply_steps([feature_step], replace(data, images=images))
    validation_indices = np.concatenate([np.flatnonzero(mask) for mask in masks])
    validation = original[validation_indices]

    def predict_folds(train_variants: list[Split], query_variants: list[Split]) -> np.ndarray:
        """Return out-of-fold predictions ``(len(query_variants), n_validation_samples)``."""
        predictions = []
        for mask in masks:
            features = np.concatenate([variant.images[~mask] for variant in train_variants])
            labels = np.tile(data.labels[~mask], len(train_variants))
            model = trainer.fit_model(config, Split(features, labels, data.metadata))
            predictions.append(
                [select_best_class(model.predict_scores(query.images[mask])) for query in query_variants]
            )
        return np.concatenate(predictions, axis=1)

    # Multiples of 90 degrees need no interpolation, which would change the features by itself.
    rotated_images = np.array([np.rot90(image, 1 + index % 3) for index, image in enumerate(images)])
    variants = [
        apply_steps([feature_step], replace(data, images=transformed))
        for transformed in (np.ascontiguousarray(images[:, :, ::-1]), rotated_images)
    ]
    reference, *variant_predictions = predict_folds([original], [original, *variants])

    def is_useful(variant: Split, predictions: np.ndarray, gain_z_score: float) -> bool:
        if not _is_higher(validation, reference, predictions, z_score=2):
            return True
        [augmented] = predict_folds([original, variant], [original])
        return _is_higher(validation, augmented, reference, gain_z_score)

    # Rotation slows a network's training, so its gain must be significant. For flips, any gain suffices.
    use_flip, use_rotation = map(is_useful, variants, variant_predictions, (0, 2), strict=True)
    return use_flip, use_rotation


def _crop_to_square(images: np.ndarray) -> np.ndarray:
    height, width = images.shape[1:3]
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    return images[:, top : top + side, left : left + side]


def _is_higher(data: Split, first: np.ndarray, second: np.ndarray, z_score: float) -> bool:
    """Return whether the predictions ``first`` outscore ``second`` by over ``z_score`` paired standard errors."""
    metric = data.metadata.metric
    _, groups = np.unique(np.arange(len(first)) if data.groups is None else data.groups, return_inverse=True)
    if groups.max() == 0:
        return False
    first_scores, second_scores = (
        score_leave_one_out(metric, data.labels, predicted, groups, len(data.metadata.classes))
        for predicted in (first, second)
    )
    difference = score_predictions(metric, data.labels, first) - score_predictions(metric, data.labels, second)
    return difference > z_score * math.sqrt(compute_jackknife_variance(first_scores - second_scores))
