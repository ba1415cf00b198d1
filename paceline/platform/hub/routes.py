"""The hub's web app, with which workers upload and download weights (Wagh, Duraimurugan and Gujar)."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response

from paceline.platform.hub.service import HubClosed, HubService
from paceline.platform.hub.target import TargetWeights
from paceline.platform.hub.wire import (
    HEADER_BYTES,
    BadWeights,
    SyncHeader,
    check_fit,
    parse_note,
    size_limit,
    unpack,
)
from paceline.web.bodies import read_body
from paceline.web.dashboard import dashboard_app

PRIVATE_PATHS = ("/upload", "/download", "/task", "/report", "/leave")


def hub_app(folder: Path, target: TargetWeights, assignment: dict[str, Any], service: HubService) -> FastAPI:
    """Returns the dashboard's app with the hub's routes added."""
    app, limit = dashboard_app(folder), size_limit(target.arrays)

    def check_sender(header: SyncHeader) -> SyncHeader:
        if header.assignment not in (None, assignment["id"]):  # A user's own program may name none.
            raise HTTPException(409, "The hub has another assignment. Ask /task for it.")
        return header

    @app.exception_handler(HubClosed)
    async def refuse_after_the_last_save(*_: object) -> Response:
        return Response(status_code=503)

    @app.get("/task")
    async def describe_assignment() -> dict[str, Any]:
        return assignment

    @app.get("/download")
    async def download() -> Response:
        return Response(service.download(), media_type="application/octet-stream")

    @app.post("/upload")
    async def upload(request: Request) -> dict[str, int]:
        try:
            arrays, header = unpack(await read_body(request, limit))
            check_sender(header)
            check_fit(arrays, target.arrays)
        except BadWeights as error:
            raise HTTPException(400, f"These weights cannot be merged: {error}.") from None
        return {"version": service.upload(arrays, header, _address(request))}

    @app.post("/report")
    async def report(request: Request) -> dict[str, bool | int]:
        return service.report(check_sender(await _read_note(request)), _address(request))

    @app.post("/leave")
    async def leave(request: Request) -> None:
        service.leave(check_sender(await _read_note(request)), _address(request))

    return app


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


async def _read_note(request: Request) -> SyncHeader:
    try:
        return parse_note(await read_body(request, HEADER_BYTES))
    except BadWeights:
        raise HTTPException(400, 'The body should be {"worker": NAME}.') from None
