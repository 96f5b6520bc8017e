"""The rows in which a computed column has no value although its sources have, as where it divides by 0."""

import math

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import quoted
from fitline.terms.computations import NamedColumns
from fitline.terms.variable import Variable

_MOST_SHOWN = 5


def undefined_rows(variable: Variable, values: Floats, sources: NamedColumns) -> Flags | None:
    """`values` are those of the variable's column. None stands for no row."""
    if len(values) == 1 and not math.isnan(values.item()):
        return None
    rows: Flags = np.isnan(values)
    if not np.count_nonzero(rows):
        return None
    for column in _numbers(variable, sources).values():
        rows &= column == column
    return rows if rows.any() else None


def undefined_cause(variable: Variable, sources: NamedColumns, row: int, place: str) -> str:
    if variable.computation and (cause := variable.computation.why_undefined(sources, row, place)):
        return cause
    known = [f"{quoted(name)} is {column[row]:g}" for name, column in _numbers(variable, sources).items()]
    where = f", where {' and '.join(known[:_MOST_SHOWN])}" if known else ""
    return f"{quoted(variable.label)} has no finite value in {place}{where}"


def _numbers(variable: Variable, sources: NamedColumns) -> dict[str, Floats]:
    return {name: column for name in variable.sources if isinstance(column := sources[name], np.ndarray)}
