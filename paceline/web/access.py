"""Decides who may see the dashboard, and who may exchange weights with a hub."""

import base64
import hashlib
import hmac
import ipaddress
import os
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from paceline.core.errors import UsageError

TOKEN_VARIABLE = "PACELINE_HUB_TOKEN"
PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto")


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


def page_key(token: str) -> str:
    """Returns the key that opens the page and nothing else. It may be printed, unlike the token."""
    return hashlib.pbkdf2_hmac("sha256", token.encode(), b"the page of Paceline", 50_000, 16).hex()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class AccessControl:
    """ASGI middleware that lets in whoever has the token or, if none is set, only this machine's own users.

    `private_paths` need it as a bearer token. The others also take it as a password, or the page's key.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, host: str, private_paths: Collection[str] = ()
    ) -> None:
        self._app = app
        self._token, self._key = token, token and page_key(token)
        # All ports of a host share their cookies, so servers with different tokens need different names.
        self._cookie = f"paceline-{hashlib.sha256((self._key or '').encode()).hexdigest()[:8]}"
        self._on_loopback = is_loopback(host)
        self._private_paths = private_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif not self._allows(request := Request(scope)):
            await self._refusal()(scope, receive, send)
        else:
            by_link = scope["query_string"] and _matches(
                request.query_params.get("key", "").encode(), self._key
            )
            await self._app(scope, receive, self._setting_cookie(send) if by_link else send)

    def _allows(self, request: Request) -> bool:
        private = request.scope["path"] in self._private_paths
        if self._token is None:
            return self._on_loopback and _is_direct(request) and not private
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _matches(credentials.encode("latin-1"), self._token):
            return True
        # A browser repeats a password or a cookie on other sites' behalf, so neither is enough to upload.
        if private:
            return False
        keys = request.query_params.get("key", ""), request.cookies.get(self._cookie, "")
        return any(_matches(key.encode(), self._key) for key in keys) or (
            scheme.lower() == "basic" and _matches(_password(credentials), self._token)
        )

    def _refusal(self) -> JSONResponse:
        detail = (
            f"This route needs the token in {TOKEN_VARIABLE}, as a bearer token or as the password."
            if self._token
            else f"Only this machine may visit, and through no proxy. Restart with {TOKEN_VARIABLE} set."
        )
        asking = {"WWW-Authenticate": 'Basic realm="Paceline"'} if self._token else {}
        return JSONResponse({"detail": detail}, 401, asking | {"Connection": "close"})

    def _setting_cookie(self, send: Send) -> Send:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{self._cookie}={self._key}; HttpOnly; SameSite=Strict"
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        return send_with_cookie


def _is_direct(request: Request) -> bool:
    """Returns whether a request shows no sign of a proxy, or of a site whose name points at 127.0.0.1."""
    host = request.headers.get("host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    # A bare `proxy_pass` of nginx adds no header, but it speaks HTTP/1.0, which no browser does.
    proxied = request.scope["http_version"] == "1.0" or any(name in request.headers for name in PROXY_HEADERS)
    return is_loopback(name) and not proxied


def _matches(offered: bytes, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(offered, secret.encode())


def _password(credentials: str) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
