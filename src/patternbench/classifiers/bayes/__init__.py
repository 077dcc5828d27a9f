"""The Bayes classifier for Gaussian classes."""

from patternbench.classifiers.bayes.estimator import Bayes

__all__ = ["Bayes"]
