"""Driving headless Chromium with real input events, through the DevTools protocol on a pipe."""

import json
import os
import subprocess
import time
from contextlib import contextmanager

from helpers.browser import CHROMIUM_FLAGS


class BrowserPage:
    """One tab. ``events`` holds the protocol events received so far."""

    def __init__(self, process):
        self.process = process
        self.events = []
        self.session = {}
        target = self.send_command("Target.createTarget", url="about:blank")
        self.session = self.send_command("Target.attachToTarget", flatten=True, **target)
        self.send_command("Network.enable")

    def send_command(self, method, **parameters):
        command = {"id": 1, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self._read_message()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _read_message(self):
        content = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium closed the pipe"
            content += byte
        return json.loads(content)

    def evaluate_expression(self, expression):
        return self.send_command("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def wait_until(self, expression, timeout=30):
        deadline = time.monotonic() + timeout
        while not self.evaluate_expression(f"Boolean({expression})"):
            assert time.monotonic() < deadline, f"timed out waiting for {expression}"
            time.sleep(0.05)

    def drag_mouse(self, selector, points):
        """Drag through ``points``, which are relative to the top left corner of the element ``selector``."""
        box = self.evaluate_expression(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        moves = [("mouseMoved", point) for point in points[1:]]
        for event_type, (x, y) in [("mousePressed", points[0]), *moves, ("mouseReleased", points[-1])]:
            position = {"x": box["x"] + x, "y": box["y"] + y}
            self.send_command("Input.dispatchMouseEvent", type=event_type, button="left", clickCount=1, **position)

    def drop_files(self, paths):
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for event_type in ("dragEnter", "dragOver", "drop"):
            self.send_command("Input.dispatchDragEvent", type=event_type, x=500, y=150, data=data)


@contextmanager
def open_page(url, profile_directory):
    """Yield a `BrowserPage` that is loading ``url``."""
    flags = [
        *CHROMIUM_FLAGS,
        "--remote-debugging-pipe",
        "--window-size=1000,1200",
        f"--user-data-dir={profile_directory}",
    ]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'  # the protocol uses descriptors 3 and 4
    with subprocess.Popen(["sh", "-c", script, "sh", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            page = BrowserPage(process)
            page.send_command("Page.navigate", url=url)
            yield page
        finally:
            process.terminate()
