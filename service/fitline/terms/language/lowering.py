"""A parsed expression in the operators that SQL and ONNX share, with the values that `evaluate` gives.

Whatever would raise an error in a database, such as x / 0, is guarded so that it has no value instead.
"""

import sys
from collections.abc import Callable
from functools import cache

from fitline.errors import InvalidError
from fitline.expressions import Constant, Expression, InZone, Operation, Operator, Power, apply
from fitline.terms.functions import FUNCTIONS
from fitline.terms.language.calendar import DatePart
from fitline.terms.language.tree import COMPARISONS, OPPOSITE, ColumnValue, Leaf

# A guard repeats what it guards, so each level of nesting multiplies the size.
_MAX_WRITTEN_NODES = 100_000
_LARGEST_WHOLE_POWER = 16


def for_export(tree: Expression, leaf: Callable[[Leaf], Expression]) -> Expression:
    """`leaf` gives the export's own node for each use of a column."""
    lowered = _Lowering(leaf).number(tree)
    if written_size(lowered, {}) > _MAX_WRITTEN_NODES:
        detail = f"An expression nests so deeply that it would take over {_MAX_WRITTEN_NODES:,} operations to write."
        raise InvalidError("not_exportable", f"{detail} Export the model as JSON, or fit a simpler expression.")
    return lowered


class _Lowering:
    def __init__(self, leaf: Callable[[Leaf], Expression]) -> None:
        self._leaf = leaf
        # A comparison is lowered twice, for true and for false, and nested ones would double at each level.
        self.number = cache(self._number)

    def _number(self, node: Expression) -> Expression:
        match node:
            case Operation("+" | "-" | "*" as operator, operands):
                return apply(operator, *map(self.number, operands))
            case Operation("/", (a, Constant(value))) if value:
                return self.number(a) / value
            case Operation("/", (a, b)):
                return self.number(a) / apply("nullif", self.number(b), 0)
            case Operation("^", (base, Constant(value))) if value in range(1, _LARGEST_WHOLE_POWER + 1):
                return Power(self.number(base), int(value))
            case Operation("^", (base, exponent)):
                return _power(self._finite(base), self._finite(exponent))
            case Operation(operator, (operand,)) if operator in FUNCTIONS:
                return FUNCTIONS[operator].guarded(self.number(operand))
            case DatePart(column):
                return node.lowered(self._leaf(ColumnValue(column)))
            case Operation():
                return apply("where", self._is(node, True), 1, apply("where", self._is(node, False), 0))
        return self._leaf(node) if isinstance(node, Leaf) else node

    def _is(self, node: Expression, truth: bool) -> Expression:
        """The condition that a node is true, or that it is false. Where it has no value, neither holds."""
        match node:
            case Operation("not", (operand,)):
                return self._is(operand, not truth)
            case Operation("and" | "or" as operator, operands):
                return apply(operator if truth else OPPOSITE[operator], *(self._is(each, truth) for each in operands))
            case Operation("in", (subject, *listed)):
                x = self._finite(subject)
                is_listed = apply("in", x, *listed)
                return is_listed if truth else apply("and", apply("=", x, x), apply("not", is_listed))
            case Operation(operator, (a, b)) if operator in COMPARISONS:
                return _comparison(operator if truth else OPPOSITE[operator], self._finite(a), self._finite(b))
        return apply("=", self.number(node), truth)

    def _finite(self, node: Expression) -> Expression:
        """To DuckDB and PostgreSQL, NaN is a number above all others."""
        x = self.number(node)
        return x if isinstance(x, Constant) else apply("where", apply(">=", sys.float_info.max, apply("abs", x)), x)


def _comparison(operator: Operator, a: Expression, b: Expression) -> Expression:
    match operator:
        case "!=":
            return apply("or", apply(">", a, b), apply(">", b, a))
        case "<" | "<=":
            return apply(">" if operator == "<" else ">=", b, a)
    return apply(operator, a, b)


def _power(base: Expression, exponent: Expression) -> Expression:
    positive = apply("and", apply(">", base, 0), apply("=", exponent, exponent))
    zero = apply("and", apply("=", base, 0), apply(">=", exponent, 0))
    negative = apply("and", apply(">", 0, base), apply("=", exponent, apply("floor", exponent)))
    return apply("where", apply("or", positive, zero, negative), apply("power", base, exponent))


def written_size(node: Expression, known: dict[int, int]) -> int:
    if isinstance(node, InZone):
        node = node.seconds
    if id(node) not in known:
        # PostgreSQL's power has its base twice.
        operands = (node.base,) * 2 if isinstance(node, Power) else node.operands if isinstance(node, Operation) else ()
        known[id(node)] = 1 + sum(written_size(each, known) for each in operands)
    return known[id(node)]
