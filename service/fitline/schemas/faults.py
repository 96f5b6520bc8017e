"""Pydantic's findings about a request, in the words that users get from the service and from the library."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fitline.errors import InvalidError, quoted
from fitline.schemas.problems import MAX_FAULTS, Fault

M = TypeVar("M", bound=BaseModel)

_PLAIN_WORDS = {
    "extra_forbidden": "Unknown field",
    "model_attributes_type": "Input should be a JSON object",
    "model_type": "Input should be a JSON object",
    "union_tag_invalid": "Input should be one of {expected_tags}",
    "union_tag_not_found": "Field required",
}


class InvalidFieldsError(InvalidError):
    """Fields of a request are unknown, missing or of the wrong kind. `faults` has the first few."""

    faults: Sequence[Fault] = ()


def validated(kind: type[M], fields: Any, *, part: str = "body", strict: bool | None = None) -> M:
    """The fields as an instance of `kind`, or InvalidFieldsError. `part` names them in a fault of no single field."""
    try:
        return kind.model_validate(fields, strict=strict)
    except ValidationError as error:
        raise invalid_fields([{**each, "loc": (part, *each["loc"])} for each in error.errors()], fields) from None


def invalid_fields(errors: Sequence[Mapping[str, Any]], body: Any) -> InvalidFieldsError:
    """From pydantic's errors, whose `loc` starts with the part of the request, as FastAPI has it."""
    faults = [_fault(error, body) for error in errors[:MAX_FAULTS]]
    # A field that may take several forms has a fault for each.
    by_field = groupby(faults, lambda fault: fault.field)
    sentences = [f"{field}: {', or: '.join(fault.message for fault in own)}" for field, own in by_field]
    if len(errors) > len(faults):
        sentences.append(f"and {len(errors) - len(faults):,} more")
    refusal = InvalidFieldsError("invalid_request", "; ".join(sentences) + ".")
    refusal.faults = faults
    return refusal


def _fault(error: Mapping[str, Any], body: Any) -> Fault:
    part, *path = error["loc"]
    kind = error["type"]
    value = error.get("input")
    if part == "body":
        path = [*_as_sent(path[:-1], body), path[-1]] if kind == "missing" and path else _as_sent(path, body)
    message = _PLAIN_WORDS.get(kind) or error["msg"].removeprefix("Value error, ")[:300]
    if "discriminator" in (context := error.get("ctx", {})):
        path.append(context["discriminator"].strip("'"))
        value = context.get("tag")
        message = message.format(**context)
    if isinstance(value, str | int | float) and kind not in ("missing", "extra_forbidden"):
        message += f" (got {quoted(value) if isinstance(value, str) else str(value)[:60]})"
    return Fault(field=".".join(str(step)[:60] for step in path) or part, message=message)


def _as_sent(path: Sequence[Any], body: Any) -> list[Any]:
    """The steps that are in the request. Pydantic adds one for each member of a union, as in `solver.gd.epochs`."""
    steps = []
    for step in path:
        if step in (body if isinstance(body, dict) else range(len(body)) if isinstance(body, list) else ()):
            steps.append(step)
            body = body[step]
    return steps
