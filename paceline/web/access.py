"""Decides who may see the dashboard, and who may exchange weights with a hub."""

import base64
import binascii
import hmac
import ipaddress
import os
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from paceline.core.errors import UsageError

TOKEN_VARIABLE = "PACELINE_HUB_TOKEN"


def read_token(needed_for: str | None) -> str | None:
    """Returns the token, or None. Raises `UsageError` if it is missing and `needed_for` names a use."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and needed_for:
        raise UsageError(
            f"{needed_for} needs a token. Set {TOKEN_VARIABLE} to the same secret on every machine; "
            "`openssl rand -hex 16` makes one."
        )
    if not (token.isascii() and token.isprintable()):
        raise UsageError(
            f"{TOKEN_VARIABLE} travels in an HTTP header, so it must be printable ASCII. Change it."
        )
    return token or None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class AccessControl:
    """ASGI middleware that checks the token.

    `private_paths` always need the token, and other paths need it unless the visitor is local.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, host: str, private_paths: Collection[str] = ()
    ) -> None:
        self._app = app
        self._token = token
        self._on_loopback = is_loopback(host)
        self._private_paths = private_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._allows(scope["path"], Headers(scope=scope)):
            await self._app(scope, receive, send)
            return
        refusal = {
            "detail": f"This route needs the token in {TOKEN_VARIABLE}, as a bearer token or as the password."
        }
        headers = {"WWW-Authenticate": 'Basic realm="Paceline"', "Connection": "close"}
        await JSONResponse(refusal, 401, headers)(scope, receive, send)

    def _allows(self, path: str, headers: Headers) -> bool:
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._matches(credentials.encode("latin-1"))
        # A browser repeats a password on any site's behalf, so a password must not be enough to upload.
        if path in self._private_paths:
            return False
        return self._is_local(headers) or (
            scheme.lower() == "basic" and self._matches(_password(credentials))
        )

    def _is_local(self, headers: Headers) -> bool:
        """Returns whether a request comes straight from this machine.

        One that came through a proxy, or from a site whose name has been pointed at 127.0.0.1, does not.
        """
        host = headers.get("host", "")
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        proxied = "x-forwarded-for" in headers or "forwarded" in headers
        return self._on_loopback and is_loopback(name) and not proxied

    def _matches(self, offered: bytes) -> bool:
        return self._token is not None and hmac.compare_digest(offered, self._token.encode())


def _password(credentials: str) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except (binascii.Error, ValueError):
        return b""
