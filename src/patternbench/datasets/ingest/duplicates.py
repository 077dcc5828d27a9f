"""Near-duplicate search: find each image's nearest neighbours, then verify each pair after alignment."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from patternbench.datasets.ingest import neighbours

_MAX_SIDE = 64
_MIN_ALIGNED_SIDE = 32  # smaller images match by chance once aligned, so they are compared pixel by pixel
_LAYOUT_NEIGHBOUR_COUNT = 5
_SPECTRUM_NEIGHBOUR_COUNT = 2
_MIN_SIMILARITY = 0.5  # of the descriptors of a candidate pair
_MIN_UNALIGNED_SIMILARITY = 0.98
_MAX_CLASS_FRACTION = 0.75
_MAX_DIVIDED_SIZE = 60


def choose_thumbnail_side(height: int, width: int) -> int:
    """Return the thumbnail side for a data set whose images are stored at ``height`` x ``width``."""
    return max(8, min(_MAX_SIDE, max(height, width)))


def create_thumbnail(image: Image.Image, side: int) -> np.ndarray:
    """Return ``image`` in greyscale, stretched to a uint8 array ``(side, side)``."""
    return np.asarray(image.convert("L").resize((side, side), Image.Resampling.BILINEAR))


def find_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the connected component of each of ``count`` samples, in the graph with edges ``pairs`` ``(2, m)``."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(pairs.shape[1], bool), pairs), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def find_near_duplicates(
    thumbnails: np.ndarray, labels: np.ndarray | None = None, on_division: Callable[[np.ndarray], None] | None = None
) -> np.ndarray:
    """Return fewer than n index pairs ``(2, m)``, whose connected components are the groups of near-duplicates.

    ``thumbnails`` is uint8 ``(n, height, width[, 3])``. Whether a pair is accepted depends on its two images alone,
    with one exception: a component that holds most of a class in ``labels`` ``(n,)`` is divided, so that the class
    can be split. ``on_division`` is then called with the pairs ``(m, 2)`` that were separated.
    """
    from patternbench.datasets.ingest import similarity

    if len(thumbnails) < 2:
        return np.zeros((2, 0), int)
    pairs, distances = _find_spanning_forest(similarity.convert_to_grey(thumbnails))
    classes = np.zeros(len(thumbnails), int) if labels is None else np.unique(labels, return_inverse=True)[1]
    kept_pairs = _divide_dominant_components(pairs, distances, classes)
    if on_division and kept_pairs.shape != pairs.shape:
        groups = find_components(len(thumbnails), kept_pairs)
        on_division(pairs.T[groups[pairs[0]] != groups[pairs[1]]])
    return kept_pairs


def _find_spanning_forest(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the verified pairs ``(2, m)`` and their distances."""
    from scipy.cluster.hierarchy import DisjointSet

    from patternbench.datasets.ingest import similarity

    is_aligned = images.shape[1] >= _MIN_ALIGNED_SIDE
    min_similarity = _MIN_SIMILARITY if is_aligned else _MIN_UNALIGNED_SIMILARITY
    searches = [(similarity.compute_layout_descriptors(images), _LAYOUT_NEIGHBOUR_COUNT)]
    if is_aligned:
        searches.append((similarity.compute_spectrum_descriptors(images), _SPECTRUM_NEIGHBOUR_COUNT))
        textures = similarity.compute_coarse_textures(images)
    indexes = [(vectors, neighbours.create_cells(vectors), count) for vectors, count in searches]

    forest = DisjointSet()
    pairs = np.zeros((2, 0), int)
    distances: list[float] = []
    groups = np.arange(len(images), dtype=np.int32)
    queries = np.ones(len(images), bool)
    while queries.any():
        candidates = np.hstack([_find_candidates(*index, queries, groups, min_similarity) for index in indexes])
        _, first_indices = np.unique(candidates[0] * len(images) + candidates[1], return_index=True)
        candidates = candidates[:, np.sort(first_indices)]
        if is_aligned:
            estimates = similarity.estimate_shifts(textures, candidates)
            is_plausible = np.isfinite(estimates[:, 0])
        else:
            estimates = similarity.compute_pixel_distances(images, candidates)
            is_plausible = estimates < 1

        accepted = []
        for (first, second), estimate in zip(candidates.T[is_plausible].tolist(), estimates[is_plausible], strict=True):
            forest.add(first)
            forest.add(second)
            if forest.connected(first, second):
                continue
            distance = estimate
            if is_aligned:
                distance = similarity.compute_aligned_distance(images[first], images[second], estimate)
            if distance < 1:
                forest.merge(first, second)
                accepted.append((first, second))
                distances.append(distance)

        # In a long burst, all of a frame's neighbours can be in its own component. Search again from each large
        # component that has grown, as in Boruvka's algorithm.
        new_pairs = np.array(accepted, int).reshape(-1, 2).T
        pairs = np.hstack([pairs, new_pairs])
        groups = find_components(len(images), pairs)
        queries = np.isin(groups, groups[new_pairs[0]]) & (np.bincount(groups)[groups] >= _LAYOUT_NEIGHBOUR_COUNT)
    return pairs, np.array(distances)


def _find_candidates(
    vectors: np.ndarray,
    cells: list[np.ndarray],
    count: int,
    queries: np.ndarray,
    groups: np.ndarray,
    min_similarity: float,
) -> np.ndarray:
    """Return the ``count`` most similar pairs that leave each queried group, as ``(2, m)``, most similar first."""
    indices, similarities = neighbours.find_neighbours(vectors, cells, queries, groups, count)
    rows, columns = np.nonzero(similarities > min_similarity)
    order = np.lexsort([-similarities[rows, columns], groups[rows]])
    sorted_groups = groups[rows[order]]
    ranks = np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups)
    selected = order[ranks < count]
    selected = selected[np.argsort(-similarities[rows[selected], columns[selected]], kind="stable")]
    return np.sort([rows[selected], indices[rows[selected], columns[selected]]], axis=0)


def _divide_dominant_components(pairs: np.ndarray, distances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Keep only the closest pairs of each component that holds most of a class, as under a fixed camera."""
    max_counts = np.maximum(_MAX_CLASS_FRACTION * np.bincount(classes), 2)[classes]
    is_dominant = np.zeros(len(classes), bool)
    for max_distance in [*0.8 ** np.arange(1, 25), -np.inf]:
        groups = find_components(len(classes), pairs)
        keys = groups.astype(np.int64) * len(classes) + classes
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        is_dominant |= np.isin(groups, groups[counts[inverse] > max_counts])
        is_too_large = counts[inverse] > np.minimum(max_counts, _MAX_DIVIDED_SIZE)
        divided_groups = groups[is_dominant & is_too_large]
        if not len(divided_groups):
            break
        is_kept = ~np.isin(groups[pairs[0]], divided_groups) | (distances < max_distance)
        pairs = pairs[:, is_kept]
        distances = distances[is_kept]
    return pairs
