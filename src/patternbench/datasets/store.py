"""The outputs of a data stage: both splits for DVC, and a summary and a preview image for git."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from patternbench.core import arrays
from patternbench.datasets.shards import PREVIEW_SIDE, get_preview_shape
from patternbench.datasets.split import Split
from patternbench.datasets.summary import ClassCount, DatasetSummary, format_test_images
from patternbench.images.contact_sheet import ContactSheet
from patternbench.utils.fs import replace_atomically, write_json

_SHEET_COLUMN_COUNT = 12
_MAX_SHEET_ROWS = 24


@dataclass
class Dataset:
    """A training split and a test split with the same metadata.

    Parameters
    ----------
    train, test : Split
        The two splits.
    notes : list of str
        Warnings and other messages for the user about how the data was read.
    aliases : dict
        The names under which earlier results know test images, by the images' identities.
    """

    train: Split
    test: Split
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)

    def count_samples_by_class(self) -> list[dict[str, Any]]:
        """Return one dict per class, with its name (``class``) and its ``train`` and ``test`` sample counts."""
        classes = self.train.metadata.classes
        train_counts = np.bincount(self.train.labels, minlength=len(classes)).tolist()
        test_counts = np.bincount(self.test.labels, minlength=len(classes)).tolist()
        rows = zip(classes, train_counts, test_counts, strict=True)
        return [{"class": name, "train": train_count, "test": test_count} for name, train_count, test_count in rows]

    def format_description(self) -> str:
        """Return one line with the split sizes, the sample shape and the class count."""
        shape = "x".join(map(str, self.train.images.shape[1:]))
        sizes = f"{len(self.train.labels):,} training and {len(self.test.labels):,} test samples"
        return f"{sizes} of {shape}, in {len(self.train.metadata.classes)} classes"

    def format_class_counts(self) -> str:
        """Return `count_samples_by_class` as a text table, followed by the notes."""
        from tabulate import tabulate  # deferred: most stages print no table

        table = tabulate(self.count_samples_by_class(), "keys", disable_numparse=[0])
        return "\n".join([table, *self.notes])


def save_dataset(dataset: Dataset, settings: Any, split_directory: Path, summary_path: Path) -> None:
    """Write both splits to ``split_directory``, the summary to ``summary_path``, and ``sheet.png`` beside it.

    ``settings`` is the data set's block of params. The summary stores it so that readers can detect staleness.
    """
    dataset.train.save(split_directory / "train.npz")
    dataset.test.save(split_directory / "test.npz")
    summary = DatasetSummary(
        settings=settings,
        description=dataset.format_description(),
        fingerprint=dataset.test.compute_content_hash(),
        notes=dataset.notes,
        classes=[ClassCount(**counts) for counts in dataset.count_samples_by_class()],
        test_images=format_test_images(dataset.test, dataset.aliases),
    )
    write_json(summary_path, summary.to_document())

    draw_preview = _draw_scatter_plot if dataset.train.images.ndim == 2 else _draw_contact_sheet
    with replace_atomically(summary_path.with_name("sheet.png")) as temporary_path:
        draw_preview(dataset.train).quantize(64).save(temporary_path, "PNG", optimize=True)


def _draw_contact_sheet(split: Split) -> Image.Image:
    """Draw one row of sample images per class."""
    indices_by_class = arrays.by_class(split.labels)[:_MAX_SHEET_ROWS]
    tile_count = len(indices_by_class) * _SHEET_COLUMN_COUNT
    sheet = ContactSheet(tile_count, _SHEET_COLUMN_COUNT, tile_size=(48, 48), spacing=(2, 2), top_margin=2)
    if max(preview_shape := get_preview_shape(split.images.shape[1:])) == PREVIEW_SIDE:
        split = split.with_image_shape(preview_shape)
    rows = [arrays.subsample_evenly(indices, _SHEET_COLUMN_COUNT) for indices in indices_by_class]
    shown = split[np.concatenate(rows)]
    positions = [
        row * _SHEET_COLUMN_COUNT + column for row, indices in enumerate(rows) for column in range(len(indices))
    ]
    for index, position in enumerate(positions):
        sheet.add_image(position, shown.get_display_image(index))
    return sheet.image


def _draw_scatter_plot(split: Split) -> Image.Image:
    """Plot the first two features of up to 2,000 samples."""
    image = Image.new("RGB", (300, 300), "white")
    draw = ImageDraw.Draw(image)
    points = split.images[:2000, :2] - split.images[:, :2].min(axis=0)  # (n, 2)
    for (x, y), label in zip(10 + 280 * points / points.max(), split.labels, strict=False):
        draw.circle((round(x), 300 - round(y)), 3, fill=("#0072b2", "#e69f00")[label % 2])
    return image
