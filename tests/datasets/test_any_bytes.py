"""Fuzz tests: reading arbitrary bytes gives a correct result or an `InputError`."""

import copy
import gzip
import io
import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.projects import ROOT, SMALL_PARAMS
from patternbench.core.exceptions import InputError
from patternbench.datasets import archive
from patternbench.datasets.idx import read_idx
from patternbench.datasets.ingest.array_files import detect_array_settings, is_array_file, read_array_files
from patternbench.datasets.ingest.inventory import create_manifest
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.model.model import Model
from patternbench.pipeline import project
from patternbench.pipeline.validation import validate_params
from patternbench.report import leaderboard, page
from patternbench.report.results import Results

FIXTURES = ROOT / "tests/format_1"
PARAMS = project.read_params(ROOT)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2**70) | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def corrupt_bytes(data, original):
    content = bytearray(original)
    for _ in range(data.draw(st.integers(0, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    return bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])


def mutate_document(data, document):
    """Return a copy of ``document`` with one value, at any depth, replaced or removed."""
    document = parent = copy.deepcopy(document)
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 4))):
            break
        parent = parent[key]
    if data.draw(st.integers(0, 5)):
        parent[key] = data.draw(VALUES)
    else:
        del parent[key]
    return document


@given(data=st.data(), compress=st.sampled_from([bytes, gzip.compress]))
def test_a_corrupt_idx_file_is_read_exactly_or_rejected(tmp_path, data, compress):
    content = corrupt_bytes(data, compress(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03abcdef"))
    (tmp_path / "a").write_bytes(content)
    with suppress(InputError):
        array = read_idx(tmp_path / "a")
        decompressed = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        assert array.astype(array.dtype.newbyteorder(">")).tobytes() == decompressed[4 + 4 * array.ndim :]


@given(data=st.data(), name=st.sampled_from(["a.csv", "a.npz", "a.npy"]))
def test_a_corrupt_array_file_is_read_or_rejected(tmp_path, data, name):
    rows = np.random.default_rng(0).integers(9, size=(4, 17))
    content = io.BytesIO()
    if name == "a.csv":
        np.savetxt(content, rows, "%d", ",", header=",".join(["label", *map("p{}".format, range(16))]), comments="")
    elif name == "a.npz":
        np.savez(content, x=rows[:, 1:], y=rows[:, 0])
    else:
        np.save(content, rows)
    (tmp_path / name).write_bytes(corrupt_bytes(data, content.getvalue()))
    is_array_file(tmp_path / name)
    settings = IngestSettings(str(tmp_path / name))
    with suppress(InputError):
        manifest = create_manifest(settings)
        read_array_files(detect_array_settings(settings, manifest), manifest)
        assert len(manifest.pixels) == len(manifest.array_samples)


def test_a_false_idx_header_causes_no_large_allocation(tmp_path):
    (tmp_path / "a").write_bytes(b"\0\0\x08\x01\x7f\0\0\0few")
    tracemalloc.start()
    with pytest.raises(InputError, match="declares 2130706432 values, but the file holds fewer"):
        read_idx(tmp_path / "a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@given(data=st.data())
def test_a_corrupt_model_gives_the_same_scores_or_is_rejected(tmp_path, digits, data):
    (tmp_path / "a.npz").write_bytes(corrupt_bytes(data, (FIXTURES / "bayes.npz").read_bytes()))
    with suppress(InputError):
        scores = Model.load(tmp_path / "a.npz").predict_scores(digits.test.images)
        np.testing.assert_array_equal(scores, Model.load(FIXTURES / "bayes.npz").predict_scores(digits.test.images))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["min_distance", "correlation", "bayes", "perceptron", "network", "sift", "structural"]
)
@given(data=st.data())
def test_a_model_with_a_mutated_header_or_array_predicts_or_is_rejected(tmp_path, name, data):
    header, arrays = archive.read_archive(FIXTURES / f"{name}.npz", "a model")
    if data.draw(st.integers(0, 3)):
        header = mutate_document(data, header)
    else:
        key = data.draw(st.sampled_from(sorted(arrays)))
        arrays[key] = data.draw(
            st.sampled_from([arrays[key][:1], arrays[key][..., :-1], arrays[key].astype(str), np.zeros(0)])
        )
    archive.write_archive(tmp_path / "a.npz", header, arrays)
    with suppress(InputError):
        model = Model.load(tmp_path / "a.npz")
        sample = np.pad(np.full((4, 4), 16, np.uint8), [(n // 2 - 2, n - n // 2 - 2) for n in model.input_shape])
        assert model.compute_confidences(model.predict_scores(sample[None])).shape == (
            1,
            len(model.metadata.classes),
        )


@given(data=st.data())
def test_corrupt_params_are_valid_or_raise_input_error(data):
    try:
        validate_params(project.parse_yaml(corrupt_bytes(data, SMALL_PARAMS.encode()), "params.yaml"))
    except InputError as error:
        assert len(str(error)) > 10


@pytest.mark.parametrize("section", ["datasets", "experiments", "robustness"])
@given(data=st.data())
def test_errors_in_mutated_params_name_their_section(section, data):
    params = copy.deepcopy(PARAMS)
    params[section] = mutate_document(data, params[section])
    try:
        validate_params(params)
    except InputError as error:
        assert str(error).startswith(("datasets", "experiments", "robustness"))


@given(data=st.data(), name=st.sampled_from(["evaluation.json", "summary.json"]))
def test_corrupt_records_are_rendered_or_rejected(data, name):
    def read_file(path):
        content = (FIXTURES / path.name).read_bytes()
        if path.name != name:
            return content
        return (
            json.dumps(mutate_document(data, json.loads(content))).encode()
            if data.draw(st.booleans())
            else corrupt_bytes(data, content)
        )

    with suppress(InputError):
        results = Results.from_files(project.read_params(FIXTURES), read_file)
        assert "bayes" in leaderboard.format_leaderboards(results) and "bayes" in page.render_results_page(results)
        assert list(results.iter_loss_rows())
