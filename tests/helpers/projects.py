"""A project on disk, driven through the real dvc, git and patternbench commands."""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import cache_from_source
from pathlib import Path

from helpers import launcher

ROOT = Path(__file__).resolve().parents[2]

SMALL_PARAMS = """\
# A comment that every edit must keep.
datasets:
  fetch:
    digits: {source: digits, test_size: 0.3, seed: 42}
  generate:
    circles: {source: circles, noise: 0.1}

experiments:
  nearest:
    dataset: digits
    classifier: min_distance

  bayes:
    dataset: digits
    classifier: bayes
    options: {shrinkage: 0.2}  # tuned by hand

  # The last one.
  net:
    dataset: circles
    classifier: network
    validation: {folds: 0}
    options: {layers: [{dense: 16}, relu], epochs: 30, learning_rate: 0.02}
"""


def run_command(*command, cwd=None, ok=True, **options):
    """Run ``command``, and return its standard output followed by its standard error.

    It must succeed if ``ok`` is true, must fail if it is false, and may do either if it is None.
    ``options`` are those of `subprocess.run`. With ``env``, the fork server is not used.
    """
    if command[0] in ("dvc", "patternbench"):
        command = ("python", "-m", *command)
    if command[0] == "python":
        python = sys.executable
        if "env" not in options and "preexec_fn" not in options:
            python, options["env"] = launcher.get_python()
        command = (python, *command[1:])
    process = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, encoding="utf-8", **options)
    output = process.stdout + process.stderr
    assert ok is None or (process.returncode == 0) == ok, output
    assert "Traceback" not in output, output
    return output


class Project:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create_small(cls, root, params=SMALL_PARAMS):
        run_command("patternbench", "init", root)
        project = cls(root)
        project.write("params.yaml", params)
        project.repro()
        project.commit("Run the pipeline")
        return project

    def copy(self, root):
        return Project(shutil.copytree(self.root, root, symlinks=True))

    def clone(self, root, *options):
        run_command("git", "clone", *options, self.root.as_uri(), root)
        return Project(root)

    def run(self, *command, **options):
        return run_command(*command, cwd=self.root, **options)

    def read(self, path):
        return (self.root / path).read_text("utf-8")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text, "utf-8", newline="\n")
        # Python would reuse the bytecode after an edit of the same length within one second.
        if Path(path).suffix == ".py":
            Path(cache_from_source(self.root / path)).unlink(missing_ok=True)

    def append(self, path, text):
        self.write(path, self.read(path) + text)

    def edit(self, old, new, path="params.yaml"):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new, 1))

    def repro(self, *arguments, program="dvc", **options):
        """Run ``program repro``, and return the names of the stages that ran."""
        return set(re.findall(r"Running stage '(.*)'", self.run(program, "repro", *arguments, **options)))

    def run_stage(self, name, *arguments, **options):
        """Run one stage's command, without DVC."""
        return self.run("python", "-m", f"stages.{name}", *arguments, **options)

    def copy_package(self):
        """Give the project an editable copy of the package and no pin, like patternbench's own repository."""
        ignored = shutil.ignore_patterns("*.pyc.*")  # bytecode that another process is still writing
        shutil.copytree(ROOT / "src", self.root / "src", ignore=ignored, dirs_exist_ok=True)
        shutil.copy(ROOT / "requirements.txt", self.root)

    def use_own_classifier(self, imports="", members="..."):
        """Make the experiment `bayes` use a subclass of Bayes, and return the path of its source."""
        path = "src/patternbench/classifiers/mine/__init__.py"
        self.write(
            path,
            f"from patternbench.classifiers.bayes import Bayes\n{imports}\nclass Mine(Bayes):\n    {members}\n",
        )
        self.edit("classifier: bayes", "classifier: mine")
        return path

    def commit(self, subject):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--message", subject)

    def create_branch(self, name, *edits, start="main"):
        """Create a branch, apply the ``(old, new)`` pairs in ``edits`` to params.yaml, reproduce and commit."""
        self.run("git", "switch", "--create", name, start)
        for old, new in edits:
            self.edit(old, new)
        self.repro()
        self.commit(f"Try {name}")

    def read_metrics(self):
        return json.loads(self.read("metrics.json"))

    def read_outputs(self):
        paths = [
            self.root / "metrics.json",
            *self.root.glob("models/*.npz"),
            *self.root.glob("results/**/*.*"),
        ]
        return {path.relative_to(self.root): path.read_bytes() for path in paths if path.suffix != ".partial"}
