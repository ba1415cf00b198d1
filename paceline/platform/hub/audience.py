"""Keeps a hub's server up at its end, until the pages that are open have seen the result."""

import math
import time

from starlette.types import ASGIApp, Receive, Scope, Send

WATCHING_SECONDS = 10.0
"""A page counts as open if it has asked for the state within this time."""
SHORTEST_SECONDS, LONGEST_SECONDS = 2.5, 6.0


class Audience:
    """ASGI middleware that notes when a page last asked for the state."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._asked = -math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/state":
            self._asked = time.monotonic()
        await self._app(scope, receive, send)

    def wait(self) -> None:
        """Gives every open page the time to ask once more. With none, this returns at once."""
        ended = time.monotonic()
        if ended - self._asked < WATCHING_SECONDS:
            time.sleep(SHORTEST_SECONDS)
            while self._asked < ended and time.monotonic() < ended + LONGEST_SECONDS:
                time.sleep(0.1)
