"""Base classes that implement the scikit-learn estimator protocol for dataclasses.

Importing scikit-learn takes a second, which would delay every stage and every ``predict`` command.
These classes therefore do not inherit from it, and import it only to convert or reject input that
is not already a finite array of a supported dtype, and to check the column names of a DataFrame.
"""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from patternbench.core import options, probabilities
from patternbench.core.arrays import map_in_chunks, subsample_evenly
from patternbench.core.exceptions import InputError, OptionError, require_choice
from patternbench.core.weights import validate_sample_weight
from patternbench.utils.cache import FeatureCache

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

UNKNOWN = -1
"""The class index of a sample that matches no class."""

_SUPPORTED_DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))


@dataclasses.dataclass(eq=False)
class Estimator:
    """Base class of classifiers and preprocessing steps.

    Dataclass fields are options. Attributes that end in ``_`` are learned by ``fit``, and are the only
    other state that a model file stores.

    Attributes
    ----------
    input_shape_ : tuple of int
        Shape of one training sample.
    n_features_in_ : int
        Number of elements in one training sample.
    feature_names_in_ : ndarray of shape (features,)
        Column names. Only after training on a DataFrame whose column names are strings.
    """

    needs_images: ClassVar[bool] = False
    """Whether feature vectors are rejected."""
    validates_finite_input: ClassVar[bool] = False
    """Whether the subclass detects NaN and infinity itself, so that input validation skips that pass."""
    search_space: ClassVar[dict[str, Any]] = {}
    """The default search space of ``patternbench tune``, by option name; see docs/tuning.md."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options by name. ``deep`` is ignored: estimators are not nested."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Set options by name and return ``self``. The values are validated by ``fit``."""
        for name, value in params.items():
            require_choice(name, self.get_params(), "option")
            setattr(self, name, value)
        return self

    def get_search_space(self) -> dict[str, Any]:
        """Return ``search_space``. Override this if the space depends on the options."""
        return self.search_space

    def get_learned_attributes(self) -> dict[str, Any]:
        """Return the learned attributes by name."""
        return {name: value for name, value in vars(self).items() if is_learned_attribute(name)}

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        """Add the fitted estimator to an ONNX graph. A subclass that overrides this can be exported.

        Parameters
        ----------
        graph : Graph
            The graph under construction.
        X : Tensor
            Samples ``(n, *input_shape_)``, always as float32.
        dtype : dtype
            The dtype that those samples have in the model. A step that keeps uint8 must round its output.

        Returns
        -------
        Tensor
            The float32 result of ``transform`` or of ``predict_scores``.
        """
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        tags = Tags(estimator_type=None, target_tags=TargetTags(required=False))
        tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = not self.needs_images
        return tags

    def _validate_training_input(self, X: Any) -> np.ndarray:
        options.validate_options(self)
        self._check_column_names(X, reset=True)
        X = self._require_images(self._convert_input(X))
        self.input_shape_ = X[0].shape
        self.n_features_in_ = X[0].size
        return X

    def _check_column_names(self, X: Any, reset: bool) -> None:
        """Record the column names of ``X`` if ``reset``, otherwise compare them with the recorded ones."""
        if hasattr(X, "columns") or hasattr(self, "feature_names_in_"):
            from sklearn.utils.validation import validate_data

            try:
                validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
            except (TypeError, ValueError) as error:
                raise InputError(str(error)) from None

    def _require_images(self, X: np.ndarray) -> np.ndarray:
        if self.needs_images and X[0].ndim < 2:
            raise InputError(
                f"{type(self).__name__} needs images: expected X of shape (n, height, width), got {X.shape}"
            )
        return X

    def _require_fitted(self) -> None:
        if not hasattr(self, "input_shape_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _validate_input(self, X: Any) -> np.ndarray:
        self._require_fitted()
        self._check_column_names(X, reset=False)
        X = self._convert_input(X)
        expected_shape = tuple(self.input_shape_)
        if X.shape[1:] == expected_shape:
            return X
        if X[0].size == self.n_features_in_ and (X.ndim != len(expected_shape) + 1):
            return X.reshape(len(X), *expected_shape)
        raise InputError(
            f"X has {X[0].size} features, but {type(self).__name__} is expecting {self.n_features_in_} "
            f"features as input: got shape {X.shape[1:]}, trained on {expected_shape}"
        )

    def _convert_input(self, X: Any) -> np.ndarray:
        is_supported = type(X) is np.ndarray and X.dtype in _SUPPORTED_DTYPES and X.ndim >= 2 and X.size > 0
        if not (is_supported and (X.dtype.kind == "u" or self.validates_finite_input or _is_all_finite(X))):
            from sklearn.utils import check_array

            X = check_array(X, dtype=[np.float64, np.float32, np.uint8], allow_nd=True, input_name="X")
        if X.ndim > 4 or X.size == 0:
            raise InputError(f"expected X of shape (n, features) or (n, height, width[, channels]), got {X.shape}")
        return np.ascontiguousarray(X)


@dataclasses.dataclass(eq=False)
class Classifier(Estimator):
    """Base class of classifiers. A subclass implements `_fit` and `_scores`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        Sorted class labels. A class index is an index into this array.
    score_scale_ : float
        The divisor of the scores in `predict_proba`. Only with ``learns_score_scale``.

    Examples
    --------
    >>> class NearestMedian(Classifier):
    ...     def _fit(self, X, y):
    ...         self.medians_ = np.array([np.median(X[y == label], axis=0) for label in np.unique(y)])
    ...
    ...     def _scores(self, X):
    ...         return -np.abs(X[:, np.newaxis] - self.medians_).sum(axis=2)
    >>> NearestMedian().fit(np.array([[0.0], [9.0]]), np.array(["low", "high"])).predict(np.array([[2.0]])).tolist()
    ['low']
    """

    keyed_by_class: ClassVar[tuple[str, ...]] = ("class_weight",)
    """Options that map labels to values. The pipeline converts their keys from class names to indices."""

    accepts_groups: ClassVar[bool] = False
    """Whether ``fit`` takes ``groups``, the group number of each sample."""
    accepts_validation_data: ClassVar[bool] = False
    """Whether ``fit`` takes ``validation_data``, a pair of held-out samples and labels."""
    accepts_epoch_callback: ClassVar[bool] = False
    """Whether ``fit`` takes ``epoch_callback``, which it calls with ``history_`` after each epoch."""
    accepts_metric: ClassVar[bool] = False
    """Whether the pipeline sets the option ``metric`` to the data set's metric."""
    learns_score_scale: ClassVar[bool] = True
    """Whether ``fit`` scores a few training samples to set ``score_scale_``. Not needed for log probabilities."""

    @property
    def is_stochastic(self) -> bool:
        """Whether training draws random numbers. Unless a class declares it, true with a seed option."""
        return not {"seed", "random_state"}.isdisjoint(self.get_params())

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        """Set the learned attributes from validated samples ``X`` and their class indices ``y``."""
        raise NotImplementedError

    def _scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scores ``(n, classes)`` of validated samples ``X``; see `predict_scores`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Train the classifier and return it.

        Parameters
        ----------
        X : array-like of shape (n, features) or (n, height, width[, channels])
            Training samples.
        y : array-like of shape (n,)
            Class labels: integers or strings.
        """
        X, y = self._validate_training_data(X, y)
        self._fit(X, y)
        self._fit_score_scale(X)
        return self

    def predict_scores(self, X: Any) -> np.ndarray:
        """Score each sample against each class.

        Parameters
        ----------
        X : array-like of shape (n, features) or (n, height, width[, channels])
            Samples.

        Returns
        -------
        ndarray of shape (n, classes)
            Higher is better. A row of ``-inf`` means that no class matches.
        """
        return self._scores(self._validate_input(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : array-like of shape (n, features) or (n, height, width[, channels])
            Samples.

        Returns
        -------
        ndarray of shape (n,)
            Class labels; ``"unknown"`` (-1 for numeric labels) where no class matches.
        """
        class_indices = select_best_class(self.predict_scores(X))
        if class_indices.min() == UNKNOWN:
            return np.append(self.classes_, [self._get_unknown_label()])[class_indices]
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate class probabilities as the softmax of the scaled scores. They are not calibrated.

        Parameters
        ----------
        X : array-like of shape (n, features) or (n, height, width[, channels])
            Samples.

        Returns
        -------
        ndarray of shape (n, classes)
            Each row sums to 1, and is largest for the predicted class. It is uniform if no class matches.
        """
        return probabilities.compute_probabilities(self.predict_scores(X), self._get_score_scale())

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute each class's margin: its score minus the best score of the other classes.

        Parameters
        ----------
        X : array-like of shape (n, features) or (n, height, width[, channels])
            Samples.

        Returns
        -------
        ndarray of shape (n, classes), or (n,) for two classes
            Finite margins; 0 if no class matches. For two classes, the margin of ``classes_[1]``.
        """
        margins = probabilities.compute_margins(self.predict_scores(X), self._get_score_scale())
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on ``X`` and ``y``, weighted by ``sample_weight``. Unknown counts as an error."""
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        tags.target_tags.required = True
        return tags

    def _fit_score_scale(self, X: np.ndarray) -> None:
        if self.learns_score_scale:
            scores = self._scores(subsample_evenly(X, probabilities.MAX_SCALE_SAMPLES))
            self.score_scale_ = probabilities.estimate_score_scale(scores)

    def _get_score_scale(self) -> float:
        """Return the score difference that counts as one unit of log odds."""
        return getattr(self, "score_scale_", 1.0)

    def _get_unknown_label(self) -> str | int:
        """Return a label that has the type of ``classes_`` but is not in it."""
        if self.classes_.dtype.kind in "biuf":
            return min(UNKNOWN, int(self.classes_.min()) - 1)
        label = "unknown"
        while label in self.classes_:
            label += "?"
        return label

    def _validate_training_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        X = self._validate_training_input(X)
        if not (type(y) is np.ndarray and y.shape == (len(X),) and y.dtype.kind in "iuU"):
            from sklearn.utils import check_X_y
            from sklearn.utils.multiclass import check_classification_targets

            _, y = check_X_y(np.zeros((len(X), 1)), y, estimator=self)
            check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        self._require_weighted_classes()
        return X, class_indices

    def _require_weighted_classes(self) -> None:
        """Raise `OptionError` if a key of the option ``class_weight`` is not in ``classes_``."""
        class_weight = getattr(self, "class_weight", None)
        if "class_weight" in self.keyed_by_class and isinstance(class_weight, dict):
            labels = self.classes_.tolist()
            if unknown_labels := [label for label in class_weight if label not in labels]:
                raise OptionError("class_weight", f"unknown class {unknown_labels[0]!r}; expected one of {labels}")


@dataclasses.dataclass(eq=False)
class WeightedClassifier(Classifier):
    """Base class of classifiers whose ``fit`` takes ``sample_weight``, which it passes on to `_fit`."""

    def _fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        """Set the learned attributes from samples ``X``, class indices ``y`` and positive ``sample_weight``."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the classifier and return it.

        Parameters
        ----------
        X : array-like of shape (n, features) or (n, height, width[, channels])
            Training samples.
        y : array-like of shape (n,)
            Class labels: integers or strings.
        sample_weight : array-like of shape (n,), optional
            Non-negative weights. Samples of weight 0 are removed, as is a class that has no others.
        """
        if sample_weight is None:
            return super().fit(X, y)
        X, y = self._validate_training_data(X, y)
        X, y, weights = self._remove_unweighted_samples(X, y, sample_weight)
        self._fit(X, y, weights)
        self._fit_score_scale(X)
        return self

    def _remove_unweighted_samples(
        self, X: np.ndarray, y: np.ndarray, sample_weight: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the samples, class indices and weights where the weight is positive, and update ``classes_``."""
        weights = validate_sample_weight(sample_weight, len(X))
        if weights.all():
            return X, y, weights
        is_kept = weights > 0
        self.classes_, y = np.unique(self.classes_[y[is_kept]], return_inverse=True)
        return X[is_kept], y, weights[is_kept]


def _is_all_finite(X: np.ndarray) -> bool:
    """Test with one BLAS pass, several times faster than ``isfinite``. Overflow gives a false negative."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.vdot(X, X)))


def select_best_class(scores: np.ndarray) -> np.ndarray:
    """Select the class with the highest score.

    Parameters
    ----------
    scores : ndarray of shape (n, classes)
        Class scores.

    Returns
    -------
    ndarray of shape (n,)
        Class indices; `UNKNOWN` where all scores are ``-inf``.

    Examples
    --------
    >>> select_best_class(np.array([[0.1, 0.7], [-np.inf, -np.inf]]))
    array([ 1, -1])
    """
    class_indices = scores.argmax(axis=1)
    class_indices[scores[np.arange(len(scores)), class_indices] == -np.inf] = UNKNOWN
    return class_indices


def softmax(scores: np.ndarray) -> np.ndarray:
    """Convert scores to probabilities.

    Parameters
    ----------
    scores : ndarray of shape (n, classes)
        Unnormalised log probabilities.

    Returns
    -------
    ndarray of shape (n, classes)
        Probabilities in float64. Each row sums to 1.

    Examples
    --------
    >>> softmax(np.log([[1.0, 3.0]]))
    array([[0.25, 0.75]])
    """
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    return exponentials / exponentials.sum(axis=1, keepdims=True)


@dataclasses.dataclass(eq=False)
class ImageMatcher(Classifier):
    """Base class of classifiers that process one image at a time, so ``X`` may be a list of mixed sizes."""

    needs_images = True
    feature_cache = FeatureCache(max_bytes=0)  # disabled; `train_model` sets one cache for all folds

    def _convert_input(self, X: Any) -> np.ndarray:
        is_image_list = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
        if not is_image_list or len(X) == 0:
            return super()._convert_input(X)
        images = np.empty(len(X), object)
        for index, image in enumerate(X):
            images[index] = super()._convert_input(np.asarray(image)[np.newaxis])[0]
        return images

    def _validate_input(self, X: Any) -> np.ndarray:
        self._require_fitted()
        return self._require_images(self._convert_input(X))


@dataclasses.dataclass(eq=False)
class Transformer(Estimator):
    """Base class of preprocessing steps. A subclass implements `_transform`, and `_fit` if it learns.

    Examples
    --------
    >>> class Invert(Transformer):
    ...     def _transform(self, X):
    ...         return 255 - X
    >>> Invert().fit_transform(np.array([[0, 200]], np.uint8))
    array([[255,  55]], dtype=uint8)
    """

    is_stateless: ClassVar[bool] = False
    """Whether ``fit`` ignores the samples' values. Such leading steps run once, not once per validation fold."""
    keeps_feature_names: ClassVar[bool] = False
    """Whether each output feature corresponds to the input feature with the same index."""

    def list_input_files(self) -> list[Path]:
        """Return the files that the options name. The pipeline trains again when one of them changes."""
        return []

    def _fit(self, X: np.ndarray) -> None:
        """Set the learned attributes from validated samples ``X``."""

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """Transform a chunk ``X`` of validated samples, each independently of the others."""
        raise NotImplementedError

    def _transform_all(self, X: np.ndarray) -> np.ndarray:
        """Transform all validated samples ``X``. A step that needs no chunks overrides this, not `_transform`."""
        return map_in_chunks(self._transform, X)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the samples ``X`` and return ``self``. ``y`` is ignored."""
        self._fit(self._validate_training_input(X))
        return self

    def transform(self, X: Any) -> Any:
        """Transform the samples ``X``, which must have the shape of the training samples; see `set_output`."""
        output = self._transform_all(self._validate_input(X))
        if output.ndim > 2 or getattr(self, "_sklearn_output_config", {}).get("transform") != "pandas":
            return output
        import pandas as pd

        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(output, index, self._name_features(output.shape[1]), copy=False)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from the samples ``X`` and transform them. ``y`` is ignored."""
        return self.fit(X).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Select the type in which `transform` returns vectors, and return ``self``. Images are always arrays.

        Parameters
        ----------
        transform : {"default", "pandas"}, optional
            An array or a DataFrame. None changes nothing.
        """
        if transform is not None:
            require_choice(transform, ["default", "pandas"], "output type", "transform")
            self._sklearn_output_config = {"transform": transform}  # `sklearn.clone` copies this attribute
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return one name for each element of a transformed sample, such as ``"pca0"``.

        Parameters
        ----------
        input_features : array-like of str, optional
            The input names, which must match the training data. The default is ``feature_names_in_``.
        """
        self._require_fitted()
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise InputError(f"input_features is not equal to feature_names_in_: got {input_features}")
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}, got {len(input_features)}"
                )
        output = self._transform_all(np.zeros((1, *self.input_shape_), np.uint8))
        return self._name_features(output.size, input_features)

    def _name_features(self, feature_count: int, input_features: Any = None) -> np.ndarray:
        if input_features is None:
            input_features = getattr(self, "feature_names_in_", None)
        if self.keeps_feature_names and input_features is not None:
            return np.array(input_features, object)
        prefix = "x" if self.keeps_feature_names else type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(feature_count)], object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags


def is_learned_attribute(attribute: str) -> bool:
    """Return whether the name ``attribute`` is public and ends in an underscore."""
    return attribute.endswith("_") and not attribute.startswith("_")
