"""``init`` and ``add``. Each computes all its files before it writes one."""

import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.datasets import ingest
from patternbench.datasets.ingest import detection
from patternbench.datasets.ingest.builder import build_dataset
from patternbench.pipeline import git, params_file, project, runner
from patternbench.pipeline.requirements import REQUIREMENTS, require_pinned_package
from patternbench.pipeline.validation import validate_name
from patternbench.scaffold import pin, starters, template
from patternbench.utils.fs import read_optional_bytes, write_bytes

type LogCallback = Callable[[str], None]
_EMPTY_PARAMS = b"# Change a value and run `dvc repro`: only what it affects runs again.\ndatasets:\nexperiments:\n"


def create_project(root: Path, name: str | None, settings: dict[str, Any] | None, log: LogCallback) -> None:
    """Create a project for the data that ``settings`` describe, or for the embedded data sets if it is None."""
    required = template.read_managed_files(root)
    _require_no_conflict(root, required)
    if settings is None:
        document = _load_offline_params()
    else:
        document = params_file.load_document(_EMPTY_PARAMS)
        _add_dataset_params(document, root, name or _derive_name(Path(settings["path"])), settings, log)
    required[project.PARAMS] = params_file.dump_document(document).encode()
    _require_no_conflict(root, required)

    files = template.merge_pattern_files(root)
    files[template.GITIGNORE] = _ignore_data(root, document, files[template.GITIGNORE])
    files[REQUIREMENTS] = pin.update_requirements(read_optional_bytes(root / REQUIREMENTS))
    for path, content in template.read_optional_templates().items():
        files[path] = read_optional_bytes(root / path) or content
    files |= required

    root.mkdir(parents=True, exist_ok=True)
    if template.find_repository_root(root) is None:
        # `dvc exp` fails in reftable and SHA-256 repositories. Older versions of git lack the options.
        os.environ.update(GIT_DEFAULT_REF_FORMAT="files", GIT_DEFAULT_HASH="sha1")
        git.run_git(root, "init", "--initial-branch=main")
    for path, content in files.items():
        write_bytes(root / path, content)
    if (root / ".git").exists() and git.find_commit(root, "HEAD") is None:
        git.run_git(root, "add", "--force", "--", *map(str, files))
        if git.try_git(root, "commit", "--message=Start the project", "--", *map(str, files)) is None:
            log("The files are staged but not committed: git may need your user.name and user.email.")
    if warning := pin.describe_local_pin():
        log(warning)


def add_dataset(root: Path, name: str, settings: dict[str, Any], log: LogCallback) -> None:
    """Add a data set and its starter experiments to the params of the project at ``root``."""
    require_pinned_package(root)  # another release may not know the settings that this one writes
    document = params_file.load_document((root / project.PARAMS).read_bytes())
    _add_dataset_params(document, root, name, settings, log)
    params_file.save_params(document, root)
    gitignore = root / template.GITIGNORE
    write_bytes(gitignore, _ignore_data(root, document, read_optional_bytes(gitignore) or b""))


def _require_no_conflict(root: Path, files: dict[Path, bytes]) -> None:
    """Files with the expected contents are no conflict: an interrupted ``init`` leaves them."""
    conflicts = [path for path, content in files.items() if read_optional_bytes(root / path) not in (None, content)]
    if (root / project.LOCK).exists() or conflicts:
        raise InputError(
            f"{root} has {next(iter(conflicts), project.LOCK)} already. "
            "Choose another directory, or use 'patternbench add' inside it"
        )


def _ignore_data(root: Path, document: Any, gitignore: bytes) -> bytes:
    """Add the data sets under ``data/`` to ``gitignore`` by name, unless git tracks them."""
    paths = [Path(settings["path"]) for stage, settings in project.get_datasets(document).values() if stage == "ingest"]
    untracked = [path for path in paths if path.is_relative_to("data") and not git.try_git(root, "ls-files", str(path))]
    return template.append_missing_lines(gitignore, map(template.format_ignore_pattern, untracked))


def _load_offline_params() -> Any:
    document = params_file.load_document((template.TEMPLATE_ROOT / project.PARAMS).read_bytes())
    offline = runner.list_offline_datasets(document)
    for name in [name for name in document["datasets"]["fetch"] if name not in offline]:
        del document["datasets"]["fetch"][name]
    for name in [name for name, block in document["experiments"].items() if block["dataset"] not in offline]:
        del document["experiments"][name]
    return document


def _derive_name(path: Path) -> str:
    """Make a name that ``dvc exp run -S`` can parse from the name of the data's file or directory."""
    stem = unicodedata.normalize("NFKD", path.resolve().name.partition(".")[0]).encode("ascii", "ignore").decode()
    name = re.sub(r"[^\w-]", "_", stem).strip("_-")[:60] or "images"
    return f"images_{name}" if name[0].isdigit() else name


def _add_dataset_params(document: Any, root: Path, name: str, settings: dict[str, Any], log: LogCallback) -> None:
    if not re.fullmatch(r"[A-Za-z_][\w-]*", name, re.ASCII):
        raise InputError(
            f"got the name {name!r}; expected ASCII letters, digits, '_' and '-', starting with a letter, "
            "since 'dvc exp run -S' parses no other"
        )
    validate_name(name, {str(key).casefold(): key for key in project.get_datasets(document)})
    experiments = {str(key).casefold(): key for key in document.get("experiments") or {}}
    for method in starters.METHODS:
        validate_name(f"{name}_{method}", experiments)

    path, labels = detection.resolve_data_path(Path(settings["path"]), settings.get("labels"))
    if root.resolve().is_relative_to(path):
        raise InputError(f"the project cannot be inside its data, {path}. Move the data to a separate directory")
    prepared = root.resolve() / project.PREPARED
    if prepared.is_relative_to(path) or path.is_relative_to(prepared):
        raise InputError(f"the data path {path} overlaps the output directory {prepared}. Use one such as data/images")
    settings = settings | {"path": str(path)}
    if labels:
        settings["labels"] = labels
    with TemporaryDirectory() as directory:
        dataset = build_dataset(ingest.parse_settings(settings), Path(directory), project_root=root)
        log(f"{name}: {dataset.format_description()}\n{dataset.format_class_counts()}")
        starter_blocks = starters.design_starters(dataset.train, log)

    explicit = dataset.settings
    explicit.path = (path.relative_to(root.resolve()) if path.is_relative_to(root.resolve()) else path).as_posix()
    defaults = {field.name: field.default for field in fields(explicit)}
    settings = {key: value for key, value in vars(explicit).items() if key in settings or value != defaults[key]}
    ingest_section = params_file.ensure_section(document, "datasets", "ingest")
    ingest_section[name] = params_file.apply_yaml_style(settings, block=True)
    for method, block in starter_blocks.items():
        if isinstance(block, str):
            log(f"Skipped {name}_{method}: {block}.")
        else:
            section = params_file.ensure_section(document, "experiments")
            section[f"{name}_{method}"] = params_file.apply_yaml_style({"dataset": name, **block}, block=True)
