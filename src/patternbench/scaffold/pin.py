"""Writing a project's ``requirements.txt``: the installed patternbench and its libraries."""

import json
import re
import shlex
from importlib import metadata
from urllib.parse import urlsplit

from patternbench.pipeline import git
from patternbench.pipeline.requirements import SOURCE_HASH_COMMENT, normalise_name, parse_pins
from patternbench.scaffold.template import TEMPLATE_ROOT
from patternbench.utils.modules import PACKAGE_DIRECTORY, hash_directories

_HEADER = "# Install with: pip install -r requirements.txt. `patternbench upgrade` renews these pins.\n"


def get_package_pin() -> str:
    """Return the requirement that installs the running patternbench, as ``pip freeze`` writes it."""
    if (TEMPLATE_ROOT / "pyproject.toml").exists():
        return _get_checkout_pin()
    distribution = metadata.distribution("patternbench")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"patternbench @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    if checksum := origin.get("archive_info", {}).get("hash"):
        return f"patternbench @ {origin['url']}#{checksum}"
    return f"patternbench @ {origin['url']}" if origin else f"patternbench=={distribution.version}"


def describe_local_pin() -> str | None:
    """Return a warning if the pin is a path on this machine."""
    pin = get_package_pin()
    if not (pin.startswith("-e ") or "file://" in pin):
        return None
    return (
        f"requirements.txt pins a path that only this machine has: {pin}. Before you share the project, "
        "install patternbench from a git URL and run 'patternbench upgrade'."
    )


def update_requirements(content: bytes | None) -> bytes:
    """Return ``content`` with the installed versions of patternbench and its libraries, and its other lines."""
    required = [line for line in metadata.requires("patternbench") or () if "extra ==" not in line]
    libraries = sorted({*parse_pins("\n".join(required).encode()), "llvmlite"})
    pins = {name: f"{name}=={metadata.version(name)}" for name in libraries}
    pins["patternbench"] = f"{get_package_pin()}  {SOURCE_HASH_COMMENT}{hash_directories(PACKAGE_DIRECTORY)}"
    pending = dict(pins)
    lines = []
    for line in (content.decode("utf-8-sig") if content else _HEADER).splitlines():
        name = "patternbench" if SOURCE_HASH_COMMENT in line else normalise_name(re.split(r"[^\w.-]", line)[0])
        if name not in pins:
            lines.append(line)
        elif name in pending:
            lines.append(pending.pop(name))
    return "\n".join([*lines, *pending.values(), ""]).encode()


def _get_checkout_pin() -> str:
    """Pin an editable install by its commit if that is pushed and unedited, and otherwise by its path.

    Unlike ``pip freeze`` this omits ``-e`` from a URL, for which pip may clone into the project's ``src``.
    """
    remote = git.try_git(TEMPLATE_ROOT, "remote", "get-url", "origin") or ""
    url = urlsplit(re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", remote))
    is_pushed = git.try_git(TEMPLATE_ROOT, "branch", "--remotes", "--contains", "HEAD", "--list", "origin/*")
    is_edited = git.try_git(TEMPLATE_ROOT, "status", "--short", "--", "src", "stages", "pyproject.toml")
    if not (url.hostname and is_pushed and (TEMPLATE_ROOT / ".git").exists()) or is_edited:
        return f"-e {shlex.quote(TEMPLATE_ROOT.as_posix())}"
    if url.scheme != "ssh":
        url = url._replace(netloc=url.netloc.rpartition("@")[2])  # without credentials
    return f"patternbench @ git+{url.geturl()}@{git.run_git(TEMPLATE_ROOT, 'rev-parse', 'HEAD')}"
