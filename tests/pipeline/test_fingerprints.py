"""An edit re-runs exactly the stages that import the edited module."""

import json
from pathlib import Path

import pytest

from helpers.projects import ROOT
from helpers.synthetic_images import save_image
from patternbench.pipeline.fingerprint import parse_fingerprint
from patternbench.utils.modules import RESULT_NEUTRAL_MODULES, collect_imports

USER_CLASSIFIER = "src/patternbench/classifiers/mine/__init__.py"
LIST_LOADED_MODULES = """
if __name__ == "__main__":
    import sys
    print(*(name for name, module in list(sys.modules.items()) if getattr(module, "__file__", None)))
"""


def list_modules(project, fingerprint):
    names = parse_fingerprint((project.root / "fingerprints" / fingerprint).read_bytes())
    paths = (name.removeprefix("installed:").removeprefix("src/") for name in names if name.endswith(".py"))
    return {path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in paths}


def get_stale_reasons(project, *arguments):
    result = json.loads(project.run("patternbench", "compare", *arguments, "--format", "json"))
    return {entry["experiment"]: entry["reason"] for entry in result["stale"]}


@pytest.mark.parametrize("stage", ["train", "evaluate", "draw"])
def test_a_fingerprint_lists_every_module_that_python_loads(project, stage):
    project.append(f"stages/{stage}.py", LIST_LOADED_MODULES)
    project.run_stage("check")
    loaded = {name for name in project.run_stage(stage, "net").split() if name.startswith("patternbench.")}
    guards, _ = collect_imports([f"patternbench.pipeline.{name}" for name in ("bootstrap", "input_guard")], ROOT)
    unlisted = loaded - list_modules(project, f"{stage}/net") - RESULT_NEUTRAL_MODULES
    assert len(loaded) > 30
    assert unlisted <= {name for name in guards if name.startswith(("patternbench.pipeline", "patternbench.utils"))}


def test_edits_of_the_package_rerun_only_the_stages_that_import_them(project):
    project.copy_package()
    project.edit("classifier: bayes", "classifier: bayes\n    preprocess: [{pca: 20}]")
    project.repro()

    def edit_and_repro(*modules):
        for module in modules:
            project.append(f"src/patternbench/{module}.py", "# edited\n")
        return project.repro(program="patternbench") - {"check", "report"}

    assert edit_and_repro("utils/progress", "utils/text", "report/tables", "cli/main", "preprocessing/grey") == set()
    assert edit_and_repro("preprocessing/pca") == {"train@bayes", "evaluate@bayes", "draw@bayes"}
    assert edit_and_repro("classifiers/min_distance/estimator") == {
        "train@nearest",
        "evaluate@nearest",
        "draw@nearest",
    }
    assert edit_and_repro("figures/methods/bayes") == {"draw@bayes"}
    assert edit_and_repro("figures/canvas") == {"draw@nearest", "draw@bayes", "draw@net"}


@pytest.mark.parametrize("imported", ["patternbench.classifiers.bayes", "..bayes"])
def test_a_classifier_that_builds_on_another_lists_it(project, imported):
    project.write(USER_CLASSIFIER, f"from {imported} import Bayes\nclass Mine(Bayes): ...\n")
    project.edit("classifier: min_distance", "classifier: mine")
    project.append(
        "params.yaml",
        "robustness: {a: {shapes: {}, levels: {noise: [0]}, methods: {b: {classifier: mine}}}}\n",
    )
    project.run_stage("check")
    for fingerprint in ("train/nearest", "evaluate/nearest", "draw/nearest", "robustness/a"):
        assert "patternbench.classifiers.bayes.estimator" in list_modules(project, fingerprint)
    assert "patternbench.classifiers.bayes.estimator" not in list_modules(project, "train/net")


def test_a_helper_module_in_the_project_root_is_tracked(project, digits):
    project.use_own_classifier("import helper", "def _scores(self, X): return helper.SIGN * super()._scores(X)")
    project.write("helper.py", "SIGN = 1\n")
    project.repro()
    project.commit("Use a helper")
    assert "up to date" in project.run("dvc", "status") and project.read("dvc.yaml") == (ROOT / "dvc.yaml").read_text()
    save_image(digits.test.get_display_image(0), project.root / "a.png")
    assert f"a.png  {digits.test.labels[0]}" in project.run("patternbench", "predict", "bayes", "a.png")

    project.write("helper.py", "SIGN = -1\n")
    assert get_stale_reasons(project) == {"bayes": "helper.py changed"}
    assert "helper.py changed" in project.run("patternbench", "predict", "bayes", "a.png", ok=False)
    assert "gave other scores" in project.run("patternbench", "predict", "models/bayes.npz", "a.png", ok=False)
    assert project.repro() == {"check", "train@bayes", "evaluate@bayes", "draw@bayes", "report"}
    output = project.run("patternbench", "compare", "--fail-on-regression", ok=False)
    assert "worse" in output and "Code: helper.py\n" in output

    (project.root / "helper.py").rename(project.root / "src/helper.py")
    assert "train@bayes" in project.repro("train@bayes")


def test_a_data_file_beside_a_classifier_is_tracked(project):
    project.use_own_classifier()
    project.write("src/patternbench/classifiers/mine/weights.json", "1")
    project.repro("train@bayes")
    project.write("src/patternbench/classifiers/mine/weights.json", "2")
    assert project.repro("train@bayes") == {"check", "train@bayes"}


def test_an_edited_classifier_is_rejected_by_name(project):
    project.use_own_classifier("", "def _fit(self, X, y): super()._fit(X, y)")
    project.repro("train@bayes")
    project.edit("_fit(X, y)\n", "_fit(X, y[::-1])\n", USER_CLASSIFIER)
    assert f"is stale: {USER_CLASSIFIER} changed" in project.run("patternbench", "predict", "bayes", "a.png", ok=False)


@pytest.mark.parametrize("library", ["numpy", "opencv-contrib-python-headless"])
def test_a_changed_pin_makes_results_stale(project, library):
    project.edit(f"{library}==", f"{library}==1!", "requirements.txt")
    assert get_stale_reasons(project) == dict.fromkeys(["nearest", "bayes", "net"], f"the pin of {library} changed")
    assert "train@bayes" in project.repro("train@bayes")


def test_line_endings_and_editor_files_make_nothing_stale(project):
    project.use_own_classifier()
    project.repro()
    project.commit("Use a user-defined classifier")
    for path in (USER_CLASSIFIER, "stages/train.py", "requirements.txt", "fingerprints/train/bayes"):
        (project.root / path).write_bytes(project.read(path).replace("\n", "\r\n").encode())
    for name in (
        ".__init__.py.swp",
        "__init__.py~",
        ".ipynb_checkpoints/__init__-checkpoint.py",
        "debug.log",
    ):
        project.write(Path(USER_CLASSIFIER).parent / name, "anything")
    project.edit("tqdm==", "tqdm==1!", "requirements.txt")
    assert get_stale_reasons(project) == {} and "STALE" not in project.run("patternbench", "leaderboard")
    assert project.repro() == {"check"}


def test_a_module_that_the_package_would_shadow_is_rejected(project):
    project.write("src/patternbench/classifiers/bayes/__init__.py", "")
    assert "bayes/__init__.py has the name of a module" in project.run("dvc", "repro", ok=False)


def test_a_stage_rejects_an_outdated_fingerprint(project):
    project.append("stages/train.py", "# edited\n")
    assert "stages/train.py changed after the stage 'check' ran" in project.run_stage("train", "bayes", ok=False)
