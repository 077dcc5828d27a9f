"""A linear classifier that learns from its mistakes."""

from patternbench.classifiers.perceptron.estimator import Perceptron

__all__ = ["Perceptron"]
