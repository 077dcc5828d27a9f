"""The listening socket and the HTTP server."""

import gc
import ipaddress
import socket

import uvicorn
from fastapi import FastAPI

from patternbench.core.exceptions import InputError

_SHUTDOWN_TIMEOUT_SECONDS = 5


def open_listener(host: str, port: int) -> socket.socket:
    """Return a TCP socket that listens on ``host`` and ``port``."""
    if not host:  # an empty string would select every interface
        raise InputError("--host: expected an address such as 127.0.0.1, got an empty string")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on --host {host} --port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle's algorithm adds 40 ms to each response
    return listener


def _format_address(listener: socket.socket) -> str:
    address = listener.getsockname()[0]
    return f"[{address}]" if listener.family == socket.AF_INET6 else address


def format_url(listener: socket.socket) -> str:
    """Return the URL of the page that is served on ``listener``."""
    return f"http://{_format_address(listener)}:{listener.getsockname()[1]}/"


def get_allowed_hosts(listener: socket.socket, host: str) -> list[str] | None:
    """Return the valid Host headers of a loopback ``listener``, which prevent DNS rebinding, or None for any."""
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        return None
    return ["localhost", "127.0.0.1", "[::1]", host, _format_address(listener)]


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Serve ``app`` on ``listener`` until the process is interrupted or terminated."""
    # Commands raise the collection threshold to start faster. Here, reference cycles would then retain uploads.
    gc.freeze()
    gc.set_threshold(2000)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS)
    uvicorn.Server(config).run([listener])
