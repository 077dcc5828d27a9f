"""The paths of a project's files, as ``dvc.yaml`` declares them, and the parser of ``params.yaml``."""

import json
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from patternbench.core.exceptions import InputError, OptionError, require_choice
from patternbench.utils.fs import replace_empty_lists

PARAMS = Path("params.yaml")
PIPELINE = Path("dvc.yaml")
LOCK = Path("dvc.lock")
METRICS = Path("metrics.json")
RESULTS = Path("results")
MODELS = Path("models")
FINGERPRINTS = Path("fingerprints")
LOCATED = Path("data", "located")
PREPARED = Path("data", "prepared")
DATASET_STAGES = ("fetch", "generate", "ingest")
QUIET_VARIABLE = "PATTERNBENCH_QUIET"
"""If this environment variable is set, stages print only errors."""


def get_split_path(dataset: str, split_name: str) -> Path:
    return PREPARED / dataset / f"{split_name}.npz"


def get_model_path(experiment: str) -> Path:
    return MODELS / f"{experiment}.npz"


def get_summary_path(dataset: str) -> Path:
    return RESULTS / "datasets" / dataset / "summary.json"


def get_record_path(experiment: str) -> Path:
    return RESULTS / "experiments" / experiment / "evaluation.json"


def get_figures_directory(experiment: str) -> Path:
    return get_record_path(experiment).with_name("figures")


def get_robustness_path(study: str) -> Path:
    return RESULTS / "robustness" / f"{study}.csv"


def parse_yaml(content: bytes, source: object) -> dict[str, Any]:
    """Parse ``content`` with DVC's parser, which reads ``1e-05`` as a number. Errors name ``source``."""
    try:
        parsed = YAML(typ="safe").load(content)
    except MarkedYAMLError as error:
        lines = dict.fromkeys(str(mark.line + 1) for mark in (error.context_mark, error.problem_mark) if mark)
        raise InputError(f"{source} is not valid YAML, at line {' or '.join(lines)}: {error.problem}") from None
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None
    if not isinstance(parsed, dict):
        raise InputError(f"{source} must be a mapping of keys to values; got {type(parsed).__name__}")
    return parsed


def parse_params(content: bytes, source: object = PARAMS) -> dict[str, Any]:
    """Parse params, and validate the structure that ``dvc.yaml`` and the commands rely on."""
    params = parse_yaml(content, source)
    validate_structure(params)
    return params


def read_params(root: Path = Path()) -> dict[str, Any]:
    """Read and validate the ``params.yaml`` of the project at ``root``."""
    return parse_params((root / PARAMS).read_bytes())


def validate_structure(params: dict[str, Any]) -> None:
    """Raise `OptionError` for a malformed section, or an experiment without a known data set."""
    for key in params:
        require_choice(key, ("datasets", "experiments", "robustness", "tuning"), "section", str(key))
        if key != "tuning" or params[key] is not None:
            _require_mapping(params[key], key)
    for stage, section in params.get("datasets", {}).items():
        require_choice(stage, DATASET_STAGES, "kind of data set", f"datasets.{stage}")
        _require_mapping(section, f"datasets.{stage}")
    for name, (stage, settings) in get_datasets(params).items():
        _require_mapping(settings, f"datasets.{stage}.{name}")
        if stage == "ingest":
            _require_key(settings, "path", f"datasets.ingest.{name}")
    if not params.get("experiments"):
        raise OptionError("experiments", "is empty; expected at least one. Run 'patternbench add NAME PATH'")
    for name, block in params["experiments"].items():
        _require_mapping(block, f"experiments.{name}")
        _require_key(block, "dataset", f"experiments.{name}")
        require_choice(
            block["dataset"], list(map(str, get_datasets(params))), "data set", f"experiments.{name}.dataset"
        )


def _require_mapping(value: object, path: str) -> None:
    if value is None:
        raise OptionError(path, "is empty; expected a mapping. Add entries, write {}, or delete the line")
    if not isinstance(value, dict):
        raise OptionError(path, f"got {value!r}; expected a mapping")


def _require_key(block: dict[str, Any], key: str, path: str) -> None:
    if key not in block:
        raise OptionError(f"{path}.{key}", f"is required; got the keys: {', '.join(map(str, block)) or 'none'}")


def parse_metrics(content: bytes | None) -> dict[str, dict[str, Any]]:
    """Return the entries of ``metrics.json`` that have an accuracy. A missing or conflicted file has none."""
    try:
        entries = json.loads(content or b"").items()
        return {name: scores for name, scores in entries if isinstance(scores.get("accuracy"), int | float)}
    except ValueError, AttributeError, RecursionError:
        return {}


def list_stage_names(params: dict[str, Any], experiment: str) -> list[str]:
    """Return the names of an experiment's data, training and evaluation stages."""
    dataset = params["experiments"][experiment]["dataset"]
    return [f"{get_datasets(params)[dataset][0]}@{dataset}", f"train@{experiment}", f"evaluate@{experiment}"]


def require_data_path(name: str, settings: dict[str, Any]) -> None:
    """Raise `OptionError` if the ``path`` of an ingested data set is not in the working directory."""
    if not Path(str(settings["path"])).exists():
        raise OptionError(
            f"datasets.ingest.{name}.path",
            f"{settings['path']} does not exist. Put the data there, or add --allow-missing to the command "
            "to use the splits from 'dvc pull'",
        )


def get_stage_definition(stage: dict[str, Any]) -> dict[str, Any]:
    """Return the mapping that holds the ``deps`` of a ``stage`` of ``dvc.yaml``, with or without ``foreach``."""
    return stage.get("do", stage)


def get_datasets(params: dict[str, Any]) -> dict[str, tuple[str, Any]]:
    """Map each data set's name in ``params`` to its stage and its settings."""
    sections = params.get("datasets") or {}
    return {
        name: (stage, settings) for stage in DATASET_STAGES for name, settings in (sections.get(stage) or {}).items()
    }


def is_same_config(stored: object, block: object) -> bool:
    """Return whether an experiment's ``block`` of params equals the JSON copy ``stored`` in a model or a record."""
    if not (isinstance(stored, dict) and isinstance(block, dict)):
        return False
    return _normalise_config(stored) == _normalise_config(block)


def _normalise_config(config: dict[str, Any]) -> Any:
    specified = {key: value for key, value in config.items() if value is not None}
    return replace_empty_lists(json.loads(json.dumps(specified, default=str)))


def find_enclosing_root() -> Path | None:
    """Return the working directory or its nearest parent that has ``params.yaml`` and ``dvc.yaml``, or None."""
    directories = (Path.cwd(), *Path.cwd().parents)
    return next((path for path in directories if (path / PARAMS).is_file() and (path / PIPELINE).is_file()), None)


def find_root() -> Path:
    """Return the root of the enclosing project, or raise `InputError`."""
    if root := find_enclosing_root():
        return root
    raise InputError(
        f"{Path.cwd()} is not a patternbench project: expected {PARAMS} and {PIPELINE} in it or in a parent. "
        "Create one with 'patternbench init DIR'"
    )
