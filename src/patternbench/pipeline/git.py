"""The git commands that the pipeline and the review commands use."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from patternbench.core.exceptions import InputError

_MAIN_BRANCHES = ("main", "master", "origin/main", "origin/master")
_SHALLOW_HINT = "This clone is shallow: run 'git fetch --unshallow', or set 'fetch-depth: 0' in a workflow"


def _run_git_binary(root: Path, arguments: Iterable[str], stdin: bytes = b"") -> bytes:
    try:
        process = subprocess.run(["git", *arguments], cwd=root, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("git is not installed") from None
    if process.returncode:
        raise InputError(f"git: {process.stderr.decode(errors='replace').strip()}")
    return process.stdout


def run_git(root: Path, *arguments: str) -> str:
    """Run ``git *arguments`` in ``root`` and return its output. Raise `InputError` if it fails."""
    return _run_git_binary(root, arguments).decode(errors="replace").rstrip("\n")


def try_git(root: Path, *arguments: str) -> str | None:
    """Like `run_git`, but return None if the command fails."""
    try:
        return run_git(root, *arguments)
    except InputError:
        return None


def read_objects(root: Path, objects: Iterable[str]) -> list[bytes | None]:
    """Return the contents of each git object named in ``objects``, or None for a missing one, with one process."""
    request = b"".join(os.fsencode(name) + b"\n" for name in objects)
    output = _run_git_binary(root, ["cat-file", "--batch"], request)
    contents: list[bytes | None] = []
    offset = 0
    while offset < len(output):
        # Each entry is "HASH TYPE SIZE\nCONTENTS\n" or "NAME missing\n".
        header_end = output.index(b"\n", offset)
        size = output[offset:header_end].rpartition(b" ")[2]
        offset = header_end + 1
        if size.isdigit():
            contents.append(output[offset : offset + int(size)])
            offset += int(size) + 1
        else:
            contents.append(None)
    return contents


def is_shallow(root: Path) -> bool:
    """Whether the repository at ``root`` is a shallow clone."""
    return run_git(root, "rev-parse", "--is-shallow-repository") == "true"


def require_history(root: Path) -> None:
    """Raise `InputError` if the repository at ``root`` is a shallow clone."""
    if is_shallow(root):
        raise InputError(f"the earlier commits are missing. {_SHALLOW_HINT}")


def find_commit(root: Path, revision: str) -> str | None:
    """Return the commit hash of ``revision``, a git revision or a ``dvc exp`` name, or None if it is unknown."""
    if commit := try_git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"):
        return commit
    references = run_git(
        root, "for-each-ref", "--sort=-committerdate", "--format=%(objectname) %(refname)", "refs/exps"
    )
    return next((line.split()[0] for line in references.splitlines() if line.endswith(f"/{revision}")), None)


def resolve_commit(root: Path, revision: str) -> str:
    """Like `find_commit`, but raise `InputError` if ``revision`` is unknown."""
    if commit := find_commit(root, revision):
        return commit
    hint = _SHALLOW_HINT if is_shallow(root) else "To compare two experiments, use --experiments"
    if find_commit(root, f"origin/{revision}"):
        hint = f"Did you mean 'origin/{revision}'?"
    raise InputError(f"'{revision}' is not a branch, tag, commit or 'dvc exp' name here. {hint}")


def find_merge_base(root: Path, main: str | None, head: str) -> str:
    """Return the merge base of ``head`` and ``main``, which defaults to the repository's main branch."""
    if main:
        tips = [resolve_commit(root, main)]
    else:
        tips = list(filter(None, (find_commit(root, name) for name in _MAIN_BRANCHES)))
    tips = tips or list(filter(None, [find_commit(root, "origin/HEAD")]))
    # Given several tips, git returns the latest common ancestor of `head` and any of them.
    if tips and (commit := try_git(root, "merge-base", head, *tips)):
        return commit
    hint = _SHALLOW_HINT if is_shallow(root) else "Name the base: patternbench compare BASE"
    raise InputError(f"found no commit shared with the main branch. {hint}")
