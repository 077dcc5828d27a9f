"""The textbook example's three prototypes and three queries: white on black, 200x200, JPEG-compressed."""

import io

import cv2
import numpy as np
from PIL import Image

NAMES = ["circle", "square", "triangle"]


def draw_prototypes() -> np.ndarray:
    square = [(40, 40), (160, 40), (160, 160), (40, 160)]
    triangle = [(100, 40), (40, 160), (160, 160)]
    return np.array([_draw_shape(80), _draw_shape(square), _draw_shape(triangle)])


def draw_queries() -> np.ndarray:
    square = [(50, 50), (150, 50), (150, 150), (50, 150)]
    triangle = [(100, 50), (50, 150), (150, 150)]
    return np.array([_draw_shape(60, 45), _draw_shape(square, 30, 0.8), _draw_shape(triangle, 60, 1.2)])


def _draw_shape(shape: int | list[tuple[int, int]], angle: float = 0, scale: float = 1) -> np.ndarray:
    """Draw ``shape``, which is a circle's radius or a polygon's corners."""
    image = np.zeros((200, 200), np.uint8)
    if isinstance(shape, int):
        cv2.circle(image, (100, 100), shape, 255, -1)
    else:
        cv2.fillPoly(image, [np.array(shape, np.int32)], 255)
    rotated = cv2.warpAffine(image, cv2.getRotationMatrix2D((100, 100), angle, scale), (200, 200))
    file = io.BytesIO()
    Image.fromarray(rotated).save(file, "JPEG", quality=95)
    return np.asarray(Image.open(file))
