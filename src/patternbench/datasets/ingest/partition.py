"""Dividing a manifest's samples into the training and the test split, without leaks between them."""

from collections.abc import Hashable, Iterable

import numpy as np

from patternbench.core.exceptions import InputError
from patternbench.core.options import Metric
from patternbench.datasets.ingest import duplicates
from patternbench.datasets.ingest.manifest import Entry, Manifest, format_truncated_list
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.ingest.splitting import TEST, TRAIN, UNASSIGNED, assign_sides
from patternbench.datasets.ingest.state import IngestState
from patternbench.datasets.summary import IDENTITY_LENGTH

_IMBALANCE_RATIO = 1.5  # of the largest class to the smallest


def find_given_test_split(samples: list[Entry]) -> str | None:
    """Return the name of the data's own split that serves as the test split, or None if it has no split."""
    names = {entry.split for entry in samples}
    return next((name for name in ("test", "val") if name in names and len(names) > 1), None)


def split_samples(
    settings: IngestSettings,
    manifest: Manifest,
    samples: list[Entry],
    labels: np.ndarray,
    thumbnails: np.ndarray,
    state: IngestState,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's side and group index, and record them in its entry."""
    identical_pairs = pair_equal_keys([entry.sha256 for entry in samples])
    conflicts = identical_pairs.T[labels[identical_pairs[0]] != labels[identical_pairs[1]]]
    manifest.add_note("Identical, but in different classes", _format_pairs(samples, conflicts))

    previous_sides = {} if find_given_test_split(samples) else state.get_previous_sides(settings)
    identities = [entry.sha256[:IDENTITY_LENGTH] for entry in samples]
    previous = np.array([int(previous_sides.get(identity, UNASSIGNED)) for identity in identities])
    copy_pairs = np.hstack([identical_pairs, _find_near_copies(manifest, samples, labels, thumbnails, previous)])
    named_pairs = pair_equal_keys([entry.group for entry in samples])
    pairs = np.hstack([copy_pairs, named_pairs])
    groups = duplicates.find_components(len(samples), pairs)
    is_grouped = np.bincount(groups)[groups] > 1

    if test_name := find_given_test_split(samples):
        sides = np.array([TEST if entry.split == test_name else TRAIN for entry in samples])
        if any(entry.split == "val" for entry in samples):
            role = "are the test set" if test_name == "val" else "join the training set"
            manifest.notes.append(f"The validation images {role}")
        _note_leaks(manifest, samples, sides, copy_pairs, named_pairs)
    else:
        sides = assign_sides(labels, pairs, identities, previous, settings.test_size, settings.seed)
        moved = [samples[index].path for index in np.flatnonzero((previous == TEST) & (sides == TRAIN))]
        manifest.add_note("Moved from the test set, to join a training group or to train their class", moved)
        grouped = [samples[index].path for index in np.flatnonzero(is_grouped)]
        manifest.add_note("Kept together with their group or their near copies", grouped)

    group_names: dict[int, str] = {}
    for index, (entry, side, group) in enumerate(zip(samples, sides.tolist(), groups.tolist(), strict=True)):
        entry.split = "test" if side == TEST else "train"
        if side == UNASSIGNED:
            entry.split = None
            entry.status = "related to images in both splits"
        if is_grouped[index]:
            entry.group = group_names.setdefault(group, entry.group or entry.path)
    return sides, groups


def choose_metric(
    settings: IngestSettings, manifest: Manifest, classes: list[str], labels: np.ndarray, sides: np.ndarray
) -> Metric:
    """Validate the class counts of both splits, and return the metric that is set or that suits them."""
    train_counts = np.bincount(labels[sides == TRAIN], minlength=len(classes))
    test_counts = np.bincount(labels[sides == TEST], minlength=len(classes))
    if untrained := [repr(classes[label]) for label in np.flatnonzero(train_counts == 0)]:
        raise InputError(
            f"these classes are in the test set but not in training: {format_truncated_list(untrained)}. "
            "Set 'ignore_split: true' to make a new split, or merge or drop them with 'class_map'"
        )
    if not test_counts.any():
        raise InputError("the test set is empty: expected a class with at least two different images, or two groups")
    untested = [classes[label] for label in np.flatnonzero(test_counts == 0)]
    manifest.add_note("Classes with no test image, such as those of one image or group", untested)
    is_imbalanced = train_counts.max() >= _IMBALANCE_RATIO * train_counts.min()
    if is_imbalanced and settings.metric == "accuracy":
        manifest.notes.append("The classes are imbalanced: 'metric: balanced_accuracy' would weight them equally")
    return settings.metric or ("balanced_accuracy" if is_imbalanced else "accuracy")


def _find_near_copies(
    manifest: Manifest, samples: list[Entry], labels: np.ndarray, thumbnails: np.ndarray, previous: np.ndarray
) -> np.ndarray:
    """Return the pairs ``(2, m)`` of near copies that must share a side, given the ``previous`` sides."""
    divisions: list[np.ndarray] = []
    pairs = duplicates.find_near_duplicates(thumbnails, labels, divisions.append)
    if not divisions:
        return pairs
    [separated] = divisions  # (m, 2)
    description = "Most of a class looks like one scene, so these near copies were not kept together"
    manifest.add_note(description, _format_pairs(samples, separated))
    # A scene is divided at other pairs when its class grows. The previous division has priority.
    scenes = duplicates.find_components(len(samples), np.hstack([pairs, separated.T]))
    is_divided = np.isin(scenes[pairs[0]], scenes[separated])
    links_sides = (previous[pairs] == TRAIN).any(axis=0) & (previous[pairs] == TEST).any(axis=0)
    return pairs[:, ~(is_divided & links_sides)]


def pair_equal_keys(keys: Iterable[Hashable]) -> np.ndarray:
    """Return pairs ``(2, m)`` of each sample with the first other one that has its key."""
    first_indices: dict[Hashable, int] = {}
    pairs = [(index, first_indices.setdefault(key, index)) for index, key in enumerate(keys) if key]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], int).reshape(-1, 2).T


def _format_pairs(samples: list[Entry], pairs: np.ndarray) -> list[str]:
    return [f"{samples[first].path} = {samples[second].path}" for first, second in pairs.tolist()]


def _note_leaks(
    manifest: Manifest, samples: list[Entry], sides: np.ndarray, copy_pairs: np.ndarray, named_pairs: np.ndarray
) -> None:
    """Report the copies and groups that a given split has on both of its sides."""
    copies = duplicates.find_components(len(samples), copy_pairs)
    training_members = {group: index for index, group in enumerate(copies.tolist()) if sides[index] == TRAIN}
    leaked = [index for index in np.flatnonzero(sides == TEST) if copies[index] in training_members]
    twins = np.array([(index, training_members[copies[index]]) for index in leaked])
    description = "Test images with a duplicate or near copy in training, which inflate the test score"
    manifest.add_note(description, _format_pairs(samples, twins))
    straddling = named_pairs[0, sides[named_pairs[0]] != sides[named_pairs[1]]]
    manifest.add_note(
        "Groups on both sides of the given split", sorted({str(samples[index].group) for index in straddling})
    )
