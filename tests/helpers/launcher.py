"""Routes the commands of tests to `fork_server`, through a ``python`` script that is first in PATH."""

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

HELPERS = Path(__file__).resolve().parent
PYTHON_SCRIPT = """\
#!/bin/sh
case "$1 $2" in
    "-m dvc" | "-m patternbench" | "-m stages."*) shift; exec {python} -IS {client} {socket} "$@" ;;
esac
exec {python} "$@"
"""
STARTUP_PREFIXES = ("PYTHON", "OMP_", "OPENBLAS_", "OPENCV_", "NUMBA_", "MPL", "LC_", "LANG")
"""Of the variables that the interpreter or a preloaded library reads only once."""

_server_environment = None


def enable_fork_server():
    """Use the fork server on Linux, unless ``PATTERNBENCH_NO_FORK_SERVER`` is set. It starts on first use."""
    global _server_environment
    if sys.platform == "linux" and not os.environ.get("PATTERNBENCH_NO_FORK_SERVER"):
        _server_environment = dict(os.environ)


def get_python():
    """Return an interpreter and its environment: the server's client, unless a startup variable has changed."""
    if _server_environment and _select_startup_variables(os.environ) == _select_startup_variables(_server_environment):
        directory = _start_server()
        return directory / "python", os.environ | {"PATH": f"{directory}:{os.environ['PATH']}"}
    return sys.executable, dict(os.environ)


def _select_startup_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(STARTUP_PREFIXES)}


@cache
def _start_server():
    """Start the server, and return the directory of its socket and ``python`` script."""
    directory = Path(tempfile.mkdtemp(prefix="fork-server-"))
    atexit.register(shutil.rmtree, directory)
    paths = {"python": sys.executable, "client": HELPERS / "fork_client.py", "socket": directory / "socket"}
    script = directory / "python"
    script.write_text(PYTHON_SCRIPT.format_map({name: shlex.quote(str(path)) for name, path in paths.items()}))
    script.chmod(0o700)
    server = subprocess.Popen(
        [sys.executable, "-P", HELPERS / "fork_server.py", directory],
        env=_server_environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    atexit.register(server.communicate)
    atexit.register(server.terminate)
    output = ""
    for line in server.stdout:
        if line == "ready\n":
            return directory
        output += line
    raise RuntimeError(f"the fork server exited during startup:\n{output}")
