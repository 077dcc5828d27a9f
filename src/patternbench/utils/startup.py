"""Process-wide settings for stages, commands and workers. Importing the library applies none of them."""

import atexit
import gc
import os
import signal
import sys
import traceback
from types import FrameType
from typing import Any, NoReturn

from patternbench.utils.resources import limit_library_threads


def configure_fast_startup() -> None:
    """Avoid work that a short-lived process does not need."""
    # Imports create many long-lived objects. Collecting them, then and at exit, can take a third of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # pydantic would read the metadata of every installed package to find plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # OpenBLAS would start a thread for each core of the host, whatever the CPU quota of the container.
    limit_library_threads()


def install_interrupt_handler() -> None:
    """Make Ctrl-C exit at once wherever a `KeyboardInterrupt` would be lost.

    Python ignores exceptions in callbacks and finalisers, and extension modules convert those raised
    during their import to `ImportError`.
    """
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _handle_interrupt)
        sys.unraisablehook = _handle_unraisable
        sys.excepthook = _handle_uncaught


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    if any("importlib._bootstrap" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)):
        _exit_interrupted()
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: Any) -> None:
    if unraisable.exc_type is KeyboardInterrupt:
        _exit_interrupted()
    sys.__unraisablehook__(unraisable)


def _handle_uncaught(error_type: type[BaseException], error: BaseException, trace: Any) -> None:
    if error_type is KeyboardInterrupt:
        _exit_interrupted()
    sys.__excepthook__(error_type, error, trace)


def _exit_interrupted() -> NoReturn:
    os.write(2, b"interrupted\n")
    os._exit(130)
