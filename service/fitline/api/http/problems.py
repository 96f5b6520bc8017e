"""The one translation of errors into RFC 9457 problem documents."""

import errno
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from itertools import groupby
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field

from fitline.errors import FitlineError, quoted
from fitline.store.files import disk_full

MEDIA_TYPE = "application/problem+json"
MAX_FAULTS = 10

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}
_PLAIN_WORDS = {
    "extra_forbidden": "Unknown field",
    "model_attributes_type": "Input should be a JSON object",
    "model_type": "Input should be a JSON object",
    "union_tag_invalid": "Input should be one of {expected_tags}",
    "union_tag_not_found": "Field required",
}


class Fault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """What went wrong (RFC 9457)."""

    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and, where there is one, the way out.")
    request_id: str = Field(description="Also in the `X-Request-ID` header and in the service's log.")
    errors: list[Fault] | None = Field(None, description=f"The first {MAX_FAULTS} faults of an invalid request.")


class HttpError(FitlineError):
    """A refusal that only HTTP has a word for, or one whose status is known only at run time."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(code, detail)
        self.http_status = status
        self.headers = headers or {}


def describe(error: Exception, request_id: str) -> Problem:
    """What the client is told. Nothing of an unexpected error's own text is in it."""
    faults = None
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        error = disk_full()
    if isinstance(error, FitlineError):
        status = error.http_status if isinstance(error, HttpError) else error.status
        code, detail = error.code, error.detail
    elif isinstance(error, RequestValidationError):
        faults = [_fault(item, error.body) for item in error.errors()[:MAX_FAULTS]]
        status, code, detail = 422, "invalid_request", _summarise(faults, len(error.errors()))
    else:
        status, code = 500, "internal_error"
        detail = f"The service failed unexpectedly. Its log has the cause, under request id {request_id}."
    # A file's bytes can reach a message as lone surrogates, which JSON cannot carry.
    detail = detail.encode(errors="backslashreplace").decode()
    title = HTTPStatus(status).phrase
    return Problem(title=title, status=status, code=code, detail=detail, request_id=request_id, errors=faults)


def headers_of(error: Exception, status: int) -> dict[str, str]:
    return {**_HEADERS.get(status, {}), **(error.headers if isinstance(error, HttpError) else {})}


def as_document(problem: Problem) -> Response:
    return Response(problem.model_dump_json(exclude_none=True), problem.status, media_type=MEDIA_TYPE)


def _fault(error: Mapping[str, Any], body: Any) -> Fault:
    where, *path = error["loc"]
    kind, value, context = error["type"], error.get("input"), error.get("ctx", {})
    if where == "body":
        path = [*_as_sent(path[:-1], body), path[-1]] if kind == "missing" and path else _as_sent(path, body)
    message = _PLAIN_WORDS.get(kind) or error["msg"].removeprefix("Value error, ")[:300]
    if "discriminator" in context:
        path, value = [*path, context["discriminator"].strip("'")], context.get("tag")
        message = message.format(**context)
    if isinstance(value, str | int | float) and kind not in ("missing", "extra_forbidden"):
        message += f" (got {quoted(value) if isinstance(value, str) else str(value)[:60]})"
    return Fault(field=".".join(str(step)[:60] for step in path) or where, message=message)


def _as_sent(path: Sequence[Any], body: Any) -> list[Any]:
    """The steps that are in the request. Pydantic adds one for each member of a union, as in `solver.gd.epochs`."""
    steps = []
    for step in path:
        if step in (body if isinstance(body, dict) else range(len(body)) if isinstance(body, list) else ()):
            steps.append(step)
            body = body[step]
    return steps


def _summarise(faults: Sequence[Fault], total: int) -> str:
    """A field that may take several forms has a fault for each."""
    by_field = groupby(faults, lambda fault: fault.field)
    parts = [f"{field}: {', or: '.join(fault.message for fault in own)}" for field, own in by_field]
    more = f"; and {total - len(faults):,} more" if total > len(faults) else ""
    return "; ".join(parts) + more + "."
