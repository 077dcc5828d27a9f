"""compare, history and merge, on branches of a real project."""

import json
import os
import re
import shutil
import sys

import pytest
from PIL import Image
from scipy.stats import binomtest

from helpers.projects import run_command
from patternbench.core.exceptions import InputError
from patternbench.model.model import Model
from patternbench.report import tables
from patternbench.review import comparison, page, render

REGRESSION_EDIT = ("shrinkage: 0.2", "shrinkage: 0.99")
FEATURE_BRANCH = "a|b<img>@team$x$`"  # characters that Markdown and HTML must escape


@pytest.fixture(scope="module")
def branched_project(reproduced_project, tmp_path_factory):
    """A project on the branch FEATURE_BRANCH, where bayes regresses and net trains for one more epoch."""
    project = reproduced_project.copy(tmp_path_factory.mktemp("branched_project") / "project")
    project.create_branch(FEATURE_BRANCH, REGRESSION_EDIT, ("epochs: 30", "epochs: 31"))
    return project


@pytest.fixture
def branched_copy(branched_project, tmp_path):
    return branched_project.copy(tmp_path / "project")


def run_compare(project, *arguments):
    return json.loads(project.run("patternbench", "compare", *arguments, "--format", "json"))


def compare_in_process(project):
    return json.loads(render.render_json(comparison.compare_revisions(project.root, None, None, None)))


def test_fresh_clone_matches_dvc_metrics_and_scipy_p_value(branched_project, tmp_path):
    clone = branched_project.clone(tmp_path / "clone")
    result = run_compare(clone)
    bayes, net = result["changed"]
    metrics_diff = json.loads(clone.run("dvc", "metrics", "diff", "origin/main", "--json"))
    accuracy = metrics_diff["metrics.json"]["bayes.accuracy"]
    assert (bayes["before"], bayes["after"]) == (accuracy["old"], accuracy["new"])
    assert (bayes["fixed"] - bayes["broken"]) / 540 == pytest.approx(accuracy["diff"], abs=1e-5)
    assert bayes["p_value"] == pytest.approx(binomtest(bayes["fixed"], bayes["fixed"] + bayes["broken"]).pvalue)
    assert bayes["adjusted_p_value"] == pytest.approx(2 * bayes["p_value"])
    assert bayes["params"] == {"options.shrinkage": {"before": 0.2, "after": 0.99}}
    assert (bayes["verdict"], net["verdict"]) == ("worse", "inconclusive")
    assert (result["unchanged"], result["stale"]) == (["nearest"], [])
    assert "minimum detectable" in clone.run("patternbench", "compare", "--fail-on-regression", ok=False)
    assert "better" in clone.run("patternbench", "compare", "HEAD", "origin/main", "--fail-on-regression")


def test_two_experiments_are_compared_only_on_one_dataset(reproduced_project):
    [change] = run_compare(reproduced_project, "--experiments", "nearest", "bayes")["changed"]
    assert change["verdict"] == "better" and change["before"] == pytest.approx(480 / 540, abs=1e-6)
    with pytest.raises(InputError, match="different data sets"):
        comparison.compare_experiments(reproduced_project.root, None, "net", "bayes")


@pytest.mark.parametrize(
    ("path", "old", "new", "stale"),
    [
        ("params.yaml", *REGRESSION_EDIT, ["bayes"]),
        ("params.yaml", "seed: 42", "seed: 43", ["nearest", "bayes"]),
        ("stages/generate.py", "\n", "\n# edited\n", ["net"]),
        ("metrics.json", '"errors": 60', '"errors": 6', ["nearest"]),
    ],
)
def test_stale_results_are_reported_first_and_fail(project, path, old, new, stale):
    project.edit(old, new, path)
    assert [entry["experiment"] for entry in compare_in_process(project)["stale"]] == stale
    output = project.run("patternbench", "compare", "--fail-on-regression", ok=False)
    assert output.startswith("STALE in the working tree")


def test_a_changed_test_set_pairs_only_the_same_images(project):
    project.edit("test_size: 0.3", "test_size: 0.4")
    project.edit("noise: 0.1", "noise: 0.12")
    project.repro(program="patternbench")
    nearest, _, net = compare_in_process(project)["changed"]
    assert nearest["test_set_changed"] and nearest["paired"] == 540 and nearest["verdict"] == "inconclusive"
    assert (net["paired"], net["verdict"]) == (0, "not comparable")
    assert "The test set changed" in project.run("patternbench", "compare", "--fail-on-regression", ok=False)


@pytest.mark.parametrize(("epochs", "is_significant"), [(18, False), (1, True)])
def test_different_weights_from_the_same_inputs_are_tested_like_any_change(project, epochs, is_significant):
    project.edit("epochs: 30", f"epochs: {epochs}")
    project.run_stage("train", "net")
    project.run("git", "restore", "params.yaml")
    model = Model.load(project.root / "models/net.npz")
    model.config.options["epochs"] = 30
    model.save(project.root / "models/net.npz")
    project.run("dvc", "commit", "--force", "train@net")
    project.repro(program="patternbench")
    result = compare_in_process(project)
    assert [entry["verdict"] for entry in result["changed"]] == (["worse"] if is_significant else [])
    assert [entry["experiment"] for entry in result["retrained"]] == ([] if is_significant else ["net"])
    assert result["fails"] == is_significant


def test_revisions_that_cannot_be_compared_are_explained(branched_project, tmp_path):
    assert "'nope' is not a branch" in branched_project.run("patternbench", "compare", "nope", ok=False)
    with pytest.raises(InputError, match="main~1 has no pipeline results"):
        comparison.load_snapshot(branched_project.root, "main~1")
    shallow = branched_project.clone(tmp_path / "shallow", "--depth=1")
    shallow.run("git", "remote", "remove", "origin")
    for command in ("compare", "history"):
        assert "git fetch --unshallow" in shallow.run("patternbench", command, ok=False)


def test_names_are_escaped_in_markdown(branched_project):
    span = "`` Try a\\|b<img>@team$x$` ``"
    assert span in branched_project.run("patternbench", "history", "--format", "markdown")
    assert f"`` {FEATURE_BRANCH} ``" in branched_project.run(
        "patternbench", "compare", "main", FEATURE_BRANCH, "--format", "markdown"
    )
    assert tables.format_code_span("a\nb\x1b") == "`a\\nb\\x1b`"


def test_markdown_fits_a_comment_and_keeps_the_regressions(branched_project):
    result = comparison.compare_revisions(branched_project.root, None, None, None)
    result.changes = result.changes[1:] * 3000 + result.changes[:1]
    text = render.render_markdown(result)
    assert len(text) <= 65536 and "| worse |" in text and "Truncated" in text


@pytest.mark.skipif(os.name == "nt", reason="the gh mock is a shell script")
@pytest.mark.parametrize(
    ("login", "comments", "expected_call"),
    [
        (None, "", "issues/5/comments --method POST"),
        (None, "76 User ada,77 Bot github-actions[bot]", "issues/comments/77 --method PATCH"),
        (None, "76 User ada", "issues/5/comments --method POST"),
        ("ada", "75 User bob,76 Bot github-actions[bot],77 User ada", "issues/comments/77 --method PATCH"),
        ("ada", "75 User bob,76 Bot github-actions[bot]", "issues/5/comments --method POST"),
    ],
)
def test_only_the_tokens_own_comment_is_updated(branched_project, tmp_path, login, comments, expected_call):
    (tmp_path / "gh.comments").write_text(comments.replace(" ", "\t").replace(",", "\n"))
    user_response = f"echo {login}" if login else "echo 'HTTP 403' >&2; exit 1"
    (tmp_path / "gh").write_text(
        f'#!/bin/sh\ncase "$*" in\n"api user"*) {user_response};;\n*--paginate*) cat "$0.comments";;\n'
        '*) echo "$@" >> "$0.log"; cat >> "$0.log";;\nesac\n'
    )
    (tmp_path / "gh").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    branched_project.run("patternbench", "compare", "--comment", "5", env=environment)
    write_call, body = (tmp_path / "gh.log").read_text().splitlines()
    assert expected_call in write_call
    assert json.loads(body)["body"].startswith(render.COMMENT_MARKER)


def test_compare_imports_no_slow_library(branched_project):
    imports = branched_project.run(
        sys.executable, "-X", "importtime", "-m", "patternbench", "compare", "--format", "markdown"
    )
    imported = set(re.findall(r"\| +(\w+)\n", imports))
    assert "numpy" in imported and imported.isdisjoint({"cv2", "dvc", "matplotlib", "numba", "sklearn"})


def test_html_escapes_names_and_reports_missing_images(branched_project, tmp_path):
    clone = branched_project.clone(tmp_path / "clone")
    html = page.render_html(comparison.compare_revisions(clone.root, "origin/main", FEATURE_BRANCH, None))
    assert "<code>a|b&lt;img&gt;@team$x$`</code>" in html and "<img>" not in html
    assert "<code>options.shrinkage: 0.2 -&gt; 0.99</code>" in html
    assert "The test images are not available" in html


def test_html_embeds_changed_images_and_figures(branched_project):
    result = comparison.compare_revisions(branched_project.root, None, None, None)
    pairing = result.changes[0].pairing
    figure_count = 6  # before and after: two confusion matrices and the network's learning curves
    expected = pairing.is_fixed.sum() + pairing.is_broken.sum() + figure_count
    assert page.render_html(result).count('src="data:image/png;base64,') == expected


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_html_images_load_in_a_browser(branched_project, tmp_path):
    branched_project.run("patternbench", "compare", "main", FEATURE_BRANCH, "--html", tmp_path / "page.html")
    # The page's content security policy forbids scripts, so a parent frame counts the images.
    (tmp_path / "frame.html").write_text(
        '<iframe src="page.html" onload="const d = this.contentDocument; '
        "document.title = JSON.stringify([d.querySelectorAll("
        "'.tiles img').length, d.querySelectorAll('.sides img').length, [...d.images].every(i => i.naturalWidth), "
        "d.querySelector('h1').textContent.endsWith('a|b<img>@team$x$`')])\"></iframe>"
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--disable-sync", "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    dom = run_command("chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri(), timeout=90)
    bayes = compare_in_process(branched_project)["changed"][0]
    assert f"<title>[{bayes['fixed'] + bayes['broken']},6,true,true]</title>" in dom


def test_history_lists_and_plots_result_changes(branched_project, tmp_path):
    rows = branched_project.run("patternbench", "history", "bayes", "--plot", tmp_path / "a.png").splitlines()[2:]
    assert len(rows) == 2 and "options.shrinkage: 0.2 -> 0.99" in rows[0] and "Run the pipeline" in rows[1]
    assert f"{branched_project.read_metrics()['bayes']['accuracy']:.2%}" in rows[0]
    assert Image.open(tmp_path / "a.png").width > 500


def test_history_ignores_log_configuration(branched_copy):
    project = branched_copy
    header, message = project.run("git", "cat-file", "commit", "HEAD").split("\n\n", 1)
    signature = "gpgsig -----BEGIN SSH SIGNATURE-----\n AAAA\n -----END SSH SIGNATURE-----"
    project.write(".git/signed", f"{header}\n{signature}\n\n{message}")
    project.run("git", "reset", project.run("git", "hash-object", "-t", "commit", "-w", ".git/signed").strip())
    expected = project.run("patternbench", "history")
    for key, value in {"log.showSignature": "true", "log.showRoot": "false", "color.ui": "always"}.items():
        project.run("git", "config", key, value)
    assert project.run("patternbench", "history") == expected


def make_add_experiment_edit(name, options):
    last_line = "learning_rate: 0.02}\n"
    return (
        last_line,
        f"{last_line}\n  # About {name}.\n  {name}:\n"
        f"    dataset: digits\n    classifier: bayes\n    options: {options}\n",
    )


def test_merging_needs_no_data_and_trains_nothing(project, tmp_path):
    project.create_branch("left", REGRESSION_EDIT, make_add_experiment_edit("pooled", "{pooling: 0.9}"))
    project.create_branch("right", ("noise: 0.1", "noise: 0.2"), make_add_experiment_edit("ridged", "{ridge: 3}"))
    expected = json.loads(project.run("git", "show", "left:metrics.json"))
    expected |= {name: project.read_metrics()[name] for name in ("net", "ridged")}
    for operation, finish_arguments in (
        ("merge", ("commit", "--no-edit")),
        ("rebase", ("-c", "core.editor=true", "rebase", "--continue")),
    ):
        clone = project.clone(tmp_path / operation)
        assert "CONFLICT" in clone.run("git", operation, "origin/left", ok=False)
        assert "need 'dvc repro'" not in clone.run("patternbench", "merge")
        clone.run("git", *finish_arguments)
        assert clone.read_metrics() == expected and not (clone.root / "models").exists()
        assert all(f"# About {name}." in clone.read("params.yaml") for name in ("pooled", "ridged"))
        assert "Running stage" not in clone.run("dvc", "repro", "--dry", "--allow-missing")
        assert clone.run("git", "status", "--short") == "" and compare_in_process(clone)["stale"] == []


def test_merging_two_values_of_one_option_is_left_to_the_user(branched_copy):
    project = branched_copy
    project.create_branch("right", ("shrinkage: 0.2", "shrinkage: 0.6"))
    project.run("git", "merge", FEATURE_BRANCH, ok=False)
    assert "both sides changed experiments.bayes.options.shrinkage" in project.run("patternbench", "merge", ok=False)
    project.run("git", "checkout", "--theirs", "params.yaml")
    assert "need 'dvc repro': bayes" in project.run("patternbench", "merge")


def test_merging_rejects_params_that_were_edited_after_the_conflict(branched_copy):
    project = branched_copy
    project.create_branch("right", ("shrinkage: 0.2", "shrinkage: 0.2, pooling: 0.5"))
    project.run("git", "merge", FEATURE_BRANCH, ok=False)
    project.edit("noise: 0.1", "noise: 0.2")
    assert "has been edited, but still has conflicts" in project.run("patternbench", "merge", ok=False)
    project.run("git", "checkout", "--conflict=diff3", "params.yaml")
    project.run("patternbench", "merge")
    assert "shrinkage: 0.99, pooling: 0.5" in project.read("params.yaml")


def test_regression_is_detected_in_a_renamed_experiment(project, tmp_path):
    project.create_branch("renamed", REGRESSION_EDIT, ("  bayes:", "  gauss:"), ("  nearest:", "  closest:"))
    output = project.run("patternbench", "compare", "--fail-on-regression", "--html", tmp_path / "a.html", ok=False)
    assert re.search("bayes -> gauss .* worse", output) and "Unchanged (2): net, nearest -> closest" in output


def test_the_leaderboard_lists_stale_and_outdated_experiments(project):
    project.append("stages/fetch.py", "# edited\n")
    project.edit("noise: 0.1", "noise: 0.2")
    digits, circles = (project.run("patternbench", "leaderboard", name) for name in ("digits", "circles"))
    assert "STALE: nearest, bayes (stages/fetch.py changed)" in digits and "Not run" not in digits
    assert "Not run with the current params: net" in circles and "bayes" not in circles
