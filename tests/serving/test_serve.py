"""``patternbench serve`` as a real process on loopback, and its page in Chromium."""

import base64
import io
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from PIL import Image

from helpers.browser import requires_chromium
from helpers.devtools import open_page
from helpers.projects import run_command
from helpers.service import start_service
from helpers.synthetic_images import draw_digit_photo, save_image
from patternbench.model.config import ExperimentConfig
from patternbench.serving import server
from patternbench.training.trainer import fit_model

MARKUP = "<img src=x>é"


@pytest.fixture(scope="module")
def model_path(digits, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "digits.npz"
    fit_model(ExperimentConfig("digits", "bayes"), digits.train).save(path)
    return path


@pytest.fixture(scope="module")
def url(model_path):
    with start_service(model_path, "--max-megabytes", "2", "--max-images", "6", "--max-megapixels", "2") as (url, _):
        yield url


@pytest.fixture(scope="module")
def photos(digits, tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    rng = np.random.default_rng(0)
    for index, suffix in enumerate(["jpg", "jpg", "webp", "tif"]):
        digit = Image.fromarray(digits.test.images[index] * 15).resize((28, 28))
        save_image(draw_digit_photo(np.asarray(digit), rng, (600, 700)), directory / f"{index}é.{suffix}")
    Image.new("L", (99, 99), 255).save(directory / "blank.png")
    return sorted(directory.iterdir())


def post_files(url, files, **query):
    return requests.post(url + "predict", files=[("files", file) for file in files], params=query)


def encode_image(size, image_format):
    buffer = io.BytesIO()
    Image.linear_gradient("L").resize(size).save(buffer, image_format)
    return buffer.getvalue()


def create_float64_tiff_header(side):
    """Return a TIFF without pixels, of a sample type that only OpenCV decodes."""
    tags = {256: side, 257: side, 258: 64, 259: 1, 262: 1, 273: 8, 279: 8, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(("top", "min_confidence"), [(1, 0), (99, 1)])
def test_answers_equal_those_of_predict(url, model_path, photos, top, min_confidence):
    options = ["--format", "json", "--top", top, "--min-confidence", min_confidence]
    names = [path.name for path in photos]
    output = run_command("patternbench", "predict", model_path, *names, *options, cwd=photos[0].parent)
    expected, _ = json.JSONDecoder().raw_decode(output)
    files = [(path.name, path.read_bytes()) for path in photos]
    assert post_files(url, files, top=top, min_confidence=min_confidence).json() == expected
    assert expected[-1]["reason"] == "blank page"


def test_concurrent_raw_bodies_get_their_own_answers(url, photos):
    contents = [path.read_bytes() for path in photos]
    expected = post_files(url, [("image", content) for content in contents]).json()
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda content: requests.post(url + "predict", content).json()[0], contents * 4))
    assert rows == expected * 4


def test_preview_is_the_model_input(url, photos):
    rows = post_files(url, [(path.name, path.read_bytes()) for path in photos], preview=True).json()
    preview = Image.open(io.BytesIO(base64.b64decode(rows[0]["preview"].removeprefix("data:image/png;base64,"))))
    assert (preview.size, preview.getextrema()) == ((8, 8), (0, 255))
    assert rows[-1]["preview"] is None


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        pytest.param(b"", 400, "bad is damaged", id="empty"),
        pytest.param(b"text", 400, "bad is damaged", id="text"),
        pytest.param(b"II*\0", 400, "bad is damaged", id="truncated TIFF"),
        pytest.param(encode_image((300, 300), "JPEG")[:900], 400, "damaged", id="truncated JPEG"),
        pytest.param(encode_image((2000, 1001), "PNG")[:100], 413, "2000 x 1001", id="PNG header"),
        pytest.param(create_float64_tiff_header(9000), 413, "9000 x 9000", id="TIFF header"),
    ],
)
def test_bad_image_is_refused_by_name(url, photos, content, status, message):
    response = post_files(url, [("good", photos[0].read_bytes()), ("bad", content), ("later", b"text")])
    assert response.status_code == status
    assert message in response.json()["detail"]


def test_body_size_is_limited_before_and_while_it_is_received(url):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("POST", "/predict", headers={"Content-Length": "2000001"})  # no body follows
        assert connection.getresponse().status == 413
    response = requests.post(url + "predict", iter([bytes(10**5)] * 21))  # chunked, so it has no declared size
    assert response.status_code == 413
    assert "2 MB (--max-megabytes)" in response.json()["detail"]


def test_image_count_is_limited(url):
    file = ("a.png", encode_image((9, 9), "PNG"))
    assert len(post_files(url, [file] * 6).json()) == 6
    assert post_files(url, [file] * 7).status_code == 413


@pytest.mark.parametrize("content_type", ["image/png", "multipart/form-data", "multipart/form-data; boundary=x"])
@pytest.mark.parametrize("body", [b"", b"text", b"--x\r\nName: value\r\n\r\n1\r\n--x--\r\n"])
def test_malformed_body_is_refused(url, content_type, body):
    assert requests.post(url + "predict", body, headers={"Content-Type": content_type}).status_code == 400


@pytest.mark.parametrize("query", [{"top": 0}, {"min_confidence": 2}, {"min_confidence": "nan"}])
def test_invalid_query_is_refused(url, photos, query):
    assert post_files(url, [("a", photos[0].read_bytes())], **query).status_code == 422


def test_named_path_is_not_read(url, photos):
    path = str(photos[0])
    for body in [
        {"data": path},
        {"json": {"path": path}},
        {"files": {"a": (None, path)}},
        {"files": {"a": (path, "")}},
    ]:
        assert requests.post(url + "predict", **body).status_code == 400


@pytest.mark.parametrize(("host", "status"), [("localhost:1", 200), ("[::1]", 200), ("localhost.example", 400)])
def test_host_header_is_checked_on_loopback(url, host, status):
    assert url.startswith("http://127.0.0.1:")
    assert requests.get(url + "health", headers={"Host": host}).status_code == status


def test_any_host_header_is_allowed_on_other_addresses():
    class Listener:
        def getsockname(self):
            return "0.0.0.0", 8000

    assert server.get_allowed_hosts(Listener(), "0.0.0.0") is None


def test_health_and_openapi(url):
    health = requests.get(url + "health").json()
    assert (health["status"], health["classes"]) == ("ok", list("0123456789"))
    assert set(requests.get(url + "openapi.json").json()["paths"]) == {"/health", "/predict"}
    assert [requests.get(url + viewer).status_code for viewer in ("docs", "redoc")] == [404, 404]


def test_start_errors_name_the_remedy(digits, model_path, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"--port {port}" in run_command("patternbench", "serve", model_path, "--port", port, ok=False)
    vectors = replace(digits.train, images=digits.train.images.reshape(-1, 64).astype(float))
    fit_model(ExperimentConfig("vectors", "min_distance"), vectors).save(tmp_path / "vectors.npz")
    assert "64 features" in run_command("patternbench", "serve", tmp_path / "vectors.npz", "--port", 0, ok=False)
    script = "import sys; sys.modules['fastapi'] = None; from patternbench.cli.main import main; main(['serve', 'x'])"
    assert 'pip install "patternbench[serve]"' in run_command("python", "-c", script, ok=False)


def get_texts(page, selector):
    return page.evaluate_expression(f"[...document.querySelectorAll({selector!r})].map(node => node.textContent)")


@requires_chromium
def test_page_classifies_a_drawing_and_dropped_photos(url, photos, tmp_path):
    damaged_path = tmp_path / f"{MARKUP}.png"
    damaged_path.write_text("text")
    with open_page(url, tmp_path / "profile") as page:
        page.wait_until("document.querySelector('#summary').textContent")
        page.drag_mouse("canvas", [(140 + 60 * np.sin(t), 140 + 95 * np.cos(t)) for t in np.linspace(0, 6.3, 16)])
        page.wait_until("document.querySelector('.preview img').naturalWidth === 8")
        assert get_texts(page, "h2") == ["0"]
        assert len(get_texts(page, "tr")) == 5
        page.drag_mouse("#clear", [(5, 5)])
        assert get_texts(page, "article") == []

        page.drop_files([photos[0], photos[-1], damaged_path])
        page.wait_until("document.querySelector('.error')")
        label = requests.post(url + "predict", photos[0].read_bytes()).json()[0]["label"]
        assert get_texts(page, "h2") == [label, "(unknown)", "Not classified"]
        assert get_texts(page, ".error")[0].startswith(f"{MARKUP}.png is damaged")
        events = [event["params"] for event in page.events if event["method"] == "Network.requestWillBeSent"]
        assert events
        assert all(event["request"]["url"].startswith((url, "blob:", "data:")) for event in events)
