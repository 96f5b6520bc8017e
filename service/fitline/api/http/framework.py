"""FastAPI, cut down to what the gateway leaves to it, and the OpenAPI document."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from starlette.types import ASGIApp

from fitline.api.http import problems
from fitline.api.http.parameters import example
from fitline.schemas.problems import Problem

# Swagger UI lists this tag last, so that no example deletes what a later one needs.
CLEANING_UP = "cleaning up"

_DESCRIPTION = """\
Send a table, fit a linear regression, and get predictions and metrics.

The examples work as they stand when tried from the top down. A name can stand wherever an id can.
"""


class Framework(FastAPI):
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
            self.openapi_schema = _completed(super().openapi())
        return self.openapi_schema


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Adds what the gateway does for every route: keys, and problem documents in place of FastAPI's errors."""
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas.update(problem.pop("$defs"), Problem=problem)
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    for operation in operations:
        responses = operation["responses"]
        responses.pop("422", None)
        responses.setdefault("4XX", {"description": "The request cannot be honoured.", "content": content})
        responses.setdefault("default", {"description": "The store or the disk has failed.", "content": content})
        for parameter in operation.get("parameters", ()):
            if examples := parameter["schema"].get("examples"):  # Swagger UI fills no field from these.
                parameter["examples"] = example(examples[0])
        if operation.get("x-access") == "public":
            operation["security"] = []
    key = {"type": "http", "scheme": "bearer", "description": "Needed where the service sets FITLINE_API_KEY."}
    document["components"]["securitySchemes"] = {"key": key}
    document["security"] = [{"key": []}, {}]
    tags = dict.fromkeys(tag for operation in operations for tag in operation["tags"])
    document["tags"] = [{"name": tag} for tag in sorted(tags, key=lambda tag: tag == CLEANING_UP)]
    return document
