"""With this directory in PYTHONPATH, the DVC stage ``PAUSE_STAGE`` prints "paused" and waits for a signal.

It pauses on the first call of a function whose ``FILE:QUALIFIED_NAME`` ends with ``PAUSE_FUNCTION``.
The project's files are unchanged, so its outputs can be compared with those of an uninterrupted run.
"""

import os
import sys
import time

TIMEOUT_SECONDS = 60


def pause_on_call(code, offset):
    if not f"{code.co_filename}:{code.co_qualname}".endswith(os.environ["PAUSE_FUNCTION"]):
        return sys.monitoring.DISABLE
    sys.monitoring.set_events(sys.monitoring.DEBUGGER_ID, 0)
    os.write(1, b"paused\n")
    for _ in range(100 * TIMEOUT_SECONDS):  # one long sleep would miss a signal that arrives just before it
        time.sleep(0.01)
    raise TimeoutError(f"expected a signal within {TIMEOUT_SECONDS} s")


if "PAUSE_STAGE" in os.environ and os.environ.get("DVC_STAGE") == os.environ["PAUSE_STAGE"]:
    sys.monitoring.use_tool_id(sys.monitoring.DEBUGGER_ID, "pause_hook")
    sys.monitoring.register_callback(sys.monitoring.DEBUGGER_ID, sys.monitoring.events.PY_START, pause_on_call)
    sys.monitoring.set_events(sys.monitoring.DEBUGGER_ID, sys.monitoring.events.PY_START)
