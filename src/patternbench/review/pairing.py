"""Alignment of two results' predictions on the test images that both were evaluated on."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from patternbench.datasets.summary import DatasetSummary
from patternbench.evaluation.record import EvaluationRecord
from patternbench.review.data_changes import DatasetVersion, detect_class_renames

_MAX_LISTED_CHANGES = 5


@dataclass
class Pairing:
    """Paired predictions. Each array has one element per image that is in both test splits."""

    classes: list[str]
    head_indices: np.ndarray
    """Indices into the head's test split."""
    actual: np.ndarray
    """The head's labels, also for images that were relabelled."""
    before: np.ndarray
    after: np.ndarray
    groups: np.ndarray | None
    paths: list[str] | None
    """The head's file names, or else the base's. None if neither revision records them."""

    @classmethod
    def from_records(
        cls,
        base_record: EvaluationRecord,
        base: DatasetVersion,
        head_record: EvaluationRecord,
        head: DatasetVersion,
    ) -> Self:
        """Pair the images that have the same hash. Both sides are scored against the head's labels and class names."""
        base_summary = base.summary
        head_summary = head.summary
        renames = detect_class_renames(base, head)
        base_names = [renames.get(name, name) for name in base_summary.class_names]
        classes = list(dict.fromkeys(head_summary.class_names + base_names))
        base_actual, before = _decode_labels(base_record, base_summary, base_names, classes)
        head_actual, after = _decode_labels(head_record, head_summary, head_summary.class_names, classes)
        base_keys = list(zip(base_summary.parse_test_hashes(), base_actual.tolist(), strict=True))
        head_keys = list(zip(head_summary.parse_test_hashes(), head_actual.tolist(), strict=True))
        base_indices, head_indices = np.array(_pair_images(base_keys, head_keys), int).reshape(-1, 2).T  # (2, pairs)

        groups = None
        if head_groups := head_summary.parse_test_groups():
            groups = np.array(head_groups)[head_indices]
        elif base_groups := base_summary.parse_test_groups():
            groups = np.array(base_groups)[base_indices]
        paths = None
        if head.test_paths:
            paths = [head.test_paths[index] for index in head_indices]
        elif base.test_paths:
            paths = [base.test_paths[index] for index in base_indices]
        actual = head_actual[head_indices]
        return cls(classes, head_indices, actual, before[base_indices], after[head_indices], groups, paths)

    @property
    def image_count(self) -> int:
        return len(self.head_indices)

    @property
    def is_fixed(self) -> np.ndarray:
        return (self.after == self.actual) & (self.before != self.actual)

    @property
    def is_broken(self) -> np.ndarray:
        return (self.before == self.actual) & (self.after != self.actual)

    def get_class_name(self, label: int) -> str:
        return "(unknown)" if label < 0 else self.classes[label]

    def list_files(self, mask: np.ndarray, max_count: int) -> list[dict[str, str]] | None:
        """Return the path, label and predictions of the first ``max_count`` images in ``mask``. None without paths."""
        if self.paths is None:
            return None
        return [
            {
                "path": self.paths[index],
                "label": self.get_class_name(self.actual[index]),
                "before": self.get_class_name(self.before[index]),
                "after": self.get_class_name(self.after[index]),
            }
            for index in np.flatnonzero(mask)[:max_count]
        ]

    def list_changed_classes(self) -> list[dict[str, Any]]:
        """Return the classes with the largest net change in correct predictions."""
        fixed = Counter(self.actual[self.is_fixed].tolist())
        broken = Counter(self.actual[self.is_broken].tolist())
        return [
            {"class": self.get_class_name(label), "fixed": fixed[label], "broken": broken[label]}
            for label in _rank_changed_keys(broken, fixed)
        ]

    def list_changed_confusions(self) -> list[dict[str, Any]]:
        """Return the off-diagonal cells of the confusion matrix with the largest change in count."""
        before = self._count_confusions(self.before)
        after = self._count_confusions(self.after)
        return [
            {
                "actual": self.get_class_name(actual),
                "predicted": self.get_class_name(predicted),
                "before": before[actual, predicted],
                "after": after[actual, predicted],
            }
            for actual, predicted in _rank_changed_keys(before, after)
        ]

    def _count_confusions(self, predicted: np.ndarray) -> Counter[tuple[int, int]]:
        is_error = predicted != self.actual
        return Counter(zip(self.actual[is_error].tolist(), predicted[is_error].tolist(), strict=True))


def _pair_images(base_keys: list[tuple[str, int]], head_keys: list[tuple[str, int]]) -> list[tuple[int, int]]:
    """Return ``(base index, head index)``, in head order, for ``(hash, label)`` keys that have the same hash.

    Duplicates are paired in order, those with the same label first.
    """
    base_by_head: dict[int, int] = {}
    for key_length in (2, 1):  # hash and label, then hash alone
        paired = set(base_by_head.values())
        unpaired: dict[tuple[str | int, ...], deque[int]] = defaultdict(deque)
        for index, key in enumerate(base_keys):
            if index not in paired:
                unpaired[key[:key_length]].append(index)
        for index, key in enumerate(head_keys):
            if index not in base_by_head and (candidates := unpaired.get(key[:key_length])):
                base_by_head[index] = candidates.popleft()
    return [(base_by_head[index], index) for index in sorted(base_by_head)]


def _rank_changed_keys[Key](before: Counter[Key], after: Counter[Key]) -> list[Key]:
    """Return up to `_MAX_LISTED_CHANGES` keys whose counts differ, largest difference first."""
    keys = [key for key in before | after if before[key] != after[key]]
    return sorted(keys, key=lambda key: (-abs(after[key] - before[key]), key))[:_MAX_LISTED_CHANGES]


def _decode_labels(
    record: EvaluationRecord, summary: DatasetSummary, class_names: list[str], classes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the predicted label of each test image, as indices into ``classes``.

    ``class_names`` are the current names of the classes of ``summary``.
    """
    labels_by_name = {name: label for label, name in enumerate(classes)}
    label_map = np.array([*(labels_by_name[name] for name in class_names), -1])
    actual = np.array(summary.parse_test_labels())
    predicted = actual.copy()
    predicted[list(record.mistakes)] = list(record.mistakes.values())
    return label_map[actual], label_map[predicted]
