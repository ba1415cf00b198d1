"""The hub's web app, with which workers upload and download weights (Wagh, Duraimurugan and Gujar)."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from paceline.web.dashboard import dashboard_app
from paceline.web.merging import Averaging
from paceline.web.wire import HEADER_BYTES, Arrays, BadWeights, SyncHeader, pack, size_limit, unpack

PRIVATE_PATHS = ("/upload", "/download", "/task", "/leave")
STALL_SECONDS = 10.0


class TargetWeights:
    """The hub's shared weights, into which the workers' uploads are merged.

    Only the event loop uses them, and no method awaits, so concurrent uploads merge one by one.
    """

    def __init__(self, arrays: Arrays, rule: Averaging, version: int = 0, updates: int = 0) -> None:
        self.arrays = arrays
        self.version = version
        self.updates = updates
        self.finished = False
        self._rule = rule
        self._packed: bytes | None = None
        rule.started(arrays, version)

    def merge(self, worker: Arrays, header: SyncHeader) -> None:
        self.arrays = self._rule.merge(self.arrays, self.version, worker, header)
        self.version += 1
        self.updates += header.updates
        self._packed = None

    def finish(self) -> None:
        """Makes later downloads ask their workers to stop."""
        self.finished, self._packed = True, None

    def download(self) -> bytes:
        self._rule.downloaded(self.arrays, self.version)
        header = SyncHeader(version=self.version, updates=self.updates, finished=self.finished)
        self._packed = self._packed or pack(self.arrays, header)
        return self._packed


def hub_app(
    folder: Path,
    target: TargetWeights,
    assignment: dict[str, Any],
    on_upload: Callable[[SyncHeader, str], None],
    on_leave: Callable[[str], None],
) -> FastAPI:
    """Returns the dashboard's app with the hub's routes added.

    `on_upload` is called after each merge with the upload's header and the address that it came from.
    `on_leave` is called with the name of a worker that stops.
    """
    app, limit = dashboard_app(folder), size_limit(target.arrays)

    @app.get("/task")
    async def describe_assignment() -> dict[str, Any]:
        return assignment

    @app.get("/download")
    async def download() -> Response:
        return Response(target.download(), media_type="application/octet-stream")

    @app.post("/upload")
    async def upload(request: Request) -> dict[str, int]:
        try:
            arrays, header = unpack(await _read_body(request, limit), target.arrays)
        except BadWeights as error:
            raise HTTPException(400, f"These weights cannot be merged: {error}.") from None
        target.merge(arrays, header)
        on_upload(header, request.client.host if request.client else "")
        return {"version": target.version}

    @app.post("/leave")
    async def leave(request: Request) -> None:
        try:
            on_leave(SyncHeader.model_validate_json(await _read_body(request, HEADER_BYTES)).worker)
        except ValidationError:
            raise HTTPException(400, 'The body should be {"worker": NAME}.') from None

    return app


async def _read_body(request: Request, limit: int) -> bytes:
    def refusal(status: int, reason: str) -> HTTPException:
        # Closing the connection means that the rest of the body is never read.
        return HTTPException(status, reason, {"Connection": "close"})

    too_large = f"An upload to this hub may have at most {limit:,} bytes."
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal(413, too_large)
    body, chunks = bytearray(), request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), STALL_SECONDS):
            body += chunk
            if len(body) > limit:
                raise refusal(413, too_large)
    except (TimeoutError, ClientDisconnect):
        raise refusal(408, f"The upload stopped after {len(body):,} bytes.") from None
    return bytes(body)
