"""Dense and convolutional networks, trained by back-propagation."""

from patternbench.classifiers.network.estimator import Network

__all__ = ["Network"]
