"""Exhaustive search for the minimum squared distance from each descriptor to each class.

‖a − b‖² = ‖a‖² − 2 a·b + ‖b‖². Descriptors are integers, so a·b is accumulated from pairs of int16:
that is exact, and computes twice as many products per instruction as float32.
"""

import numpy as np

from patternbench.classifiers.sift.features import DESCRIPTOR_LENGTH
from patternbench.core.arrays import by_class
from patternbench.kernels import jit
from patternbench.kernels.simd import (
    HAS_AVX512,
    add_pair_products,
    allocate,
    convert_to_float,
    load,
    load_scalar,
    select_if_greater,
    store,
    zeros,
)

_PANEL_WIDTH = 64 if HAS_AVX512 else 16  # the accumulators of four queries fill the vector registers
_PAIR_COUNT = DESCRIPTOR_LENGTH // 2


class DescriptorIndex:
    """``descriptors`` packed into panels: blocks of one class, with one descriptor per column."""

    def __init__(self, descriptors: np.ndarray, labels: np.ndarray, class_count: int) -> None:
        # Pad each class to whole panels by repeating its descriptors, which changes no minimum.
        class_indices = [np.resize(indices, _round_up(len(indices), _PANEL_WIDTH)) for indices in by_class(labels)]
        panel_counts = [len(indices) // _PANEL_WIDTH for indices in class_indices]
        panel_counts += [0] * (class_count - len(class_indices))
        self.panel_bounds = np.cumsum([0, *panel_counts])
        padded = descriptors[np.concatenate(class_indices)]
        self.panels = allocate(self.panel_bounds[-1], _PAIR_COUNT, _PANEL_WIDTH)
        self.panels[:] = _pack_pairs(padded).reshape(-1, _PANEL_WIDTH, _PAIR_COUNT).swapaxes(1, 2)
        self.squared_norms = _compute_squared_norms(padded)

    def compute_class_distances(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the minimum squared distances ``(descriptors, classes)``; infinity for an empty class."""
        queries = np.resize(_pack_pairs(descriptors), (_round_up(len(descriptors), 4), _PAIR_COUNT))
        out = np.empty((len(queries), len(self.panel_bounds) - 1), np.float32)
        minima = allocate(len(queries), _PANEL_WIDTH)
        _search_panels(queries, self.panels, self.squared_norms, self.panel_bounds, minima, out)
        return out[: len(descriptors)] + _compute_squared_norms(descriptors)[:, np.newaxis]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _pack_pairs(descriptors: np.ndarray) -> np.ndarray:
    """Pack pairs of int16 components into 32-bit lanes, typed float32 for the SIMD loads."""
    return descriptors.astype(np.int16, order="C").view(np.float32).reshape(len(descriptors), _PAIR_COUNT)


def _compute_squared_norms(descriptors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", descriptors, descriptors, dtype=np.float32)


@jit.compile_kernel
def _search_panels(
    queries: np.ndarray, panels: np.ndarray, squared_norms: np.ndarray, panel_bounds: np.ndarray, minima: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Write each class's minimum of ‖b‖² − 2 a·b to ``out``. ``minima`` is a buffer of per-column minima."""
    zero = zeros(_PANEL_WIDTH)
    for label in range(len(panel_bounds) - 1):
        for query in range(len(queries)):
            store(minima, query * _PANEL_WIDTH, zero + np.float32(np.inf), _PANEL_WIDTH)
        for panel in range(panel_bounds[label], panel_bounds[label + 1]):
            for query in range(0, len(queries), 4):
                s0 = s1 = s2 = s3 = zero  # dot products of four queries with the panel
                for k in range(_PAIR_COUNT):
                    references = load(panels, (panel * _PAIR_COUNT + k) * _PANEL_WIDTH, zero)
                    s0 = add_pair_products(s0, load_scalar(queries, query * _PAIR_COUNT + k), references)
                    s1 = add_pair_products(s1, load_scalar(queries, (query + 1) * _PAIR_COUNT + k), references)
                    s2 = add_pair_products(s2, load_scalar(queries, (query + 2) * _PAIR_COUNT + k), references)
                    s3 = add_pair_products(s3, load_scalar(queries, (query + 3) * _PAIR_COUNT + k), references)
                for i, products in enumerate((s0, s1, s2, s3)):
                    norms = load(squared_norms, panel * _PANEL_WIDTH, zero)
                    distances = norms - convert_to_float(products) * np.float32(2)
                    offset = (query + i) * _PANEL_WIDTH
                    previous = load(minima, offset, zero)
                    store(minima, offset, select_if_greater(previous, distances, distances, previous), _PANEL_WIDTH)
        for query in range(len(queries)):
            out[query, label] = np.inf
            for column in range(_PANEL_WIDTH):
                out[query, label] = min(out[query, label], minima[query, column])
