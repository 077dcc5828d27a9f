"""The data set summaries and evaluation records that match a project's params."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from patternbench.datasets.summary import DatasetSummary
from patternbench.evaluation.record import EvaluationRecord
from patternbench.pipeline import project
from patternbench.utils.fs import read_optional_bytes


@dataclass
class Results:
    """The results of a project at one revision.

    Attributes
    ----------
    params : dict
        The contents of ``params.yaml``.
    summaries, records : dict
        By data set name and by experiment name. Those computed with other params are omitted.
    outdated : list of str
        The experiments that have no entry in ``records``.
    """

    params: dict[str, Any]
    summaries: dict[str, DatasetSummary]
    records: dict[str, EvaluationRecord]
    outdated: list[str]

    @classmethod
    def read(cls, root: Path = Path()) -> Self:
        """Load the results from the working tree at ``root``."""
        return cls.from_files(project.read_params(root), lambda path: read_optional_bytes(root / path))

    @classmethod
    def from_files(cls, params: dict[str, Any], read_file: Callable[[Path], bytes | None]) -> Self:
        """Load the results for ``params``. ``read_file`` returns a file's bytes, or None if it does not exist."""
        summaries = {}
        for name, (_, settings) in project.get_datasets(params).items():
            path = project.get_summary_path(name)
            if (content := read_file(path)) is not None:
                summary = DatasetSummary.parse_json(content, path)
                if project.is_same_config(summary.settings, settings):
                    summaries[name] = summary

        records = {}
        experiments = params.get("experiments") or {}
        for name, block in experiments.items():
            path = project.get_record_path(name)
            if (content := read_file(path)) is not None:
                record = EvaluationRecord.parse_json(content, path)
                is_current = project.is_same_config(record.recipe, block) and block["dataset"] in summaries
                if is_current and record.matches_dataset(summaries[block["dataset"]]):
                    records[name] = record
        return cls(params, summaries, records, [name for name in experiments if name not in records])

    def is_ingested(self, dataset: str) -> bool:
        """Return whether ``dataset`` is read from the user's files, rather than fetched or generated."""
        return project.get_datasets(self.params)[dataset][0] == "ingest"

    def rank_experiments(self, dataset: str) -> dict[str, EvaluationRecord]:
        """Return the records of ``dataset`` by descending validation score, followed by those without one.

        Ties keep the order of params. Test scores are never used, because selecting by them would bias them.
        """
        entries = [(name, record) for name, record in self.records.items() if record.recipe["dataset"] == dataset]
        entries.sort(key=lambda entry: (entry[1].validation_score is None, -(entry[1].validation_score or 0)))
        return dict(entries)

    def collect_metrics(self) -> dict[str, dict[str, float]]:
        """Return the contents of ``metrics.json``."""
        return {name: record.scores for name, record in self.records.items()}

    def iter_loss_rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield the header and the rows of ``curves.csv``, for ``dvc plots``."""
        yield "experiment", "part", "epoch", "loss"
        for name, record in self.records.items():
            epochs = record.curves.get("epoch", ())
            for split_name, curve_name in (("training", "loss"), ("validation", "validation_loss")):
                for epoch, loss in zip(epochs, record.curves.get(curve_name, ()), strict=False):
                    yield name, split_name, int(epoch), float(loss)
