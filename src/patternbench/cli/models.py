"""Resolving the argument MODEL of a command."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from patternbench.core.exceptions import InputError, require_choice

if TYPE_CHECKING:
    from patternbench.model.model import ModelFile


def open_model_file(model: str) -> ModelFile:
    """Open a model file, or the model of an experiment if it is not stale."""
    from patternbench.pipeline import project
    from patternbench.utils.modules import add_project_to_path

    path = Path(model)
    if root := project.find_enclosing_root():
        add_project_to_path(root)
    if not path.is_file() and re.fullmatch(r"[\w-]+", model):
        path = _get_current_model_path(project.find_root(), model)
    from patternbench.model.model import ModelFile

    return ModelFile(path)


def _get_current_model_path(root: Path, experiment: str) -> Path:
    from patternbench.pipeline import project
    from patternbench.pipeline.revision import Revision
    from patternbench.pipeline.staleness import find_stale_reason

    revision = Revision(root)
    require_choice(experiment, revision.params["experiments"], "experiment")
    path = root / project.get_model_path(experiment)
    if not path.exists():
        raise InputError(f"{experiment} has no model yet. Run: dvc repro train@{experiment}")
    if reason := find_stale_reason(revision, experiment, "model"):
        raise InputError(
            f"the model of {experiment} is stale: {reason}. "
            f"Run 'dvc repro train@{experiment}', or name {path} to use that model as it is"
        )
    return path
