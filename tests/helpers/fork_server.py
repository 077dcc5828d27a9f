"""A fork server that runs ``python -m MODULE`` with third-party libraries already imported. Linux only.

Imports take most of a short command's time. Each command still gets a new process, which runs the real
entry point with the client's standard streams, working directory and environment. patternbench itself
is never preloaded, so a project's copy of it takes effect. Signals other than a kill are not forwarded.
"""

import atexit
import fcntl
import gc
import importlib
import marshal
import os
import runpy
import socket
import socketserver
import sys
import threading
from pathlib import Path

PRELOADED_MODULES = """
    click cv2 filelock numba numba.core.caching numba.extending numpy.random optuna pathspec platformdirs
    PIL.Image PIL.PngImagePlugin pydantic.main pydantic.fields pydantic.type_adapter pydantic.types
    requests tabulate threadpoolctl tqdm jinja2
    matplotlib.backends.backend_agg matplotlib.figure matplotlib.style PIL.JpegImagePlugin
    scipy.cluster.vq scipy.spatial.distance scipy.special sklearn.datasets sklearn.model_selection
    dvc.analytics dvc.cli.parser dvc.dependency dvc.dvcfile dvc.parsing dvc.repo.experiments dvc.repo.index
    dvc.repo.open_repo dvc.repo.reproduce dvc.repo.metrics dvc.repo.params dvc.repo.plots dvc.schema
    dvc.repo.artifacts dvc.repo.datasets dvc.repo.graph dvc.repo.stage dvc.utils.strictyaml configobj
    dvc.config_schema dvc.data_cloud dvc.stage.cache dvc.stage.loader dvc.rwlock dvc.scm dvc.ignore
    dvc_data.hashfile.build dvc_data.hashfile.checkout dvc_data.hashfile.state dvc_data.index
    dulwich.porcelain dulwich.repo networkx pygit2 ruamel.yaml
""".split()  # noqa: SIM905


class CommandHandler(socketserver.StreamRequestHandler):
    """Runs one client's command, in the forked process."""

    def handle(self):
        _, descriptors, _, _ = socket.recv_fds(self.request, 1, 3)
        for target, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target)
            os.close(descriptor)
        sys.argv, working_directory, environment = marshal.load(self.rfile)
        os.setsid()
        # If the client is killed, its socket closes, and SIGIO terminates this process.
        fcntl.fcntl(self.request, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self.request, fcntl.F_SETFL, os.O_ASYNC)
        os.chdir(working_directory)
        os.environ.clear()
        os.environ.update(environment)
        sys.path.insert(0, working_directory)
        sys.modules["numpy.random"].seed()
        if sys.argv[0] != "dvc":  # importing DVC wraps both streams in a filter of ANSI escapes
            sys.stdout = sys.__stdout__
            sys.stderr = sys.__stderr__
        self.wfile.write(bytes([run_main_module(sys.argv[0]) % 256]))


def run_main_module(name):
    """Run the module ``name`` and the interpreter's exit handlers, and return the exit status."""
    exit_status = 0
    try:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    except SystemExit as error:
        exit_status = error.code or 0
        if not isinstance(exit_status, int):
            print(exit_status, file=sys.stderr)
            exit_status = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        exit_status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return exit_status


class ForkServer(socketserver.ForkingUnixStreamServer):
    parent_pid = os.getppid()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.parent_pid:  # pytest was killed
            os._exit(0)


def main(directory):
    gc.set_threshold(200_000)
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    assert "patternbench" not in sys.modules
    gc.freeze()
    sys.executable = str(directory / "python")  # `patternbench repro` puts its directory first in PATH
    with ForkServer(str(directory / "socket"), CommandHandler) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
