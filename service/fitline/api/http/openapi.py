"""The OpenAPI document: what FastAPI cannot see of the routes, and what generators of clients need of it."""

import copy
import json
from collections.abc import Iterator
from typing import Any

import msgspec
from fastapi.openapi.models import Example

from fitline.api.codecs import media_types
from fitline.api.codecs.tensor_requests import InferenceRequest
from fitline.api.http import problems
from fitline.exports.plain import PlainCoefficients
from fitline.schemas.problems import Problem

Json = dict[str, Any]

# Swagger UI lists this tag last, so that no example deletes what a later one needs.
CLEANING_UP = "cleaning up"
# It lists these first: their examples make the dataset and the two models that the others use.
_FIRST_TAGS = ("datasets", "fitting", "predicting", "exports")

_SCHEMAS = "#/components/schemas/"
_BYTES = {"type": "string", "format": "binary"}
_VALUE = {"type": ["number", "string", "boolean", "null"]}

FORM: Json = {"multipart/form-data": {"schema": {"$ref": f"{_SCHEMAS}FileForm"}}}
# In the `openapi_extra` of a route that stores something.
IDEMPOTENT: Json = {
    "parameters": [
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "For 24 hours, the same request under this key gets the first answer, and stores nothing.",
            "schema": {"type": "string", "minLength": 1, "maxLength": 255},
        }
    ]
}
TABLE_ANSWERS: Json = {"content": {"text/csv": {"schema": {"type": "string"}}, media_types.ARROW: {"schema": _BYTES}}}

# The bodies that are read by code of their own, and so have no model to describe them.
_BODIES: Json = {
    "Row": {"type": "object", "description": "Values by column.", "additionalProperties": _VALUE},
    # openapi-python-client writes code that fails for a body that may be an array, so that form is only mentioned.
    "Table": {
        "type": "object",
        "description": "Either `rows` or `columns`. The array of rows alone will do too.",
        "properties": {
            "rows": {"type": "array", "items": {"$ref": f"{_SCHEMAS}Row"}},
            "columns": {"type": "object", "additionalProperties": {"type": "array", "items": _VALUE}},
        },
        "minProperties": 1,
        "maxProperties": 1,
        "additionalProperties": False,
    },
    "FileForm": {"type": "object", "required": ["file"], "properties": {"file": _BYTES}},
    "ModelDocument": {
        "type": "object",
        "description": "A model's JSON export.",
        "required": ["format", "version"],
        "properties": {"format": {"type": "string"}, "version": {"type": "integer"}},
        "additionalProperties": True,
    },
}


def example(value: Any) -> dict[str, Example]:
    """What Swagger UI fills a field with."""
    return {"example": {"summary": str(value), "value": value}}


def json_body(*schemas: str, **more: Any) -> Json:
    """The `content` of a JSON body that has one of the schemas of these names."""
    choices = [{"$ref": _SCHEMAS + name} for name in schemas]
    return {media_types.JSON: {"schema": choices[0] if len(choices) == 1 else {"oneOf": choices}, **more}}


def table_body(rows: list[Json], *, required: bool = True) -> Json:
    """The `openapi_extra` of a route that takes a table, with these rows as its example."""
    # Files go under one media type, since their bytes tell their format and generators know few types.
    content = json_body("Table", example={"rows": rows}) | FORM | {media_types.BINARY: {"schema": _BYTES}}
    description = (
        "A table: JSON, JSON Lines, CSV, TSV, xlsx, Parquet or Arrow. To pick a file, choose `multipart/form-data`."
    )
    return {"requestBody": {"description": description, "required": required, "content": content}}


def completed(document: Json) -> Json:
    """FastAPI's document, with what the gateway does for every route: keys, and problem documents for errors."""
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    for operation in operations:
        _complete_operation(operation)
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= _further_schemas()
    _suit_generators(schemas, set(_referred_to([each.get("requestBody") for each in operations], schemas)))
    key = {"type": "http", "scheme": "bearer", "description": "Needed where the service sets FITLINE_API_KEY."}
    document["components"] = {"schemas": dict(sorted(schemas.items())), "securitySchemes": {"key": key}}
    document["security"] = [{"key": []}, {}]
    tags = dict.fromkeys([*_FIRST_TAGS, *(tag for operation in operations for tag in operation["tags"])])
    document["tags"] = [{"name": tag} for tag in sorted(tags, key=lambda tag: tag == CLEANING_UP)]
    return document


def _complete_operation(operation: Json) -> None:
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
    responses = operation["responses"]
    responses.pop("422", None)
    responses.setdefault("4XX", {"description": "The request cannot be honoured.", "content": content})
    responses.setdefault("default", {"description": "The store or the disk has failed.", "content": content})
    for parameter in operation.get("parameters", ()):
        if examples := parameter["schema"].get("examples"):  # Swagger UI fills no field from these.
            parameter["examples"] = example(examples[0])
    if operation.get("x-access") == "public":
        operation["security"] = []


def _further_schemas() -> Json:
    """Those that no route declares to FastAPI. They are new objects each time, so they may be changed."""
    problem = Problem.model_json_schema(ref_template=_SCHEMAS + "{model}")
    _, structs = msgspec.json.schema_components([InferenceRequest, PlainCoefficients], ref_template=_SCHEMAS + "{name}")
    return {**problem.pop("$defs"), "Problem": problem, **structs, **copy.deepcopy(_BODIES)}


def _suit_generators(schemas: Json, in_requests: set[str]) -> None:
    """Say the same in the forms that generators understand.

    openapi-typescript takes a field with a `default` as required, and openapi-python-client drops a schema whose
    default is an object. So a request's defaults go into its descriptions. In an answer such a field is always there.
    """
    for name, schema in schemas.items():
        for field, about in schema.get("properties", {}).items():
            if (default := about.pop("default", None)) is None:
                continue
            if name in in_requests:
                about["description"] = f"{about.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()
            else:
                schema.setdefault("required", []).append(field)
    for node in _nodes(schemas):
        if node.get("type") == "object" and "properties" not in node:  # openapi-typescript would take it as empty.
            node.setdefault("additionalProperties", True)


def _referred_to(value: object, schemas: Json) -> Iterator[str]:
    """The names of the schemas that a part of the document uses, directly or through others."""
    for node in _nodes(value):
        if name := node.get("$ref", "").removeprefix(_SCHEMAS):
            yield name
            yield from _referred_to(schemas[name], schemas)


def _nodes(value: object) -> Iterator[Json]:
    """Every object in a JSON value."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _nodes(item)
