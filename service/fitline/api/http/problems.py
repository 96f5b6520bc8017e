"""The one translation of errors into RFC 9457 problem documents."""

import errno
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Response
from fastapi.exceptions import RequestValidationError

from fitline.errors import ConflictError, FitlineError, Remedy
from fitline.schemas.comparison import Comparison
from fitline.schemas.faults import InvalidFieldsError, invalid_fields
from fitline.schemas.problems import Problem
from fitline.store.files import disk_full

MEDIA_TYPE = "application/problem+json"
INTERNAL_ERROR = "internal_error"

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}


class HttpError(FitlineError):
    """A refusal that only HTTP has a word for, or one that comes with headers."""

    def __init__(
        self,
        status: int,
        code: str,
        cause: str,
        *remedies: Remedy,
        advice: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(code, cause, *remedies, advice=advice)
        self.status = status
        self.headers = headers or {}


class NotBetterError(ConflictError):
    """A promotion that was refused, with the scores behind that."""

    def __init__(self, detail: str, comparison: Comparison) -> None:
        super().__init__("not_better", detail)
        self.comparison = comparison


def as_fitline_error(error: Exception, request_id: bytes) -> FitlineError:
    """What the client is to be told. Nothing of an unexpected error's own text is in it; that is its `__cause__`."""
    if isinstance(error, FitlineError):
        return error
    if isinstance(error, RequestValidationError):
        return invalid_fields(error.errors(), error.body)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_full()
    detail = f"The service failed unexpectedly. Its log has the cause, under request id {request_id.decode()}."
    unexpected = FitlineError(INTERNAL_ERROR, detail)
    unexpected.__cause__ = error
    return unexpected


def describe(error: FitlineError, request_id: bytes) -> Problem:
    faults = list(error.faults) if isinstance(error, InvalidFieldsError) else None
    comparison = error.comparison if isinstance(error, NotBetterError) else None
    title = HTTPStatus(error.status).phrase
    return Problem.of(error, title=title, request_id=request_id.decode(), errors=faults, comparison=comparison)


def headers_of(error: FitlineError) -> dict[str, str]:
    return {**_HEADERS.get(error.status, {}), **(error.headers if isinstance(error, HttpError) else {})}


def as_document(problem: Problem) -> Response:
    # A comparison's undefined scores are null, as they are anywhere else.
    return Response(
        problem.model_dump_json(exclude_none=problem.comparison is None),
        problem.status,
        media_type=MEDIA_TYPE,
    )
