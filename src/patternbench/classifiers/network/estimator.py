"""The network as an estimator: its options, the training loop, and prediction."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from patternbench.classifiers.network.augment import Augmentation
from patternbench.classifiers.network.kernels.batches import gather_batch
from patternbench.classifiers.network.layers import LAYERS, Whiten
from patternbench.classifiers.network.loss import compute_cross_entropy
from patternbench.classifiers.network.optimisers import Optimiser, WeightAverage, compute_one_cycle_factor
from patternbench.classifiers.network.sequential import Fusion, Sequential, create_chain
from patternbench.core.estimator import WeightedClassifier
from patternbench.core.exceptions import InputError, OptionError, prefix_option_path
from patternbench.core.options import (
    ClassWeight,
    Count,
    HalfOpenUnitFloat,
    Metric,
    NonNegativeFloat,
    PositiveFloat,
    Seed,
    build_from_options,
)
from patternbench.core.weights import compute_class_weights
from patternbench.kernels.simd import allocate
from patternbench.training import folds, scoring
from patternbench.utils import progress

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

DEFAULT_LAYERS = [{"dense": 128}, "relu"]


@dataclass(eq=False, kw_only=True)
class Network(WeightedClassifier):
    """A dense or convolutional network with a softmax output, trained on cross-entropy in mini-batches.

    See Gonzalez and Woods, chapter 12. Samples are vectors ``(n, features)`` or images
    ``(n, height, width)`` or ``(n, height, width, channels)``.

    Parameters
    ----------
    layers : list, default=None
        The hidden layers; None means ``[{"dense": 128}, "relu"]``. A dense output layer is appended.
        Each item is a name, ``{name: first_setting}`` or ``{name: {setting: value}}``:

        - ``conv``: ``filters``, ``size=3``, ``stride=1``, ``padding="valid"`` (or "same")
        - ``max_pool`` and ``average_pool``: ``size=2``, ``stride`` (by default ``size``)
        - ``global_pool``: ``reduction="mean"`` (or "max") over the whole image; gives a vector
        - ``residual``: ``layers``, whose output is added to the input, or to the output of the layers ``shortcut``
        - ``whiten``: ``size=2``, ``stride=1``; a fixed first convolution that decorrelates the training patches
        - ``dense``: ``units``; flattens its input
        - ``dropout``: ``rate=0.5``
        - ``batch_norm``: ``momentum=0.1``, the weight of each batch in the running statistics
        - ``relu``
    epochs : int, default=10
        The number of passes over the training samples.
    batch_size : int, default=128
        The maximum number of samples per update.
    optimizer : {"adam", "adamw", "sgd", "nesterov", "muon"}, default="adam"
        The update rule. "nesterov" is "sgd" with Nesterov momentum. "muon" orthogonalises the updates of the
        hidden layers' weights, and uses "adamw" for the other parameters.
    learning_rate : float, default=0.003
        The peak learning rate.
    schedule : {"one_cycle", "constant"}, default="one_cycle"
        "one_cycle" rises linearly to ``learning_rate`` over 20% of the steps, then falls linearly to 0.
    momentum : float in [0, 1), default=0.9
        The momentum, which is β₁ for "adam" and "adamw".
    weight_decay : float, default=0.0
        The L2 penalty on weights (not on biases or scales); decoupled weight decay for "adamw" and "muon".
    weight_averaging : float in [0, 1), default=0.0
        The decay per update of an exponential moving average of the parameters, which is validated and returned.
    label_smoothing : float in [0, 1), default=0.0
        The fraction of the target probability that is distributed uniformly over all classes.
    class_weight : "balanced" or dict, default=None
        The loss weight of each class: inversely proportional to its frequency, or given by label.
    init : {"he", "lecun", "identity"} or float, default="he"
        Initial weights are normal with variance 2 / fan-in, 1 / fan-in, or this standard deviation.
        "identity" is "lecun", except that the first filters of each ``conv`` copy its input channels,
        if it has as many filters as channels or more.
    input_scale : "standardise" or float, default="standardise"
        Standardise with one mean and standard deviation for all features, or multiply by this factor.
    augment : dict, default=None
        Random transformations of training images: ``shift`` (maximum, in pixels), ``rotation`` (maximum,
        in degrees), ``scale`` (maximum relative change), ``flip`` (bool, horizontal), ``elastic``
        (standard deviation, in pixels), ``subpixel`` (False shifts by whole pixels), ``brightness`` and
        ``contrast`` (maximum relative changes) and ``cutout`` (the side of an erased square, in pixels).
    test_flip : bool, default=False
        Predict the mean of the scores of an image and of its horizontal mirror image.
    validation : float in [0, 1), default=0.0
        The fraction of the samples that `fit` holds out for validation curves and early stopping. This is
        not the experiment's ``validation`` block in params.yaml, which sets how a model is evaluated.
    patience : int, default=None
        Stop after this many epochs without improvement, and restore the weights of the best epoch.
        Requires ``validation`` > 0.
    metric : {"accuracy", "balanced_accuracy", "macro_f1"}, default="accuracy"
        The validation metric for early stopping. Ties are broken by the validation loss.
    max_images : int, default=None
        Use only the first ``max_images`` samples.
    max_steps : int, default=None
        The maximum total number of updates.
    seed : int, default=0
        Seeds the initial weights, the validation split, shuffling, augmentation and dropout.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    input_shape_ : tuple of int
        The shape of one sample.
    n_features_in_ : int
        The number of values in one sample.
    weights_ : dict of str to ndarray
        Keys are ``"INDEX.NAME"``, where INDEX is the position in ``layers`` and the output layer is last.
        Inside a residual block, INDEX is a path such as ``3.layers.0``.
        ``dense`` has ``weights`` (inputs, units) and ``bias`` (units,). ``conv`` has ``weights``
        (size * size * channels, filters) and ``bias`` (filters,). ``batch_norm`` has ``scale``, ``bias``,
        ``running_mean`` and ``running_variance``, each (channels,).
    history_ : dict of str to list of float
        One value per epoch of ``loss`` and ``accuracy`` and, with validation data, of ``validation_loss``,
        ``validation_accuracy`` and ``validation_METRIC``.
    centre_, scale_ : float
        The first layer receives ``(X - centre_) * scale_``.

    Examples
    --------
    >>> images = np.zeros((40, 8, 8))
    >>> images[:20, 3, :] = 1
    >>> images[20:, :, 3] = 1
    >>> labels = ["horizontal"] * 20 + ["vertical"] * 20
    >>> layers = [{"conv": {"filters": 8, "size": 3}}, "relu", {"max_pool": 2}]
    >>> network = Network(layers=layers, epochs=20, batch_size=8).fit(images, labels)
    >>> network.predict(images[[0, -1]]).tolist()
    ['horizontal', 'vertical']
    >>> network.weights_["0.weights"].shape, network.weights_["3.weights"].shape
    ((9, 8), (72, 2))
    """

    layers: list[Any] | None = None
    epochs: Count = 10
    batch_size: Count = 128
    optimizer: Literal["adam", "adamw", "sgd", "nesterov", "muon"] = "adam"
    learning_rate: PositiveFloat = 0.003
    schedule: Literal["one_cycle", "constant"] = "one_cycle"
    momentum: HalfOpenUnitFloat = 0.9
    weight_decay: NonNegativeFloat = 0.0
    weight_averaging: HalfOpenUnitFloat = 0.0
    label_smoothing: HalfOpenUnitFloat = 0.0
    class_weight: ClassWeight = None
    init: Literal["he", "lecun", "identity"] | PositiveFloat = "he"
    input_scale: Literal["standardise"] | PositiveFloat = "standardise"
    augment: dict[str, Any] | None = None
    test_flip: bool = False
    validation: HalfOpenUnitFloat = 0.0
    patience: Count | None = None
    metric: Metric = "accuracy"
    max_images: Count | None = None
    max_steps: Count | None = None
    seed: Seed = 0

    validates_finite_input = True
    learns_score_scale = False
    is_stochastic = True
    accepts_groups = True
    accepts_validation_data = True
    accepts_epoch_callback = True
    accepts_metric = True
    search_space: ClassVar[dict[str, Any]] = {
        "learning_rate": {"low": 3e-4, "high": 3e-2, "log": True},
        "weight_decay": {"low": 1e-6, "high": 1e-2, "log": True},
        "label_smoothing": {"low": 0.0, "high": 0.2},
        "batch_size": [32, 64, 128],
    }

    def check_options(self) -> None:
        create_chain(self.layers or [])
        with prefix_option_path("augment"):
            build_from_options(Augmentation, self.augment)
        if self.patience and not self.validation:
            raise OptionError(
                "patience",
                "early stopping needs held-out data: expected the option 'validation' > 0 (such as 0.1), "
                f"got {self.validation:g}",
            )

    def fit(  # type: ignore[override]  # the third positional parameter is `groups`
        self,
        X: Any,
        y: Any,
        groups: np.ndarray | None = None,
        validation_data: tuple[np.ndarray, np.ndarray] | None = None,
        epoch_callback: Callable[[dict[str, list[float]]], None] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the network from newly initialised weights.

        Parameters
        ----------
        X : array-like of shape (n, ...)
            The training samples.
        y : array-like of shape (n,)
            The class labels.
        groups : ndarray of shape (n,), optional
            Samples of one group stay on the same side of the ``validation`` split.
        validation_data : tuple of (X, y), optional
            Data for the validation curves if ``validation`` is 0. It does not affect the weights.
        epoch_callback : callable, optional
            Called with ``history_`` after each epoch.
        sample_weight : array-like of shape (n,), optional
            Relative weights of the samples' gradients. Samples of weight 0 are removed; otherwise the weights
            do not apply to ``history_``, early stopping or the statistics of ``input_scale`` and ``batch_norm``.

        Returns
        -------
        self
        """
        X, y = self._validate_training_data(X, y)
        weights = None
        if sample_weight is not None:
            X, y, weights = self._remove_unweighted_samples(X, y, sample_weight)
            weights = weights / weights.mean()
            groups = None if groups is None else groups[np.asarray(sample_weight) > 0]
        indices = np.arange(len(X))[: self.max_images]
        holdout = None
        if self.validation:
            holdout_mask = folds.make_holdout_mask(
                y[indices], None if groups is None else groups[indices], self.validation, self.seed
            )
            if holdout_mask.any():
                holdout = (X[indices[holdout_mask]], y[indices[holdout_mask]])
            indices = indices[~holdout_mask]
        elif validation_data is not None:
            if unknown_labels := np.setdiff1d(validation_data[1], self.classes_).tolist():
                raise InputError(f"validation_data: expected labels in {self.classes_.tolist()}, got {unknown_labels}")
            holdout = (self._validate_input(validation_data[0]), np.searchsorted(self.classes_, validation_data[1]))
        for name in ("augment", "test_flip"):
            if getattr(self, name) and X.ndim == 2:
                raise OptionError(name, f"needs images (n, height, width), got vectors of shape {X.shape}")

        rng = np.random.default_rng(self.seed)
        model = self._build_model("training")
        model.initialise_parameters(self.init, rng)
        self._fit_input_statistics(model, X, indices)
        average = WeightAverage(model.values, self.weight_averaging)
        self._model = self._build_model("prediction", average.values)
        self.weights_ = self._model.named_parameters
        self.history_: dict[str, list[float]] = {}
        best_score = (-np.inf, 0.0)
        best_epoch = 0
        best_values = average.values
        for epoch, epoch_metrics in enumerate(self._run_epochs(model, average, X, y, weights, indices, rng)):
            if holdout:
                epoch_metrics |= self._compute_validation_metrics(*holdout)
            for name, value in epoch_metrics.items():
                self.history_.setdefault(name, []).append(value)
            if epoch_callback:
                epoch_callback(self.history_)
            if holdout and self.patience:
                score = (epoch_metrics[f"validation_{self.metric}"], -epoch_metrics["validation_loss"])
                if score > best_score:
                    best_score = score
                    best_epoch = epoch
                    best_values = average.values.copy()
                elif epoch - best_epoch >= self.patience:
                    break
        average.values[:] = best_values
        return self

    def _run_epochs(
        self,
        model: Sequential,
        average: WeightAverage,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        indices: np.ndarray,
        rng: np.random.Generator,
    ) -> Iterator[dict[str, float]]:
        """Train on ``X[indices]``, yielding the mean loss and the accuracy of each epoch."""
        batch_size = min(self.batch_size, len(indices))
        augmentation = build_from_options(Augmentation, self.augment)
        flip_masks = augmentation.sample_flips(len(X), rng)
        optimiser = Optimiser(model, self.optimizer, self.momentum, self.weight_decay)
        class_weights = compute_class_weights(y, self.class_weight, self.classes_, sample_weight)
        smoothing = float(self.label_smoothing)
        warped = allocate(*model.get_input_buffer(batch_size).shape)
        gradient = allocate(batch_size, len(self.classes_))

        # Batch sizes differ by at most 1: a very small last batch would give noisy batch_norm statistics.
        steps_per_epoch = math.ceil(len(indices) / batch_size)
        step_count = min(self.epochs * steps_per_epoch, self.max_steps or math.inf)
        total_loss = 0.0
        correct_count = sample_count = 0
        for step in progress.track_progress(range(int(step_count)), "training", unit="batch"):
            epoch, batch_index = divmod(step, steps_per_epoch)
            if batch_index == 0:
                batches = np.array_split(rng.permutation(indices), steps_per_epoch)
            batch = batches[batch_index]
            x = self._load_batch(X, batch, model.get_input_buffer(len(batch)))  # (batch, *input_shape)
            dy = gradient[: len(batch)]  # (batch, n_classes)
            if self.augment:
                black_level = -self.centre_ * self.scale_
                augmentation.transform_images(x, flip_masks[epoch % 2, batch], black_level, rng, warped[: len(batch)])
                x = warped[: len(batch)]

            scores = model.forward(x, rng)  # (batch, n_classes)
            loss, batch_correct_count = compute_cross_entropy(scores, y[batch], class_weights, smoothing, dy)
            if sample_weight is not None:
                dy *= sample_weight[batch, np.newaxis]
            model.backward(dy)
            rate_factor = compute_one_cycle_factor(step / step_count) if self.schedule == "one_cycle" else 1.0
            optimiser.step(self.learning_rate * rate_factor)
            average.update_values()

            total_loss += loss
            correct_count += batch_correct_count
            sample_count += len(batch)
            is_epoch_end = batch_index + 1 == steps_per_epoch or step + 1 == step_count
            if not math.isfinite(loss) or (is_epoch_end and not np.isfinite(model.values).all()):
                raise OptionError(
                    "learning_rate",
                    f"the loss stopped being finite in epoch {epoch + 1}. Lower it (got "
                    f"{self.learning_rate:g}; 0.001 to 0.01 is typical for Adam), or use 'input_scale: standardise'",
                )
            if is_epoch_end:
                yield {"loss": total_loss / sample_count, "accuracy": correct_count / sample_count}
                total_loss = 0.0
                correct_count = sample_count = 0

    def _compute_validation_metrics(self, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        outputs = self._scores(X)
        class_weights = np.ones(len(self.classes_))
        loss, correct_count = compute_cross_entropy(
            outputs, y, class_weights, float(self.label_smoothing), np.empty_like(outputs)
        )
        return {
            "validation_loss": loss / len(y),
            "validation_accuracy": correct_count / len(y),
            f"validation_{self.metric}": scoring.score_predictions(self.metric, y, outputs.argmax(axis=1)),
        }

    def _fit_input_statistics(self, model: Sequential, X: np.ndarray, indices: np.ndarray) -> None:
        """Set ``centre_``, ``scale_`` and any whitening layer from about a million values of ``X[indices]``."""
        sample = X[indices[:: max(1, len(indices) * self.n_features_in_ // 10**6)]]
        self.centre_ = 0.0
        self.scale_ = 1.0
        if isinstance(self.input_scale, str):
            with np.errstate(invalid="ignore"):  # `_load_batch` reports values that are not finite
                self.centre_ = float(sample.mean())
                self.scale_ = 1 / (float(sample.std()) or 1.0)
        else:
            self.scale_ = float(self.input_scale)
        if isinstance(first_layer := model.chain.layers[0], Whiten):
            images = allocate(len(sample), *model.input_shape)
            first_layer.fit_patches(self._load_batch(sample, np.arange(len(sample)), images))

    def _load_batch(self, X: np.ndarray, indices: np.ndarray, batch: np.ndarray) -> np.ndarray:
        if not gather_batch(X, indices, self.centre_, self.scale_, batch):
            raise InputError("X contains NaN, infinity or a value too large for float32")
        return batch

    def _build_model(self, fusion: Fusion, values: np.ndarray | None = None) -> Sequential:
        layers = DEFAULT_LAYERS if self.layers is None else self.layers
        return Sequential(layers, tuple(self.input_shape_), len(self.classes_), fusion, values)

    def _build_trained_model(self, fusion: Fusion) -> Sequential:
        model = self._build_model(fusion)
        for name, values in model.named_parameters.items():
            values[:] = self.weights_[name]
        return model

    def _scores(self, X: np.ndarray) -> np.ndarray:
        if not hasattr(self, "_model"):  # after loading or unpickling
            self._model = self._build_trained_model("prediction")
        model = self._model
        outputs = np.empty((len(X), len(self.classes_)), np.float32)
        batch_size = max(1, min(512, 2**20 // model.max_activation_size))
        with model.lock:
            model.prepare_parameters()
            for start in range(0, len(X), batch_size):
                indices = np.arange(start, min(start + batch_size, len(X)))
                x = self._load_batch(X, indices, model.get_input_buffer(len(indices)))
                outputs[indices] = model.forward(x)
                if self.test_flip:
                    x[:] = x[:, :, ::-1]
                    outputs[indices] = (outputs[indices] + model.forward(x)) / 2
        return outputs

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        from patternbench.classifiers.network.export import add_network

        return add_network(graph, X, self)

    def compute_activations(self, sample: np.ndarray, trained: bool = True) -> list[tuple[str, np.ndarray]]:
        """Compute the output of every layer for one sample.

        Parameters
        ----------
        sample : ndarray of shape ``input_shape_``
            The input, before scaling.
        trained : bool, default=True
            Use the fitted weights; if False, the initial weights.

        Returns
        -------
        list of (str, ndarray)
            The name and the output of each layer. The last output is the class scores.
        """
        model = self._build_trained_model(fusion=None)
        if not trained:
            model.initialise_parameters(self.init, np.random.default_rng(self.seed))
        x = model.get_input_buffer(1)
        layer_names = {cls: name for name, cls in LAYERS.items()}
        outputs = []
        gather_batch(self._validate_input(sample[np.newaxis]), np.arange(1), self.centre_, self.scale_, x)
        model.prepare_parameters()
        for layer in model.chain.layers:
            x = layer.forward(x, None)
            outputs.append((layer_names[type(layer)], x[0].copy()))
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}
