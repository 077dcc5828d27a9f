"""The optimised loops behind the layers. ``tests/helpers/reference_layers.py`` has NumPy equivalents.

Activations are float32 with channels last. docs/performance.md explains how the kernels work.
"""
