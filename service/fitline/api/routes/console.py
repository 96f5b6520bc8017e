"""The console: static files, which reach the service through its public API alone."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from fitline.api.http.guards import PUBLIC
from fitline.api.http.routing import Route
from fitline.errors import NotFoundError, quoted
from fitline.report import page

router = APIRouter(route_class=Route, include_in_schema=False)

# Stated here, since some systems' tables give scripts a type that browsers refuse to run.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    path.relative_to(page.CONSOLE).as_posix(): path for path in page.CONSOLE.rglob("*") if path.suffix in _MEDIA_TYPES
} | {"plotly.min.js": page.plotly_script()}


@router.get("/", openapi_extra=PUBLIC)
async def console(request: Request) -> Response:
    return await _send(_FILES["index.html"], request)


@router.get("/console/{name:path}", openapi_extra=PUBLIC)
async def console_file(request: Request, name: str) -> Response:
    if name not in _FILES or name == "index.html":
        raise NotFoundError("route_not_found", f"The console has no file {quoted(name)}.")
    return await _send(_FILES[name], request)


async def _send(path: Path, request: Request) -> Response:
    # A report that the console fetched with a key opens under the console's policy, which must allow it too.
    policy = await asyncio.to_thread(page.policy, "'self'")
    response = StaticFiles().file_response(path, path.stat(), request.scope)
    response.headers["Content-Type"] = f"{_MEDIA_TYPES[path.suffix]}; charset=utf-8"
    response.headers["Content-Security-Policy"] = f"{policy}; connect-src 'self'; frame-ancestors 'none'"
    response.headers["Cache-Control"] = "no-cache"
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
