import hashlib
import http.server
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import patternbench
from helpers.backbones import create_timm_model, standardise_pixels, write_backbone
from helpers.projects import run_command
from patternbench.core.exceptions import InputError
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.images.resize import fit_to_shape
from patternbench.model.config import ExperimentConfig
from patternbench.preprocessing.embed import Embed
from patternbench.preprocessing.embed.backbones import HUB_BACKBONES
from patternbench.training.trainer import train_model


def make_images(count, *shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    smooth = ndimage.gaussian_filter(noise, 2, axes=(1, 2))
    return (128 + 50 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


@pytest.fixture
def backbone(tmp_path, monkeypatch):
    monkeypatch.setenv("PATTERNBENCH_CACHE", str(tmp_path / "cache"))
    write_backbone(tmp_path / "backbone.onnx")
    return str(tmp_path / "backbone.onnx")


@pytest.fixture
def embedded_images(monkeypatch):
    """Enables the cache, and lists each image that passes through a network."""
    monkeypatch.setenv("PATTERNBENCH_EMBEDDING_CACHE_MB", "64")
    images = []
    load_network = Embed._load_network

    def load_recording_network(*arguments):
        network = load_network(*arguments)
        return lambda image: images.append(image) or network(image)

    monkeypatch.setattr(Embed, "_load_network", load_recording_network)
    return images


def test_mobilenet_matches_timm(hub_weights):
    pytest.importorskip("timm")
    import torch

    images = make_images(2, 224, 224, 3)
    model = create_timm_model("mobilenetv3", hub_weights["mobilenetv3"])
    with torch.no_grad():
        pixels = torch.from_numpy(standardise_pixels(images))
        expected = model(pixels).numpy()
        stage_3 = model.blocks[:3](model.bn1(model.conv_stem(pixels))).numpy()
    np.testing.assert_allclose(Embed().fit_transform(images), expected, atol=1e-3)
    np.testing.assert_allclose(
        Embed(layers=[3], pooling="max").fit_transform(images), stage_3.max(axis=(2, 3)), atol=1e-3
    )


@pytest.mark.parametrize("size", [[224, 224], [70, 154]])
def test_dinov2_matches_timm(hub_weights, size):
    pytest.importorskip("timm")
    import torch

    images = make_images(2, *size, 3)
    model = create_timm_model("dinov2-small", hub_weights["dinov2-small"], size)
    with torch.no_grad():
        tokens = model.forward_features(torch.from_numpy(standardise_pixels(images))).numpy()
    expected = np.hstack([tokens[:, 0], tokens[:, 1:].mean(axis=1), tokens[:, 1:].max(axis=1)])
    step = Embed("dinov2-small", size, ["global", "mean", "max"])
    np.testing.assert_allclose(step.fit_transform(images), expected, atol=1e-3)

    quantised = step.set_params(precision="int8").fit_transform(images)
    assert 0.97 < np.corrcoef(quantised.ravel(), expected.ravel())[0, 1] < 1 - 1e-5
    np.testing.assert_array_equal(step.transform(images[1:]), quantised[1:])


@pytest.mark.parametrize("options", [{}, {"is_channels_last": True}, {"opset": 23}, {"opset": 11}])
def test_pooling_over_the_tiles_of_a_user_backbone(backbone, options):
    kernel = write_backbone(backbone, **options)
    images = make_images(3, 32, 32, 3)
    patches = standardise_pixels(images).reshape(3, 3, 4, 8, 4, 8)
    positions = np.einsum("ncyixj,fcij->nyxf", patches, kernel).reshape(3, 16, 8)
    furthest = ((positions - positions.mean(axis=1, keepdims=True)) ** 2).sum(axis=2).argmax(axis=1)
    expected = {
        "global": positions.mean(axis=1),
        "max": positions.max(axis=1),
        "min": positions.min(axis=1),
        "deviation": positions.std(axis=1),
        "salient": positions[np.arange(3), furthest],
    }
    actual = Embed(backbone, 32, list(expected)).fit_transform(images)
    np.testing.assert_allclose(actual, np.hstack(list(expected.values())), atol=1e-3)
    np.testing.assert_allclose(Embed(backbone, 32, layers=[2]).fit_transform(images), expected["global"], atol=1e-3)


def test_tiles_are_pooled_together(hub_weights):
    tiles = make_images(4, 64, 64, 3)
    image = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    expected = Embed(size=64, pooling="max").fit_transform(tiles).max(axis=0)
    np.testing.assert_allclose(
        Embed(size=64, pooling="max", tiles=2).fit_transform(image[np.newaxis])[0], expected, atol=1e-3
    )


@pytest.mark.parametrize("shape", [(41, 64, 3), (64, 20, 3), (30, 64)])
def test_padding_is_removed_and_the_image_is_resized_as_by_pillow(backbone, shape):
    image = Image.fromarray(make_images(1, *shape)[0])
    padded = fit_to_shape(image, (64, 64, *shape[2:]))
    stretched = np.asarray(image.convert("RGB").resize((32, 32), Image.Resampling.BILINEAR))
    expected = Embed(backbone, 32).fit_transform(stretched[np.newaxis])
    np.testing.assert_allclose(Embed(backbone, 32).fit_transform(padded[np.newaxis]), expected, atol=0.1)
    assert not np.allclose(Embed(backbone, 32, trim=False).fit_transform(padded[np.newaxis]), expected, atol=0.1)


def test_an_object_on_a_uniform_background_and_a_blank_image_are_not_trimmed(backbone):
    images = np.zeros((2, 32, 32), np.uint8)
    images[0, 8:24, 4:28] = 200
    expected = Embed(backbone, 32, trim=False).fit_transform(images)
    np.testing.assert_array_equal(Embed(backbone, 32).fit_transform(images), expected)


def test_each_image_is_embedded_once(backbone, embedded_images):
    images = make_images(40, 32, 32, 3)
    data = Split(images, np.arange(40) % 2, DatasetMetadata(["a", "b"]))
    for pooling in ("global", "max"):
        config = ExperimentConfig("", "bayes", [{"embed": {"model": backbone, "size": 32, "pooling": pooling}}])
        train_model(config, data[np.arange(30)])
    assert len(embedded_images) == 30
    model = train_model(config, data)
    assert len(embedded_images) == 40
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model.steps[0])).transform(images), model.extract_features(images)
    )

    write_backbone(backbone, seed=1)
    train_model(config, data)
    assert len(embedded_images) == 80


_FILL_CACHE = """
import sys, numpy as np
from patternbench.preprocessing.embed import Embed
step = Embed(sys.argv[1], 32, "max")
for seed in range(int(sys.argv[2])):
    step.fit_transform(np.random.default_rng(seed).integers(0, 255, (500, 32, 32), np.uint8))
    print(flush=True)
"""


def test_the_cache_is_bounded_and_survives_a_kill_and_a_concurrent_run(backbone, tmp_path, monkeypatch):
    images = np.random.default_rng(1).integers(0, 255, (500, 32, 32), np.uint8)
    expected = Embed(backbone, 32, "max").fit_transform(images)
    monkeypatch.setenv("PATTERNBENCH_EMBEDDING_CACHE_MB", "1")
    killed, finished = (
        subprocess.Popen([sys.executable, "-c", _FILL_CACHE, backbone, count], stdout=subprocess.PIPE)
        for count in ("1000", "8")
    )
    killed.stdout.readline()
    killed.send_signal(signal.SIGKILL)
    killed.communicate()
    finished.communicate()
    assert finished.returncode == 0
    np.testing.assert_array_equal(Embed(backbone, 32, "max").fit_transform(images), expected)
    assert (tmp_path / "cache/embeddings/cache.db").stat().st_size < 1.2 * 2**20


def test_a_model_finds_its_backbone_by_checksum_and_prediction_caches_nothing(backbone, tmp_path, monkeypatch):
    images = make_images(10, 32, 32, 3)
    config = ExperimentConfig("", "min_distance", [{"embed": {"model": backbone, "size": 32}}])
    train_model(config, Split(images, np.arange(10), DatasetMetadata(list("abcdefghij")))).save(tmp_path / "model.npz")
    write_backbone(backbone, seed=1)
    monkeypatch.setenv("PATTERNBENCH_EMBEDDING_CACHE_MB", "64")
    assert patternbench.load(tmp_path / "model.npz").predict(images) == list("abcdefghij")
    assert not (tmp_path / "cache/embeddings").exists()

    Image.fromarray(images[3]).save(tmp_path / "query.png")
    environment = os.environ | {"PATTERNBENCH_CACHE": str(tmp_path / "other_cache")}
    command = ("patternbench", "predict", tmp_path / "model.npz", tmp_path / "query.png")
    assert "the backbone with the SHA-256" in run_command(*command, env=environment, ok=False)


def test_an_edit_of_the_backbone_trains_again(project, backbone):
    path = project.root / "weights.onnx"
    save_options = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    write_backbone(path, **save_options)
    experiment = "{dataset: digits, preprocess: [{embed: {model: weights.onnx, size: 32}}], classifier: bayes}"
    project.append("params.yaml", f"  own: {experiment}\n")
    assert "train@own" in project.repro("draw@own")
    assert (project.root / "results/experiments/own/figures/neighbours.png").exists()
    (project.root / "weights.data").unlink()
    write_backbone(path, seed=1, **save_options)
    assert "train@own" in project.repro("train@own")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "dinov2"}, "Did you mean 'dinov2-small'"),
        ({"model": "dinov2-small", "size": 100}, "a multiple of 14"),
        ({"model": "mobilenetv3", "layers": [8]}, "from 1 to 7"),
        ({"model": "mobilenetv3", "precision": "int8"}, "expected 'float32'"),
        ({"model": "missing.onnx"}, "cannot read missing.onnx"),
        ({"size": 64}, r"expected \[32, 32\]"),
        ({"layers": [3]}, "from 1 to 2"),
        ({"layers": [2], "pooling": "max"}, "has no positions"),
    ],
)
def test_invalid_options(backbone, options, message):
    with pytest.raises(InputError, match=message):
        Embed(**{"model": backbone, "size": 32} | options).fit_transform(make_images(2, 32, 32))


def test_invalid_inputs(backbone):
    with pytest.raises(InputError, match="expects uint8"):
        Embed(backbone, 32).fit_transform(make_images(2, 32, 32) / 255)
    with pytest.raises(InputError, match="grey or RGB"):
        Embed(backbone, 32).fit_transform(make_images(2, 3, 32, 32))
    Path(backbone).write_text("not a network")
    with pytest.raises(InputError, match="as an ONNX model"):
        Embed(backbone, 32).fit_transform(make_images(2, 32, 32))


def test_a_download_from_a_mirror_is_verified(tmp_path):
    backbone = HUB_BACKBONES["mobilenetv3"]
    content = b"other weights"

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.endswith(f"{backbone.revision}/model.safetensors") else 404)
            self.send_header("ETag", '"1"')
            self.send_header("X-Repo-Commit", backbone.revision)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    script = """
from patternbench.core.exceptions import exit_on_user_error
from patternbench.preprocessing.embed.backbones import HUB_BACKBONES
with exit_on_user_error():
    HUB_BACKBONES["mobilenetv3"].fetch_weights()
"""
    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        environment = os.environ | {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path)}
        output = run_command("python", "-c", script, env=environment, ok=False)
        server.shutdown()
    assert f"has the SHA-256 {hashlib.sha256(content).hexdigest()}; expected {backbone.checksum}" in output
