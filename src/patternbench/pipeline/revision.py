"""Read-only access to a project's files, in the working tree or at a git commit."""

import hashlib
import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import git, project
from patternbench.utils.fs import read_optional_bytes, walk_files, write_text

_HASH_CACHE = Path(".dvc", "tmp", "dependency-hashes.json")


class Revision:
    """The project at ``root`` as of ``commit``, or its working tree if that is None."""

    def __init__(self, root: Path, commit: str | None = None, label: str = "the working tree") -> None:
        self.root = root
        self.commit = commit
        self.label = label
        self._contents: dict[str, bytes | None] = {}
        self._dependency_hashes: dict[str, str | None] = {}
        listing = git.run_git(root, "ls-tree", "-rz", "--name-only", commit) if commit else ""
        self._paths = set(listing.split("\0"))
        prefetched = [
            path
            for path in self._paths
            if path.endswith((".py", ".json", ".yaml", ".lock", "requirements.txt")) or path.startswith("fingerprints/")
        ]
        if prefetched:  # one git process for all of them
            contents = git.read_objects(root, [f"{commit}:./{path}" for path in prefetched])
            self._contents = dict(zip(prefetched, contents, strict=True))

    def read(self, path: str | Path) -> bytes | None:
        """Return a file's contents, or None if there is no such file."""
        path = Path(path).as_posix()
        if path not in self._contents:
            if self.commit is None:
                self._contents[path] = read_optional_bytes(self.root / path)
            elif path in self._paths:
                [self._contents[path]] = git.read_objects(self.root, [f"{self.commit}:./{path}"])
        return self._contents.get(path)

    @cached_property
    def params(self) -> dict[str, Any]:
        return project.parse_params(self.read(project.PARAMS) or b"", f"{project.PARAMS} of {self.label}")

    @cached_property
    def locked_stages(self) -> dict[str, Any]:
        """The entries of ``dvc.lock``, by stage name."""
        content = self.read(project.LOCK)
        lock = project.parse_yaml(content, f"{project.LOCK} of {self.label}") if content else {}
        return dict(lock.get("stages") or {})

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return project.parse_metrics(self.read(project.METRICS))

    def hash_dependency(self, entry: dict[str, Any]) -> str | None:
        """Return DVC's hash of the file or directory in a lock entry, or None if this revision lacks it."""
        path = entry["path"]
        if path not in self._dependency_hashes:
            if self.commit:
                is_present = any(f"{tracked}/".startswith(f"{path}/") for tracked in self._paths)
                self._dependency_hashes[path] = self._hash_with_dvc(entry) if is_present else None
            else:
                self._dependency_hashes[path] = self._hash_cached(entry) if (self.root / path).exists() else None
        return self._dependency_hashes[path]

    def _hash_cached(self, entry: dict[str, Any]) -> str:
        """Cache by file names, sizes and times, because importing DVC takes longer than most predictions."""
        key = hashlib.sha256(self.read(".dvcignore") or b"")
        for path in sorted(walk_files(self.root / entry["path"])):
            status = path.stat()
            key.update(ascii((path, status.st_size, status.st_mtime_ns, status.st_ino)).encode())
        cache = {}
        with suppress(OSError, ValueError):
            cache = json.loads((self.root / _HASH_CACHE).read_bytes())
        if cache.get(entry["path"], [None])[0] != key.hexdigest():
            cache[entry["path"]] = [key.hexdigest(), self._hash_with_dvc(entry)]
            with suppress(OSError):
                write_text(self.root / _HASH_CACHE, json.dumps(cache))
        return cache[entry["path"]][1]

    def _hash_with_dvc(self, entry: dict[str, Any]) -> str:
        from dvc.dependency import loadd_from
        from dvc.exceptions import DvcException
        from dvc.repo import Repo
        from dvc.stage import Stage

        try:
            with Repo(str(self.root), rev=self.commit) as repo:
                [dependency] = loadd_from(Stage(repo, wdir=repo.root_dir), [dict(entry)])
                return dependency.get_hash().value
        except DvcException as error:
            raise InputError(f"DVC cannot hash {entry['path']} of {self.label}: {error}") from None
