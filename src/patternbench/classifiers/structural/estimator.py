"""Matching the outlines of shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from patternbench.classifiers.structural import contours, histograms, polygon, ridge, shape_numbers, strings
from patternbench.classifiers.structural.outline import extract_shape
from patternbench.core import arrays
from patternbench.core.estimator import ImageMatcher
from patternbench.core.exceptions import InputError, OptionError
from patternbench.core.options import Count, FiniteFloat
from patternbench.core.probabilities import estimate_score_scale
from patternbench.utils import parallel

# The nearest-prototype methods. Each module defines `describe_outline` and `build_distance_function`.
METHODS = {"contour": contours, "polygon": polygon, "shape_numbers": shape_numbers, "strings": strings}
_MAX_SCALE_PROTOTYPES = 16
_REGRESSION_SCORE_SCALE = 0.06  # the targets are 0 and 1, so the scale does not depend on the data
_PolygonDescriptor = Annotated[list[FiniteFloat], Field(min_length=3, max_length=3)]


@dataclass(eq=False, kw_only=True)
class Structural(ImageMatcher):
    """Classify an image's largest shape by its outline.

    An image without a shape, or with only a point or a one-pixel line, is unknown. See Gonzalez and Woods,
    *Digital Image Processing*, chapter 12.

    Parameters
    ----------
    method : {"histograms", "contour", "polygon", "shape_numbers", "strings"}, default="histograms"
        ``"histograms"`` applies ridge regression to histograms of point pairs. The others find the nearest
        prototype by elastic contour matching, polygon features, chain codes or strings of turning angles. Each is
        a module of this package.
    prototypes : int, default=100
        Maximum number of training images used per class.
    mirror : bool, default=True
        Whether a shape matches its mirror image.
    threshold : int, optional
        Grey level above which a pixel is foreground. By default, Otsu's method selects the level, and the
        foreground may be light or dark.
    upright_box : bool, default=False
        For ``"polygon"``: whether the bounding box is axis-aligned instead of having minimum area.
    typed_prototypes : dict, optional
        For ``"polygon"``: ``[vertices, edges, extent]`` for each label, used instead of the training images.

    Attributes
    ----------
    weights_, intercepts_ : ndarray of shape (n_features, n_classes) and (n_classes,)
        For ``"histograms"``: the linear map from a descriptor to the scores.
    prototypes_ : ndarray of shape (n_prototypes, ...)
        For the other methods: descriptors, each of shape (96, 32), (3,), (15, 2) or (48,), in the order above.
    labels_ : ndarray of shape (n_prototypes,)
        Class index of each prototype.

    Examples
    --------
    >>> square = np.pad(np.ones((30, 30)), 8)
    >>> triangle = np.pad(np.tri(30), 8)
    >>> classifier = Structural(method="strings").fit([square, triangle], np.array(["square", "triangle"]))
    >>> classifier.predict([np.rot90(np.pad(np.tri(50), 5))]).tolist()
    ['triangle']
    """

    method: Literal["histograms", "contour", "polygon", "shape_numbers", "strings"] = "histograms"
    prototypes: Count = 100
    mirror: bool = True
    threshold: Annotated[int, Field(ge=0, le=254)] | None = None
    upright_box: bool = False
    typed_prototypes: dict[str | int, _PolygonDescriptor] | None = None

    keyed_by_class = ("typed_prototypes",)
    learns_score_scale = False
    search_space: ClassVar[dict[str, Any]] = {
        "method": ["histograms", "contour", "polygon", "strings"],
        "mirror": [True, False],
        "prototypes": {"low": 10, "high": 300, "log": True},
    }

    def check_options(self) -> None:
        for name in ("upright_box", "typed_prototypes"):
            if getattr(self, name) and self.method != "polygon":
                raise OptionError(name, f"applies only to method 'polygon', got method {self.method!r}")

    def _describe_image(self, image: np.ndarray) -> np.ndarray | None:
        """Return the descriptor of the largest shape in ``image``, or None if it has no shape."""
        shape = extract_shape(image, self.threshold)
        if shape is None:
            return None
        if self.method == "histograms":
            return histograms.describe_shape(shape, self.mirror)
        if self.method == "polygon":
            return polygon.describe_outline(shape.outline, self.upright_box)
        return METHODS[self.method].describe_outline(shape.outline)

    def _get_descriptor(self, image: np.ndarray) -> np.ndarray | None:
        return self.feature_cache.get_or_compute(self._describe_image, image)

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        if self.typed_prototypes:
            by_label = {str(label): descriptor for label, descriptor in self.typed_prototypes.items()}
            class_names = [str(label) for label in self.classes_]
            provided = [by_label[label] for label in class_names if label in by_label]
            if len(provided) < len(class_names):
                raise OptionError(
                    "typed_prototypes", f"expected all {len(class_names)} classes, got {len(provided)} of them"
                )
            self.prototypes_ = np.array(provided, float)
            self.labels_ = np.arange(len(class_names))
            return
        selected = np.concatenate([arrays.subsample_evenly(indices, self.prototypes) for indices in arrays.by_class(y)])
        descriptors = list(parallel.map_in_threads(lambda index: self._get_descriptor(X[index]), selected, "tracing"))
        labels = y[selected][[descriptor is not None for descriptor in descriptors]]
        if not len(labels):
            raise InputError(
                f"Structural expects a shape that contrasts with the background, found none in {len(selected)} "
                f"training images with threshold={self.threshold}"
            )
        prototypes = np.array([descriptor for descriptor in descriptors if descriptor is not None])
        if self.method == "histograms":
            self.weights_, self.intercepts_ = ridge.fit_weights(prototypes, labels, len(self.classes_))
        else:
            self.prototypes_ = prototypes
            self.labels_ = labels

    def _apply_weights(self, descriptor: np.ndarray | None) -> np.ndarray:
        if descriptor is None:
            return np.full(len(self.classes_), -np.inf)
        return (descriptor @ self.weights_ + self.intercepts_).astype(float)

    def _build_score_function(self) -> Callable[[np.ndarray | None], np.ndarray]:
        """Return a function from a descriptor to its scores: regression outputs, or negated distances to prototypes."""
        if self.method == "histograms":
            return self._apply_weights
        compute_distances = METHODS[self.method].build_distance_function(self.prototypes_, self.mirror)

        def score_descriptor(descriptor: np.ndarray | None) -> np.ndarray:
            class_distances = np.full(len(self.classes_), np.inf)
            if descriptor is not None:
                np.minimum.at(class_distances, self.labels_, compute_distances(descriptor))
            return -class_distances

        return score_descriptor

    def _get_score_scale(self) -> float:
        if self.method == "histograms":
            return _REGRESSION_SCORE_SCALE
        prototypes = arrays.subsample_evenly(self.prototypes_, _MAX_SCALE_PROTOTYPES)
        return estimate_score_scale(np.array(list(map(self._build_score_function(), prototypes))))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        score_descriptor = self._build_score_function()

        def score_image(image: np.ndarray) -> np.ndarray:
            return score_descriptor(self._get_descriptor(image))

        with threadpool_limits(1, "blas"):  # the loop over images is already parallel
            return np.array(list(parallel.map_in_threads(score_image, X, "matching")))
