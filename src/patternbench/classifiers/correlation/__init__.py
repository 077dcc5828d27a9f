"""Template matching by the correlation coefficient."""

from patternbench.classifiers.correlation.estimator import Correlation

__all__ = ["Correlation"]
