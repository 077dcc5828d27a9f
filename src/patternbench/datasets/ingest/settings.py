"""The settings of a user's data set: its block under ``datasets.ingest``. docs/own-data.md describes each."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from patternbench.core.exceptions import OptionError
from patternbench.core.options import Count, FiniteFloat, Metric, OpenUnitFloat, Seed, SideLength

Column = str | Count
"""A table's column, by header or by number from 1."""


@dataclass
class IngestSettings:
    """Which files to read, how they are labelled and split, and how their pixels are stored."""

    path: Annotated[str, Field(min_length=1)]
    include: list[str] | None = None
    exclude: list[str] | None = None
    layout: Literal["directories", "file_names", "table", "idx_labels", "arrays"] | None = None
    """Where the labels come from. None, as in params of earlier releases, means that it is detected."""

    class_directories: list[str] | None = None
    """Patterns such as ``train/{class}``, in which ``*`` matches any one directory."""
    tables: list[str] | None = None
    """The tables and lists that are read, or the IDX label files."""
    labels: str | None = None
    label_column: Column | None = None
    label_pattern: str | None = None
    class_map: dict[str | int, str | int | None] | None = None
    split_column: Column | None = None
    ignore_split: bool | None = None
    group: Column | None = None

    shape: Annotated[list[SideLength], Field(min_length=2, max_length=3)] | None = None
    channel_axis: Literal["first", "last"] | None = None
    transpose: bool | None = None

    size: SideLength | Annotated[list[SideLength], Field(min_length=2, max_length=2)] | None = None
    colour: bool | None = None
    intensity_range: Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)] | None = None
    on_error: Literal["stop", "skip"] = "stop"

    test_size: OpenUnitFloat = 0.25
    seed: Seed = 0
    metric: Metric | None = None

    def check_options(self) -> None:
        if self.intensity_range and self.intensity_range[0] >= self.intensity_range[1]:
            raise OptionError("intensity_range", f"got {self.intensity_range}; expected [black, white], black < white")
        for pattern in self.class_directories or ():
            if pattern.split("/").count("{class}") != 1:
                raise OptionError("class_directories", f"got {pattern!r}; expected a path such as 'train/{{class}}'")
        try:
            group_count = re.compile(self.label_pattern or "()").groups
        except re.error as error:
            raise OptionError("label_pattern", f"got {self.label_pattern!r}; expected a regex ({error})") from None
        if not group_count:
            raise OptionError("label_pattern", f"got {self.label_pattern!r}; expected a group around the label")
