"""SIFT keypoints and descriptors, from OpenCV."""

from typing import NamedTuple

import cv2
import numpy as np

from patternbench.core import arrays

DESCRIPTOR_LENGTH = 128 + 4
"""128 SIFT components, followed by two opponent colours in each of two windows."""


class Features(NamedTuple):
    """The keypoints of one image."""

    points: np.ndarray
    """``(n, 3)``: x, y and diameter, in the image's pixels."""
    descriptors: np.ndarray
    """``(n, DESCRIPTOR_LENGTH)`` of uint8. Integer values make float32 distances exact."""


def extract_features(
    image: np.ndarray,
    contrast_threshold: float,
    octave_layers: int,
    max_keypoints: int,
    root_sift: bool,
    colour_weight: float,
) -> Features:
    """Detect and describe the keypoints of a uint8 ``image``. `Sift` documents the other parameters."""
    luma = arrays.convert_to_grey(image[np.newaxis])[0]
    detector = cv2.SIFT_create(max_keypoints, octave_layers, contrast_threshold)
    keypoints, histograms = detector.detectAndCompute(luma, None)
    points = np.array([(*keypoint.pt, keypoint.size) for keypoint in keypoints], np.float32).reshape(-1, 3)
    descriptors = np.full((len(points), DESCRIPTOR_LENGTH), 128.0)
    if len(points):
        if root_sift:  # square roots prevent a few large bins from dominating the distance
            histograms = 512 * np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))
        descriptors[:, :128] = histograms
        if colour_weight and image.shape[2:] == (3,):
            descriptors[:, 128:] += 256 * colour_weight * _compute_opponent_colours(image, points)
    return Features(points, arrays.round_to_dtype(descriptors, np.dtype(np.uint8)))


def _compute_opponent_colours(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return ``(points, 4)``: red − green and yellow − blue over brightness, in two windows around each point."""
    integral = cv2.integral(image, sdepth=cv2.CV_64F)
    columns = []
    for radius in (0.75 * points[:, 2] + 1, 2.5 * points[:, 2] + 1):
        left, right = np.rint(points[:, 0] + [-radius, radius]).clip(0, image.shape[1]).astype(int)
        top, bottom = np.rint(points[:, 1] + [-radius, radius]).clip(0, image.shape[0]).astype(int)
        sums = integral[bottom, right] - integral[bottom, left] - integral[top, right] + integral[top, left]
        red, green, blue = sums.T
        area = ((right - left) * (bottom - top)).clip(1)
        brightness = red + green + blue + 30 * area  # the offset suppresses colour noise in dark windows
        columns += [(red - green) / brightness, ((red + green) / 2 - blue) / brightness]
    return np.transpose(columns)


def build_foreshortening_map(shape: tuple[int, ...], angle: float, factor: float) -> np.ndarray:
    """Return the affine map ``(2, 3)`` that scales an image of ``shape`` by ``factor`` along ``angle`` degrees."""
    direction = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    linear = np.eye(2) - (1 - factor) * np.outer(direction, direction)
    centre = (np.array(shape[1::-1]) - 1) / 2
    return np.column_stack([linear, centre - linear @ centre])
