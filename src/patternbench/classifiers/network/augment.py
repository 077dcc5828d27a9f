"""Random transformations of training images, sampled for every batch."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from patternbench.classifiers.network.kernels.batches import warp_images
from patternbench.core.options import HalfOpenUnitFloat, NonNegativeFloat, NonNegativeInt

_KNOT_COUNT = 4  # an elastic distortion interpolates the displacements of a 4x4 grid of knots


@dataclass
class Augmentation:
    """The ``augment`` option of `Network`."""

    shift: NonNegativeFloat = 0.0
    """The maximum translation along each axis, in pixels."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    """The maximum rotation in either direction, in degrees."""
    scale: HalfOpenUnitFloat = 0.0
    """The maximum relative change of the length of each axis."""
    flip: bool = False
    """Flip a random half of the images horizontally in the first epoch, the other half in the second, and so on."""
    elastic: NonNegativeFloat = 0.0
    """The standard deviation, in pixels, of a smooth random distortion."""
    subpixel: bool = True
    """If False, translations are whole pixels, so that they do not blur the image."""
    brightness: HalfOpenUnitFloat = 0.0
    """The maximum relative change of all pixel values."""
    contrast: HalfOpenUnitFloat = 0.0
    """The maximum relative change of the pixels' differences from the image's mean."""
    cutout: NonNegativeInt = 0
    """The side, in pixels, of a square at a random position that is erased."""

    def sample_flips(self, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the flip masks of the even and of the odd epochs, with shape ``(2, sample_count)``."""
        if not self.flip:
            return np.zeros((2, sample_count), bool)
        mask = rng.random(sample_count) < 0.5
        return np.array([mask, ~mask])

    def transform_images(
        self, images: np.ndarray, flip_mask: np.ndarray, black_level: float, rng: np.random.Generator, out: np.ndarray
    ) -> None:
        """Write a random transformation of each of ``images`` (n, height, width, channels) to ``out``.

        The images are scaled for the network: a black pixel has the value ``black_level``, and an erased one gets 0.
        """
        self._warp_images(images, flip_mask, rng, out)
        if self.brightness or self.contrast:
            self._adjust_intensity(out, black_level, rng)
        if self.cutout:
            self._erase_squares(out, rng)

    def _adjust_intensity(self, images: np.ndarray, black_level: float, rng: np.random.Generator) -> None:
        pixels = images.reshape(len(images), -1)
        brightness = 1 + self.brightness * rng.uniform(-1, 1, (len(images), 1))
        contrast = 1 + self.contrast * rng.uniform(-1, 1, (len(images), 1))
        mean = pixels.mean(axis=1, keepdims=True)
        new_mean = black_level + brightness * (mean - black_level)
        pixels *= (brightness * contrast).astype(np.float32)
        pixels += (new_mean - brightness * contrast * mean).astype(np.float32)

    def _erase_squares(self, images: np.ndarray, rng: np.random.Generator) -> None:
        corners = rng.integers(images.shape[1:3], size=(len(images), 2)) - self.cutout // 2
        for image, (top, left) in zip(images, corners.tolist(), strict=True):
            image[max(top, 0) : top + self.cutout, max(left, 0) : left + self.cutout] = 0

    def _warp_images(
        self, images: np.ndarray, flip_mask: np.ndarray, rng: np.random.Generator, out: np.ndarray
    ) -> None:
        image_count, height, width, _ = images.shape
        angle_draws, *draws = rng.uniform(-1, 1, (5, image_count))
        angle = np.radians(self.rotation) * angle_draws
        scale_factors = 1 + self.scale * np.array(draws[:2])
        scale_factors[1, flip_mask] *= -1
        shifts = np.transpose(draws[2:])
        shifts = self.shift * shifts if self.subpixel else np.round((int(self.shift) + 0.499) * shifts)
        knot_count = _KNOT_COUNT if self.elastic else 0

        # coefficients[:, axis, i, j] multiplies basis function i of y and basis function j of x.
        coefficients = np.zeros((image_count, 2, 2 + knot_count, 2 + knot_count), np.float32)
        coefficients[:, :, 0, 0] = shifts + np.array([height - 1, width - 1]) / 2
        coefficients[:, :, 1, 0] = np.transpose(scale_factors[0] * [np.cos(angle), np.sin(angle)])
        coefficients[:, :, 0, 1] = np.transpose(scale_factors[1] * [-np.sin(angle), np.cos(angle)])
        coefficients[:, :, 2:, 2:] = self.elastic * rng.standard_normal(
            (image_count, 2, knot_count, knot_count), np.float32
        )
        warp_images(images, _compute_basis(height, knot_count), coefficients, _compute_basis(width, knot_count).T, out)


@cache
def _compute_basis(length: int, knot_count: int) -> np.ndarray:
    """Return shape ``(length, 2 + knot_count)``: 1, the offset from the centre, and a Gaussian per knot."""
    gaussians = np.exp(-(np.subtract.outer(np.linspace(0, knot_count - 1, length), np.arange(knot_count)) ** 2) / 0.8)
    gaussians /= np.linalg.norm(gaussians, axis=1, keepdims=True)
    return np.column_stack([np.ones(length), np.arange(length) - (length - 1) / 2, gaussians]).astype(np.float32)
