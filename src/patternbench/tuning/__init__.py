"""Hyperparameter search inside the training split. Needs the ``tune`` extra."""
