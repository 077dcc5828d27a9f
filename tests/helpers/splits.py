"""Reading stored splits."""

from patternbench.datasets.split import Split


def load_split(path):
    """Read a split with its images in memory, at their stored size."""
    split = Split.open(path)
    return split.load_images(split.images.shape[1:])
