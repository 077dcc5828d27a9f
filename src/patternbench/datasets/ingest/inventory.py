"""Listing the files under a data set's path, and applying the settings that select files."""

from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets.ingest.manifest import Entry, Manifest
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.images.discover import get_natural_sort_key, list_files
from patternbench.utils.fs import is_system_file


def create_manifest(settings: IngestSettings, project_root: Path | None = None) -> Manifest:
    """List every file under ``settings.path``. Only system files and those that are filtered out get a status.

    If the data is inside ``project_root``, that project's ``.dvcignore`` files apply, since DVC would not
    notice changes to the files that they match.
    """
    path = Path(settings.path)
    if not path.exists():
        raise OptionError("path", f"{path} does not exist")
    if not path.is_dir():
        return Manifest(path.parent, [Entry(path.name)])

    files, system_files, links = list_files(path, expands_system_directories=True)
    names = sorted([*files, *system_files, *(f"{link}/" for link in links)], key=get_natural_sort_key)
    included = GitIgnoreSpec.from_lines(settings.include or ())
    excluded = GitIgnoreSpec.from_lines(settings.exclude or ())
    dvcignores = list(_read_dvcignores(path, names, project_root))
    entries = [Entry(name) for name in names]
    for entry in entries:
        if any(map(is_system_file, entry.path.split("/"))):
            entry.status = "hidden or system file"
        elif any(
            spec.match_file(prefix + entry.path[len(scope) :])
            for spec, prefix, scope in dvcignores
            if entry.path.startswith(scope)
        ):
            entry.status = "matched by .dvcignore"
        elif settings.exclude and excluded.match_file(entry.path):
            entry.status = "matched by 'exclude'"
        elif settings.include and not included.match_file(entry.path) and not _may_hold_labels(entry.path):
            entry.status = "not matched by 'include'"
        elif entry.path.endswith("/"):
            raise InputError(
                f"{path / entry.path} is a link to a directory, where DVC would miss changes. Copy or move it"
            )
    return Manifest(path, entries)


def _may_hold_labels(name: str) -> bool:
    """``include: ["*.jpg"]`` selects images, and is not meant to hide the table that labels them."""
    name = name.lower().removesuffix(".gz")
    return name.endswith((".csv", ".tsv", ".txt", ".xlsx", ".jsonl", "idx1-ubyte"))


def _read_dvcignores(
    path: Path, names: list[str], project_root: Path | None
) -> Iterator[tuple[GitIgnoreSpec, str, str]]:
    """Yield each file's patterns, the prefix from its directory to ``path``, and its directory below ``path``."""
    path = path.resolve()
    if project_root is None or not path.is_relative_to(project_root.resolve()):
        return
    above = [parent for parent in path.parents if parent.is_relative_to(project_root.resolve())]
    locations = [(parent, f"{path.relative_to(parent).as_posix()}/", "") for parent in above]
    scopes = [name.removesuffix(".dvcignore") for name in names if name.rpartition("/")[2] == ".dvcignore"]
    locations += [(path / scope, "", scope) for scope in scopes]
    for directory, prefix, scope in locations:
        if (directory / ".dvcignore").is_file():
            yield (
                GitIgnoreSpec.from_lines((directory / ".dvcignore").read_text("utf-8", "replace").splitlines()),
                prefix,
                scope,
            )
