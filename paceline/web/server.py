"""Serves a web app with uvicorn."""

import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from paceline.core.errors import UsageError


def listen(host: str, port: int) -> socket.socket:
    """Binds a socket. Call this before anything else starts, so that a port in use is just bad input."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port."
        ) from None
    # Each connection inherits this option. Without it, a reply's body waits 40 ms for its headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, done: Callable[[], bool]) -> None:
        super().__init__(config)
        self._done = done

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._done()


def serve(app: ASGIApp, listener: socket.socket, done: Callable[[], bool] = lambda: False) -> None:
    """Serves until `done`, SIGINT or SIGTERM. Uvicorn passes a signal on to the previous handler."""
    config = uvicorn.Config(
        app, log_level="error", ws="none", proxy_headers=False, timeout_graceful_shutdown=2
    )
    _Server(config, done).run([listener])
