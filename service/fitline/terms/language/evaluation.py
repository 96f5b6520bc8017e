"""An expression's value in each row, with NumPy.

A row has no value where a column that it needs is missing, or where a step is not finite, as x / 0 and log(0) are not.
As in R and SQL, `or` is true and `and` is false as soon as one side decides it, whether or not the other has a value.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, cast

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats
from fitline.expressions import Constant, Expression, Operation, Operator
from fitline.terms.functions import FUNCTIONS
from fitline.terms.language.calendar import DatePart
from fitline.terms.language.tree import OPPOSITE, ColumnValue, TextIn
from fitline.terms.levels import MISSING, Levels

# By name, a column's rows: numbers with NaN where missing, or text with None or null.
ColumnValues = Mapping[str, Floats | pa.Array | Sequence[str | None]]

_ARITHMETIC: dict[Operator, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# Each of these can give a number for NaN, as 1^NaN is 1.
_HIDING_NAN: dict[Operator, Callable[[Any, Any], Any]] = {
    "^": np.power,
    "=": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def evaluate(tree: Expression, columns: ColumnValues, missing_text: float = np.nan) -> Floats:
    """(rows,): finite, or NaN where the row has no value. The tree must have a column.

    `missing_text` is the result of comparing a text that is missing.
    """
    with np.errstate(all="ignore"):
        values: Floats = _value(tree, columns, missing_text)
    return values


def rows_where(condition: Expression, columns: ColumnValues, truth: bool = True) -> Flags:
    """(rows,): where `evaluate` would give true, or else false. Flags are several times as quick as its numbers."""
    flags: Flags
    match condition:
        case Operation("not", (operand,)):
            flags = rows_where(operand, columns, not truth)
        case Operation("and" | "or" as operator, operands):
            join = np.logical_and if (operator == "and") == truth else np.logical_or
            flags = reduce(join, (rows_where(each, columns, truth) for each in operands))
        case Operation("<" | "<=" | ">" | ">=" as operator, operands):
            # NaN is neither less nor greater than anything.
            flags = _HIDING_NAN[operator if truth else OPPOSITE[operator]](
                *(evaluate(each, columns) for each in operands)
            )
        case TextIn(column) if isinstance(texts := columns[column], pa.DictionaryArray) and not texts.null_count:
            by_text = rows_where(condition, {column: texts.dictionary.to_pylist()}, truth)
            flags = by_text.take(texts.indices.to_numpy())
        case _:
            flags = evaluate(condition, columns) == truth
    return flags


def _value(node: Expression, columns: ColumnValues, missing_text: float) -> Any:
    value_of = partial(_value, columns=columns, missing_text=missing_text)
    match node:
        case Constant(value):
            return value
        case ColumnValue(column):
            return columns[column]
        case DatePart(column):
            return node.of(cast(Floats, columns[column]))
        case TextIn(column):
            codes = _levels(node).encode(columns[column])
            return np.where(codes == MISSING, missing_text, codes >= 0)
        case Operation("in", (subject, *listed)):
            values = value_of(subject)
            return np.where(np.isnan(values), np.nan, np.isin(values, list(map(value_of, listed))))
        case Operation(operator, (operand,)):
            values = value_of(operand)
            return 1 - values if operator == "not" else _finite(FUNCTIONS[operator].compute(values))
        case Operation(operator, operands):
            # Operands are computed one at a time, so a long sum holds two columns and no more.
            return reduce(lambda a, b: _combine(operator, a, b), map(value_of, operands))
    raise TypeError(node)


def _combine(operator: Operator, a: Any, b: Any) -> Any:
    if operator in _ARITHMETIC:
        return _finite(_ARITHMETIC[operator](a, b))
    if operator in _HIDING_NAN:
        return _finite(np.where(np.isnan(a) | np.isnan(b), np.nan, _HIDING_NAN[operator](a, b)))
    decisive = float(operator == "or")
    return np.where((a == decisive) | (b == decisive), decisive, a * b)


def _finite(values: Any) -> Any:
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if np.count_nonzero(infinite) else values


@lru_cache(maxsize=256)
def _levels(test: TextIn) -> Levels:
    return Levels("category", test.texts, test.format)
