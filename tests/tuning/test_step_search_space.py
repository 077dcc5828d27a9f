import pytest

from patternbench.model.config import ExperimentConfig
from patternbench.pipeline.project import parse_yaml
from patternbench.preprocessing.gradient_histograms import GradientHistograms
from patternbench.training.search_space import build_search_space, get_option, replace_options

DIRECTIONS = "preprocess.1.gradient_histograms.directions"


@pytest.mark.parametrize(
    ("options", "grid"), [("short", 7), (None, 7), (3, 3), ({"grid": 3}, 3), ({"grid": 3, "directions": 16}, 3)]
)
def test_the_default_space_includes_a_step_in_any_form(options, grid, monkeypatch):
    monkeypatch.setattr(GradientHistograms, "get_search_space", lambda step: {"directions": [8, 4 * step.grid]})
    step = "gradient_histograms" if options == "short" else {"gradient_histograms": options}
    config = ExperimentConfig("digits", "bayes", ["grey", step])
    space = build_search_space(config)
    assert list(space) == ["shrinkage", "pooling", DIRECTIONS]
    assert space[DIRECTIONS] == [8, 4 * grid]
    changed = replace_options(config, {DIRECTIONS: 8}).create_steps()[1]
    assert (changed.grid, changed.directions) == (grid, 8)
    assert get_option(config, DIRECTIONS) == 16
    assert list(build_search_space(config, {"ridge": [0, 1]})) == ["ridge"]


def test_pooled_bayes_stays_pooled():
    space = build_search_space(ExperimentConfig("digits", "bayes", options={"pooling": 1}))
    assert list(space) == ["shrinkage", "normalise_means"]


@pytest.mark.parametrize(
    ("preprocess", "expected"),
    [
        (" [grey, gradient_histograms]", {}),
        (" [grey, {gradient_histograms: 3}]", {"grid": 3}),
        ("\n      - grey\n      - gradient_histograms", {}),
        ("\n      - grey\n      - gradient_histograms: 3", {"grid": 3}),
    ],
)
def test_applying_options_expands_a_short_form_and_keeps_comments(tmp_path, preprocess, expected):
    pytest.importorskip("optuna", reason="needs the 'tune' extra")
    from patternbench.tuning.experiments import apply_options

    path = tmp_path / "params.yaml"
    path.write_text(f"experiments:\n  a:\n    dataset: d\n    preprocess:{preprocess}  # note\n    classifier: bayes\n")
    apply_options(tmp_path, "a", {DIRECTIONS: 8}, parse_yaml(path.read_bytes(), path)["experiments"]["a"])
    block = parse_yaml(path.read_bytes(), path)["experiments"]["a"]
    assert block["preprocess"] == ["grey", {"gradient_histograms": expected | {"directions": 8}}]
    assert "# note" in path.read_text()
