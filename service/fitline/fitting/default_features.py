"""The features that a fit takes where its request lists none."""

from fitline.errors import InvalidError, Notice, quoted
from fitline.fitting.columns import check_readable, roles
from fitline.limits import Limits
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Column, Summary, is_named_as_id, may_number_rows
from fitline.terms.parser import as_name
from fitline.terms.variable import Variable


def default_features(
    spec: FitSpec, summary: Summary, target: Variable, limits: Limits
) -> tuple[list[str], list[Notice]]:
    features, warnings = [], []
    left_out, role_of = {target.column, *spec.exclude}, roles(spec)
    for column in (column for column in summary.columns if column.name not in left_out):
        name = quoted(column.name)
        reason = f"holds the {role_of[column.name]}" if column.name in role_of else why_useless(column, summary.n_rows)
        if not reason and _is_id(column) and (column.distinct or 0) > limits.max_coefficients:
            reason = f"is an id with more values than {limits.describe('max_coefficients')}"
        if reason:
            warnings.append(
                Notice(code="column_skipped", message=f"Column {name} is not a feature, because it {reason}.")
            )
            continue
        check_readable(column, " To fit without it, list it in exclude.")
        features.append(f"C({as_name(column.name)})" if _is_id(column) else column.name)
        if _is_id(column):
            message = f"Column {name} is named as an id, so it is a category. For a slope, list it in features."
            warnings.append(Notice(code="id_as_category", message=message))
        if column.partition:
            message = f"Column {name} comes from the names of folders, and is a feature. If it is none, exclude it."
            warnings.append(Notice(code="partition_feature", message=message))
    if not features and not spec.exclude:
        causes = " ".join(warning.message for warning in warnings[:5])
        detail = f"No column is left to predict {quoted(target.column)} from. {causes} List the features to use."
        raise InvalidError("no_features", detail.replace("  ", " "))
    return features, warnings


def _is_id(column: Column) -> bool:
    """Whether it holds whole numbers that name things, and measure nothing."""
    return column.type == "number" and column.distinct is not None and is_named_as_id(column.name)


def why_useless(column: Column, n_rows: int) -> str | None:
    """Why a column cannot help to predict, if so."""
    present, distinct = n_rows - column.missing, column.distinct or 0
    seldom_repeats = distinct == present or (n_rows >= 20 and 2 * distinct > present)
    if column.row_index:
        return "is a row index"
    if _is_id(column) and (seldom_repeats or column.rounded):
        return "is an id"
    if column.type == "number" and may_number_rows(column.name) and distinct == present > 0:
        return "numbers the rows"
    if column.problem:
        return None
    if not present:
        return "is empty"
    if column.type == "category" and seldom_repeats:
        return "is text that seldom repeats"
    return None
