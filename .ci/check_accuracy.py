"""Check the committed metrics against the project's targets, and a fresh run against the committed metrics."""

import json
import math
import sys
from pathlib import Path

EXACT_ERRORS = {
    "digits_min_distance": 60,
    "digits_correlation_textbook": 66,
    "digits_bayes_textbook": 24,
    "mnist_min_distance": 1797,
}
MIN_ACCURACY = {
    "digits_correlation": 0.88,
    "digits_bayes": 0.985,
    "digits_cnn": 0.98,
    "circles_mlp": 0.975,
    "shapes_structural": 0.995,
    "shapes_sift": 0.9,
    "shapes_cnn": 0.98,
    "objects_sift": 0.97,
    "mnist_min_distance_gradient": 0.93,
    "mnist_perceptron": 0.9,
    "mnist_bayes": 0.963,
    "mnist_bayes_gradient": 0.99,
    "mnist_mlp": 0.98,
    "mnist_cnn_small": 0.988,
    "mnist_cnn_fast": 0.99,
    "mnist_cnn": 0.995,
}


def compute_tolerance(name, scores):
    """Allow three standard errors in the error count: rounding on another CPU has the effect of another seed."""
    return 0 if name in EXACT_ERRORS else 3 * math.sqrt((scores["errors"] + 1) * scores["accuracy"])


committed, fresh = (json.loads(Path(path).read_bytes()) for path in sys.argv[1:])
failures = []
for name, expected in EXACT_ERRORS.items():
    if committed[name]["errors"] != expected:
        failures.append(f"{name}: expected {expected} committed errors, got {committed[name]['errors']}")
for name, minimum in MIN_ACCURACY.items():
    if committed[name]["accuracy"] < minimum:
        failures.append(f"{name}: expected an accuracy of at least {minimum}, got {committed[name]['accuracy']}")
for name, scores in committed.items():
    print(f"{name:30} committed {scores['accuracy']:7.2%}, fresh {fresh[name]['accuracy']:7.2%}")
    tolerance = compute_tolerance(name, scores)
    if abs(fresh[name]["errors"] - scores["errors"]) > tolerance:
        failures.append(f"{name}: expected {scores['errors']} ± {tolerance:.0f} errors, got {fresh[name]['errors']}")
sys.exit("\n".join(failures) or None)
