"""The schema of ``summary.json``, which each data stage writes."""

import hashlib
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from patternbench.core.options import Count, NonNegativeInt
from patternbench.datasets.record import Record
from patternbench.datasets.split import Split

IDENTITY_LENGTH = 12
"""The number of hexadecimal digits by which the files in git name a sample."""
_TestImageEntry = Annotated[str, Field(pattern=r"^[0-9a-f]+( [0-9]{1,9}){1,2}$")]


class ClassCount(BaseModel):
    """The number of training and test samples of one class."""

    name: str = Field(alias="class")
    train: Count
    test: NonNegativeInt


class DatasetSummary(Record):
    """What reports and comparisons need to know about a data set without loading it."""

    settings: Any
    description: str
    fingerprint: str
    """The content hash of the test split."""
    notes: list[str] = Field(default=[], exclude_if=lambda notes: not notes)  # `dvc plots` fails on an empty list
    classes: Annotated[list[ClassCount], Field(min_length=1)]
    test_images: Annotated[list[_TestImageEntry], Field(min_length=1)]
    """``HASH LABEL [GROUP]`` for each test image: enough to pair the predictions of two runs."""

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        max_label = max(self.parse_test_labels())
        if max_label >= len(self.classes):
            raise ValueError(f"test_images: expected labels below {len(self.classes)}, got {max_label}")
        return self

    @property
    def class_names(self) -> list[str]:
        return [class_count.name for class_count in self.classes]

    def parse_test_hashes(self) -> list[str]:
        """Return the identity of each test image."""
        return [entry.partition(" ")[0] for entry in self.test_images]

    def parse_test_labels(self) -> list[int]:
        """Return the class index of each test image."""
        return [int(entry.split()[1]) for entry in self.test_images]

    def parse_test_groups(self) -> list[int] | None:
        """Return the group of each test image, or None unless every image has one."""
        entries = [entry.split() for entry in self.test_images]
        return [int(fields[2]) for fields in entries] if min(map(len, entries)) == 3 else None


def format_test_images(test: Split, aliases: dict[str, str]) -> list[str]:
    """Return the entries of `DatasetSummary.test_images` for the split ``test``, with ``aliases`` applied."""
    if test.identities is None:
        identities = [hashlib.sha256(image.tobytes()).hexdigest() for image in test.images]
    else:
        identities = test.identities.astype(str).tolist()
    hashes = [aliases.get(identity[:IDENTITY_LENGTH], identity[:IDENTITY_LENGTH]) for identity in identities]
    columns: list[Any] = [hashes, test.labels]
    if test.groups is not None:
        columns.append(test.groups if test.identities is None else _number_groups(hashes, test.groups.tolist()))
    return [" ".join(map(str, fields)) for fields in zip(*columns, strict=True)]


def _number_groups(hashes: list[str], groups: list[int]) -> list[int]:
    """Number each group after its smallest hash, so that adding or removing a group renumbers no other."""
    numbers: dict[int, int] = {}
    previous_number = -1
    for image_hash, group in sorted(zip(hashes, groups, strict=True)):
        if group not in numbers:
            previous_number = max(int(image_hash[:7], 16), previous_number + 1)  # distinct, and at most 9 digits
            numbers[group] = previous_number
    return [numbers[group] for group in groups]
