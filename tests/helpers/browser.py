"""Running a script against an HTML page in headless Chromium."""

import html
import json
import os
import re
import shutil

import pytest

from helpers.projects import run_command

requires_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
]


def evaluate_in_browser(page_path, script):
    """Return the JSON result of the function body ``script``, in which ``page`` is the document at ``page_path``."""
    frame_path = page_path.with_name("frame.html")
    handler = f"document.title = JSON.stringify((page => {{{script}}})(this.contentDocument))"
    frame_path.write_text(
        f'<meta charset="utf-8"><iframe src="{page_path.name}" onload="{html.escape(handler)}"></iframe>', "utf-8"
    )
    flags = [*CHROMIUM_FLAGS, f"--user-data-dir={page_path.with_name('profile')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    dom = run_command("chromium", *flags, "--dump-dom", frame_path.as_uri(), timeout=90)
    title = re.search("<title>(.*)</title>", dom)
    assert title, f"the script did not return a result: {dom}"
    return json.loads(html.unescape(title[1]))
