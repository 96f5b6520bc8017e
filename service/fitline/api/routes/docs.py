"""Swagger UI, from files that are installed with the service, and the document that it shows."""

import asyncio
import threading
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse

from fitline.api.http import prefix
from fitline.api.http.guards import PUBLIC
from fitline.api.http.routing import Route
from fitline.errors import NotFoundError, quoted

router = APIRouter(route_class=Route, include_in_schema=False)

_building = threading.Lock()
_FILES = ("swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png")


@router.get("/docs", openapi_extra=PUBLIC)
async def swagger_ui() -> Response:
    script, style, icon = (f"docs/{name}" for name in _FILES)
    page = get_swagger_ui_html(
        title="fitline",
        openapi_url="docs/openapi.json",
        swagger_js_url=script,
        swagger_css_url=style,
        swagger_favicon_url=icon,
        swagger_ui_parameters={
            "tryItOutEnabled": True,
            "validatorUrl": None,
            "showExtensions": False,
            "defaultModelsExpandDepth": 0,
            "syntaxHighlight": False,
        },
    )
    # In another site's frame, its buttons could be clicked by a trick.
    page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return page


@router.get("/docs/openapi.json", openapi_extra=PUBLIC)
async def swagger_document(request: Request) -> Response:
    """With a relative server, which leads through any proxy. Generators of clients make little of one."""
    return await _document(request, "..")


@router.get("/docs/{name}", openapi_extra=PUBLIC)
async def swagger_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError("route_not_found", f"Swagger UI has no file {quoted(name)}.")
    return FileResponse(str(files("fastapi_swagger.resources") / name))


@router.get("/openapi.json", openapi_extra=PUBLIC)
async def openapi_document(request: Request) -> Response:
    return await _document(request, request.scope[prefix.SCOPE_KEY])


def _built_once(app: FastAPI) -> dict[str, Any]:
    """The app keeps its document, but requests that come before the first has finished would each build one."""
    with _building:
        return app.openapi()


async def _document(request: Request, server: str) -> Response:
    document = await asyncio.to_thread(_built_once, request.app)
    return JSONResponse(document | {"servers": [{"url": server}]} if server else document)
