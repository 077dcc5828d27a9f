"""The API for classifier authors: estimator base classes, options, array helpers and exceptions."""
