"""The differences between two snapshots, and the statistical verdict on each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError, require_choice
from patternbench.core.options import Metric
from patternbench.evaluation import significance
from patternbench.pipeline import git
from patternbench.review.data_changes import DataChange, compare_datasets
from patternbench.review.pairing import Pairing
from patternbench.review.snapshot import Snapshot, diff_settings

SIGNIFICANCE_LEVEL = 0.05
NOT_COMPARABLE = "not comparable"
FAILING_VERDICTS = ("worse", NOT_COMPARABLE)


@dataclass
class Change:
    """The differences between experiment ``base_name`` in the base and experiment ``name`` in the head."""

    base_name: str
    name: str
    params: dict[str, tuple[Any, Any]]
    code: list[str] = field(default_factory=list)
    training_data_changed: bool = False
    test_set_changed: bool = False
    data: DataChange | None = None
    """None if the data is unchanged, or if one side has no result."""
    metric: Metric = "accuracy"
    before: float | None = None
    after: float | None = None
    pairing: Pairing | None = None
    test: significance.PairedTestResult | None = None
    seeded: bool = False
    """Whether either side's training draws random numbers."""
    adjusted_p_value: float | None = None
    """Corrected for seed variance and for multiple comparisons."""
    verdict: str = NOT_COMPARABLE

    @property
    def title(self) -> str:
        return self.name if self.name == self.base_name else f"{self.base_name} -> {self.name}"


@dataclass
class Comparison:
    """The experiments of two snapshots, classified by how they differ."""

    base: Snapshot
    head: Snapshot
    stale: list[tuple[str, str, str]] = field(default_factory=list)
    """The snapshot's label, the experiment and the reason."""
    changes: list[Change] = field(default_factory=list)
    retrained: list[Change] = field(default_factory=list)
    """Non-significant differences with identical params, code and data, such as rounding on another CPU."""
    unchanged: list[str] = field(default_factory=list)
    added: dict[str, float | None] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)

    @property
    def has_failure(self) -> bool:
        """Whether ``--fail-on-regression`` exits with status 1."""
        return bool(self.stale) or any(change.verdict in FAILING_VERDICTS for change in self.changes)


def load_snapshot(root: Path, revision: str | None) -> Snapshot:
    """Load the project at ``root`` as of ``revision``. None and "workspace" select the working tree."""
    if revision is None or revision == "workspace":
        return Snapshot(root, None, "the working tree")
    return Snapshot(root, git.resolve_commit(root, revision), revision)


def compare_revisions(
    root: Path, base_revision: str | None, head_revision: str | None, main_branch: str | None
) -> Comparison:
    """Compare every experiment between two revisions.

    Parameters
    ----------
    root : Path
        The project's root directory.
    base_revision : str or None
        A git revision or ``dvc exp`` name. None selects the merge base of the head and ``main_branch``.
    head_revision : str or None
        A git revision or ``dvc exp`` name. None selects the working tree.
    main_branch : str or None
        None selects ``main`` or ``master``.

    Returns
    -------
    Comparison
    """
    if base_revision is None:
        head_commit = git.resolve_commit(root, "HEAD" if head_revision in (None, "workspace") else str(head_revision))
        merge_base = git.find_merge_base(root, main_branch, head_commit)
        base = Snapshot(root, merge_base, f"{main_branch or 'main'} at {merge_base[:7]}")
    else:
        base = load_snapshot(root, base_revision)
    head = load_snapshot(root, head_revision)

    comparison = Comparison(base, head)
    comparison.stale = [(snapshot.label, *entry) for snapshot in (base, head) for entry in snapshot.stale.items()]
    comparison.removed = [name for name in base.experiments if name not in head.experiments]
    added = {name: head.results.records.get(name) for name in head.experiments if name not in base.experiments}
    comparison.added = {name: record.test_score if record else None for name, record in added.items()}

    base_names = {name: name for name in head.experiments if name not in added} | _detect_renames(comparison)
    for name, base_name in base_names.items():
        old = base.results.records.get(base_name)
        new = head.results.records.get(name)
        change = _build_change(base, base_name, head, name)
        has_same_inputs = not (change.params or change.training_data_changed or change.test_set_changed)
        is_stale = base_name in base.stale or name in head.stale
        if has_same_inputs and (old and old.mistakes) == (new and new.mistakes):
            comparison.unchanged.append(change.title)
        elif has_same_inputs and not change.code and old and new and not is_stale:
            comparison.retrained.append(change)
        else:
            comparison.changes.append(change)

    _assign_verdicts(comparison.changes + comparison.retrained)
    comparison.changes += [change for change in comparison.retrained if change.verdict != "inconclusive"]
    comparison.retrained = [change for change in comparison.retrained if change.verdict == "inconclusive"]
    return comparison


def compare_experiments(root: Path, revision: str | None, first: str, second: str) -> Comparison:
    """Compare experiment ``first`` with ``second`` at ``revision``. Both must use the same data set."""
    snapshot = load_snapshot(root, revision)
    for name in (first, second):
        require_choice(name, snapshot.experiments, "experiment")
    datasets = [snapshot.experiments[name]["dataset"] for name in (first, second)]
    if datasets[0] != datasets[1]:
        raise InputError(f"{first} and {second} are on different data sets, {' and '.join(datasets)}; expected one")
    change = _build_change(snapshot, first, snapshot, second)
    change.code = []
    _assign_verdicts([change])
    stale = [(snapshot.label, name, reason) for name, reason in snapshot.stale.items() if name in (first, second)]
    return Comparison(snapshot, snapshot, stale, [change])


def _detect_renames(comparison: Comparison) -> dict[str, str]:
    """Map an added experiment to a removed one if only those two share their data set and classifier."""
    added = _group_by_method(comparison.head, comparison.added)
    removed = _group_by_method(comparison.base, comparison.removed)
    return {added[method][0]: removed[method][0] for method in added if len(added[method]) == len(removed[method]) == 1}


def _group_by_method(snapshot: Snapshot, names: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    names_by_method = defaultdict(list)
    for name in names:
        block = snapshot.experiments[name]
        names_by_method[block["dataset"], str(block.get("classifier"))].append(name)
    return names_by_method


def _build_change(base: Snapshot, base_name: str, head: Snapshot, name: str) -> Change:
    change = Change(base_name, name, diff_settings(base.get_settings(base_name), head.get_settings(name)))
    changed_hashes = base.get_code_hashes(base_name).items() ^ head.get_code_hashes(name).items()
    change.code = sorted({path for path, _ in changed_hashes})
    change.training_data_changed = base.get_training_data_hashes(base_name) != head.get_training_data_hashes(name)

    old = base.results.records.get(base_name)
    new = head.results.records.get(name)
    if latest_record := new or old:
        change.metric = latest_record.metric
    change.before = old.scores.get(change.metric) if old else None
    change.after = new.scores.get(change.metric) if new else None
    if old and new:
        old_data = base.load_dataset(base_name)
        new_data = head.load_dataset(name)
        change.test_set_changed = old_data.summary.fingerprint != new_data.summary.fingerprint
        if change.training_data_changed or change.test_set_changed:
            change.data = compare_datasets(old_data, new_data)
        change.pairing = Pairing.from_records(old, old_data, new, new_data)
        change.seeded = old.seeded or new.seeded
        # A test on less than half of the base test set would not be representative of it.
        if 2 * change.pairing.image_count >= len(old_data.summary.test_images):
            change.verdict = "inconclusive"
    return change


def _assign_verdicts(changes: list[Change]) -> None:
    """Run a paired test on each comparable change, and set its verdict from the Holm-corrected p-value."""
    comparable = [change for change in changes if change.verdict != NOT_COMPARABLE]
    tests = []
    for change in comparable:
        pairing = change.pairing
        assert pairing is not None
        tests.append(
            significance.create_paired_test(
                change.metric, pairing.actual, pairing.before, pairing.after, pairing.groups
            )
        )
    variance_factors = [significance.SEED_VARIANCE_FACTOR if change.seeded else 1 for change in comparable]
    outcomes = significance.correct_paired_tests(tests, variance_factors, SIGNIFICANCE_LEVEL)
    for change, (result, adjusted_p_value) in zip(comparable, outcomes, strict=True):
        change.test = result
        change.adjusted_p_value = adjusted_p_value
        if adjusted_p_value <= SIGNIFICANCE_LEVEL:
            change.verdict = "better" if result.difference > 0 else "worse"
