"""The inputs of an experiment's figures."""

from functools import cached_property
from typing import Any

import numpy as np

from patternbench.core import arrays
from patternbench.core.exceptions import OptionError, require_choice
from patternbench.datasets.split import Split
from patternbench.figures.labels import get_figure_labels
from patternbench.model.model import Model

MAX_CLASSES_SHOWN = 30
"""The maximum index of classes in one figure."""


class FigureContext:
    """The argument of a ``figures`` hook: a trained model, its data and its test predictions.

    Parameters
    ----------
    model : Model
        The trained model.
    train, test : Split
        The splits of the model's data set.
    mistakes : dict
        The predicted class index of each misclassified test image, by image index, as in ``evaluation.json``.

    Attributes
    ----------
    classifier : Classifier
        The model's classifier.
    class_labels : list of str
        The display label of each class, followed by the label for unknown.
    predicted : ndarray of shape (n_test,)
        The predicted class indices, with -1 for unknown.
    """

    def __init__(self, model: Model, train: Split, test: Split, mistakes: dict[int, int]) -> None:
        self.model = model
        self.train = train
        self.test = test
        self.classifier: Any = model.classifier
        self.class_labels = get_figure_labels(model.metadata.classes)
        self.predicted = test.labels.copy()
        self.predicted[list(mistakes)] = list(mistakes.values())

    def convert_for_display(self, image: np.ndarray) -> np.ndarray:
        """Convert a raw or preprocessed ``image`` to uint8, with 255 for white."""
        return arrays.convert_to_uint8(image, (0, self.model.metadata.white) if image.dtype == np.uint8 else None)

    def select_test_indices(self, max_classes: int) -> np.ndarray:
        """Return the index of the first test image of each of up to ``max_classes`` evenly spaced classes."""
        return arrays.subsample_evenly(np.unique(self.test.labels, return_index=True)[1], max_classes)

    @cached_property
    def confusion(self) -> np.ndarray:
        """The confusion matrix, of shape ``(classes, classes + 1)``. The last column counts unknown predictions."""
        counts = np.zeros((len(self.class_labels) - 1, len(self.class_labels)), int)
        np.add.at(counts, (self.test.labels, self.predicted), 1)
        return counts

    def get_contrasted_classes(self) -> list[int]:
        """Return the indices of the two classes in ``figures.classes``, or else of the two most confused."""
        classes = self.model.metadata.classes
        if class_names := self.model.config.get_figure_options().classes:
            for name in class_names:
                require_choice(str(name), classes, "class", "figures.classes")
            if str(class_names[0]) == str(class_names[1]):
                raise OptionError("figures.classes", f"expected two different classes, got {class_names[0]!r} twice")
            return [classes.index(str(name)) for name in class_names]
        pair_counts = np.triu(self.confusion[:, :-1] + self.confusion[:, :-1].T + 1, 1)
        return [int(index) for index in np.unravel_index(pair_counts.argmax(), pair_counts.shape)]
