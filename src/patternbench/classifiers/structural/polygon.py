"""Polygon features: the vertex count, the edge count and the extent (area over bounding box area)."""

from collections.abc import Callable

import cv2
import numpy as np

_FEATURE_WEIGHTS = np.array([0.4, 0.4, 0.2])


def fit_polygon(outline: np.ndarray) -> np.ndarray:
    """Return the vertices ``(n, 2)`` of a polygon that approximates ``outline`` within 2% of its perimeter."""
    return cv2.approxPolyDP(outline, 0.02 * cv2.arcLength(outline, True), True)[:, 0]


def describe_outline(outline: np.ndarray, upright_box: bool) -> np.ndarray:
    """Return ``[vertices, edges, extent]`` of ``outline``. ``upright_box`` selects an axis-aligned box."""
    vertex_count = len(fit_polygon(outline))
    width, height = cv2.boundingRect(outline)[2:] if upright_box else cv2.minAreaRect(outline)[1]
    extent = cv2.contourArea(outline) / (width * height)
    if vertex_count >= 8:  # a circle: no vertices and one edge
        return np.array([0, 1, extent])
    return np.array([vertex_count, vertex_count, extent])


def build_distance_function(prototypes: np.ndarray, mirror: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function for the weighted L1 distances to ``prototypes``. They do not depend on ``mirror``."""
    return lambda query: np.abs(query - prototypes) @ _FEATURE_WEIGHTS
