"""The one family of errors, and the warnings that accompany a result."""

import operator
from typing import Any, Self
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field


class Remedy(BaseModel):
    """A way out as data: an option to give, and its value where one can be named. As text it is a query parameter."""

    model_config = ConfigDict(frozen=True)

    parameter: str
    value: str | None = None

    def __str__(self) -> str:
        return f"?{self.parameter}={quote(self.value or '', safe=':')}"


class FitlineError(Exception):
    """A failure that a user can act on: a stable `code`, and a `detail` that names the cause and the way out.

    `detail` is the `cause`, which suits every reader, and then any `advice` on how to write the request. `remedies` are
    the options that the advice suggests, so that each interface can offer them in its own way.
    """

    status = 500

    def __init__(self, code: str, cause: str, *remedies: Remedy, advice: str = "") -> None:
        super().__init__(code, cause, *remedies)
        self.code = code
        self.cause = cause
        self.advice = advice
        self.detail = f"{cause} {advice}" if advice else cause
        self.remedies = remedies

    def __str__(self) -> str:
        return self.detail


class InvalidError(FitlineError):
    """The request or its data cannot be honoured."""

    status = 422


class NotFoundError(FitlineError):
    """No such dataset, model, name or job."""

    status = 404


class ConflictError(FitlineError):
    """The request is sound, but the stored state does not allow it."""

    status = 409


class TooLargeError(FitlineError):
    """A table is over one of the limits on size."""

    status = 413


class BusyError(FitlineError):
    """Too much is waiting already; the same request may succeed later."""

    status = 429


class UnavailableError(FitlineError):
    """Something that the service depends on is away."""

    status = 503


class DiskFullError(FitlineError):
    """There is no room for what was to be written."""

    status = 507


class Notice(BaseModel):
    """A warning: the result stands, and there is something to know about it."""

    model_config = ConfigDict(frozen=True)

    code: str
    message: str
    cause: str | None = Field(
        None, exclude_if=operator.not_, description="`message` without its advice on how to write a request, if any."
    )
    remedies: tuple[Remedy, ...] = Field(
        default_factory=tuple, exclude_if=operator.not_, description="The options that `message` suggests, if any."
    )

    @classmethod
    def of(cls, code: str, cause: str, *remedies: Remedy, advice: str = "") -> Self:
        """From the same parts as an error."""
        if not advice:
            return cls(code=code, message=cause, remedies=remedies)
        return cls(code=code, message=f"{cause} {advice}", cause=cause, remedies=remedies)

    def as_refusal(self, code: str) -> InvalidError:
        cause, advice = cause_and_advice(self.message, self.cause)
        return InvalidError(code, cause, *self.remedies, advice=advice)

    def as_json(self) -> dict[str, Any]:
        """What `model_dump` gives, quickly enough for a single prediction."""
        return self.model_dump() if self.remedies or self.cause else {"code": self.code, "message": self.message}


def cause_and_advice(message: str, cause: str | None) -> tuple[str, str]:
    """The two parts of a message that starts with `cause`. Without a `cause` it has no advice."""
    return (cause, message.removeprefix(cause).lstrip()) if cause else (message, "")


def quoted(value: object, limit: int = 60) -> str:
    """A user's name or value as a message shows it, cut short so that no message echoes a whole table."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
