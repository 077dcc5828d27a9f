from pathlib import Path

import pytest

from helpers.backbones import write_backbone
from patternbench.pipeline import project
from patternbench.pipeline.fingerprint import find_outdated_entry, write_fingerprints
from patternbench.utils.fs import read_optional_bytes

BLOCK = {"classifier": "min_distance", "preprocess": [{"embed": {"model": "backbone.onnx", "size": 32}}]}


@pytest.mark.parametrize(
    ("fingerprint_name", "params"),
    [
        ("train/custom", {"experiments": {"custom": {"dataset": "shapes", **BLOCK}}}),
        ("robustness/study", {"experiments": {}, "robustness": {"study": {"methods": {"custom": BLOCK}}}}),
    ],
)
def test_a_replaced_backbone_outdates_the_fingerprint(tmp_path, monkeypatch, fingerprint_name, params):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATTERNBENCH_CACHE", str(tmp_path / "cache"))
    Path("requirements.txt").touch()
    write_backbone("backbone.onnx")
    write_fingerprints(params)
    content = (project.FINGERPRINTS / fingerprint_name).read_bytes()

    def read_file(name):
        return read_optional_bytes(Path(name))

    assert find_outdated_entry(content, read_file) is None
    write_backbone("backbone.onnx", seed=1)
    assert find_outdated_entry(content, read_file) == "backbone.onnx"
