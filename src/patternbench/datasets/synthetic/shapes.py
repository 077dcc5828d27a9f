"""White shapes on black, with random rotation, size and position."""

from dataclasses import dataclass, field
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from patternbench.core import arrays
from patternbench.core.exceptions import OptionError, require_choice
from patternbench.core.options import NonNegativeFloat, UnitFloat
from patternbench.datasets.synthetic.image_generator import ImageGenerator

_SUPERSAMPLING = 4  # shapes are drawn this many times larger, then downsampled for antialiasing


def _make_regular_polygon(vertex_count: int) -> np.ndarray:
    return -1j * np.exp(2j * np.pi * np.arange(vertex_count) / vertex_count)


OUTLINES = {  # vertices as x + iy, with circumradius 1
    "circle": _make_regular_polygon(72),
    "square": _make_regular_polygon(4) * np.exp(0.25j * np.pi),
    "triangle": _make_regular_polygon(3),
    "pentagon": _make_regular_polygon(5),
    "hexagon": _make_regular_polygon(6),
    "star": _make_regular_polygon(10) * np.tile([1, 0.45], 5),
    "ellipse": _make_regular_polygon(72).real + 0.6j * _make_regular_polygon(72).imag,
    "rectangle": np.array([2 + 1j, -2 + 1j, -2 - 1j, 2 - 1j]) / np.sqrt(5),
}


@dataclass(kw_only=True)
class Shapes(ImageGenerator):
    """One filled shape in each image. ``classes`` are keys of `OUTLINES`."""

    classes: Annotated[list[str], Field(min_length=2)] = field(default_factory=lambda: list(OUTLINES))
    radius: Annotated[list[Annotated[float, Field(ge=0.02, le=0.5)]], Field(min_length=2, max_length=2)] = field(
        default_factory=lambda: [0.15, 0.4]
    )
    """The minimum and maximum, as fractions of the side."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 180.0
    """The maximum rotation in either direction, in degrees."""
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The maximum translation along each axis, as a fraction of the side; limited so that the shape stays inside."""
    noise: NonNegativeFloat = 0.04
    """The standard deviation of Gaussian pixel noise, as a fraction of white."""
    occlusion: UnitFloat = 0.0
    """The fraction of the shape's width that is occluded, from a random side."""

    def check_options(self) -> None:
        for name in self.classes:
            require_choice(name, OUTLINES, "shape", "classes")
        if len(set(self.classes)) < len(self.classes):
            raise OptionError("classes", f"got {self.classes}; expected no duplicates")
        if self.radius[0] > self.radius[1]:
            raise OptionError("radius", f"got {self.radius}; expected the smaller first")
        super().check_options()

    def get_class_names(self) -> list[str]:
        return self.classes

    def draw_image(self, label: int, rng: np.random.Generator, training: bool) -> np.ndarray:
        radius = rng.uniform(self.radius[0], self.radius[1])
        side = self.size * _SUPERSAMPLING
        centre = 0.5 + min(self.shift, max(0.48 - radius, 0)) * rng.uniform(-1, 1, 2)
        rotation = np.exp(1j * np.radians(self.rotation * rng.uniform(-1, 1)))
        outline = side * (complex(*centre) + radius * rotation * OUTLINES[self.classes[label]])
        canvas = np.zeros((side, side), np.uint8)
        _fill_polygon(canvas, outline, 255)

        direction = np.exp(2j * np.pi * rng.random())
        if self.occlusion:
            projections = (outline / direction).real
            edge = projections.max() - self.occlusion * np.ptp(projections)
            _fill_polygon(canvas, direction * (edge + 2 * side * np.array([-1j, 1j, 1 + 1j, 1 - 1j])), 0)
        image = cv2.resize(canvas, (self.size, self.size), interpolation=cv2.INTER_AREA)
        return arrays.round_to_dtype(image + 255 * self.noise * rng.standard_normal(image.shape), image.dtype)


def _fill_polygon(canvas: np.ndarray, outline: np.ndarray, value: int) -> None:
    cv2.fillPoly(canvas, [np.rint(np.column_stack([outline.real, outline.imag]) - 0.5).astype(np.int32)], value)
