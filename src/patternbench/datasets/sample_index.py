"""The schema of ``samples.json``: what reviews need to know about a user's images, beyond the summary."""

import json
from pathlib import Path
from typing import Self

from patternbench.core import arrays
from patternbench.datasets.record import Record
from patternbench.datasets.split import Split
from patternbench.datasets.summary import IDENTITY_LENGTH
from patternbench.utils.fs import write_text

SAMPLE_INDEX_FILE = "samples.json"
MAX_INDEXED_SAMPLES = 500_000
"""Above this size a split is omitted, to bound the size of the file in git."""


class SampleIndex(Record):
    """The identities of the training samples, and the file names of the test samples."""

    fingerprint: str
    """The content hash of the test split, as in the summary."""
    train: dict[str, list[str]] | None
    """Sorted identities by class name, so that an added or relabelled sample changes only its own line."""
    test_paths: list[str] | None
    """In the order of the test split, and relative to the data set's path."""

    @classmethod
    def from_splits(cls, train: Split, test: Split, test_paths: list[str]) -> Self:
        """Index the splits of an ingested data set. Undecodable bytes in ``test_paths`` are escaped."""
        assert train.identities is not None
        identities_by_class = None
        if len(train.labels) <= MAX_INDEXED_SAMPLES:
            identities = train.identities.astype(f"U{IDENTITY_LENGTH}")
            classes = zip(train.metadata.classes, arrays.by_class(train.labels), strict=True)
            identities_by_class = {name: sorted(identities[indices].tolist()) for name, indices in classes}
        paths = None
        if len(test_paths) <= MAX_INDEXED_SAMPLES:
            paths = [path.encode(errors="backslashreplace").decode() for path in test_paths]
        return cls(fingerprint=test.compute_content_hash(), train=identities_by_class, test_paths=paths)

    def save(self, path: Path) -> None:
        """Write the index with one sample on each line, and no indentation."""
        write_text(path, json.dumps(self.to_document(), ensure_ascii=False, indent=0) + "\n")
