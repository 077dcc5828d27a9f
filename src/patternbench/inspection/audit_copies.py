"""The identical images, near copies and groups among the samples of both splits."""

import csv
import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from patternbench.datasets.ingest.duplicates import find_components, find_near_duplicates
from patternbench.datasets.ingest.partition import pair_equal_keys
from patternbench.datasets.shards import ShardedImages, read_shard
from patternbench.datasets.split import Split


@dataclass(frozen=True)
class Copies:
    """Relations between samples, which are numbered through the training split and then the test split.

    Attributes
    ----------
    identical_pairs, near_pairs : ndarray of shape (2, n_pairs)
        The later sample of each pair, and the earlier one. A set of k copies has k - 1 pairs.
    groups : ndarray of shape (n_samples,)
        Group indices that join copies and the data set's own groups, also across the splits.
    """

    identical_pairs: np.ndarray
    near_pairs: np.ndarray
    groups: np.ndarray


def find_copies(train: Split, test: Split, manifest_path: Path) -> Copies:
    """Relate the samples of ``train`` and ``test``. Only sharded images need the manifest at ``manifest_path``."""
    labels = np.concatenate([train.labels, test.labels])
    identities = [*_list_identities(train), *_list_identities(test)]
    identical_pairs = pair_equal_keys(identities)
    is_candidate = np.ones(len(labels), bool)
    is_candidate[identical_pairs[0]] = False

    if isinstance(train.images, ShardedImages):
        # The manifest groups near copies, but does not distinguish them from other images of one object.
        group_names = _read_group_names(manifest_path)
        group_keys: list[Hashable] = [group_names.get(identity) for identity in identities]
        is_candidate &= [key is not None for key in group_keys]
        thumbnails = _read_thumbnails(train.images, [identities[index] for index in np.flatnonzero(is_candidate)])
    else:
        group_keys = [*_list_group_keys(train, "train"), *_list_group_keys(test, "test")]
        thumbnails = np.concatenate([train.images, test.images])[is_candidate]

    candidates = np.flatnonzero(is_candidate)
    linked_pairs = np.zeros((2, 0), int)
    separated_pairs: list[np.ndarray] = []  # near copies that would put most of a class in one fold
    if thumbnails.ndim > 2:
        linked_pairs = find_near_duplicates(thumbnails, labels[candidates], separated_pairs.append)
    near_pairs = candidates[np.hstack([linked_pairs, *map(np.transpose, separated_pairs)])]
    group_pairs = np.hstack([identical_pairs, candidates[linked_pairs], pair_equal_keys(group_keys)])
    return Copies(identical_pairs, np.sort(near_pairs, axis=0)[::-1], find_components(len(labels), group_pairs))


def _list_identities(split: Split) -> list[bytes]:
    if split.identities is None:
        return [hashlib.sha256(image.tobytes()).digest() for image in split.images]
    return split.identities.tolist()


def _list_group_keys(split: Split, split_name: str) -> list[Hashable]:
    if split.groups is None:
        return [None] * len(split.labels)
    return [(split_name, group) for group in split.groups.tolist()]


def _read_group_names(manifest_path: Path) -> dict[bytes, str]:
    with manifest_path.open(encoding="utf-8", newline="") as file:
        return {row["sha256"][:32].encode(): row["group"] for row in csv.DictReader(file) if row["group"]}


def _read_thumbnails(images: ShardedImages, identities: list[bytes]) -> np.ndarray:
    paths = images.directory.glob(f"{images.key}-*.shard")
    thumbnails = {key: record.thumbnail for path in paths for key, record in read_shard(path, set()).items()}
    return np.array([thumbnails[identity] for identity in identities])
