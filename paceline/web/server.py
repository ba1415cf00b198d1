"""Serving an app with uvicorn."""

import socket

import uvicorn
from starlette.types import ASGIApp

from paceline.core.errors import UsageError


def listen(host: str, port: int) -> socket.socket:
    """Bound here, before anything else starts, so that a port in use is plain bad input."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port."
        ) from None
    # Inherited by each connection. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM, which uvicorn then passes on to the handler that was there before."""
    config = uvicorn.Config(
        app, log_level="error", ws="none", proxy_headers=False, timeout_graceful_shutdown=2
    )
    uvicorn.Server(config).run([listener])
