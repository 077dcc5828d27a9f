"""The nearest class mean."""

from patternbench.classifiers.min_distance.estimator import MinDistance

__all__ = ["MinDistance"]
