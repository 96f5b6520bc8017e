"""Errors as data: in a failed job, and in the answer to a refused request."""

from typing import Self

from pydantic import Field

from fitline.errors import FitlineError, Remedy
from fitline.schemas.comparison import Comparison
from fitline.schemas.results import Result

MAX_FAULTS = 10


class Failure(Result):
    """Why a job failed, or a request was refused."""

    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and, where there is one, the way out.")
    remedies: list[Remedy] = Field([], description="The query parameters that `detail` suggests.")

    @classmethod
    def of(cls, error: FitlineError, **more: object) -> Self:
        # A file's bytes can reach a message as lone surrogates, which JSON cannot carry.
        detail = error.detail.encode(errors="backslashreplace").decode()
        return cls(status=error.status, code=error.code, detail=detail, remedies=list(error.remedies), **more)

    def as_error(self) -> FitlineError:
        """The exception of this status. Some, such as 401, have no class of their own."""
        kind = next((kind for kind in FitlineError.__subclasses__() if vars(kind).get("status") == self.status), None)
        error = (kind or FitlineError)(self.code, self.detail, *self.remedies)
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
