"""Auditing a project's data set: its likely wrong labels, duplicates and outliers, as one ranked list."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from patternbench.core.exceptions import prefix_option_path
from patternbench.datasets.split import Split, join_splits
from patternbench.evaluation.audit import LabelAudit, audit_labels, find_outliers
from patternbench.inspection.audit_copies import Copies, find_copies
from patternbench.inspection.audit_experiment import choose_experiment, require_current_data
from patternbench.inspection.samples import NamedSplit, open_named_split
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.pipeline.revision import Revision
from patternbench.training.input_shape import load_for_experiments
from patternbench.training.trainer import apply_stateless_steps, fit_steps
from patternbench.utils.modules import add_project_to_path

type Issue = Literal["label", "duplicate", "outlier"]
_MIN_RELIABLE_ACCURACY = 0.8


@dataclass(frozen=True, slots=True)
class Sample:
    """The sample at ``index`` in ``split``, whose name is ``split_name``."""

    path: str
    label: str
    split_name: str
    split: Split
    index: int


@dataclass(frozen=True)
class Finding:
    """One issue of one sample. ``score`` is between 0 and 1, and orders the findings of one ``issue``."""

    sample: Sample
    issue: Issue
    score: float
    reason: str
    suggested: str | None = None
    """For a label, the most probable class."""
    other: Sample | None = None
    """For a duplicate, the sample that it copies."""


@dataclass(frozen=True)
class Audit:
    """The ranked ``findings`` of ``dataset``, and the sentences that summarise them."""

    dataset: str
    findings: list[Finding]
    summary_lines: list[str]


def audit_dataset(root: Path, dataset: str, experiment: str | None = None, label_count: int | None = None) -> Audit:
    """Audit the training and test samples of ``dataset``, in the project at ``root``.

    Parameters
    ----------
    root : Path
        The project's directory.
    dataset : str
        The name of a data set whose splits are current.
    experiment : str, optional
        The experiment to cross-validate. By default `choose_experiment` selects it.
    label_count : int, optional
        The number of least probable labels to report. By default, those of `LabelAudit.select_suspects`.

    Returns
    -------
    Audit
        Its findings are the labels, then the duplicates, then the outliers.
    """
    add_project_to_path(root)
    revision = Revision(root)
    require_current_data(revision, dataset)
    named_splits = {name: open_named_split(root, dataset, name) for name in ("train", "test")}
    samples = [sample for name, named in named_splits.items() for sample in _iter_samples(name, named)]
    train = named_splits["train"].split
    test = named_splits["test"].split
    experiment, config = choose_experiment(revision, dataset, train, experiment)

    with prefix_option_path(f"experiments.{experiment}"):
        step_count, config, data = _extract_features(config, train, test)
        copies = find_copies(train, test, root / project.PREPARED / dataset / "manifest.csv")
        label_audit = audit_labels(config, replace(data, groups=copies.groups), step_count)
        outliers, ratios = find_outliers(fit_steps(config.create_steps(), data.images, step_count), copies.groups)

    suspects = label_audit.select_suspects() if label_count is None else label_audit.ranking[:label_count]
    duplicates = sorted(_iter_duplicates(samples, copies), key=lambda finding: -finding.score)
    findings = [_describe_label(samples, label_audit, index) for index in suspects] + duplicates
    for index, ratio in zip(outliers, ratios.tolist(), strict=True):
        reason = f"{ratio:.1f} times the median distance to the nearest images"
        findings.append(Finding(samples[index], "outlier", 1 - 1 / ratio, reason))
    summary_lines = [
        f"Audited {len(train.labels):,} training and {len(test.labels):,} test samples with {experiment}.",
        f"Doubtful labels: {len(suspects):,}. Duplicates: {len(duplicates):,}. Outliers: {len(outliers):,}.",
        *_describe_reliability(label_audit, data.labels),
    ]
    return Audit(dataset, findings, summary_lines)


def _iter_samples(split_name: str, named: NamedSplit) -> Iterator[Sample]:
    classes = named.split.metadata.classes
    for index, (path, label) in enumerate(zip(named.paths, named.split.labels.tolist(), strict=True)):
        yield Sample(path, classes[label], split_name, named.split, index)


def _extract_features(config: ExperimentConfig, train: Split, test: Split) -> tuple[int, ExperimentConfig, Split]:
    """Return the number of stateless steps, ``config`` without them, and their output for both splits.

    The images are read at the shape that the pipeline uses, so that their embeddings are in its cache.
    """
    train = load_for_experiments(train, [config])
    image_shape = train.images.shape[1:]
    steps, remaining_config, train = apply_stateless_steps(config, train)
    test_features: Any = test.load_images(image_shape).images
    for step in steps:
        test_features = step.transform(test_features)
    return len(steps), remaining_config, join_splits(train, replace(test, images=test_features))


def _describe_label(samples: list[Sample], label_audit: LabelAudit, index: int) -> Finding:
    sample = samples[index]
    suggested = sample.split.metadata.classes[label_audit.suggestions[index]]
    probability = float(label_audit.label_probabilities[index])
    reason = f"the label has probability {probability:.1%}"
    if suggested != sample.label:
        reason += f"; {suggested} has {label_audit.suggestion_probabilities[index]:.1%}"
    return Finding(sample, "label", 1 - probability, reason, suggested)


def _iter_duplicates(samples: list[Sample], copies: Copies) -> Iterator[Finding]:
    """The score ranks different classes first, then different splits, then identical content."""
    for is_identical, pairs in ((True, copies.identical_pairs), (False, copies.near_pairs)):
        for index, other_index in sorted(pairs.T.tolist()):
            sample = samples[index]
            other = samples[other_index]
            reason = f"identical to {other.path}" if is_identical else f"near copy of {other.path}"
            score = 0.25 if is_identical else 0.125
            if other.label != sample.label:
                reason += f", in another class ({other.label})"
                score += 0.5
            if other.split_name != sample.split_name:
                reason += f", in the other split ({other.split_name})"
                score += 0.25
            yield Finding(sample, "duplicate", score, reason, other=other)


def _describe_reliability(label_audit: LabelAudit, labels: np.ndarray) -> Iterator[str]:
    checked = label_audit.ranking
    if len(checked):
        accuracy = np.mean(label_audit.suggestions[checked] == labels[checked])
        yield f"The out-of-fold predictions agree with {accuracy:.1%} of the labels."
        if accuracy < _MIN_RELIABLE_ACCURACY:
            yield "At this accuracy, expect many of the doubtful labels to be errors of the model."
    if unchecked_count := len(labels) - len(checked):
        yield f"Labels not checked, because the other folds lack their class or no class matches: {unchecked_count:,}."
