"""FastAPI, cut down to what the gateway leaves to it."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from starlette.types import ASGIApp

from fitline.api.http.openapi import completed

_DESCRIPTION = """\
Send a table, fit a linear model, and get predictions and metrics.

The examples work as they stand when tried from the top down; `POST /fit` has several. Two routes need more:
`/datasets/external` a folder that the service may read, and `/jobs/{id}/cancel` a job that has not ended.

A name can stand wherever an id can.
"""


class Framework(FastAPI):
    """Parses the parameters of the routes that are not direct, and documents all routes."""

    def __init__(self, routers: Sequence[APIRouter]) -> None:
        super().__init__(
            title="fitline",
            version=version("fitline"),
            description=_DESCRIPTION,
            openapi_url=None,
            routes=[route for router in routers for route in router.routes],
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            separate_input_output_schemas=False,
        )

    def build_middleware_stack(self) -> ASGIApp:
        """Without FastAPI's error handlers: every error goes up to the gateway."""
        return AsyncExitStackMiddleware(self.router)

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            self.openapi_schema = completed(super().openapi())
        return self.openapi_schema
