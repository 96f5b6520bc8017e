"""The one family of errors, and the warnings that accompany a result."""

import operator
from typing import Any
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

    `remedies` are the options that `detail` suggests, so that each interface can offer them in its own way.
    """

    status = 500

    def __init__(self, code: str, detail: str, *remedies: Remedy) -> None:
        super().__init__(code, detail, *remedies)
        self.code = code
        self.detail = detail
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
    remedies: tuple[Remedy, ...] = Field(
        default_factory=tuple, exclude_if=operator.not_, description="The options that `message` suggests, if any."
    )

    def as_json(self) -> dict[str, Any]:
        """What `model_dump` gives, quickly enough for a single prediction."""
        return self.model_dump() if self.remedies else {"code": self.code, "message": self.message}


def quoted(value: object, limit: int = 60) -> str:
    """A user's name or value as a message shows it, cut short so that no message echoes a whole table."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
