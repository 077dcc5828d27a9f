"""`patternbench repro` leaves a project exactly as `dvc repro` would."""

import pytest

from helpers.projects import run_command

EDITS = [("shrinkage: 0.2", "shrinkage: 0.9"), ("  nearest:", "  renamed:")]


def run_repro(project, *arguments):
    return project.repro(*arguments, program="patternbench")


def test_stages_results_and_lock_match_those_of_dvc(project, reproduced_project, tmp_path):
    dvc_project = reproduced_project.copy(tmp_path / "dvc_project")
    for old, new in EDITS:
        project.edit(old, new)
        dvc_project.edit(old, new)
    assert run_repro(project) == dvc_project.repro() != set()
    assert project.read_outputs() == dvc_project.read_outputs() and project.read("dvc.lock") == dvc_project.read(
        "dvc.lock"
    )
    assert project.repro() == set()
    assert "Everything is up to date" in run_command("patternbench", "repro", cwd=project.root / "results")


def test_targets_and_flags_select_the_stages(project):
    assert run_repro(project, "--force", "--single-item", "train@bayes") == {"train@bayes"}
    assert run_repro(project, "--force", "train@bayes") == {"check", "fetch@digits", "train@bayes"}
    assert run_repro(project, "--force", "--single-item", "bayes") == {"draw@bayes"}
    assert "train@gone" in project.run("patternbench", "repro", "train@gone", ok=False)


def test_a_failure_keeps_the_finished_stages(project):
    project.edit(*EDITS[0])
    project.edit("learning_rate: 0.02", "learning_rate: 1.0e+30")
    assert "stopped being finite" in project.run("patternbench", "repro", ok=False)
    status = project.run("dvc", "status")
    assert "train@net" in status and "train@bayes" not in status


def test_a_file_tracked_with_dvc_add_is_brought_up_to_date(project):
    project.write("notes.txt", "one")
    project.run("dvc", "add", "notes.txt")
    project.edit("src, stages,", "src, stages, notes.txt,", "dvc.yaml")
    project.write("notes.txt", "two")
    assert run_repro(project) == {"check"}
    assert "up to date" in project.run("dvc", "status")


def test_reverting_an_option_restores_from_the_run_cache(project):
    before = project.read_outputs(), project.read("dvc.lock")
    project.edit(*EDITS[0])
    run_repro(project)
    project.edit(*EDITS[0][::-1])
    assert run_repro(project) <= {"check", "report"}
    assert (project.read_outputs(), project.read("dvc.lock")) == before


@pytest.mark.parametrize(
    "last_text", ["schema: '2", "  train@bayes:\n", "stages.train bayes\n    deps:\n    - pa", "  draw@ne"]
)
def test_a_truncated_lock_is_repaired(project, reproduced_project, last_text):
    lock = project.read("dvc.lock")
    project.write("dvc.lock", lock[: lock.index(last_text) + len(last_text)])
    project.write(".dvc/tmp/rwlock", '{"write": {"mo')
    assert run_repro(project) <= {"check", "report"}
    assert project.read_outputs() == reproduced_project.read_outputs() and "up to date" in project.run("dvc", "status")


def test_a_lock_with_merge_conflicts_is_not_modified(project):
    project.append("dvc.lock", "<<<<<<< ours\n=======\n>>>>>>> theirs\n")
    assert "patternbench merge" in project.run("patternbench", "repro", ok=False)
    assert project.read("dvc.lock").endswith("theirs\n")


def test_offline_prints_one_leaderboard(project):
    project.edit(*EDITS[0])
    output = project.run("patternbench", "offline")
    assert output.count("digits: 1,257 training") == 1 and "stages.report" not in output


def test_the_lock_entries_of_a_concurrent_run_are_kept(project):
    project.write(
        "nested_run.py",
        "import pathlib, subprocess\n"
        "params = pathlib.Path('params.yaml')\n"
        "params.write_text(params.read_text().replace('shrinkage: 0.9', 'shrinkage: 0.5'))\n"
        "subprocess.run(['python', '-m', 'dvc', 'repro', 'train@bayes'], check=True)\n",
    )
    project.append("dvc.yaml", "  nested_run:\n    cmd: python nested_run.py\n    deps: [nested_run.py]\n")
    project.edit(*EDITS[0])
    run_repro(project, "train@bayes", "nested_run")
    assert "shrinkage: 0.5" in project.read("dvc.lock")
    assert "up to date" in project.run("dvc", "status", "train@bayes", "nested_run")


def test_a_frozen_stage_is_skipped_with_a_warning(project):
    project.edit("stages.draw ${key}", "stages.draw ${key}\n      frozen: true", "dvc.yaml")
    project.append("stages/draw.py", "# edited\n")
    output = project.run("patternbench", "repro")
    assert "'draw@bayes' is frozen" in output and "stages.draw " not in output


def test_the_interactive_setting_of_dvc_is_honoured(project):
    project.run("dvc", "config", "core.interactive", "true")
    output = project.run("patternbench", "repro", "--force", "--single-item", "draw", ok=False, input="n\n")
    assert "aborted by the user" in output and "Running stage" not in output
