"""Matching the outlines of shapes."""

from patternbench.classifiers.structural.estimator import Structural

__all__ = ["Structural"]
