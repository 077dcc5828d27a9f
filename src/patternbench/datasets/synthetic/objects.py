"""Textured cards with perspective distortion, uneven lighting, clutter and occlusion."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from patternbench.core import arrays
from patternbench.core.options import HalfOpenUnitFloat, NonNegativeInt, UnitFloat
from patternbench.datasets.synthetic.image_generator import ImageGenerator

_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


@dataclass(kw_only=True)
class Objects(ImageGenerator):
    """Training images show each card on a plain background; test images add clutter and occlusion."""

    objects: Annotated[int, Field(ge=2, le=1000)] = 12
    perspective: Annotated[float, Field(ge=0, le=0.25)] = 0.12
    """The maximum displacement of each corner, as a fraction of the card's side."""
    lighting: HalfOpenUnitFloat = 0.4
    clutter: NonNegativeInt = 25
    """The number of background primitives, which resemble those on the cards."""
    cover: UnitFloat = 0.25
    """The maximum occluded fraction of the card."""

    def get_class_names(self) -> list[str]:
        return [f"object_{index + 1}" for index in range(self.objects)]

    def draw_image(self, label: int, rng: np.random.Generator, training: bool) -> np.ndarray:
        size = self.size
        angle = rng.uniform(0, 2 * np.pi)
        side = self.size * rng.uniform(0.5, 0.75)
        rotation_matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        slanted = _SQUARE + self.perspective * rng.uniform(-1, 1, (4, 2))
        corners = size * rng.uniform(0.42, 0.58, 2) + side * slanted @ rotation_matrix
        homography = cv2.getPerspectiveTransform(
            ((_SQUARE + 0.5) * size).astype(np.float32), corners.astype(np.float32)
        )

        scene = _draw_texture(size, 0 if training else self.clutter, rng)
        cv2.warpPerspective(
            _draw_card(self.seed, label, size), homography, (size, size), scene, borderMode=cv2.BORDER_TRANSPARENT
        )
        if not training:
            radius = side * np.sqrt(rng.uniform(0, self.cover) / np.pi)
            centre = rng.dirichlet(np.ones(4)) @ corners
            cv2.circle(
                scene,
                centre.astype(int).tolist(),
                int(radius),
                rng.integers(256, size=3).tolist(),
                -1,
                cv2.LINE_AA,
            )

        level, *slopes = self.lighting * rng.uniform(-0.5, 0.5, 3)
        illumination = 0.9 + level + np.add.outer(*(slope * np.linspace(-1, 1, size) for slope in slopes))
        return arrays.round_to_dtype(scene * illumination[..., np.newaxis] + rng.normal(0, 3, scene.shape), scene.dtype)


@lru_cache(maxsize=64)
def _draw_card(seed: int, label: int, size: int) -> np.ndarray:
    return cv2.GaussianBlur(_draw_texture(size, 70, np.random.default_rng([seed, 2, label])), (3, 3), 0)


def _draw_texture(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw ``count`` random triangles, discs and polylines on a plain colour."""
    image = np.full((size, size, 3), rng.integers(60, 200, 3), np.uint8)
    for _ in range(count):
        points = (size * (rng.random(2) + rng.uniform(-0.13, 0.13, (3, 2)))).astype(np.int32)
        colour = rng.integers(256, size=3).tolist()
        primitive = rng.integers(3)
        if primitive == 0:
            cv2.fillPoly(image, [points], colour, cv2.LINE_AA)
        elif primitive == 1:
            cv2.circle(image, points[0].tolist(), int(size * rng.uniform(0.015, 0.06)), colour, -1, cv2.LINE_AA)
        else:
            cv2.polylines(image, [points], False, colour, max(1, size // 50), cv2.LINE_AA)
    return image
