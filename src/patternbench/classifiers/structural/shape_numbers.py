"""Shape numbers: chain codes on successively finer grids, normalised for rotation and starting point."""

from collections.abc import Callable

import cv2
import numpy as np

ORDERS = range(4, 34, 2)
_CELL_SIZE = 8  # pixels per side of a grid cell, for measuring its coverage


def describe_outline(outline: np.ndarray) -> np.ndarray:
    """Return strings ``(orders, 2)``: the shape numbers of ``outline`` and of its mirror image."""
    origin, next_corner, _, previous_corner = cv2.boxPoints(cv2.minAreaRect(outline))
    sides = [next_corner - origin, previous_corner - origin]
    axes = np.array(sorted(sides, key=lambda side: -np.hypot(*side)))  # major axis, minor axis
    normalised = (outline - origin) @ np.linalg.inv(axes)  # the basic rectangle becomes the unit square
    aspect_ratio = np.hypot(*axes[1]) / np.hypot(*axes[0])
    shape_numbers = []
    for order in ORDERS:
        row_count = max(1, round(order / 2 * aspect_ratio / (1 + aspect_ratio) - 0.01))
        cells = _rasterise_outline(normalised, row_count, order // 2 - row_count)
        code = _compute_first_difference(cells)
        if np.linalg.det(axes) < 0:  # the normalisation reflected the outline
            code = code[::-1]
        shape_numbers.append([_find_minimum_rotation(code), _find_minimum_rotation(code[::-1])])
    return np.array(shape_numbers, "U96")


def _rasterise_outline(outline: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Return the mask of the grid cells that ``outline``, in the unit square, covers by at least half."""
    canvas = np.zeros((row_count * _CELL_SIZE, column_count * _CELL_SIZE), np.uint8)
    cv2.fillPoly(canvas, [np.rint(outline * canvas.shape[::-1] - 0.5).astype(np.int32)], 1)
    coverage = canvas.reshape(row_count, _CELL_SIZE, column_count, _CELL_SIZE).mean(axis=(1, 3))
    return coverage >= min(0.5, coverage.max())


def _compute_first_difference(cells: np.ndarray) -> str:
    """Trace the boundary of the mask ``cells`` clockwise: 0 is straight, 1 a left turn and 3 a right turn."""
    filled = {complex(x, y) for y, x in zip(*np.nonzero(cells), strict=True)}
    start = min(filled, key=lambda cell: (cell.imag, cell.real))
    cell = start
    direction = 1 + 0j  # multiplying by 1j turns right, because y points down
    code = ""
    while not code or (cell, direction) != (start, 1):
        ahead = cell + direction
        ahead_left = ahead - direction * 1j
        if ahead not in filled:
            direction *= 1j
            code += "3"
        elif ahead_left in filled:
            cell = ahead_left
            direction *= -1j
            code += "1"
        else:
            cell = ahead
            code += "0"
    return code


def _find_minimum_rotation(code: str) -> str:
    return min(code[start:] + code[:start] for start in range(len(code)))


def build_distance_function(prototypes: np.ndarray, mirror: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function for the distances 1 / k to ``prototypes``, where k is the degree of similarity.

    k is the highest order at which two shape numbers are equal; the fraction of equal orders breaks ties.
    With ``mirror``, the mirror image of the query is compared too.
    """
    view_count = 2 if mirror else 1

    def compute_distances(query: np.ndarray) -> np.ndarray:
        is_equal = (prototypes[:, :, :1] == query[:, :view_count]).any(axis=2)  # (prototypes, orders)
        similarity = (is_equal * ORDERS).max(axis=1) + is_equal.mean(axis=1)
        return 1 / np.maximum(similarity, 1)

    return compute_distances
