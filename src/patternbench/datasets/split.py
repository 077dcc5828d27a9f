"""A training or test split, as the data stages store it."""

import hashlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from patternbench.core.arrays import convert_to_uint8
from patternbench.core.options import Metric
from patternbench.datasets import archive
from patternbench.datasets.shards import ShardedImages

SHARD_DIRECTORY = "shards"


@dataclass(frozen=True)
class DatasetMetadata:
    """The properties of a data set that are stored in its models."""

    classes: list[str]
    metric: Metric = "accuracy"
    white: int = 255
    """The pixel value of full brightness."""
    handwriting: Literal["mnist", "digits"] | None = None
    """The layout to which photos of handwriting are converted before prediction."""
    intensity_range: list[float] | None = None
    """The values of black and white in source images that are not 8-bit. None chooses them for each image."""


@dataclass(frozen=True)
class Split:
    """Labelled samples. Indexing with an array of indices or a mask returns a subset."""

    images: np.ndarray
    """uint8 ``(n, height, width[, 3])``, or float ``(n, features)``. After `open`, possibly `ShardedImages`."""
    labels: np.ndarray
    """Indices into ``metadata.classes``."""
    metadata: DatasetMetadata
    groups: np.ndarray | None = None
    """Group indices ``(n,)``. Samples of one group are dependent, so folds and resampling keep them together."""
    identities: np.ndarray | None = None
    """For a user's data, the first 32 hexadecimal digits of the SHA-256 of each sample's source, as bytes."""

    def __getitem__(self, indices: np.ndarray) -> Split:
        groups = None if self.groups is None else self.groups[indices]
        identities = None if self.identities is None else self.identities[indices]
        return Split(self.images[indices], self.labels[indices], self.metadata, groups, identities)

    def get_display_image(self, index: int) -> np.ndarray:
        """Return the image at ``index``, scaled so that white is 255."""
        return convert_to_uint8(self.images[index], (0, self.metadata.white))

    def compute_content_hash(self) -> str:
        """Hash the labels, the class names, and the samples' identities or, without those, their pixels."""
        content = self.images if self.identities is None else self.identities
        digest = hashlib.sha256(np.ascontiguousarray(content).data)
        digest.update(repr((content.shape, self.labels.tolist(), self.metadata.classes)).encode())
        return digest.hexdigest()[:16]

    def with_image_shape(self, shape: tuple[int, ...]) -> Self:
        """Return this split with sharded images to be read at ``shape``. Images in memory keep their shape."""
        images: Any = self.images
        if isinstance(images, ShardedImages):
            images = images.with_shape(shape)
        return replace(self, images=images)

    def load_images(self, shape: tuple[int, ...]) -> Self:
        """Return this split with its images in memory. Sharded images are read at ``shape``."""
        return replace(self, images=np.asarray(self.with_image_shape(shape).images))

    def save(self, path: Path) -> None:
        """Write the split. For sharded images, the file refers to the shards beside it."""
        header = {key: value for key, value in asdict(self.metadata).items() if value or key != "intensity_range"}
        arrays = {"images": self.images, "labels": self.labels.astype(np.int64)}
        arrays |= {name: array for name in ("groups", "identities") if (array := getattr(self, name)) is not None}
        if isinstance(self.images, ShardedImages):
            del arrays["images"]
            header["shards"] = {"key": self.images.key, "shape": self.images.stored_shape}
        archive.write_archive(path, header, arrays)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read a split, but none of its images if they are in shards."""
        header, arrays = archive.read_archive(path, "a data split")
        images: Any = arrays.get("images")
        if shards := header.pop("shards", None):
            shape = tuple(shards["shape"])
            images = ShardedImages(path.with_name(SHARD_DIRECTORY), shards["key"], arrays["identities"], shape, shape)
        return cls(images, arrays["labels"], DatasetMetadata(**header), arrays.get("groups"), arrays.get("identities"))


def join_splits(train: Split, test: Split) -> Split:
    """Return the samples of ``train``, followed by those of ``test``. No group spans both."""
    identities = None
    if train.identities is not None and test.identities is not None:
        identities = np.concatenate([train.identities, test.identities])
    groups = None
    if train.groups is not None or test.groups is not None:
        first, second = (
            np.arange(len(split.labels)) if split.groups is None else split.groups for split in (train, test)
        )
        groups = np.concatenate([first, second + first.max() + 1])
    images: Any = train.images
    if isinstance(images, ShardedImages) and identities is not None:
        images = replace(images, identities=identities)
    else:
        images = np.concatenate([images, test.images])
    return Split(images, np.concatenate([train.labels, test.labels]), train.metadata, groups, identities)
