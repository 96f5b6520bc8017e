"""The one translation of errors into RFC 9457 problem documents."""

import errno
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from itertools import groupby
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError

from fitline.errors import FitlineError, InvalidError, Remedy, quoted
from fitline.schemas.problems import MAX_FAULTS, Fault, Problem
from fitline.store.files import disk_full

MEDIA_TYPE = "application/problem+json"

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}
_PLAIN_WORDS = {
    "extra_forbidden": "Unknown field",
    "model_attributes_type": "Input should be a JSON object",
    "model_type": "Input should be a JSON object",
    "union_tag_invalid": "Input should be one of {expected_tags}",
    "union_tag_not_found": "Field required",
}


class HttpError(FitlineError):
    """A refusal that only HTTP has a word for, or one that comes with headers."""

    def __init__(
        self, status: int, code: str, detail: str, *remedies: Remedy, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(code, detail, *remedies)
        self.status = status
        self.headers = headers or {}


def describe(error: Exception, request_id: str) -> Problem:
    """What the client is told. Nothing of an unexpected error's own text is in it."""
    faults = None
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        error = disk_full()
    elif isinstance(error, RequestValidationError):
        faults = [_fault(item, error.body) for item in error.errors()[:MAX_FAULTS]]
        error = InvalidError("invalid_request", _summarise(faults, len(error.errors())))
    if not isinstance(error, FitlineError):
        detail = f"The service failed unexpectedly. Its log has the cause, under request id {request_id}."
        error = FitlineError("internal_error", detail)
    return Problem.of(error, title=HTTPStatus(error.status).phrase, request_id=request_id, errors=faults)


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
