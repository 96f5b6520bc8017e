"""What a fit asks of a dataset's columns, whatever its terms are."""

from fitline.errors import InvalidError, cause_and_advice, quoted
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Column, Summary
from fitline.terms.bases import Polynomial
from fitline.terms.language.scanner import Scope
from fitline.terms.parser import parse_target


def roles(spec: FitSpec) -> dict[str, str]:
    """The columns that describe rows instead of predicting them, and what each holds."""
    named = [
        (spec.weights and spec.weights.column, "weights"),
        *((column, "clusters") for column in spec.covariance.clusters),
        (spec.validation and spec.validation.fold_column, "folds"),
        (spec.group_by, "groups"),
    ]
    return {column: role for column, role in named if isinstance(column, str)}


def ordered_by(spec: FitSpec) -> list[str]:
    """The column that tells the latest rows, if any. Unlike a column with a role, it is as good a feature as any."""
    return [spec.validation.by] if spec.validation and spec.validation.by is not None else []


def scope_of(summary: Summary) -> Scope:
    columns = summary.columns
    return Scope({each.name: each.type for each in columns}, {each.name: each.format for each in columns})


def offset_of(spec: FitSpec, summary: Summary) -> Polynomial | None:
    if spec.offset is None:
        return None
    first, *others = parse_target(spec.offset, scope_of(summary), "offset").factors
    if others or not isinstance(first, Polynomial) or first.degree > 1:
        way_out = "Give a column of numbers, or an expression such as log(exposure)."
        raise InvalidError("invalid_term", f"The offset {quoted(spec.offset)} is not one number. {way_out}")
    return first


def check_readable(column: Column, way_out: str = "") -> None:
    if column.problem:
        named = "" if column.name in column.problem else f"Column {quoted(column.name)}: "
        cause, advice = cause_and_advice(column.problem, column.cause)
        raise InvalidError("unreadable_column", named + cause, *column.remedies, advice=(advice + way_out).lstrip())
