"""``upgrade``: pin the installed patternbench, and convert a project of release 0.4, which holds a copy of it."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import git, project
from patternbench.pipeline.requirements import PROJECT_PACKAGE, REQUIREMENTS, has_package_copy
from patternbench.scaffold import pin, template
from patternbench.scaffold.pipeline_file import merge_pipeline
from patternbench.utils.fs import read_optional_bytes, write_bytes
from patternbench.utils.modules import hash_sources

_RELEASE_0_4 = json.loads(Path(__file__).with_name("release_0_4.json").read_bytes())
"""What ``init`` of that release wrote: the comments in ``dvc.yaml``, and the hash of each file."""
_LAUNCHER = PROJECT_PACKAGE / "core/launch.py"
_CHECK_OUTPUT = Path("data/checked")


def upgrade_project(root: Path, log: Callable[[str], None]) -> list[Path]:
    """Update the pins, the stage scripts, ``dvc.yaml`` and the workflow. Return the paths that changed."""
    if re.search(rb'(?m)^name = "patternbench"', read_optional_bytes(root / "pyproject.toml") or b""):
        raise InputError("this is patternbench's own repository, which pins no other. Update it with git")
    is_conversion = has_package_copy(root)
    released = {Path(path): source_hash for path, source_hash in _RELEASE_0_4["source_hashes"].items() if is_conversion}
    released = {path: source_hash for path, source_hash in released.items() if (root / path).is_file()}
    unedited = {
        path for path, source_hash in released.items() if hash_sources((root / path).read_bytes()) == source_hash
    }

    managed = template.read_managed_files(root)
    managed[project.PIPELINE] = merge_pipeline(
        managed[project.PIPELINE],
        (root / project.PIPELINE).read_bytes(),
        _migrate_stage if is_conversion else None,
        _RELEASE_0_4["dvc_yaml_comments"],
    )
    files = managed | template.merge_pattern_files(root)
    files[REQUIREMENTS] = pin.update_requirements(
        None if REQUIREMENTS in unedited else read_optional_bytes(root / REQUIREMENTS)
    )
    for path, content in template.read_optional_templates().items():
        if path in unedited or not (root / path).exists():
            files[path] = content
    if is_conversion:
        files[template.GITIGNORE] = _migrate_gitignore(root, files[template.GITIGNORE])
    files = {path: content for path, content in files.items() if read_optional_bytes(root / path) != content}
    copied = [path for path in released if path.is_relative_to(PROJECT_PACKAGE)]

    overwritten = [path for path in (*files, *copied) if path in managed or path in copied]
    overwritten = [path for path in overwritten if (root / path).exists() and path not in unedited]
    if overwritten and (unsaved := git.run_git(root, "status", "--short", "--ignored", "--", *map(str, overwritten))):
        raise InputError(f"commit these first, so that git keeps your changes:\n{unsaved}")
    for path, content in files.items():
        write_bytes(root / path, content)
    if is_conversion:
        _delete_package_copy(root, copied)
    if edited := [path.as_posix() for path in overwritten if path in released]:
        log(f"These differed from release 0.4, and your versions are now only in git: {', '.join(edited)}")
    if REQUIREMENTS in files and (warning := pin.describe_local_pin()):
        log(warning)
    return [*files, *copied]


def _migrate_stage(definition: dict[str, Any], is_built_in: bool) -> None:
    """Replace the launcher and the dependencies on the copy, which fingerprints and the pin supersede."""

    def migrate_command(command: str) -> str:
        return command.replace(f"{_LAUNCHER.as_posix()} ", "-m stages.")

    command = definition["cmd"]
    definition["cmd"] = migrate_command(command) if isinstance(command, str) else list(map(migrate_command, command))
    dependencies = []
    for path in definition.get("deps") or ():
        if path == _CHECK_OUTPUT.as_posix():
            dependencies += [] if is_built_in else [project.FINGERPRINTS.name]
        elif Path(path).is_relative_to(PROJECT_PACKAGE):
            dependencies += [] if is_built_in else ["src", REQUIREMENTS.name]
        elif not (is_built_in and path.startswith("stages/") and path.endswith(".py")):
            dependencies.append(path)
    if "deps" in definition:
        definition["deps"] = list(dict.fromkeys(dependencies))
    if is_built_in and "outs" in definition:
        outputs = definition["outs"]
        definition["outs"] = [entry for entry in outputs if _CHECK_OUTPUT.as_posix() not in (entry, *entry)]


def _migrate_gitignore(root: Path, content: bytes) -> bytes:
    """Replace ``/data/*``, under which ``dvc add`` fails, with a line for each entry that it ignores."""
    lines = [
        line for line in content.splitlines(keepends=True) if line.strip() not in (b"/data/*", b"!/data/README.md")
    ]
    ignored = git.run_git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "data")
    paths = {Path(*Path(path).parts[:2]) for path in ignored.split("\0") if len(Path(path).parts) > 1}
    paths -= {project.PREPARED, _CHECK_OUTPUT}
    patterns = [template.format_ignore_pattern(path) for path in sorted(paths) if path.suffix != ".dvc"]
    return template.append_missing_lines(b"".join(lines), patterns)


def _delete_package_copy(root: Path, paths: list[Path]) -> None:
    """The launcher marks a project as unconverted, so it goes last: an interrupted conversion can be repeated."""
    for path in sorted([_CHECK_OUTPUT, *paths], key=lambda path: path == _LAUNCHER):
        (root / path).unlink(missing_ok=True)
    for directory, _, _ in (root / PROJECT_PACKAGE).walk(top_down=False):
        if directory.name == "__pycache__" or not any(directory.iterdir()):
            shutil.rmtree(directory)
