"""Approximate nearest-neighbour search with an inverted file: exhaustive within overlapping k-means cells."""

from collections.abc import Iterator

import numpy as np

_MAX_CELL_SIZE = 4096
_VECTORS_PER_CENTROID = 256
_CELLS_PER_VECTOR = 3
_BATCH_SIZE = 256
_EXCLUDED = -2  # below any cosine similarity


def create_cells(vectors: np.ndarray) -> list[np.ndarray]:
    """Return the indices in each cell of unit ``vectors`` ``(n, d)``. Each vector is in several cells."""
    if len(vectors) <= _MAX_CELL_SIZE:
        return [np.arange(len(vectors))]
    sample = vectors[::16]
    centroids = vectors[::_VECTORS_PER_CENTROID].copy()
    for _ in range(3):
        np.add.at(centroids, _assign_cells(sample, centroids, 1).ravel(), sample)
        centroids /= np.maximum(np.linalg.norm(centroids, axis=1, keepdims=True), 1e-6)
    assignments = _assign_cells(vectors, centroids, _CELLS_PER_VECTOR).ravel()
    members = np.argsort(assignments, kind="stable") // _CELLS_PER_VECTOR
    return np.split(members, np.cumsum(np.bincount(assignments))[:-1])


def find_neighbours(
    vectors: np.ndarray, cells: list[np.ndarray], queries: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find the ``count`` nearest vectors outside its own group for each vector in the boolean mask ``queries``.

    Return the indices and the cosine similarities, both ``(n, count)``. A missing neighbour has similarity -2.
    """
    indices = np.zeros((len(vectors), count), np.int32)
    similarities = np.full((len(vectors), count), _EXCLUDED, np.float32)
    for members in _split_large_cells(cells, seed=int(queries.sum())):
        member_vectors = vectors[members]
        member_groups = groups[members]
        cell_queries = members[queries[members]]
        for start in range(0, len(cell_queries), _BATCH_SIZE):
            rows = cell_queries[start : start + _BATCH_SIZE]
            scores = vectors[rows] @ member_vectors.T
            scores[groups[rows, np.newaxis] == member_groups] = _EXCLUDED
            columns, new_scores = _pop_largest(scores, count)
            # Merge with the neighbours from other cells, without repeating any.
            is_repeated = (indices[rows, :, np.newaxis] == members[columns][:, np.newaxis]).any(axis=2)
            old_scores = np.where(is_repeated, _EXCLUDED, similarities[rows])
            best, similarities[rows] = _pop_largest(np.hstack([old_scores, new_scores]), count)
            indices[rows] = np.take_along_axis(np.hstack([indices[rows], members[columns]]), best, axis=1)
    return indices, similarities


def _split_large_cells(cells: list[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """Bound the quadratic cost of a cell that k-means cannot divide, such as one of identical vectors."""
    rng = np.random.default_rng(seed)
    for members in cells:
        if len(members) > _MAX_CELL_SIZE:
            yield from np.array_split(rng.permutation(members), len(members) // _MAX_CELL_SIZE + 1)
        else:
            yield members


def _assign_cells(vectors: np.ndarray, centroids: np.ndarray, count: int) -> np.ndarray:
    batches = (vectors[start : start + _BATCH_SIZE] for start in range(0, len(vectors), _BATCH_SIZE))
    return np.vstack([_pop_largest(batch @ centroids.T, count)[0] for batch in batches])


def _pop_largest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and values of the ``count`` largest scores in each row, and overwrite them in ``scores``."""
    rows = np.arange(len(scores))
    columns = np.empty((len(scores), count), np.int32)
    values = np.empty((len(scores), count), np.float32)
    for rank in range(count):
        columns[:, rank] = scores.argmax(axis=1)
        values[:, rank] = scores[rows, columns[:, rank]]
        scores[rows, columns[:, rank]] = _EXCLUDED
    return columns, values
