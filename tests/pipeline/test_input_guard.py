"""DVC hashes a stage's inputs after it has run, so a stage must fail if an input changes during it."""

import pytest

from helpers.synthetic_images import save_image

USER_CLASSIFIER = "src/patternbench/classifiers/mine/__init__.py"
EDIT_HOOK = """\
from pathlib import Path
from patternbench.pipeline.input_guard import InputSnapshot

def edit_and_check(snapshot, require_unchanged=InputSnapshot.require_unchanged):
    if Path("pending_edit.txt").exists():
        exec(Path("pending_edit.txt").read_text())
        Path("pending_edit.txt").unlink()
    require_unchanged(snapshot)

InputSnapshot.require_unchanged = edit_and_check
"""


def inject_edit_during_stage(project, stage, code):
    """Make the next run of ``stage`` execute ``code`` between the snapshot of its inputs and their check."""
    script = project.read(f"stages/{stage}.py")
    project.write(f"stages/{stage}.py", EDIT_HOOK + script.removeprefix(EDIT_HOOK))
    project.write("pending_edit.txt", code)


def format_replacement(path, old, new):
    """Return a statement that replaces the bytes ``old`` with ``new`` in the file ``path``."""
    return f"Path({path!r}).write_bytes(Path({path!r}).read_bytes().replace({old!r}, {new!r}))"


@pytest.mark.parametrize("program", ["dvc", "patternbench"])
@pytest.mark.parametrize(
    ("edit", "changed_input"),
    [
        (("params.yaml", b"shrinkage: 0.2", b"shrinkage: 0.9"), "experiments.bayes in params.yaml"),
        ((USER_CLASSIFIER, b"...", b"pass"), "mine/__init__.py"),
    ],
    ids=["params", "code"],
)
def test_a_stage_whose_input_changes_fails_and_runs_again(project, program, edit, changed_input):
    project.use_own_classifier()
    inject_edit_during_stage(project, "train", format_replacement(*edit))
    assert f"{changed_input} changed while this stage ran" in project.run(program, "repro", "train@bayes", ok=False)
    assert "train@bayes" in project.repro("train@bayes", program=program)


def test_an_image_added_during_ingestion_is_read_by_the_next_run(project, digits):
    for index in range(200):
        save_image(digits.train.images[index], project.root / f"images/{digits.train.labels[index]}/{index}.png")
    save_image(digits.test.images[0], project.root / "late/a.png")
    project.edit("datasets:", "datasets:\n  ingest: {custom: {path: images}}")
    inject_edit_during_stage(project, "ingest", "Path('late').rename('images/late')")
    assert "a.png changed while" in project.run("dvc", "repro", "ingest@custom", ok=False)
    project.repro("ingest@custom")
    assert '"late"' in project.read("results/datasets/custom/summary.json")


def test_a_dependency_named_by_a_variable_is_checked_unless_dvc_ignores_it(project):
    project.edit("\nvars:", "\nvars:\n  - rig: rig", "dvc.yaml")
    project.edit("- fingerprints/train/${key}", "- fingerprints/train/${key}\n        - ${rig}", "dvc.yaml")
    project.write("rig/gain.txt", "1")
    project.append(".dvcignore", "*.log\n")
    inject_edit_during_stage(project, "train", "Path('rig/a.log').touch(); Path('rig/offset.txt').touch()")
    assert "offset.txt changed while" in project.run("dvc", "repro", "train@bayes", ok=False)
    inject_edit_during_stage(project, "train", "Path('rig/a.log').touch(); Path('rig/b.log').touch()")
    assert "train@bayes" in project.repro("train@bayes")


def test_unrelated_edits_do_not_fail_the_stage(project):
    project.use_own_classifier()
    edits = [
        format_replacement("params.yaml", b"epochs: 30", b"epochs: 31"),
        format_replacement(USER_CLASSIFIER, b"import", b"import"),
        "Path('stages/draw.py').write_bytes(Path('stages/draw.py').read_bytes() + b'# edited')",
        "Path('src/patternbench/classifiers/mine/.__init__.py.swp').touch()",
        "Path('src/patternbench/classifiers/mine/debug.log').touch()",
    ]
    inject_edit_during_stage(project, "train", "; ".join(edits))
    assert "train@bayes" in project.repro("train@bayes") and "epochs: 31" in project.read("params.yaml")
