"""Ctrl-C ends a process even where Python would ignore or convert the exception."""

import subprocess
import sys

import pytest

SETUP = """
import signal, weakref
from patternbench.utils.startup import install_interrupt_handler
signal.signal(signal.SIGINT, signal.default_int_handler)
install_interrupt_handler()
"""
MODULE = "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept BaseException:\n    raise ImportError\n"


@pytest.mark.parametrize(
    "statement",
    [
        "import interrupted",
        "weakref.finalize(set(), signal.raise_signal, signal.SIGINT)",
        "signal.raise_signal(2)",
    ],
    ids=["import", "callback", "top level"],
)
def test_ctrl_c_exits_without_a_traceback(tmp_path, statement):
    (tmp_path / "interrupted.py").write_text(MODULE)
    script = f"{SETUP}{statement}\nprint('continued')"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout, process.stderr) == (130, "", "interrupted\n")
