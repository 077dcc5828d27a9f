"""Image pattern classification as a DVC pipeline."""

from os import PathLike
from pkgutil import extend_path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patternbench.prediction.predictor import Predictor

# A project's own classifiers and figures are in its src/patternbench, which extends this package.
__path__ = extend_path(__path__, __name__)


def load(path: str | PathLike[str]) -> "Predictor":  # noqa: UP037, or inspect.signature fails
    """Load a model file for prediction.

    Parameters
    ----------
    path : str or path-like
        A model file written by the ``train`` stage.

    Returns
    -------
    Predictor
        Classifies paths, directories, bytes, file objects, Pillow images and arrays in RGB order.

    Examples
    --------
    >>> model = load("models/digits_bayes.npz")  # doctest: +SKIP
    >>> model.predict("digit.png")  # doctest: +SKIP
    ['7']
    """
    from patternbench.prediction.predictor import Predictor  # deferred: it imports NumPy and Pillow

    return Predictor.load(path)
