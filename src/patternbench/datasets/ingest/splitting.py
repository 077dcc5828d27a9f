"""A stratified split that keeps groups whole, and leaves known samples on their side."""

import hashlib
from collections import Counter, defaultdict

import numpy as np

from patternbench.datasets.ingest.duplicates import find_components

TRAIN, TEST, UNASSIGNED = 0, 1, -1


def assign_sides(
    labels: np.ndarray, pairs: np.ndarray, identities: list[str], previous: np.ndarray, test_size: float, seed: int
) -> np.ndarray:
    """Return `TRAIN` or `TEST` for each sample. ``previous`` has its earlier side, or `UNASSIGNED` if it is new.

    ``pairs`` ``(2, m)`` links samples that must share a side. A new sample that would link the two sides stays
    `UNASSIGNED`. A known sample moves, to `TRAIN`, only if known samples link it to that side or if its class
    would otherwise have no training sample.
    """
    is_known = previous != UNASSIGNED
    known_groups = find_components(len(labels), pairs[:, is_known[pairs].all(axis=0)])
    sides = np.where(np.isin(known_groups, known_groups[previous == TRAIN]), TRAIN, previous)

    groups = find_components(len(labels), pairs)
    touches_train = np.isin(groups, groups[sides == TRAIN])
    touches_test = np.isin(groups, groups[sides == TEST])
    sides[~is_known & touches_train & ~touches_test] = TRAIN
    sides[~is_known & touches_test & ~touches_train] = TEST
    is_free = ~(touches_train | touches_test)
    sides[is_free] = TRAIN
    test_groups = _choose_test_groups(labels, groups, identities, is_free, sides, test_size, seed)
    sides[np.isin(groups, test_groups)] = TEST

    for label in np.setdiff1d(labels[sides == TEST], labels[sides == TRAIN]):
        first_index = np.flatnonzero((labels == label) & (sides == TEST))[0]
        sides[(groups == groups[first_index]) & (sides == TEST)] = TRAIN
    return sides


def _choose_test_groups(
    labels: np.ndarray,
    groups: np.ndarray,
    identities: list[str],
    is_free: np.ndarray,
    sides: np.ndarray,
    test_size: float,
    seed: int,
) -> list[int]:
    """Take free groups in the order of a seeded hash, while that brings their rarest class nearer to ``test_size``."""
    totals = np.bincount(labels)
    test_counts = np.bincount(labels[sides == TEST], minlength=len(totals))
    class_counts: dict[int, Counter[int]] = defaultdict(Counter)
    first_identities: dict[int, str] = {}
    for index in np.flatnonzero(is_free).tolist():
        group = int(groups[index])
        class_counts[group][int(labels[index])] += 1
        first_identities[group] = min(first_identities.get(group, identities[index]), identities[index])

    def get_sort_key(group: int) -> tuple[int, bytes, int]:
        rarest = min(class_counts[group], key=lambda label: totals[label])
        return totals[rarest], hashlib.sha256(f"{seed} {first_identities[group]}".encode()).digest(), rarest

    chosen = []
    for (total, _, label), group in sorted((get_sort_key(group), group) for group in class_counts):
        counts = class_counts[group]
        is_nearer = test_counts[label] == 0 or test_counts[label] + counts[label] / 2 <= test_size * total
        if is_nearer and all(test_counts[other] + count < totals[other] for other, count in counts.items()):
            chosen.append(group)
            for other, count in counts.items():
                test_counts[other] += count
    return chosen
