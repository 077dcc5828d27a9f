"""Locating, hashing and following the imports of source modules, without executing them."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from pkgutil import extend_path

import patternbench

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]

RESULT_NEUTRAL_MODULES = frozenset(
    {
        "patternbench.core.exceptions",
        "patternbench.pipeline",
        "patternbench.pipeline.project",
        "patternbench.pipeline.stage",
        "patternbench.utils.disk_cache",
        "patternbench.utils.modules",
        "patternbench.utils.progress",
        "patternbench.utils.text",
        "stages",
    }
)
"""Modules that only print, locate and hash files, or guard a stage. Neither they nor their imports are hashed."""


def hash_sources(*contents: bytes) -> str:
    """Hash the contents of source files, treating CRLF as LF."""
    return hashlib.sha256(b"\0".join(contents).replace(b"\r\n", b"\n")).hexdigest()[:16]


def hash_directories(*directories: Path) -> str:
    """Hash the Python files under ``directories``, except the project template that only a wheel has."""
    contents = []
    for root in directories:
        for path in sorted(root.rglob("[!.]*.py"), key=Path.as_posix):
            if ".ipynb_checkpoints" not in path.parts and path.parent != root / "template/stages":
                contents.append(path.read_bytes())
    return hash_sources(*contents)


def hash_modules(names: Iterable[str]) -> str:
    """Hash the named modules and the modules of the package or of a project that they import."""
    roots = [Path(entry).parents[1] for entry in patternbench.__path__ if Path(entry).parent.name == "src"]
    roots.sort(key=lambda root: (root / "src/patternbench/__init__.py").exists())  # a project before a checkout
    files, _ = collect_imports(names, roots[0] if roots else None)
    return hash_sources(*(files[name].read_bytes() for name in sorted(files)))


def add_project_to_path(root: Path) -> None:
    """Make a project's classifiers, figures and helper modules importable, as they are in a stage."""
    sys.path.insert(0, str(root))
    has_whole_package = (root / "src/patternbench/__init__.py").exists()
    sys.path.insert(len(sys.path) if has_whole_package else 0, str(root / "src"))
    patternbench.__path__ = extend_path(patternbench.__path__, "patternbench")


def list_submodules(package: str) -> list[str]:
    """List the modules in ``patternbench.<package>``, including those of the current project."""
    directories = [Path(entry, package) for entry in patternbench.__path__]
    packages = {path.parent.name for root in directories for path in root.glob("[!._]*/__init__.py")}
    return sorted(packages | {path.stem for root in directories for path in root.glob("[!._]*.py")})


def collect_imports(names: Iterable[str], project_root: Path | None) -> tuple[dict[str, Path], set[str]]:
    """Follow import statements from the named modules, including those inside functions.

    Returns the source file of each module in the package or in the project, by module name, and the
    top-level names of the libraries that the project's own modules import.
    """
    files: dict[str, Path] = {}
    libraries: set[str] = set()
    pending = list(names)
    visited = set(RESULT_NEUTRAL_MODULES)
    while pending:
        name = pending.pop()
        if name in visited:
            continue
        visited.add(name)
        if "." in name and (parent := name.rpartition(".")[0]) != "patternbench":
            pending.append(parent)
        if path := _find_source_file(name, project_root):
            files[name] = path
            imported = _parse_imports(path, name)
            pending += imported
            if not str(path).startswith(f"{PACKAGE_DIRECTORY}{os.sep}"):
                libraries |= {module.partition(".")[0] for module in imported}
    return files, libraries


@cache
def _find_source_file(name: str, project_root: Path | None) -> Path | None:
    top_level, *submodule_names = name.split(".")
    directories = [project_root / "src" / top_level, project_root / top_level] if project_root else []
    if top_level == "patternbench":
        directories = [PACKAGE_DIRECTORY, *directories[:1]]
    stems = [directory.joinpath(*submodule_names) for directory in directories]
    candidates = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, candidates), None)


@cache
def _parse_imports(path: Path, module_name: str) -> Sequence[str]:
    """Absolute dotted names. ``from a import b`` gives ``a.b``, whether or not ``b`` is a module."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # reported, with its line, when the module is imported
        return ()
    package = module_name.split(".") if path.name == "__init__.py" else module_name.split(".")[:-1]
    names = []
    for node in _walk_statements(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join([*prefix, node.module] if node.module else prefix)
            names += [f"{module}.{alias.name}" for alias in node.names if module]
    # `load` is the one attribute that the package's own __init__.py defines.
    return ["patternbench" if name == "patternbench.load" else name for name in names]


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but several times faster because it skips expressions."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _walk_statements(child)
