import csv
import ntpath
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from helpers.synthetic_images import save_image
from patternbench.model.config import ExperimentConfig
from patternbench.prediction.sorting import FileSorter
from patternbench.training.trainer import fit_model


def run_patternbench(directory, *arguments):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "patternbench", *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, encoding="utf-8", check=False)


@pytest.fixture
def workspace(digits, tmp_path):
    metadata = replace(digits.train.metadata, classes=[f"é螺{index}" for index in range(10)])
    model = fit_model(ExperimentConfig("digits", "min_distance"), replace(digits.train, metadata=metadata))
    model.save(tmp_path / "model.npz")
    save_image(digits.test.images[0], tmp_path / "in/é螺6/a.png")
    save_image(0 * digits.test.images[0], tmp_path / "in/é螺9/b.png")
    return tmp_path


def test_every_class_name_gets_its_own_portable_directory(tmp_path):
    classes = ["a/b", "a\\b", "a_b", "..", ".", "", "/a", "C:a", "NUL", "con.txt", "a.", "a ", "Cat", "cat", "Unknown"]
    classes += ["螺" * 300, "螺" * 301, "é", "e\u0301", "a\0", "a?", "a_b-c14cddc0"]
    source = tmp_path / "a.png"
    source.write_bytes(b"content")
    sorter = FileSorter(tmp_path / "out", classes)
    assert all(sorter.copy_file(source, label) for label in [*classes, None])
    names = {path.parent.name.casefold() for path in tmp_path.glob("out/*/a.png")}
    assert len(names) == len(classes) + 1 == len(list(tmp_path.rglob("a.png"))) - 1
    assert not any(map(ntpath.isreserved, names))


def test_equal_file_names_are_numbered_and_a_second_run_copies_nothing(tmp_path):
    paths = [tmp_path / directory / "a.png" for directory in ("out/cat", "first", "second")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text(path.parent.name)
    for is_first_run in (True, False):
        sorter = FileSorter(tmp_path / "out", ["cat"])
        assert [sorter.copy_file(path, "cat") for path in paths[1:]] == [is_first_run] * 2
    contents = {path.name: path.read_text() for path in tmp_path.glob("out/cat/*")}
    assert contents == {"a.png": "cat", "a_2.png": "first", "a_3.png": "second"}


def test_an_output_directory_inside_the_input_is_not_read(workspace):
    for copied_count in (2, 0):
        result = run_patternbench(workspace, "predict", "model.npz", "in", "--sort-into", "in/sorted")
        assert result.returncode == 0 and f"Copied {copied_count} of 2" in result.stderr
    paths = {path.relative_to(workspace / "in").as_posix() for path in workspace.rglob("*.png")}
    assert paths == {"é螺6/a.png", "é螺9/b.png", "sorted/é螺6/a.png", "sorted/unknown/b.png"}
    assert (
        "other than the input" in run_patternbench(workspace, "predict", "model.npz", "in", "--sort-into", "in").stderr
    )


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_redirected_csv_is_utf_8(workspace, command):
    result = run_patternbench(workspace, command, "model.npz", "in", "--format", "csv")
    assert "é螺6" in [record["label"] for record in csv.DictReader(result.stdout.splitlines())], result.stderr
