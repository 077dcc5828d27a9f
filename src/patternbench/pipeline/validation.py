"""Validation of the whole of ``params.yaml``, and of the project's own modules."""

import hashlib
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError, OptionError, prefix_option_path, require_choice
from patternbench.core.options import build_from_options
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import project
from patternbench.pipeline.fingerprint import HELPER_LINKS
from patternbench.pipeline.requirements import PROJECT_PACKAGE, is_source_checkout
from patternbench.training.search_space import build_search_space
from patternbench.utils.dotted_paths import get_by_path
from patternbench.utils.fs import read_optional_bytes, walk_files, write_text
from patternbench.utils.modules import PACKAGE_DIRECTORY, hash_directories, hash_sources

_DATASET_PACKAGES = {"fetch": "public", "generate": "synthetic", "ingest": "ingest"}
_VALID_BLOCKS = Path(".dvc", "tmp", "valid-blocks")


def validate_name(name: object, taken: dict[str, str]) -> None:
    """Require a name that is safe in paths and commands, and add it to ``taken``, by its case-folded form."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,79}", name)):
        rule = "a name is text of up to 80 letters, digits, '_' and '-' (put a number in quotes)"
        raise OptionError(str(name), rule)
    if name.casefold() in taken:
        raise OptionError(name, f"the name '{taken[name.casefold()]}' is taken already")
    taken[name.casefold()] = name


def validate_project(params: dict[str, Any]) -> None:
    """Validate the project in the working directory.

    Validating a block imports its classifier or data source, which takes most of the time. Blocks that
    were valid in the last run are therefore skipped, unless any code has changed.
    """
    _require_no_shadowed_module()
    helpers = [read_optional_bytes(link) or b"" for link in sorted(walk_files(HELPER_LINKS))]
    code_hash = hash_directories(PACKAGE_DIRECTORY, Path("src")) + hash_sources(*helpers)
    valid_before = (read_optional_bytes(_VALID_BLOCKS) or b"").decode(errors="replace").split()
    keys = []

    def needs_validation(*block: object) -> bool:
        keys.append(hashlib.sha256(ascii((code_hash, block)).encode()).hexdigest())
        return keys[-1] not in valid_before

    validate_params(params, needs_validation)
    write_text(_VALID_BLOCKS, "\n".join(keys))


def validate_params(params: dict[str, Any], needs_validation: Callable[..., bool] = lambda *_: True) -> None:
    """Raise `OptionError` at the first invalid value. ``needs_validation(section, block)`` can skip a block."""
    project.validate_structure(params)
    dataset_sections = [f"datasets.{stage}" for stage in project.DATASET_STAGES]
    for sections in (dataset_sections, ["experiments"], ["robustness"]):
        taken: dict[str, str] = {}
        for section in sections:
            with prefix_option_path(section):
                for name in get_by_path(params, section) or {}:
                    validate_name(name, taken)

    for name, (stage, settings) in project.get_datasets(params).items():
        if needs_validation(stage, settings):
            with prefix_option_path(f"datasets.{stage}.{name}"):
                importlib.import_module(f"patternbench.datasets.{_DATASET_PACKAGES[stage]}").parse_settings(settings)
    for name, block in params["experiments"].items():
        if needs_validation("experiments", block):
            with prefix_option_path(f"experiments.{name}"):
                build_from_options(ExperimentConfig, block)
    for name, study in params.get("robustness", {}).items():
        if needs_validation("robustness", study):
            from patternbench.evaluation.robustness import RobustnessStudy  # deferred: it imports OpenCV

            with prefix_option_path(f"robustness.{name}"):
                build_from_options(RobustnessStudy, study)
    for name, space in (params.get("tuning") or {}).items():
        require_choice(name, params["experiments"], "experiment", "tuning")
        if needs_validation("tuning", params["experiments"][name], space):
            with prefix_option_path(f"tuning.{name}"):
                build_search_space(ExperimentConfig(**params["experiments"][name]), space)


def _require_no_shadowed_module() -> None:
    """The installed package takes precedence, so a project's module of the same name would never run."""
    for path in () if is_source_checkout(Path()) else PROJECT_PACKAGE.rglob("*.py"):
        if (PACKAGE_DIRECTORY / path.relative_to(PROJECT_PACKAGE)).exists():
            raise InputError(f"{path.as_posix()} has the name of a module of patternbench. Rename or delete it")
