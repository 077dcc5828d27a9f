"""Shards: files that hold a user's images by identity, so that an added image changes only one of them.

A shard is a NumPy index, the images' bytes, and two NumPy arrays: the near-duplicate thumbnails and the previews.
An image is stored as JPEG, or as raw pixels of the data set's shape. docs/formats.md describes the file names.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.datasets.lazy_images import LazyImages
from patternbench.images import decode
from patternbench.images.resize import fit_to_shape, scale_shape
from patternbench.utils.fs import replace_atomically
from patternbench.utils.parallel import map_in_threads

PREVIEW_SIDE = 48
_INDEX_TYPE = np.dtype([("identity", "S32"), ("size", "<i8"), ("is_jpeg", "?"), ("page_count", "<i4")])


class ImageRecord(NamedTuple):
    """One image in a shard."""

    content: bytes
    is_jpeg: bool
    page_count: int
    thumbnail: np.ndarray
    preview: np.ndarray
    """The image at `get_preview_shape`, from which contact sheets are drawn without decoding."""


def get_preview_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the shape of the previews of images of ``shape``. Small images need none, and get one pixel."""
    return scale_shape(shape, PREVIEW_SIDE if max(shape[:2]) > 2 * PREVIEW_SIDE else 1)


def write_shard(path: Path, records: dict[bytes, ImageRecord]) -> None:
    """Write ``records``, which are keyed by identity."""
    rows = [(identity, len(record.content), record.is_jpeg, record.page_count) for identity, record in records.items()]
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, np.array(rows, _INDEX_TYPE))
        file.writelines(record.content for record in records.values())
        np.save(file, np.array([record.thumbnail for record in records.values()]))
        np.save(file, np.array([record.preview for record in records.values()]))


def read_shard(path: Path, identities: set[bytes] | None = None) -> dict[bytes, ImageRecord]:
    """Read a shard's records. With ``identities``, only those records have their ``content``."""
    with path.open("rb") as file:
        rows = np.load(file).tolist()
        contents = []
        for identity, size, _, _ in rows:
            if identities is None or identity in identities:
                contents.append(file.read(size))
            else:
                contents.append(b"")
                file.seek(size, io.SEEK_CUR)
        thumbnails = np.load(file)
        previews = np.load(file)
    columns = zip(rows, contents, thumbnails, previews, strict=True)
    return {
        row[0]: ImageRecord(content, row[2], row[3], thumbnail, preview) for row, content, thumbnail, preview in columns
    }


@dataclass(frozen=True)
class ShardedImages(LazyImages):
    """A read-only array ``(n, *image_shape)`` whose images are read from shards when it is indexed."""

    directory: Path
    key: str
    """The prefix of the shards' names: a hash of the settings and the code that produced their pixels."""
    identities: np.ndarray
    stored_shape: tuple[int, ...]
    image_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.identities), *self.image_shape)

    def __getitem__(self, indices: Any) -> np.ndarray:
        identities = self.identities[indices]
        if np.ndim(identities) == 0:
            return self[[indices]][0]
        positions_by_shard: dict[Path, list[tuple[int, bytes]]] = {}
        for position, identity in enumerate(identities.tolist()):
            if identity not in self._shard_paths:
                raise InputError(f"{self.directory} lacks images of this split. Run 'dvc pull' or 'dvc repro'")
            positions_by_shard.setdefault(self._shard_paths[identity], []).append((position, identity))
        images = np.empty((len(identities), *self.image_shape), np.uint8)
        uses_previews = max(self.image_shape[:2]) > 1 and self.image_shape == get_preview_shape(self.stored_shape)

        def load_shard(path: Path) -> None:
            requested = positions_by_shard[path]
            records = read_shard(path, set() if uses_previews else {identity for _, identity in requested})
            for position, identity in requested:
                images[position] = records[identity].preview if uses_previews else self._decode(records[identity])

        list(map_in_threads(load_shard, list(positions_by_shard), "reading"))
        return images

    def with_shape(self, image_shape: Sequence[int]) -> Self:
        """Return the same images, to be read at ``image_shape``."""
        return replace(self, image_shape=tuple(image_shape))

    @cached_property
    def _shard_paths(self) -> dict[bytes, Path]:
        paths = self.directory.glob(f"{self.key}-*.shard")
        return {identity: path for path in paths for identity in np.load(path)["identity"].tolist()}

    def _decode(self, record: ImageRecord) -> np.ndarray:
        if record.is_jpeg:
            source = io.BytesIO(record.content)
            source.name = f"an image in {self.directory}"
            image = decode.read_image(source, max(self.image_shape[:2]), len(self.image_shape) == 3)
            return fit_to_shape(image, self.image_shape)
        pixels = np.frombuffer(record.content, np.uint8).reshape(self.stored_shape)
        return (
            pixels if self.image_shape == self.stored_shape else fit_to_shape(Image.fromarray(pixels), self.image_shape)
        )


def find_largest_side(count: int, shape: Sequence[int], max_bytes: int) -> int:
    """Return the largest longer side at which ``count`` images of the proportions of ``shape`` fit ``max_bytes``."""
    side = int(max(shape[:2]) * math.sqrt(max_bytes / (count * math.prod(shape)))) + 1
    while side > 1 and count * math.prod(scale_shape(shape, side)) > max_bytes:
        side -= 1
    return side
