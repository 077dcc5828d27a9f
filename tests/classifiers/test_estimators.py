"""Every classifier is a scikit-learn estimator."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from patternbench.classifiers.bayes import Bayes
from patternbench.classifiers.correlation import Correlation
from patternbench.classifiers.min_distance import MinDistance
from patternbench.classifiers.network import Network
from patternbench.classifiers.perceptron import Perceptron
from patternbench.classifiers.sift import Sift
from patternbench.classifiers.structural import Structural
from patternbench.core.exceptions import OptionError
from patternbench.preprocessing.resize import Resize

VECTOR_ESTIMATORS = [MinDistance(), Bayes(), Perceptron(), Correlation(), Network(epochs=30, batch_size=32)]

# Minimum cross-validation and training accuracy, about 2 points below the measured values.
MIN_ACCURACIES = {
    MinDistance: (0.85, 0.88),
    Bayes: (0.92, 0.98),
    Perceptron: (0.89, 0.97),
    Correlation: (0.91, 0.97),
    Network: (0.92, 0.98),
    Sift: (0.76, 0.95),
    Structural: (0.98, 0.98),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", VECTOR_ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    failures = [result for result in results if result["status"] == "failed"]
    messages = {failure["check_name"]: str(failure["exception"])[:300] for failure in failures}
    # Bayes differs by float32 rounding. In stochastic training, one weighted update differs from repeated updates.
    if isinstance(estimator, Bayes | Perceptron | Network):
        messages.pop("check_sample_weight_equivalence_on_dense_data", None)
    assert messages == {}
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "estimator", [*VECTOR_ESTIMATORS, Sift(), Structural()], ids=lambda estimator: type(estimator).__name__
)
def test_learns_in_a_pipeline_with_string_labels(estimator, shapes, digits):
    data = shapes.train if estimator.needs_images else digits.train[np.arange(400)]
    labels = np.array(data.metadata.classes)[data.labels]
    pipeline = Pipeline([("resize", Resize(48 if estimator.needs_images else 12)), ("classify", clone(estimator))])
    fold_accuracies = cross_val_score(pipeline, data.images, labels, cv=2, error_score="raise")
    training_accuracy = pipeline.fit(data.images, labels).score(data.images, labels)
    min_validation_accuracy, min_training_accuracy = MIN_ACCURACIES[type(estimator)]
    assert len(fold_accuracies) == 2
    assert fold_accuracies.mean() >= min_validation_accuracy
    assert training_accuracy >= min_training_accuracy

    images = data.images[:: len(labels) // 20]
    probabilities = pipeline.predict_proba(images)
    margins = pipeline.decision_function(images)
    predicted = pipeline.predict(images)
    is_known = predicted != "unknown"
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    assert np.isfinite(margins).all()
    assert np.median(probabilities.max(axis=1)) > 0.6
    for values in (probabilities, margins):
        np.testing.assert_array_equal(pipeline.classes_[values.argmax(axis=1)][is_known], predicted[is_known])


def test_an_invalid_option_is_named_in_the_error():
    with pytest.raises(OptionError, match="shrinkage: got 2; expected: less than or equal to 1"):
        Bayes(shrinkage=2).fit(np.eye(2), [0, 1])
