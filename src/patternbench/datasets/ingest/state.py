"""``split.json``: what one ingest remembers for the next, so that changes to some images leave the others alone."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from patternbench.datasets.ingest.manifest import Entry
from patternbench.datasets.ingest.pixel_format import PixelFormat
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.record import Record
from patternbench.datasets.summary import IDENTITY_LENGTH, DatasetSummary

_SPLIT_KEYS = ("group", "test_size", "seed")
_PIXEL_KEYS = ("size", "colour", "intensity_range")


class IngestState(Record):
    """Samples are named by the first `IDENTITY_LENGTH` digits of their identity."""

    settings: dict[str, Any] = Field(default={})
    """The settings on which the other fields depend."""
    pixel_format: PixelFormat = PixelFormat()
    is_split_given: bool = False
    """Whether the sides are those of the data's own split."""
    train: list[str] = Field(default=[])
    """With `test`, this also names samples that were removed, so that they return to the same side."""
    test: list[str] = Field(default=[])
    aliases: dict[str, str] = Field(default={})
    """The pixel hashes by which release 0.4 named test images. Summaries keep them, so that results pair."""

    @classmethod
    def load(cls, path: Path, identities: list[str]) -> Self:
        """Read the state at ``path``. It is empty if there is none, or if it has none of ``identities``."""
        state = cls.parse_json(path.read_bytes(), path) if path.exists() else cls()
        return cls() if {*state.train, *state.test}.isdisjoint(identities) else state

    def get_pixel_format(self, settings: IngestSettings) -> PixelFormat:
        """Return what ``settings`` specify, completed with the previous format if they have not changed."""
        if self._has_same_settings(settings, _PIXEL_KEYS):
            return self.pixel_format
        size = settings.size if isinstance(settings.size, list) else None
        return PixelFormat(size, settings.colour, settings.intensity_range)

    def get_previous_sides(self, settings: IngestSettings) -> dict[str, bool]:
        """Map each known sample to whether it is in the test split. Changed split settings discard them all."""
        ignores_given_split = self.is_split_given and (settings.ignore_split or settings.split_column == "none")
        if ignores_given_split or not self._has_same_settings(settings, _SPLIT_KEYS):
            return {}
        return dict.fromkeys(self.test, True) | dict.fromkeys(self.train, False)

    def create_successor(
        self, settings: IngestSettings, pixel_format: PixelFormat, samples: list[Entry], is_split_given: bool
    ) -> IngestState:
        """Return the state after a run that gave ``samples`` their ``split``."""
        sides = {} if is_split_given else self.get_previous_sides(settings)
        for name in ("test", "train"):  # identical images on both sides of a given split count as training images
            sides |= {entry.sha256[:IDENTITY_LENGTH]: name == "test" for entry in samples if entry.split == name}
        return IngestState(
            settings=_select_state_settings(settings),
            pixel_format=pixel_format,
            is_split_given=is_split_given,
            train=sorted(identity for identity, is_test in sides.items() if not is_test),
            test=sorted(identity for identity, is_test in sides.items() if is_test),
            aliases={identity: alias for identity, alias in self.aliases.items() if sides.get(identity)},
        )

    def _has_same_settings(self, settings: IngestSettings, keys: Iterable[str]) -> bool:
        return bool(self.settings) and all(self.settings.get(key) == getattr(settings, key) for key in keys)


def _select_state_settings(settings: IngestSettings) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in (*_SPLIT_KEYS, *_PIXEL_KEYS)}


def migrate_summary(
    summary: DatasetSummary, identities: list[str], hash_pixels: Callable[[tuple[int, ...]], list[list[str]]]
) -> IngestState:
    """Recover the state of a data set that release 0.4 stored, whose summary names test images by their pixels.

    ``hash_pixels(shape)`` gives, for each sample, the hashes that its pixels may have had at that shape.
    """
    match = re.search(r" of (\d+x\d+(?:x3)?),", summary.description)
    test_hashes = set(summary.parse_test_hashes())
    if not (match and isinstance(summary.settings, dict) and "path" in summary.settings):
        return IngestState()
    shape = tuple(map(int, match[1].split("x")))
    aliases = {
        identity: pixel_hash[:IDENTITY_LENGTH]
        for identity, candidates in zip(identities, hash_pixels(shape), strict=True)
        for pixel_hash in candidates
        if pixel_hash[:IDENTITY_LENGTH] in test_hashes
    }
    if 2 * len(aliases) < len(test_hashes):
        return IngestState()
    return IngestState(
        settings=_select_state_settings(IngestSettings(**summary.settings)),
        pixel_format=PixelFormat(list(shape[:2]), len(shape) == 3),
        train=[identity for identity in identities if identity not in aliases],
        test=list(aliases),
        aliases=aliases,
    )
