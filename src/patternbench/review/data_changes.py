"""The images that were added, removed and relabelled between two versions of a data set."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from patternbench.datasets.sample_index import SAMPLE_INDEX_FILE, SampleIndex
from patternbench.datasets.summary import DatasetSummary
from patternbench.pipeline import project

type Sample = tuple[str, str]
"""An identity and a class name."""


@dataclass(eq=False)
class DatasetVersion:
    """What git holds about a data set at one revision. Built-in data sets and older results have no ``index``."""

    summary: DatasetSummary
    index: SampleIndex | None = None

    @classmethod
    def load(cls, dataset: str, read_file: Callable[[Path], bytes | None]) -> Self | None:
        """Read ``dataset`` with ``read_file``. Return None without a summary; ignore an index of other data."""
        summary_path = project.get_summary_path(dataset)
        if (content := read_file(summary_path)) is None:
            return None
        summary = DatasetSummary.parse_json(content, summary_path)
        index_path = summary_path.with_name(SAMPLE_INDEX_FILE)
        if (content := read_file(index_path)) is None:
            return cls(summary)
        index = SampleIndex.parse_json(content, index_path)
        has_all_paths = index.test_paths is None or len(index.test_paths) == len(summary.test_images)
        return cls(summary, index if index.fingerprint == summary.fingerprint and has_all_paths else None)

    @property
    def test_paths(self) -> list[str] | None:
        return self.index.test_paths if self.index else None

    @property
    def train_count(self) -> int:
        return sum(class_count.train for class_count in self.summary.classes)

    @cached_property
    def train_samples(self) -> Counter[Sample]:
        """Empty if the training samples are not indexed."""
        identities_by_class = (self.index and self.index.train) or {}
        return Counter((identity, name) for name, identities in identities_by_class.items() for identity in identities)

    @cached_property
    def test_samples(self) -> Counter[Sample]:
        names = self.summary.class_names
        labels = self.summary.parse_test_labels()
        return Counter(zip(self.summary.parse_test_hashes(), (names[label] for label in labels), strict=True))


@dataclass
class SplitChange:
    """The change of one split. The last three counts are None if a revision does not list the split's samples."""

    before: int
    after: int
    added: int | None = None
    removed: int | None = None
    relabelled: int | None = None

    def format_counts(self) -> str:
        """Return the non-zero counts, or else the two sizes if they differ, or else an empty string."""
        counts = {"added": self.added, "removed": self.removed, "relabelled": self.relabelled}
        text = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return text or (f"{self.before:,} -> {self.after:,}" if self.before != self.after else "")


@dataclass
class DataChange:
    """The change of a data set. The field names are keys of ``compare --format json``."""

    train: SplitChange
    test: SplitChange
    moved: int | None = None
    """The samples that changed split. Each also counts as removed from one split and added to the other."""
    renamed_classes: dict[str, str] = field(default_factory=dict)

    def format_counts(self, quote: Callable[[str], str] = str) -> str:
        """Return one line, which is empty if no sample is known to have changed. ``quote`` escapes class names."""
        splits = {"training": self.train.format_counts(), "test": self.test.format_counts()}
        clauses = [f"{name} images {text}" for name, text in splits.items() if text]
        if self.moved:
            clauses.append(f"{self.moved:,} of these moved between the splits")
        if self.renamed_classes:
            old, new = next(iter(self.renamed_classes.items()))
            omitted_count = len(self.renamed_classes) - 1
            suffix = f", and {omitted_count:,} more" if omitted_count else ""
            clauses.append(f"class {quote(old)} renamed to {quote(new)}{suffix}")
        return "; ".join(clauses)


@lru_cache(maxsize=4)  # all experiments on a data set share the result
def compare_datasets(base: DatasetVersion, head: DatasetVersion) -> DataChange:
    """Count the samples that differ. A renamed file is unchanged, and an edited one is removed and added."""
    renames = detect_class_renames(base, head)
    test, test_added, test_removed = _compare_samples(base.test_samples, head.test_samples, renames)
    if not (base.train_samples and head.train_samples):
        return DataChange(SplitChange(base.train_count, head.train_count), test, None, renames)
    train, train_added, train_removed = _compare_samples(base.train_samples, head.train_samples, renames)
    moved_count = (train_added & test_removed).total() + (test_added & train_removed).total()
    return DataChange(train, test, moved_count, renames)


def detect_class_renames(base: DatasetVersion, head: DatasetVersion) -> dict[str, str]:
    """Map each class that only ``base`` has to the one class, new in ``head``, that all its shared images have."""
    added_names = set(head.summary.class_names) - set(base.summary.class_names)
    removed_names = set(base.summary.class_names) - set(head.summary.class_names)
    if not (added_names and removed_names):
        return {}
    head_names_by_identity = _group_class_names_by_identity(head)
    candidates: dict[str, set[str]] = {}
    for identity, base_names in _group_class_names_by_identity(base).items():
        # A class that has this image on both sides accounts for a duplicate, not for a rename.
        if head_names := head_names_by_identity.get(identity, set()) - base_names:
            for name in sorted(base_names & removed_names):
                candidates[name] = candidates.get(name, head_names) & head_names
    return {name: min(names) for name, names in candidates.items() if len(names) == 1 and names <= added_names}


def _group_class_names_by_identity(version: DatasetVersion) -> dict[str, set[str]]:
    names_by_identity = defaultdict(set)
    for identity, name in [*version.test_samples, *version.train_samples]:
        names_by_identity[identity].add(name)
    return names_by_identity


def _compare_samples(
    base: Counter[Sample], head: Counter[Sample], renames: dict[str, str]
) -> tuple[SplitChange, Counter[str], Counter[str]]:
    """Return the change of one split, and the identities that it gained and lost. Each duplicate counts."""
    if renames:
        base = Counter((identity, renames.get(name, name)) for identity, name in base.elements())
    only_in_head = Counter(identity for identity, _ in (head - base).elements())
    only_in_base = Counter(identity for identity, _ in (base - head).elements())
    added = only_in_head - only_in_base
    removed = only_in_base - only_in_head
    relabelled = only_in_head & only_in_base
    return SplitChange(base.total(), head.total(), added.total(), removed.total(), relabelled.total()), added, removed
