"""Worker processes that ignore SIGINT and exit when their parent does."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from patternbench.utils.startup import configure_fast_startup


def start_process_pool(count: int, module: str | None = None) -> ProcessPoolExecutor:
    """Start ``count`` workers, without waiting for them to initialise.

    With ``module``, they are spawned and import it in the background. Otherwise they are forked on Linux,
    which avoids the imports, and spawned elsewhere.
    """
    method = "fork" if module is None and sys.platform == "linux" else "spawn"
    pool = ProcessPoolExecutor(count, multiprocessing.get_context(method), _initialize_worker, (module,))
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # workers inherit it during startup
    try:
        for _ in range(count):
            pool.submit(int)  # a process starts only when there is a task for it
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    return pool


def _initialize_worker(module: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows does not inherit it
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_fast_startup()
    if module:
        import_module(module)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
