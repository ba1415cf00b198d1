"""The protocol's routes as an ASGI app, with their token and their limits, in front of any backend."""

import json
import time
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from paceline.envs.plain_spaces import plain_spaces
from paceline.platform.serving.calls import Call, Contract, parse_json
from paceline.platform.serving.limits import Limits
from paceline.platform.serving.openapi import describe_routes, render_page
from paceline.web.access import TOKEN_VARIABLE, AccessControl, is_loopback
from paceline.web.bodies import read_body

MAX_DETAIL_CHARACTERS = 600
SLOW_ANSWER_SECONDS = 0.05
OVERFLOW = "The observation is so large that the network overflows. Check its units."
OWN_NAMES = "Give each caller a session of its own."
_ENCODER = msgspec.json.Encoder(enc_hook=lambda array: array.tolist())


class Backend(Protocol):
    """What answers the calls. Each method may raise an `HTTPException`."""

    limits: Limits

    @property
    def contract(self) -> Contract: ...

    @property
    def remembers(self) -> bool:
        """Whether a call's effect depends on its session's calls before."""

    def running(self) -> AbstractAsyncContextManager[None]:
        """Returns the context in which the server takes calls."""

    def health(self) -> dict[str, Any]:
        """Returns what `/health` says, if the backend can act."""

    async def act(self, call: Call) -> Any:
        """Returns the environment's own action, or None if the call ends its episode."""

    def refused(self, session: str) -> None:
        """Hears that a session's call was refused, so that its caller has no action from here."""

    def abandon(self, session: str) -> None:
        """Ends a session's episode, because its caller hung up before it had its action."""


class ProtocolApp:
    """The ASGI app. Without a `token`, it answers only programs on this machine."""

    def __init__(self, backend: Backend, token: str | None) -> None:
        self._backend, self._token = backend, token
        self._unnamed_callers: tuple[object, object] = None, None
        routes = [
            Route("/act", self._act, methods=["POST"]),
            Route("/spaces", self._spaces),
            Route("/health", self._health),
            Route("/openapi.json", self._openapi),
            Route("/docs", self._docs),
        ]
        app = Starlette(
            routes=routes, exception_handlers={HTTPException: _explain}, lifespan=lambda _: backend.running()
        )
        self._app: ASGIApp = AccessControl(app, token, "localhost")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Another program may host this app on any address, and a caller can write any Host header.
        if self._token is None and (client := scope.get("client")) and not is_loopback(client[0]):
            detail = f"Only this machine may call. Restart with {TOKEN_VARIABLE} set."
            await JSONResponse({"detail": detail}, 401)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _act(self, request: Request) -> Response:
        backend, contract = self._backend, self._backend.contract
        if "origin" in request.headers and "authorization" not in request.headers:
            raise HTTPException(403, "A web page may call only with the token.")  # Any page could post here.
        document = parse_json(await read_body(request, contract.max_body_bytes))
        try:
            call = contract.read(document)
            if not call.session and backend.remembers:
                self._check_alone(request.scope.get("client"))
        except HTTPException:
            if isinstance(document, dict) and isinstance(session := document.get("session", ""), str):
                backend.refused(session)
            raise
        asked = time.monotonic()
        action = await backend.act(call)
        # A caller that has given up would send the same call again, as if it had taken this action.
        if time.monotonic() - asked > SLOW_ANSWER_SECONDS and await request.is_disconnected():
            backend.abandon(call.session)
        return Response(_ENCODER.encode({"action": action}), media_type="application/json")

    def _check_alone(self, caller: object) -> None:
        """Refuses callers that take turns without a session's name, as their episodes would be mixed."""
        before, latest = self._unnamed_callers
        if caller != latest:
            self._unnamed_callers = latest, caller
            if caller == before:
                raise HTTPException(409, f"Several connections call without a session. {OWN_NAMES}")

    async def _spaces(self, _: Request) -> Response:
        return JSONResponse(plain_spaces(*self._backend.contract.spaces))

    async def _health(self, _: Request) -> Response:
        return JSONResponse(self._backend.health())

    async def _openapi(self, _: Request) -> Response:
        return JSONResponse(self._describe())

    async def _docs(self, _: Request) -> Response:
        return HTMLResponse(render_page(self._describe()))

    def _describe(self) -> dict[str, Any]:
        return describe_routes(self._backend.contract, self._backend.limits, bool(self._token))


async def _explain(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    body = json.dumps({"detail": error.detail[:MAX_DETAIL_CHARACTERS]})  # This escapes lone surrogates.
    return Response(body, error.status_code, error.headers, "application/json")
