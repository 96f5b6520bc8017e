"""What the service's HTTP layer does around its work, done for a Python call: options, limits, errors and warnings."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, get_origin

from httpx import QueryParams
from pydantic import BaseModel

from fitline.client.notices import OnWarning
from fitline.client.options import Read, as_json, read_query
from fitline.client.remedies import in_keywords
from fitline.errors import FitlineError, Notice
from fitline.limits import Limits
from fitline.schemas.faults import validated
from fitline.tables.options import ReadOptions

M = TypeVar("M", bound=BaseModel)

_LIMITS_BY_VARIABLE = {f"FITLINE_{name.upper()}": name for name in Limits.model_fields}


def from_body(kind: type[M], fields: Mapping[str, Any]) -> M:
    """Keywords, as the service takes them when the client sends them as JSON."""
    return validated(kind, json.loads(as_json(fields)))


def from_query(kind: type[M], fields: Mapping[str, Any]) -> M:
    """Keywords, as the service takes them when the client sends them as text in a query. None is the default."""
    query = QueryParams({name: value for name, value in fields.items() if value is not None})
    repeatable = {name for name, field in kind.model_fields.items() if get_origin(field.annotation) is tuple}
    given = {name: query.get_list(name) if name in repeatable else query[name] for name in query}
    return validated(kind, given, part="options")


def read_options(read: Read) -> ReadOptions:
    return from_query(ReadOptions, read_query(read))


def current_limits() -> Limits:
    """The service's limits, which the same environment variables raise."""
    given = {name: os.environ[variable] for variable, name in _LIMITS_BY_VARIABLE.items() if os.getenv(variable)}
    return from_query(Limits, given)


@contextmanager
def worded_for_python() -> Iterator[None]:
    try:
        yield
    except FitlineError as error:
        in_keywords(error)
        raise


def pass_on(notices: Iterable[Notice], on_warning: OnWarning) -> None:
    for notice in notices:
        on_warning(in_keywords(notice))
