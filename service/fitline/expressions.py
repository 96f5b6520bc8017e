"""Arithmetic as a tree of data. Terms and families say in it what they compute, and each export only renders it."""

from dataclasses import dataclass
from typing import Literal

# A word is the SQL function of that name, unless exports/sql.py says otherwise. A new one also needs its ONNX name, in
# exports/graph.py.
_Number = Literal["+", "-", "*", "/", "where"]
_Function = Literal["abs", "exp", "floor", "ln", "logistic", "month", "nullif", "power", "sin", "sqrt"]
_Condition = Literal["=", ">", ">=", "in", "and", "or", "not"]
# Only in what users write, which terms/language/lowering.py turns into the others.
_Written = Literal["^", "!=", "<", "<=", "log", "log1p"]
Operator = _Number | _Function | _Condition | _Written


class Expression:
    """A node of the tree. It stands for one float64 in each row, or for none where the row has no value."""

    def __add__(self, other: "Expression | float") -> "Operation":
        return apply("+", self, other)

    def __sub__(self, other: "Expression | float") -> "Operation":
        return apply("-", self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return self if other == 1 else apply("*", self, other)

    def __truediv__(self, other: "Expression | float") -> "Operation":
        return apply("/", self, other)

    def __pow__(self, exponent: int) -> "Expression":
        return self if exponent == 1 else Power(self, exponent)


@dataclass(frozen=True)
class Constant(Expression):
    value: float


@dataclass(frozen=True)
class Power(Expression):
    base: Expression
    exponent: int


@dataclass(frozen=True)
class InZone(Expression):
    """Whole seconds since 1970-01-01 UTC, as seconds since then on the clocks of an IANA time zone."""

    seconds: Expression
    zone: str


@dataclass(frozen=True)
class Operation(Expression):
    """`+`, `*`, `and` and `or` take any number of operands, in order. `in` takes a value, and then constants.

    `where` takes a condition, the value where it holds, and the value elsewhere. Without the last, there is none.
    `month` takes whole days since 1970-01-01.
    """

    operator: Operator
    operands: tuple[Expression, ...]


def apply(operator: Operator, *operands: Expression | float) -> Operation:
    nodes = (each if isinstance(each, Expression) else Constant(float(each)) for each in operands)
    return Operation(operator, tuple(nodes))
