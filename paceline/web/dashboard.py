"""The dashboard's web app: the page, its static files, and the `/state` route that it polls."""

import asyncio
import json
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from paceline.web.runs import DashboardState

STATIC = Path(__file__).with_name("static")
CHART_LIBRARY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
POLL_SECONDS = 1.0
# Nothing is loaded from elsewhere, and no text that found its way into the page can run.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
)


def dashboard_app(folder: Path) -> FastAPI:
    app, runs = FastAPI(openapi_url=None), DashboardState(folder)

    @app.get("/")
    def page() -> Response:
        return FileResponse(
            STATIC / "index.html", headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY}
        )

    @app.get("/plotly.js")
    def charts() -> Response:
        return FileResponse(CHART_LIBRARY, headers={"Cache-Control": "max-age=86400"})

    @app.get("/state")
    async def state(run: str | None = None, pause: bool = False) -> Response:
        # The server paces the page, since a hidden tab's own timers may fire only once a minute. The page
        # would then miss the end of a hub.
        await asyncio.sleep(POLL_SECONDS if pause else 0)
        body = await asyncio.to_thread(lambda: json.dumps(runs.state(run)))
        return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})

    app.mount("/static", StaticFiles(directory=STATIC))
    return app
