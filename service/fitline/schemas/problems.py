"""Errors as data: in a failed job, and in the answer to a refused request."""

import operator
from typing import Self

from pydantic import Field

from fitline.errors import FitlineError, Remedy, cause_and_advice
from fitline.schemas.comparison import Comparison
from fitline.schemas.results import Result

MAX_FAULTS = 10


class Failure(Result):
    """Why a job failed, or a request was refused."""

    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and, where there is one, the way out.")
    cause: str | None = Field(
        None, exclude_if=operator.not_, description="`detail` without its advice on how to write a request, if any."
    )
    remedies: list[Remedy] = Field([], description="The query parameters that `detail` suggests.")

    @classmethod
    def of(cls, error: FitlineError, **more: object) -> Self:
        # A file's bytes can reach a message as lone surrogates, which JSON cannot carry.
        detail, cause = (text.encode(errors="backslashreplace").decode() for text in (error.detail, error.cause))
        parts = {"detail": detail, "cause": cause if error.advice else None, "remedies": list(error.remedies)}
        return cls.model_validate({"status": error.status, "code": error.code, **parts, **more})

    def as_error(self) -> FitlineError:
        """The exception of this status. Some, such as 401, have no class of their own."""
        kind = next((kind for kind in FitlineError.__subclasses__() if vars(kind).get("status") == self.status), None)
        cause, advice = cause_and_advice(self.detail, self.cause)
        error = (kind or FitlineError)(self.code, cause, *self.remedies, advice=advice)
        error.status = self.status
        return error


class Fault(Result):
    """What is wrong with one field of a request."""

    field: str
    message: str


class Problem(Failure):
    """What went wrong (RFC 9457)."""

    title: str
    request_id: str = Field(description="Also in the `X-Request-ID` header and in the service's log.")
    errors: list[Fault] | None = Field(None, description=f"The first {MAX_FAULTS} faults of an invalid request.")
    comparison: Comparison | None = Field(None, description="With `not_better`: the holder's scores, then the model's.")
