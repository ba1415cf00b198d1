"""Serves a web app with uvicorn."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from paceline.core.errors import UsageError
from paceline.web.access import page_key


def listen(host: str, port: int, settings: str = "--host or --port") -> socket.socket:
    """Binds a socket. Call this before anything else starts, so that a port in use is just bad input."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error}. Choose another {settings}.") from None
    # Each connection inherits this option. Without it, a reply's body waits 40 ms for its headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def describe_link(listener: socket.socket, token: str) -> str:
    """Returns the line that tells how to open the page without typing the token."""
    host, port = listener.getsockname()[:2]
    url = f"http://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else url_of(listener)
    return f"This link opens the page without the token: {url}/?key={page_key(token)}"


def serve(app: ASGIApp, listener: socket.socket, **options: Any) -> None:
    """Serves until SIGINT or SIGTERM. Uvicorn passes a signal on to the previous handler."""
    _server(app, options).run([listener])


@contextmanager
def serving(app: ASGIApp, listener: socket.socket, **options: Any) -> Iterator[None]:
    """Serves on another thread while the block runs, and leaves signals to the caller."""
    server = _server(app, options)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _server(app: ASGIApp, options: dict[str, Any]) -> uvicorn.Server:
    """`options` are uvicorn's. Left to itself it would take httptools, which sets no limit on headers."""
    usual: dict[str, Any] = {
        "http": "h11",
        "ws": "none",
        "proxy_headers": False,
        "timeout_graceful_shutdown": 2,
    }
    return uvicorn.Server(uvicorn.Config(app, log_level="error", **usual | options))
