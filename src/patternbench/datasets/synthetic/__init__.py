"""Synthetic data sets. The same settings always give the same samples."""

from typing import Any

from patternbench.core.options import build_source
from patternbench.datasets.synthetic.circles import Circles
from patternbench.datasets.synthetic.objects import Objects
from patternbench.datasets.synthetic.shapes import Shapes


def parse_settings(settings: object) -> Any:
    """Validate one data set's ``settings``, and return an object with a ``create_dataset`` method."""
    return build_source(settings, {"circles": Circles, "shapes": Shapes, "objects": Objects})
