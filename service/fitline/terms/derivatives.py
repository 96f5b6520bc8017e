"""Derivatives of expression trees in each row, by forward differentiation.

Every basis and computed column says what it computes as a tree, for the exports. So each has a slope here, and none
needs a rule of its own.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fitline.arrays import Floats
from fitline.expressions import Constant, Expression, InZone, Operation, Operator, Power
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.terms.computations import NamedColumns
from fitline.terms.language.calendar import month_of
from fitline.terms.language.evaluation import evaluate
from fitline.terms.language.tree import ColumnValue
from fitline.terms.timezones import local_seconds

# By operator: its value, and then its derivative by each operand, all as functions of the operands' values.
_SMOOTH: dict[Operator, tuple[Callable[..., Any], ...]] = {
    "+": (np.add, lambda a, b: 1.0, lambda a, b: 1.0),
    "-": (np.subtract, lambda a, b: 1.0, lambda a, b: -1.0),
    "*": (np.multiply, lambda a, b: b, lambda a, b: a),
    "/": (np.divide, lambda a, b: np.divide(1, b), lambda a, b: -np.divide(a, b) / b),
    "power": (np.power, lambda a, b: b * np.power(a, b - 1), lambda a, b: np.power(a, b) * np.log(a + (a == 0))),
    "nullif": (lambda a, b: np.where(a == b, np.nan, a), lambda a, b: 1.0, lambda a, b: 0.0),
    "abs": (np.abs, np.sign),
    "exp": (np.exp, np.exp),
    "ln": (np.log, np.reciprocal),
    "sin": (np.sin, np.cos),
    "sqrt": (np.sqrt, lambda a: 0.5 / np.sqrt(a)),
}
# These are flat wherever they do not jump.
_STEPS: dict[Operator, Callable[..., Any]] = {
    "floor": np.floor,
    "month": month_of,
    "=": np.equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "not": np.logical_not,
    "in": lambda subject, *listed: np.isin(subject, listed),
    "and": lambda *conditions: reduce(np.logical_and, conditions),
    "or": lambda *conditions: reduce(np.logical_or, conditions),
}


class _Dual(NamedTuple):
    """A value and its slope, each a number or (rows,). A slope of None is 0 whatever the rows hold."""

    value: Any
    slope: Any = None


def slope(
    tree: Expression, columns: NamedColumns, slopes: Mapping[str, Floats], precise: bool = False
) -> Floats | DoubleDouble | None:
    """How fast the tree changes where some of its columns change at these `slopes`, or None if it has no such slope.

    Arrays are (rows,), or (1,) for what is the same in every row. With `precise`, a power comes in double-double.
    """

    def dual(node: Expression) -> _Dual:
        match node:
            case Constant(value):
                return _Dual(value)
            case ColumnValue(column):
                return _Dual(columns[column], slopes.get(column))
            case InZone(seconds, zone):
                return _Dual(local_seconds(dual(seconds).value, zone))
            case Power(base, exponent):
                value, change = dual(base)
                lower = value ** (exponent - 1)
                return _Dual(lower * value, None if change is None else lower * (change * exponent))
            case Operation("*", (other, Constant(0.0))):
                return _Dual(dual(other).value * 0)
            case Operation("where", operands):
                return _where(*map(dual, operands))
            case Operation(name, operands) if name in _STEPS:
                return _Dual(_STEPS[name](*(dual(each).value for each in operands)))
            case Operation(name, (operand,)) if len(_SMOOTH[name]) == 2:
                return _chain(name, dual(operand))
            case Operation(name, operands):
                return reduce(lambda a, b: _chain(name, a, b), map(dual, operands))
        return _Dual(evaluate(node, columns))

    if precise and isinstance(tree, Power) and (base := dual(tree.base)).slope is not None:
        return reduce(operator.mul, [base.value] * (tree.exponent - 1), DoubleDouble.of(base.slope) * tree.exponent)
    found: Floats | None = dual(tree).slope
    return found


def _chain(name: Operator, *operands: _Dual) -> _Dual:
    function, *derivatives = _SMOOTH[name]
    values = [each.value for each in operands]
    pairs = zip(derivatives, operands, strict=True)
    parts = [derivative(*values) * each.slope for derivative, each in pairs if each.slope is not None]
    return _Dual(function(*values), reduce(np.add, parts) if parts else None)


def _where(condition: _Dual, then: _Dual, otherwise: _Dual | None = None) -> _Dual:
    branches = (then, otherwise or _Dual(np.nan))
    value = np.where(condition.value, *(each.value for each in branches))
    if all(each.slope is None for each in branches):
        return _Dual(value)
    return _Dual(value, np.where(condition.value, *(0.0 if each.slope is None else each.slope for each in branches)))
