"""The features that a fit takes where its request lists none."""

import math

from fitline.errors import InvalidError, Notice, quoted
from fitline.fitting.absorbing.terms import parse_absorbed
from fitline.fitting.columns import check_readable, offset_of, roles, scope_of
from fitline.limits import Limits
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Column, Summary, is_named_as_id, may_number_rows
from fitline.terms.parser import as_name
from fitline.terms.variable import Variable
from fitline.terms.weights import are_frequencies


def default_features(
    spec: FitSpec, summary: Summary, target: Variable, limits: Limits
) -> tuple[list[str], list[Notice]]:
    """The features' texts, and a warning for each column that is skipped or taken in a way that may surprise."""
    absorbed = parse_absorbed(spec.absorb, scope_of(summary)) if spec.absorb else ()
    left_out = {*target.sources, *spec.exclude, *(name for term in absorbed for name in term.categories)}
    columns = [_counted(column, summary.n_rows) for column in summary.columns if column.name not in left_out]
    reasons = {name: f"holds the {role}" for name, role in roles(spec).items()}
    if offset := offset_of(spec, summary):
        reasons |= dict.fromkeys(offset.variable.sources, "gives the offset")
    for column in columns:
        if reason := why_useless(column, summary.n_rows) or _why_too_wide(column, limits):
            reasons.setdefault(column.name, reason)
    usable = [column for column in columns if column.name not in reasons]
    for column in usable:
        check_readable(column, " To fit without it, list it in exclude.")
    for name in _too_many_levels(spec, summary, target, usable):
        reasons[name] = "has more levels than the rows can determine beside the other features"

    warnings = [notice for column in columns for notice in _warnings(column, reasons.get(column.name))]
    features = [
        f"C({as_name(each.name)})" if _is_id(each) else each.name for each in usable if each.name not in reasons
    ]
    if not (features or spec.exclude or offset or absorbed):
        causes = " ".join(warning.message for warning in warnings[:5])
        detail = f"No column is left to predict {quoted(target.column)} from. {causes} List the features to use."
        raise InvalidError("no_features", detail.replace("  ", " "))
    return features, warnings


def why_useless(column: Column, n_rows: int) -> str | None:
    """Why a column cannot help to predict, if so."""
    column = _counted(column, n_rows)
    present = n_rows - column.missing
    distinct = column.distinct or 0
    seldom_repeats = distinct == present or (n_rows >= 20 and 2 * distinct > present)
    if column.row_index:
        return "is a row index"
    if _is_id(column) and (seldom_repeats or column.rounded):
        return "is an id"
    # R's own name for its rows' labels says enough, whatever they are.
    if column.type == "number" and (
        column.name == "rownames" or (distinct == present > 0 and may_number_rows(column.name))
    ):
        return "numbers the rows"
    if column.problem:
        return None
    if not present:
        return "is empty"
    if column.type == "category" and seldom_repeats:
        return "is text that seldom repeats"
    return None


def _counted(column: Column, n_rows: int) -> Column:
    """Release 0.1.0 counted the values of fewer columns. Whole numbers have at most as many as their range holds."""
    if column.format or column.type != "number" or column.distinct is not None or not may_number_rows(column.name):
        return column
    if column.min is None or column.max is None or column.mean is None:
        return column
    present = n_rows - column.missing
    total = column.mean * present
    if not (column.min.is_integer() and column.max.is_integer() and abs(total) < 1e300):
        return column
    if not math.isclose(total, round(total), rel_tol=1e-14):
        return column
    return column.model_copy(update={"distinct": int(min(column.max - column.min + 1, present))})


def _is_id(column: Column) -> bool:
    """Whether it holds whole numbers that name things, and measure nothing."""
    return column.type == "number" and column.distinct is not None and is_named_as_id(column.name)


def _why_too_wide(column: Column, limits: Limits) -> str | None:
    if _is_id(column) and (column.distinct or 0) > limits.max_coefficients:
        return f"is an id with more values than {limits.describe('max_coefficients')}"
    return None


def _too_many_levels(spec: FitSpec, summary: Summary, target: Variable, columns: list[Column]) -> list[str]:
    """The widest categories, if leaving them out is what it takes to have a complete row for each coefficient."""
    widths = {each.name: (each.distinct or 1) - 1 for each in columns if each.type == "category" or _is_id(each)}
    if not widths or (spec.penalty and spec.penalty.alpha != 0) or are_frequencies(spec.weights):
        return []
    required = [each for each in summary.columns if each.name in target.sources] + columns * (spec.missing != "impute")
    n_rows = summary.n_rows - max(column.missing for column in required)
    n_coefficients = 1 + len(columns) - len(widths) + sum(widths.values())
    skipped: list[str] = []
    # Of equally wide ones, the later goes first, as among collinear columns.
    for name in sorted(widths, key=widths.__getitem__)[::-1]:
        if n_coefficients <= n_rows or widths[name] < 2:
            break
        n_coefficients -= widths[name]
        skipped.append(name)
    return skipped if n_coefficients <= n_rows and len(skipped) < len(columns) else []


def _warnings(column: Column, why_skipped: str | None) -> list[Notice]:
    messages = {}
    if why_skipped:
        messages["column_skipped"] = f"is not a feature, because it {why_skipped}."
    if not why_skipped and _is_id(column):
        messages["id_as_category"] = "is named as an id, so it is a category. For a slope, list it in features."
    if not why_skipped and column.partition:
        messages["partition_feature"] = "comes from the names of folders, and is a feature. If it is none, exclude it."
    return [Notice(code=code, message=f"Column {quoted(column.name)} {text}") for code, text in messages.items()]
