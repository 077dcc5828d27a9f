"""Fingerprints: text files that list the code that a stage runs, and represent it in the stage's ``deps``.

Each line is a value, two spaces and a name. The name is a path in the project with the file's hash,
``installed:PATH`` with the hash of a module of the installed package, or ``pin:LIBRARY`` with its pin.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError, prefix_option_path
from patternbench.pipeline import project
from patternbench.pipeline.requirements import (
    PROJECT_PACKAGE,
    REQUIREMENTS,
    is_source_checkout,
    normalise_name,
    parse_pins,
    parse_source_hash,
)
from patternbench.utils.fs import walk_files, write_text
from patternbench.utils.modules import PACKAGE_DIRECTORY, collect_imports, hash_sources

type ReadFile = Callable[[str], bytes | None]
"""Returns the contents at a path relative to the project, or None if there is no such file."""

PACKAGE_FINGERPRINT = project.FINGERPRINTS / "package"
"""The source hash of the pinned package from which the ``installed:`` lines were computed."""
HELPER_LINKS = project.FINGERPRINTS / "helpers"
NUMERICAL_LIBRARIES = (
    "llvmlite",
    "numba",
    "numpy",
    "opencv-contrib-python-headless",
    "pillow",
    "scikit-learn",
    "scipy",
)


def write_fingerprints(params: dict[str, Any]) -> None:
    """Write the fingerprints of the project in the working directory, and delete obsolete ones."""
    root = Path.cwd()
    requirements = REQUIREMENTS.read_bytes()
    pins = parse_pins(requirements)
    describe_file = cache(lambda path: f"{hash_sources(path.read_bytes())}  {_get_entry_name(path, root)}\n")
    collect_imports_cached = cache(collect_imports)  # experiments often share their modules
    texts = {}
    helpers = set()
    for name, modules in _list_entry_modules(params):
        sources, libraries = collect_imports_cached(tuple(modules), root)
        files = {*sources.values(), *_list_classifier_data_files(sources, root)}
        for option_path, block in _get_trained_blocks(params, name).items():
            files.update(_list_step_input_files(block, option_path, root))
        libraries = {*map(normalise_name, libraries), *NUMERICAL_LIBRARIES} - {"patternbench"}
        if name.startswith("draw"):
            libraries.add("matplotlib")
        if "patternbench.preprocessing.embed" in sources:
            libraries.add("onnxruntime")
        lines = [describe_file(path) for path in files]
        lines += [f"{pins[library]}  pin:{library}\n" for library in libraries & pins.keys()]
        texts[project.FINGERPRINTS / name] = "".join(sorted(lines, key=lambda line: line.partition("  ")[2]))
        helpers |= files
    if source_hash := parse_source_hash(requirements):
        texts[PACKAGE_FINGERPRINT] = f"{source_hash}\n"

    for path in set(walk_files(project.FINGERPRINTS)) - texts.keys():
        path.unlink(missing_ok=True)
    for path, text in texts.items():
        if not path.exists() or path.read_bytes() != text.encode():
            write_text(path, text)
    check_dependencies = (PACKAGE_DIRECTORY, root / "src", root / "stages")
    _link_helpers((path for path in helpers if not any(map(path.is_relative_to, check_dependencies))), root)


def parse_fingerprint(content: bytes) -> dict[str, str]:
    """Map the name of each line to its value."""
    lines = (line.partition("  ") for line in content.decode(errors="replace").splitlines())
    return {name: value for value, _, name in lines}


def find_outdated_entry(content: bytes, read_file: ReadFile) -> str | None:
    """Describe the first project file or library pin that differs from a fingerprint, if any does."""
    pins = _parse_pins_cached(read_file(REQUIREMENTS.name))
    for name, value in parse_fingerprint(content).items():
        if name.startswith("pin:"):
            if pins.get(name.removeprefix("pin:")) != value:
                return f"the pin of {name.removeprefix('pin:')}"
        elif not name.startswith("installed:"):
            source = read_file(name)
            # A classifier's data file may be absent from git.
            if name.endswith(".py") if source is None else hash_sources(source) != value:
                return name
    return None


_parse_pins_cached = cache(parse_pins)


def _list_entry_modules(params: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yield each fingerprint's name, and the modules that its stage runs or imports by name."""
    for stage in (*project.DATASET_STAGES, "draw_robustness", "report"):
        yield stage, [f"stages.{stage}"]
    for name, block in params["experiments"].items():
        estimators = _list_estimator_modules(block)
        yield f"train/{name}", ["stages.train", *estimators]
        yield f"evaluate/{name}", ["stages.evaluate", *estimators]
        yield (
            f"draw/{name}",
            ["stages.draw", *estimators, f"patternbench.figures.methods.{block['classifier']}"],
        )
    for name, study in (params.get("robustness") or {}).items():
        estimators = [module for block in study["methods"].values() for module in _list_estimator_modules(block)]
        yield f"robustness/{name}", ["stages.robustness", *estimators]


def _list_estimator_modules(block: dict[str, Any]) -> list[str]:
    from patternbench.model.config import list_estimator_modules  # deferred: reading needs no NumPy

    return list_estimator_modules(block["classifier"], block.get("preprocess"))


def _get_trained_blocks(params: dict[str, Any], fingerprint_name: str) -> dict[str, dict[str, Any]]:
    """Return the experiment blocks that a fingerprint's stage trains, by their paths in ``params``."""
    match fingerprint_name.split("/", 1):
        case ["train", name]:
            return {f"experiments.{name}": params["experiments"][name]}
        case ["robustness", name]:
            methods = params["robustness"][name]["methods"]
            return {f"robustness.{name}.methods.{key}": {"dataset": "shapes"} | block for key, block in methods.items()}
    return {}


def _list_step_input_files(block: dict[str, Any], option_path: str, root: Path) -> Iterator[Path]:
    from patternbench.model.config import ExperimentConfig  # deferred: reading needs no NumPy

    for index, step in enumerate(ExperimentConfig(**block).create_steps()):
        with prefix_option_path(f"{option_path}.preprocess[{index}]"):
            yield from (root / path for path in step.list_input_files())


def _list_classifier_data_files(sources: dict[str, Path], root: Path) -> Iterator[Path]:
    """Yield the files beside a project's own classifiers that they may read: all but code, logs and backups."""
    for name, path in sources.items():
        if (
            name.rpartition(".")[0] == "patternbench.classifiers"
            and path.parents[1] == root / PROJECT_PACKAGE / "classifiers"
        ):
            excluded = (".py", ".pyc", ".log", ".md", ".orig", ".bak", "~", "#")
            yield from (file for file in walk_files(path.parent) if not file.name.endswith(excluded))


def _get_entry_name(path: Path, root: Path) -> str:
    if path.is_relative_to(PACKAGE_DIRECTORY) and not is_source_checkout(root):
        return f"installed:{path.relative_to(PACKAGE_DIRECTORY.parent).as_posix()}"
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _link_helpers(paths: Iterable[Path], root: Path) -> None:
    """Link to files outside the deps of ``check``, so that DVC runs it again when they are edited."""
    for path in paths:
        link = HELPER_LINKS / re.sub("[/:]", ".", _get_entry_name(path, root)).lstrip(".")
        link.parent.mkdir(exist_ok=True)
        try:
            link.symlink_to(os.path.relpath(path, link.parent))
        except OSError as error:
            raise InputError(f"cannot create a symbolic link to track {path} ({error}). Move it into src/") from None
