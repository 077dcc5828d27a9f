"""The base class of synthetic image data sets."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from patternbench.core.exceptions import OptionError
from patternbench.core.options import Count, Metric, Seed
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.datasets.store import Dataset
from patternbench.utils import progress

MAX_PIXELS = 2**30


@dataclass(kw_only=True)
class ImageGenerator:
    """Generates square images of side ``size``. Subclasses implement `get_class_names` and `draw_image`."""

    size: Annotated[int, Field(ge=16, le=1024)] = 96
    train_per_class: Count = 100
    test_per_class: Count = 100
    seed: Seed = 0
    metric: Metric = "accuracy"

    def get_class_names(self) -> list[str]:
        raise NotImplementedError

    def draw_image(self, label: int, rng: np.random.Generator, training: bool) -> np.ndarray:
        raise NotImplementedError

    def check_options(self) -> None:
        pixel_count = (self.train_per_class + self.test_per_class) * len(self.get_class_names()) * self.size**2
        if pixel_count > MAX_PIXELS:
            raise OptionError("", f"{pixel_count:,} pixels are over the limit of {MAX_PIXELS:,}")

    def create_split(self, training: bool) -> Split:
        """Generate the training or test split. Each image is seeded separately, so it does not depend on the count."""
        class_names = self.get_class_names()
        images_per_class = self.train_per_class if training else self.test_per_class
        images = []
        labels = []
        for index in progress.track_progress(range(images_per_class), "drawing"):
            for label in range(len(class_names)):
                rng = np.random.default_rng([self.seed, training, label, index])
                images.append(self.draw_image(label, rng, training))
                labels.append(label)
        return Split(np.array(images), np.array(labels), DatasetMetadata(class_names, self.metric))

    def create_dataset(self) -> Dataset:
        return Dataset(self.create_split(training=True), self.create_split(training=False))
