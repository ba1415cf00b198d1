"""How uvicorn is set up for the protocol, whose calls are many and small."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from paceline.platform.serving.limits import Limits

MAX_HEADER_BYTES = 64 << 10


class _BoundedHeaders(HttpToolsProtocol):
    """Hangs up on headers that do not end. httptools would keep them all, even from one without the token."""

    _outside_bodies = 0

    def data_received(self, data: bytes) -> None:
        self._outside_bodies += len(data)
        super().data_received(data)
        if self._outside_bodies > MAX_HEADER_BYTES:
            self.transport.close()

    def on_body(self, body: bytes) -> None:
        self._outside_bodies = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._outside_bodies = 0
        super().on_message_complete()


def server_options(limits: Limits) -> dict[str, Any]:
    """A connection outlasts its session, since a plain client does not expect it to close between steps."""
    keep_alive = int(limits.idle_seconds) + 5
    return {"http": _BoundedHeaders, "timeout_keep_alive": keep_alive, "access_log": False}
