"""A stored split, with the name of each sample's source."""

import csv
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path

from patternbench.core.exceptions import InputError, require_choice
from patternbench.datasets.split import Split
from patternbench.pipeline import project
from patternbench.utils.text import escape_formula


@dataclass
class NamedSplit:
    """Samples and their names.

    Attributes
    ----------
    split : Split
        Its images may be read lazily, so index them in batches.
    paths : list of str
        The source file of each sample, or ``DATASET[index]`` for a sample that is not a file.
    """

    split: Split
    paths: list[str]


def open_named_split(root: Path, dataset: str, split_name: str) -> NamedSplit:
    """Open the split ``split_name`` of ``dataset`` in the project at ``root``. The paths are valid in this process.

    The images have their stored shape. `Split.with_image_shape` selects a model's input shape.
    """
    datasets = project.get_datasets(project.read_params(root))
    require_choice(dataset, list(datasets), "data set")
    stage, settings = datasets[dataset]
    split_path = root / project.get_split_path(dataset, split_name)
    if not split_path.is_file():
        raise InputError(f"{split_path} does not exist. Run 'dvc pull' or 'dvc repro {stage}@{dataset}'")
    split = Split.open(split_path)
    paths = [f"{dataset}[{index}]" for index in range(len(split.labels))]

    manifest_path = split_path.with_name("manifest.csv")
    if stage == "ingest" and split.identities is not None and manifest_path.is_file():
        directory = Path(settings["path"]) if root.resolve() == Path.cwd() else root / settings["path"]
        files = _read_files_by_identity(manifest_path, split_name)
        for index, identity in enumerate(split.identities.astype(str).tolist()):
            if files[identity]:
                paths[index] = str(directory / files[identity].popleft())
    return NamedSplit(split, paths)


def _read_files_by_identity(manifest_path: Path, split_name: str) -> dict[str, deque[str]]:
    """Identical files share an identity. The manifest lists them in the order of the split."""
    files: dict[str, deque[str]] = defaultdict(deque)
    with manifest_path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["split"] == split_name:
                cell = row["path"]
                is_escaped = escape_formula(cell[1:]) == cell
                files[row["sha256"][:32]].append(cell[1:] if is_escaped else cell)
    return files
