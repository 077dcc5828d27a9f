"""Matching local features."""

from patternbench.classifiers.sift.estimator import Sift

__all__ = ["Sift"]
