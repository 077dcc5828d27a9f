"""Matching by SIFT features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from patternbench.classifiers.sift.features import Features, build_foreshortening_map, extract_features
from patternbench.classifiers.sift.matching import apply_ratio_test
from patternbench.classifiers.sift.nearest import DescriptorIndex
from patternbench.core import arrays
from patternbench.core.estimator import ImageMatcher
from patternbench.core.exceptions import InputError
from patternbench.core.options import Count, NonNegativeFloat, NonNegativeInt, UnitFloat
from patternbench.utils import parallel

# Squared distances between descriptors.
_MAX_DISTANCE = 400.0**2  # larger distances mean unrelated keypoints, and are clipped
_MATCH_DISTANCE = 150.0**2  # smaller distances are reliable matches without the ratio test
_NOISE_DISTANCE = 100.0**2  # damps the votes of margins at the noise level

_MAX_VERIFIED_CLASSES = 5
_MAX_STORED_KEYPOINTS = 2**21
MAX_PROTOTYPES_FOR_SIDE_VIEWS = 8
"""Maximum number of prototypes in a class for which side views are added."""
SIDE_VIEW_ANGLES = (0, 45, 90, 135)
"""Directions of foreshortening of the side views, in degrees."""


@dataclass(eq=False, kw_only=True)
class Sift(ImageMatcher):
    """Classify an image by matching its SIFT descriptors with those of prototype images.

    With margin voting, each keypoint of the image votes for its nearest class with the weight

        (d₂² − d₁²) / (d₂² + 100²) · diameter ^ size_weight,

    where d₁ and d₂ are its descriptor's distances to the two nearest classes. With ratio voting, a
    prototype descriptor matches if its two nearest neighbours in the image satisfy d₁ < ratio · d₂,
    and the prototype with the most matches is selected. Both searches are exhaustive. An image
    without votes is unknown. See Gonzalez and Woods, *Digital Image Processing*, chapter 12.

    Parameters
    ----------
    prototypes : int, default=60
        Maximum number of training images stored per class.
    voting : {"margin", "ratio"}, default="margin"
        The voting rule. The textbook's is ``"ratio"``.
    size_weight : float, default=0.5
        Exponent of the keypoint diameter in a margin vote.
    reject : bool, default=True
        With margin voting and no ``verify``: whether to predict unknown if the best class has less than twice
        the votes of the second, and reliably matches less than 2% of the keypoints.
    ratio : float, default=0.7
        Threshold of the ratio test.
    verify : int, optional
        If set, score the five best classes by the inliers of a homography, and require this many.
    contrast_threshold : float, default=0.02
        Minimum contrast of a keypoint. OpenCV's default is 0.04.
    octave_layers : int, default=5
        Number of scales per octave. OpenCV's default is 3.
    max_keypoints : int, default=1500
        Number of strongest keypoints kept per image; 0 keeps all.
    root_sift : bool, default=True
        Whether to use the square roots of the L1-normalised descriptors.
    colour : float, default=1.0
        Weight of the four colour components appended to each descriptor; 0 ignores colour.
    side_views : bool, default=True
        Whether to add four foreshortened views of each prototype, in classes with at most 8 prototypes.

    Attributes
    ----------
    descriptors_ : ndarray of shape (n_keypoints, 132)
        Descriptors of all prototypes, as uint8.
    points_ : ndarray of shape (n_keypoints, 3)
        The x, y and diameter of each keypoint, in pixels.
    owners_ : ndarray of shape (n_keypoints,)
        Prototype index of each keypoint.
    labels_ : ndarray of shape (n_prototypes,)
        Class index of each prototype.
    rows_ : ndarray of shape (n_prototypes,)
        Index of each prototype in the training data.

    Examples
    --------
    >>> noise = np.random.default_rng(0).integers(256, size=(2, 16, 16), dtype=np.uint8)
    >>> textures = [cv2.resize(image, (64, 64)) for image in noise]
    >>> classifier = Sift(voting="ratio").fit(textures, np.array(["first", "second"]))
    >>> classifier.predict([np.rot90(textures[1]), np.zeros((40, 40), np.uint8)]).tolist()
    ['second', 'unknown']
    """

    prototypes: Count = 60
    voting: Literal["margin", "ratio"] = "margin"
    size_weight: Annotated[float, Field(ge=0, le=4)] = 0.5
    reject: bool = True
    ratio: UnitFloat = 0.7
    verify: Annotated[int, Field(ge=4)] | None = None
    contrast_threshold: NonNegativeFloat = 0.02
    octave_layers: Annotated[int, Field(ge=1, le=10)] = 5
    max_keypoints: NonNegativeInt = 1500
    root_sift: bool = True
    colour: NonNegativeFloat = 1.0
    side_views: bool = True

    learns_score_scale = False  # the square root of a vote count has a noise of about 1
    search_space: ClassVar[dict[str, Any]] = {
        "contrast_threshold": {"low": 0.002, "high": 0.08, "log": True},
        "octave_layers": {"low": 3, "high": 6},
        "colour": {"low": 0.0, "high": 3.0},
        "size_weight": {"low": 0.0, "high": 1.5},
    }

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.rows_ = np.concatenate(
            [arrays.subsample_evenly(indices, self.prototypes) for indices in arrays.by_class(y)]
        )
        self.labels_ = y[self.rows_]
        is_small_class = np.bincount(self.labels_) <= MAX_PROTOTYPES_FOR_SIDE_VIEWS

        def detect_views(index: int) -> list[Features]:
            angles = SIDE_VIEW_ANGLES if self.side_views and is_small_class[y[index]] else ()
            return [self.detect_features(X[index]), *(self._detect_side_view(X[index], angle) for angle in angles)]

        prototype_views = list(parallel.map_in_threads(detect_views, self.rows_, "describing"))
        self.points_ = np.concatenate([view.points for views in prototype_views for view in views])
        self.descriptors_ = np.concatenate([view.descriptors for views in prototype_views for view in views])
        keypoint_counts = [sum(len(view.points) for view in views) for views in prototype_views]
        self.owners_ = np.repeat(np.arange(len(self.rows_)), keypoint_counts)
        if len(self.owners_) > _MAX_STORED_KEYPOINTS:
            raise InputError(
                f"Sift expects at most {_MAX_STORED_KEYPOINTS:,} keypoints, got {len(self.owners_):,}: "
                "reduce 'prototypes' or 'max_keypoints'"
            )

    def _scores(self, X: np.ndarray) -> np.ndarray:
        count_votes: Callable[[Features], np.ndarray] = self._count_ratio_votes
        if self.voting == "margin":
            index = DescriptorIndex(self.descriptors_, self.labels_[self.owners_], len(self.classes_))
            count_votes = partial(self._count_margin_votes, index=index)

        def score_image(image: np.ndarray) -> np.ndarray:
            query = self.detect_features(image)
            votes = count_votes(query) if len(query.points) and len(self.owners_) else np.zeros(len(self.classes_))
            if self.verify:
                votes = self._count_verified_matches(query, votes)
            return np.where(votes > 0, np.sqrt(votes), -np.inf)

        with threadpool_limits(1, "blas"):  # the loop over images is already parallel
            return np.array(list(parallel.map_in_threads(score_image, X, "matching")))

    def detect_features(self, image: np.ndarray) -> Features:
        """Return the keypoints and descriptors of one ``image``."""
        extract = partial(
            extract_features,
            contrast_threshold=self.contrast_threshold,
            octave_layers=self.octave_layers,
            max_keypoints=self.max_keypoints,
            root_sift=self.root_sift,
            colour_weight=self.colour,
        )
        return self.feature_cache.get_or_compute(extract, arrays.convert_to_uint8(image))

    def _detect_side_view(self, image: np.ndarray, angle: float) -> Features:
        """Return the features of ``image`` foreshortened along ``angle``, in the coordinates of ``image``."""
        affine_map = build_foreshortening_map(image.shape, angle, 0.6)
        warped = cv2.warpAffine(image, affine_map, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        features = self.detect_features(warped)
        inverse_map = cv2.invertAffineTransform(affine_map)
        points = features.points.copy()
        points[:, :2] = points[:, :2] @ inverse_map[:, :2].T + inverse_map[:, 2]
        return Features(points, features.descriptors)

    def _count_margin_votes(self, query: Features, index: DescriptorIndex) -> np.ndarray:
        """Return the weighted votes ``(classes,)`` of the keypoints in ``query``; all 0 if it is rejected."""
        # The extra column provides a second distance if there is only one class.
        distances = np.full((len(query.points), len(self.classes_) + 1), _MAX_DISTANCE)
        distances[:, :-1] = index.compute_class_distances(query.descriptors).clip(max=_MAX_DISTANCE)
        first, second = np.partition(distances, 1, axis=1)[:, :2].T  # d₁² and d₂², each (keypoints,)
        nearest_class = distances[:, :-1].argmin(axis=1)
        weights = (second - first) / (second + _NOISE_DISTANCE) * query.points[:, 2] ** self.size_weight
        votes = np.bincount(nearest_class, weights, len(self.classes_))

        is_reliable = (first < _MATCH_DISTANCE) | (first < self.ratio**2 * second)
        reliable_count = (is_reliable & (nearest_class == votes.argmax())).sum()
        is_ambiguous = (votes > votes.max() / 2).sum() > 1
        if self.reject and not self.verify and is_ambiguous and reliable_count < len(query.points) // 50:
            return np.zeros_like(votes)
        return votes

    def _count_ratio_votes(self, query: Features) -> np.ndarray:
        """Return, for each class, the highest number of matches between a prototype and ``query``."""
        matched_indices, _ = apply_ratio_test(self.descriptors_, query.descriptors, self.ratio)
        match_counts = np.bincount(self.owners_[matched_indices], minlength=len(self.labels_))  # (prototypes,)
        votes = np.zeros(len(self.classes_))
        np.maximum.at(votes, self.labels_, match_counts)
        return votes

    def _count_verified_matches(self, query: Features, votes: np.ndarray) -> np.ndarray:
        """Return the inlier counts ``(classes,)`` of the classes with most ``votes``; 0 if below ``verify``."""
        candidate_count = min(_MAX_VERIFIED_CLASSES, (votes > 0).sum())
        inlier_counts = np.zeros_like(votes)
        for label in np.argsort(-votes, kind="stable")[:candidate_count]:
            prototype_indices = np.flatnonzero(self.labels_ == label).tolist()
            inlier_counts[label] = max(len(self.find_matches(query, index)[0]) for index in prototype_indices)
        inlier_counts[inlier_counts < self.verify] = 0
        return inlier_counts

    def find_matches(self, query: Features, prototype_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the matched positions ``(matches, 2)`` in a prototype and in ``query``.

        With ``verify``, only the inliers of a RANSAC homography are returned.
        """
        keypoints = slice(*np.searchsorted(self.owners_, [prototype_index, prototype_index + 1]))
        source_indices, target_indices = apply_ratio_test(self.descriptors_[keypoints], query.descriptors, self.ratio)
        # Keep one match per query pixel. Otherwise a degenerate homography could have many inliers.
        _, unique = np.unique(query.points[target_indices, :2].round(), axis=0, return_index=True)
        source = self.points_[keypoints][source_indices[unique], :2]
        target = query.points[target_indices[unique], :2]
        if not self.verify:
            return source, target
        is_inlier = np.zeros(len(source), bool)
        if len(source) >= 4:
            homography, mask = cv2.findHomography(source, target, cv2.RANSAC, 4.0)  # seeded inside OpenCV
            if homography is not None:
                is_inlier = mask.ravel() > 0
        return source[is_inlier], target[is_inlier]
