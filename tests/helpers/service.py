"""Running ``patternbench serve`` on a free loopback port."""

import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager


@contextmanager
def start_service(model_path, *options):
    """Yield the URL and the process id of a server for ``model_path``. It must not log a traceback."""
    command = [sys.executable, "-m", "patternbench", "serve", str(model_path), "--port", "0", *options]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            try:
                url = re.search(r"http://\S+/", process.stdout.readline())
                if url:
                    yield url[0], process.pid
            finally:
                process.terminate()
        log.seek(0)
        messages = log.read()
    assert url and "Traceback" not in messages, messages
