"""Two rings of points that no straight line separates."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from patternbench.core.options import Metric, NonNegativeFloat, OpenUnitFloat, Seed
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.datasets.store import Dataset


@dataclass
class Circles:
    """``samples`` points on two concentric circles, with Gaussian noise of standard deviation ``noise``."""

    samples: Annotated[int, Field(ge=20, le=10**7)] = 400
    noise: NonNegativeFloat = 0.1
    factor: OpenUnitFloat = 0.5
    """The inner ring's radius; the outer one's is 1."""
    test_size: Annotated[float, Field(ge=0.01, le=0.9)] = 0.3
    seed: Seed = 42
    metric: Metric = "accuracy"

    def create_dataset(self) -> Dataset:
        from sklearn.datasets import make_circles
        from sklearn.model_selection import train_test_split

        points, labels = make_circles(self.samples, noise=self.noise, factor=self.factor, random_state=self.seed)
        # float32 drops the last bits, in which sines differ between machines.
        all_samples = Split(points.astype(np.float32), labels, DatasetMetadata(["outer", "inner"], self.metric))
        train, test = train_test_split(np.arange(self.samples), test_size=self.test_size, random_state=self.seed)
        return Dataset(all_samples[train], all_samples[test])
