"""Exact nearest-neighbour search in one pass over the candidates, with bounded memory."""

from collections.abc import Iterable

import numpy as np

from patternbench.core import arrays


def find_nearest(queries: np.ndarray, batches: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Return the indices ``(len(queries), count)`` of the candidates at the smallest Euclidean distances.

    The candidates are the concatenation of ``batches``. Of two at the same distance, the earlier comes first.
    """
    query_vectors = arrays.flat(queries).astype(np.float64)
    best_distances = np.empty((len(queries), 0))
    best_indices = np.empty((len(queries), 0), np.intp)
    offset = 0
    for batch in batches:
        for chunk in arrays.iter_chunks(len(batch), max(query_vectors.shape), max_elements=2**22):
            vectors = arrays.flat(batch[chunk]).astype(np.float64)
            distances = np.vecdot(vectors, vectors) - 2 * (query_vectors @ vectors.T)  # squared, less a row constant
            indices = np.broadcast_to(offset + np.arange(len(vectors)), distances.shape)
            distances = np.hstack([best_distances, distances])
            order = np.argsort(distances, kind="stable")[:, :count]
            best_distances = np.take_along_axis(distances, order, axis=1)
            best_indices = np.take_along_axis(np.hstack([best_indices, indices]), order, axis=1)
            offset += len(vectors)
    return best_indices


def scale_to_unit_length(features: np.ndarray) -> np.ndarray:
    """Flatten and normalise each sample, so that Euclidean distance ranks them as cosine similarity does."""
    vectors = arrays.flat(features)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
