"""The manual's links, command reference and Python examples agree with the code."""

import re
import shutil

import click
import pytest

from helpers.projects import ROOT
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline.project import parse_yaml
from patternbench.pipeline.validation import validate_params
from patternbench.training import trainer

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page_name, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page_name).read_text("utf-8"))


def read_prose(path):
    return re.sub(r"(?s)```.*?```", "", path.read_text("utf-8"))


def list_anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(path))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_python_blocks(page_name):
    blocks = read_code_blocks(page_name, "python")
    assert blocks
    for block in blocks:
        exec(block, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_and_anchors_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        filename, _, anchor = link.partition("#")
        target = page.parent / filename if filename else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def test_the_command_reference_lists_every_command_and_option(monkeypatch):
    monkeypatch.setattr("patternbench.utils.startup.configure_fast_startup", lambda: None)  # it is process-wide
    from patternbench.cli.main import main

    sections = dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", read_prose(ROOT / "docs/commands.md")))
    sections["add"] += sections["init"]  # their shared options are listed once
    assert set(sections) == set(main.commands)
    for name, command in main.commands.items():
        flags = {flag for option in command.params if isinstance(option, click.Option) for flag in option.opts}
        assert flags <= set(re.findall(r"`(-[\w-]+)", sections[name])), name


def test_the_methods_example_prints_a_high_accuracy(capsys):
    run_python_blocks("methods.md")
    assert float(capsys.readouterr().out) > 0.95


def test_the_tutorial_and_prediction_examples_give_the_documented_output(digits, tmp_path, monkeypatch, capsys):
    params = parse_yaml(read_code_blocks("tutorial.md", "yaml")[0].encode(), "params.yaml")
    validate_params(params)
    monkeypatch.chdir(tmp_path)
    digits.test.save(tmp_path / "data/prepared/digits/test.npz")
    config = ExperimentConfig(**params["experiments"]["digits_bayes"])
    trainer.train_model(config, digits.train).save(tmp_path / "models/digits_bayes.npz")
    capsys.readouterr()

    run_python_blocks("tutorial.md")
    assert capsys.readouterr().out in read_code_blocks("tutorial.md", "text")

    run_python_blocks("python-api.md")
    labels, answer, accuracy = capsys.readouterr().out.splitlines()
    assert labels == "['2']"
    assert answer.startswith("digit.png 2 0.86")
    assert float(accuracy) > 0.9

    project_directory = tmp_path / "project"
    shutil.copytree("models", project_directory / "models")
    (project_directory / "models/digits_bayes.npz").rename(project_directory / "models/pictures_cnn.npz")
    (tmp_path / "new").mkdir()
    shutil.copy("digit.png", "new")
    monkeypatch.chdir(project_directory)
    run_python_blocks("own-data.md")
    assert capsys.readouterr().out.startswith("['2']\n")
