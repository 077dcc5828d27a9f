"""Downloads from a loopback server that simulates mirror failures."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from patternbench.core.exceptions import InputError
from patternbench.datasets.public import download
from patternbench.datasets.public.sources import FILES, Source

CONTENTS = {f"{name}.gz": name.encode() * 500 for name in FILES}


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        _, behaviour, *_, name = self.path.split("/")
        body = b"<html>Sign in</html>" if behaviour == "html" else gzip.compress(CONTENTS[name])
        if behaviour == "timeout":
            self.server.test_finished.wait()
            return
        self.send_response(403 if behaviour == "forbidden" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if behaviour == "truncated" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("PATTERNBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "TIMEOUTS", (0.5, 0.3))
    for name in ("PATTERNBENCH_DATA", "PATTERNBENCH_MIRROR"):
        monkeypatch.delenv(name, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as http_server:
        http_server.requested_paths = []
        http_server.test_finished = threading.Event()
        http_server.url = f"http://127.0.0.1:{http_server.server_port}"
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield http_server
        http_server.test_finished.set()
        http_server.shutdown()


def make_source(server, *behaviours):
    checksums = [hashlib.sha256(content).hexdigest() for content in CONTENTS.values()]
    return Source("mnist", [f"{server.url}/{behaviour}/" for behaviour in behaviours], checksums, [])


def test_mirrors_are_tried_in_order_and_the_cache_is_then_used(server):
    mirrors = make_source(server, "forbidden", "html", "truncated", "timeout", "good")
    assert [gzip.decompress(path.read_bytes()) for path in download.fetch_files(mirrors)] == list(CONTENTS.values())
    assert len(server.requested_paths) == 8
    download.fetch_files(mirrors)
    assert len(server.requested_paths) == 8


@pytest.mark.parametrize("behaviour", ["forbidden", "html", "truncated", "timeout"])
def test_an_invalid_response_is_never_cached_and_the_error_says_what_to_do(server, behaviour, tmp_path):
    with pytest.raises(InputError, match=r"(?s)Put these files.*t10k-labels-idx1-ubyte.gz.*PATTERNBENCH_DATA"):
        download.fetch_files(make_source(server, behaviour))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_damaged_cache_is_fetched_again_from_the_chosen_mirror(server, monkeypatch):
    monkeypatch.setenv("PATTERNBENCH_MIRROR", f"{server.url}/good")
    path = download.fetch_files(make_source(server, "forbidden"))[0]
    path.write_bytes(path.read_bytes()[:20])
    assert (
        gzip.decompress(download.fetch_files(make_source(server, "forbidden"))[0].read_bytes()) == CONTENTS[path.name]
    )


def test_local_files_may_be_decompressed_but_must_match_their_checksums(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATTERNBENCH_DATA", str(tmp_path))
    (tmp_path / "mnist").mkdir()
    for name, content in CONTENTS.items():
        (tmp_path / "mnist" / name.removesuffix(".gz").replace("-idx", ".idx")).write_bytes(content)
    download.fetch_files(make_source(server, "good"))[0].write_bytes(b"another data set")
    with pytest.raises(InputError, match="not the original file"):
        download.fetch_files(make_source(server, "good"))
    assert not server.requested_paths
