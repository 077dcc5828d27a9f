"""Plotting. The hook ``figures(context)`` in ``methods/NAME.py`` yields extra figures for classifier NAME."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # a project may add modules to figures/methods
