"""Seeded, stratified validation masks that never split a group."""

import numpy as np


def _rank_groups(y: np.ndarray, groups: np.ndarray | None, seed: int) -> tuple[np.ndarray, ...]:
    """Return, for each sample, its group's random rank within its class, that class's group count, and the class.

    A group that spans several classes is assigned to the rarest, so that rare classes are distributed evenly.
    """
    _, group_indices = np.unique(np.arange(len(y)) if groups is None else groups, return_inverse=True)
    rarest_first = np.argsort(np.bincount(y)[y], kind="stable")
    _, first_indices = np.unique(group_indices[rarest_first], return_index=True)
    group_labels = y[rarest_first[first_indices]]  # (n_groups,)
    n_groups = len(group_labels)
    order = np.lexsort((np.random.default_rng(seed).random(n_groups), group_labels))
    group_counts = np.bincount(group_labels)  # (n_classes,)
    class_offsets = np.cumsum(group_counts) - group_counts
    ranks = np.empty(n_groups, int)
    ranks[order] = np.arange(n_groups) - class_offsets[group_labels[order]]
    labels = group_labels[group_indices]  # (n_samples,)
    return ranks[group_indices], group_counts[labels], labels


def make_holdout_mask(y: np.ndarray, groups: np.ndarray | None, fraction: float, seed: int) -> np.ndarray:
    """Select about ``fraction`` of each class's groups for validation, leaving at least one for training.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        Class indices.
    groups : ndarray of shape (n_samples,) or None
        Group identifiers. With None, each sample is a group.
    fraction : float
        Fraction of groups to select, between 0 and 1.
    seed : int
        Seed of the shuffle.

    Returns
    -------
    ndarray of shape (n_samples,)
        True for validation samples.

    Examples
    --------
    >>> int(make_holdout_mask(np.repeat([0, 1], 10), None, 0.2, seed=0).sum())
    4
    """
    ranks, group_counts, _ = _rank_groups(y, groups, seed)
    return ranks < np.minimum(np.maximum(np.round(group_counts * fraction), 1), group_counts - 1)


def make_fold_masks(y: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int) -> list[np.ndarray]:
    """Return up to ``n_folds`` disjoint, non-empty masks. The other parameters are those of `make_holdout_mask`.

    A class with a single group is in no mask, since it would be absent from that fold's training data.
    """
    ranks, group_counts, labels = _rank_groups(y, groups, seed)
    masks = [((ranks + labels) % n_folds == index) & (group_counts > 1) for index in range(n_folds)]
    return [mask for mask in masks if mask.any()]
