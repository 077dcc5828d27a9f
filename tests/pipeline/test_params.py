import os
import re

import pytest
from matplotlib import font_manager, ft2font

from helpers.projects import ROOT, SMALL_PARAMS
from patternbench.core.exceptions import InputError
from patternbench.figures import labels
from patternbench.pipeline.project import parse_yaml
from patternbench.pipeline.validation import validate_params


@pytest.mark.parametrize("path", ["params.yaml", "docs/recipes.yaml"])
def test_the_shipped_params_are_valid(path):
    params = parse_yaml((ROOT / path).read_bytes(), path)
    assert validate_params(params) is None and params["experiments"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "shrinkage:",
            "shrinkge:",
            "experiments.bayes.options.shrinkge: unknown key 'shrinkge'. Did you mean 'shrinkage'? Valid",
        ),
        (
            "shrinkage: 0.2",
            "shrinkage: 20",
            "experiments.bayes.options.shrinkage: got 20; expected: less than or equal to 1",
        ),
        ("{dense: 16}", "{dense: 0}", "experiments.net.options.layers[0].dense.units: got 0"),
        ("relu]", "rleu]", "experiments.net.options.layers[1]: unknown layer 'rleu'"),
        ("source: digits", "source: digit", "datasets.fetch.digits.source: unknown source 'digit'"),
        ("shrinkage: 0.2}", "shrinkage: 0.2", "params.yaml is not valid YAML, at line 16 or 19: "),
        ("  nearest:", "  bayes:", 'at line 9 or 13: found duplicate key "bayes"'),
        ("generate:", "generated:", "datasets.generated: unknown kind of data set"),
        ("  nearest:", "  Bayes:", "experiments.bayes: the name 'Bayes' is taken"),
        ("  nearest:", "  a; b:", "experiments.a; b: a name is text"),
        (
            "datasets:",
            "tuning: {bayes: {shrinkage: {low: 0, high: 2}}}\ndatasets:",
            "tuning.bayes.shrinkage: got 2",
        ),
    ],
)
def test_an_invalid_value_is_reported_by_its_path(old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        validate_params(parse_yaml(SMALL_PARAMS.replace(old, new, 1).encode(), "params.yaml"))


def test_a_block_is_checked_again_only_when_it_or_the_code_changes(project):
    project.copy_package()
    project.append("stages/check.py", "import sys\nprint('numba' in sys.modules, 'cv2' in sys.modules)\n")
    # `env` bypasses the fork server, which has both libraries loaded.
    assert project.run_stage("check", env=os.environ) == "True True\n"
    project.edit("shrinkage: 0.2", "shrinkage: 0.9")
    assert project.run_stage("check", env=os.environ) == "False False\n"
    for old, new, message in [
        ("epochs: 30", "epochs: 30.0", "net.options.epochs: got 30.0"),
        ("noise: 0.1", "noise: -1", "generate.circles.noise: got -1"),
        ("    circles:", "    rings:", "unknown data set 'circles'"),
    ]:
        project.edit(old, new)
        assert message in project.run_stage("check", ok=False)
        project.edit(new, old)

    classifier_path = project.use_own_classifier("from dataclasses import dataclass\n@dataclass", "gain: int = 1")
    project.edit("shrinkage: 0.9", "gain: 2")
    project.run_stage("check")
    project.edit("gain:", "offset:", classifier_path)
    assert "key 'gain'" in project.run_stage("check", ok=False)


@pytest.mark.parametrize("command", ["repro", "offline", "leaderboard", "compare", "tune bayes", "predict bayes a.png"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    dataset: circles\n", "", "experiments.net.dataset: is required"),
        ("  generate:", "  ingest:\n  generate:", "datasets.ingest: is empty"),
    ],
    ids=["no dataset", "bare section"],
)
def test_commands_report_a_structural_error_before_dvc_does(project, command, old, new, message):
    project.edit(old, new)
    assert message in project.run("patternbench", *command.split(), ok=False)


def test_the_font_has_every_character_that_figures_print():
    glyphs = ft2font.FT2Font(font_manager.findfont("DejaVu Sans")).get_charmap()
    assert {code for code in range(0x3000) if not labels.needs_numeric_labels([chr(code)])} <= set(glyphs)
    assert labels.get_figure_labels(["bolt", "螺丝"]) == ["#1", "#2", "(unknown)"]
