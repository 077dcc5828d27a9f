"""Runs before each stage script, to select the code that the stage uses."""

import signal
import sys
from pathlib import Path

if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback on Ctrl-C until patternbench's handler is set

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "src"))  # first, so that `dvc exp run --temp` uses its own copy of src

try:
    from patternbench.pipeline.bootstrap import prepare_stage_process
except ModuleNotFoundError:
    sys.exit("error: the pinned patternbench is not installed. Run 'pip install -r requirements.txt'")

prepare_stage_process(ROOT)
