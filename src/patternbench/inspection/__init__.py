"""Inspection of a model or a data set, image by image: mistakes, doubtful labels, and their pages."""
