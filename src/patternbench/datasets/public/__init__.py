"""Public data sets: scikit-learn's digits, MNIST and Fashion-MNIST."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from patternbench.core.options import Metric, OpenUnitFloat, Seed, build_source
from patternbench.datasets.idx import read_idx
from patternbench.datasets.public.sources import FASHION_MNIST, MNIST
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.datasets.store import Dataset


@dataclass
class Digits:
    """scikit-learn's 8x8 digits, with a random fraction ``test_size`` as the test split."""

    test_size: OpenUnitFloat = 0.3
    seed: Seed = 42
    metric: Metric = "accuracy"

    def create_dataset(self) -> Dataset:
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split

        digits = load_digits()
        metadata = DatasetMetadata(list("0123456789"), self.metric, white=16, handwriting="digits")
        samples = Split(digits.images.astype(np.uint8), digits.target, metadata)
        train, test = train_test_split(np.arange(len(digits.target)), test_size=self.test_size, random_state=self.seed)
        return Dataset(samples[train], samples[test])


@dataclass
class Mnist:
    """MNIST, with its standard split."""

    metric: Metric = "accuracy"

    source = MNIST

    def create_dataset(self) -> Dataset:
        from patternbench.datasets.public.download import fetch_files

        train_images, train_labels, test_images, test_labels = map(read_idx, fetch_files(self.source))
        metadata = DatasetMetadata(
            self.source.classes, self.metric, handwriting="mnist" if self.source is MNIST else None
        )
        return Dataset(Split(train_images, train_labels, metadata), Split(test_images, test_labels, metadata))


@dataclass
class FashionMnist(Mnist):
    """Fashion-MNIST, with its standard split."""

    source = FASHION_MNIST


def parse_settings(settings: object) -> Any:
    """Validate one data set's ``settings``, and return an object with a ``create_dataset`` method."""
    return build_source(settings, {"digits": Digits, "mnist": Mnist, "fashion-mnist": FashionMnist})
