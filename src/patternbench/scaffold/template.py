"""The files that a project gets: this repository's own, which a wheel carries in ``template/``."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from patternbench.pipeline import git
from patternbench.utils.fs import read_optional_bytes
from patternbench.utils.modules import PACKAGE_DIRECTORY

_PACKAGED_TEMPLATE = PACKAGE_DIRECTORY / "template"
TEMPLATE_ROOT = _PACKAGED_TEMPLATE if _PACKAGED_TEMPLATE.is_dir() else PACKAGE_DIRECTORY.parents[1]
GITIGNORE = Path(".gitignore")
_WORKFLOW = Path(".github/workflows/compare.yml")

_PROJECT_README = """# Image classification with patternbench

With Python 3.14 or later and git, install the pinned patternbench and run the pipeline:

```sh
python3 -m venv .venv && . .venv/bin/activate
pip install -r requirements.txt
dvc repro                                  # train and test what has changed
```

The data must be at its `path` in [params.yaml](params.yaml). If the project has a DVC remote, `dvc pull` fetches
the splits and models, and `dvc repro --allow-missing` then runs without the images.

```sh
patternbench repro                         # the same as dvc repro, in less time
patternbench predict EXPERIMENT IMAGES     # classify new images
patternbench tune EXPERIMENT --apply       # search for better options
patternbench compare                       # what did this branch change?
patternbench upgrade                       # pin a newly installed patternbench
```

The leaderboard is in [results/README.md](results/README.md).
"""

_SOURCE_README = """Your own code goes here. An edit re-runs the stages that import the edited module.

- `patternbench/classifiers/NAME/__init__.py` exports the classifier `NAME`.
- `patternbench/figures/methods/NAME.py` adds figures for it.
"""


def read_managed_files(root: Path) -> dict[Path, bytes]:
    """Return the files that ``upgrade`` replaces, by path relative to ``root``."""
    return _read_templates("dvc.yaml", "stages/*.py", ".dvc/plots/*.json") | _render_workflow(root)


def read_optional_templates() -> dict[Path, bytes]:
    """Return the files that a project gets unless it has its own."""
    readmes = {Path("README.md"): _PROJECT_README.encode(), Path("src/README.md"): _SOURCE_README.encode()}
    return _read_templates(".dvc/config", "data/README.md") | readmes


def merge_pattern_files(root: Path) -> dict[Path, bytes]:
    """Return the project's ignore and attribute files, each with the template's missing lines appended."""
    templates = _read_templates(".gitignore", ".gitattributes", ".dvcignore", ".dvc/.gitignore")
    merged = {}
    for path, template in templates.items():
        current = read_optional_bytes(root / path)
        patterns = [line for line in template.splitlines() if line and not line.startswith(b"#")]
        merged[path] = append_missing_lines(current, patterns) if current else template
    return merged


def append_missing_lines(content: bytes, lines: Iterable[bytes]) -> bytes:
    """Append each of ``lines`` that ``content`` lacks."""
    missing = b"".join(line + b"\n" for line in lines if line not in content.splitlines())
    separator = b"\n" if missing and content and not content.endswith(b"\n") else b""
    return content + separator + missing


def format_ignore_pattern(path: Path) -> bytes:
    """Return the gitignore pattern that matches only ``path``."""
    return os.fsencode("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path.as_posix()))


def find_repository_root(root: Path) -> Path | None:
    """Return the root of the git repository that can track ``root``, which need not exist yet."""
    root = root.resolve()
    directory = next(path for path in (root, *root.parents) if path.is_dir())
    top_level = git.try_git(directory, "rev-parse", "--show-toplevel")
    if top_level is None or git.try_git(directory, "check-ignore", "--", str(root / "dvc.yaml")):
        return None
    return Path(top_level).resolve()


def _read_templates(*patterns: str) -> dict[Path, bytes]:
    paths = (path for pattern in patterns for path in sorted(TEMPLATE_ROOT.glob(pattern)))
    return {path.relative_to(TEMPLATE_ROOT): path.read_bytes() for path in paths}


def _render_workflow(root: Path) -> dict[Path, bytes]:
    """GitHub reads workflows only at the top of a repository."""
    text = (TEMPLATE_ROOT / _WORKFLOW).read_text("utf-8")
    prefix = root.resolve().relative_to(find_repository_root(root) or root.resolve())
    if not prefix.parts:
        return {_WORKFLOW: text.encode()}
    name = json.dumps(f"Compare results in {prefix.as_posix()}", ensure_ascii=False)
    directory = json.dumps(prefix.as_posix(), ensure_ascii=False)
    text = text.replace("name: Compare results\n", f"name: {name}\n")
    text = text.replace("\njobs:\n", f"\ndefaults:\n  run:\n    working-directory: {directory}\n\njobs:\n")
    path = Path(*[".."] * len(prefix.parts), _WORKFLOW.with_stem("-".join(["compare", *prefix.parts])))
    return {path: text.encode()}
