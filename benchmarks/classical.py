"""Fit and predict time of each classical method, compared with scikit-learn or OpenCV."""

import warnings
from functools import partial

import cv2
import numpy as np
from sklearn import discriminant_analysis, linear_model, neighbors

from patternbench.classifiers.bayes import Bayes
from patternbench.classifiers.correlation import Correlation
from patternbench.classifiers.min_distance import MinDistance
from patternbench.classifiers.perceptron import Perceptron
from patternbench.classifiers.sift import Sift
from patternbench.core.arrays import flat
from patternbench.datasets import synthetic
from patternbench.preprocessing.gradient_histograms import GradientHistograms
from timing import load_public_dataset, print_table, select_cases, time_functions


def compare_with_baselines(name, function, baselines, check_correct, rounds=3):
    """Return a table row for ``function`` and the fastest of ``baselines``.

    ``check_correct`` maps the output of a function to a mask of its correct predictions.
    """
    functions = [function, *baselines]
    outputs = {}

    def record_output(index):
        outputs[index] = functions[index]()

    times = time_functions({index: partial(record_output, index) for index in range(len(functions))}, rounds)
    fastest = min(range(1, len(times)), key=times.get)
    accuracies = [f"{np.mean(check_correct(outputs[index])):.2%}" for index in (0, fastest)]
    return [name, f"{times[0]:.3f} s", f"{times[fastest]:.3f} s", f"{times[fastest] / times[0]:.1f}x", *accuracies]


def build_fit_predict(estimator, data, prepare=np.asarray):
    train = prepare(data.train.images)
    test = prepare(data.test.images)
    return lambda: estimator.fit(train, data.train.labels).predict(test)


# The name of each case is its command-line argument; see `select_cases`.
def vectors():
    """scikit-learn is timed on both float32 and float64 input, excluding the conversion."""
    pairs = [
        (MinDistance(), neighbors.NearestCentroid()),
        (Bayes(), discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.2)),
        (Perceptron(), linear_model.Perceptron(max_iter=10, n_jobs=-1)),
    ]
    for source in ("mnist", "fashion-mnist"):
        data = load_public_dataset(source)
        for estimator, baseline in pairs:
            baselines = [
                build_fit_predict(baseline, data, lambda x, dtype=dtype: flat(x) / dtype(255))
                for dtype in (np.float32, float)
            ]
            yield compare_with_baselines(
                f"{type(baseline).__name__}, {source}",
                build_fit_predict(estimator, data),
                baselines,
                data.test.labels.__eq__,
            )


def pooled():
    """Gaussian classes with correlated features, in the shapes of pretrained embeddings.

    The solver "svd" has no shrinkage, and "eigen" takes about as long as "lsqr".
    """
    rng = np.random.default_rng(0)
    for sample_count, feature_count, class_count in [(3000, 1152, 100), (500, 3000, 25)]:
        labels = np.arange(2 * sample_count) % class_count
        X = rng.normal(size=(len(labels), 50)) @ rng.normal(0, 0.2, (50, feature_count))
        X += rng.normal(size=X.shape) + rng.normal(0, 0.15, (class_count, feature_count))[labels]
        train, test = np.split(X.astype(np.float32), 2)
        train_labels, test_labels = np.split(labels, 2)

        def fit_predict(estimator, train=train, train_labels=train_labels, test=test):
            return estimator.fit(train, train_labels).predict(test)

        baseline = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.4)
        yield compare_with_baselines(
            f"LinearDiscriminantAnalysis, {sample_count:,} x {feature_count:,}, {class_count} classes",
            partial(fit_predict, Bayes(pooling=1, shrinkage=0.4)),
            [partial(fit_predict, baseline)],
            test_labels.__eq__,
            rounds=1,
        )


def gradients():
    """Only the features are timed. Accuracy is that of minimum distance on them."""
    mnist = load_public_dataset("mnist")
    hog = cv2.HOGDescriptor((28, 28), (14, 14), (7, 7), (7, 7), 9, 1, -1, 0, 0.2, 0, 64, 1)
    images = mnist.train.images
    labels = mnist.train.labels

    def check_correct(features):
        return MinDistance().fit(features[:50000], labels[:50000]).predict(features[50000:]) == labels[50000:]

    def run_baseline():
        return np.array([hog.compute(image) for image in images])

    for estimator in (GradientHistograms(grid=5, blur=0.35), GradientHistograms()):
        title = f"HOGDescriptor loop; 324 features against our {estimator.grid**2 * estimator.directions}"
        yield compare_with_baselines(title, partial(estimator.fit_transform, images), [run_baseline], check_correct)


def correlation():
    """Both use the same prototypes and shifts. Only the time of `Correlation` includes clustering."""
    mnist = load_public_dataset("mnist")
    train = mnist.train[np.arange(5000)]
    test = mnist.test[np.arange(500)]
    estimator = Correlation()
    templates = estimator.fit(train.images, train.labels).prototypes_[..., 0]

    def run_baseline():
        padded = np.pad(test.images, [(0, 0), (2, 2), (2, 2)]).astype(np.float32)
        scores = [[cv2.matchTemplate(f, w, cv2.TM_CCOEFF_NORMED).max() for w in templates] for f in padded]
        return estimator.labels_[np.argmax(scores, axis=1)]

    def fit_predict():
        return estimator.fit(train.images, train.labels).predict(test.images)

    yield compare_with_baselines("matchTemplate loop, mnist", fit_predict, [run_baseline], test.labels.__eq__)


def sift():
    data = synthetic.parse_settings(
        {"source": "objects", "size": 128, "train_per_class": 5, "test_per_class": 5}
    ).create_dataset()

    def run_baseline():
        detector = cv2.SIFT_create()
        matcher = cv2.FlannBasedMatcher({"algorithm": 1, "trees": 5}, {"checks": 50})
        prototypes, queries = (
            [detector.detectAndCompute(image, None)[1] for image in split.images] for split in (data.train, data.test)
        )
        votes = [
            [
                sum(a.distance < 0.7 * b.distance for a, b in matcher.knnMatch(prototype, query, k=2))
                for prototype in prototypes
            ]
            for query in queries
        ]
        return data.train.labels[np.argmax(votes, axis=1)]

    yield compare_with_baselines(
        "FLANN loop, objects", build_fit_predict(Sift(), data), [run_baseline], data.test.labels.__eq__, rounds=2
    )


def main(case_names=()):
    with warnings.catch_warnings(action="ignore"):
        rows = [
            row for case in select_cases([vectors, pooled, gradients, correlation, sift], case_names) for row in case()
        ]
    print_table("Fit plus predict", ["Against", "Ours", "Peer", "Ratio", "Our accuracy", "Peer's"], rows)
