"""What a parsed expression is made of, how large it may be, and how it is stored.

Every node is a number in each row, or has no value there. True is 1, and a date counts in days since 1970-01-01 UTC.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from fitline.expressions import Constant, Expression, Operation, Operator
from fitline.tables.schema import ColumnFormat
from fitline.terms.language.calendar import PARTS, DatePart

MAX_NODES = 10_000
MAX_DEPTH = 50

COMPARISONS: tuple[Operator, ...] = ("=", "!=", "<", "<=", ">", ">=")
OPPOSITE: dict[Operator, Operator] = {"=": "!=", "<": ">=", ">": "<=", "and": "or"}
OPPOSITE |= {opposite: operator for operator, opposite in OPPOSITE.items()}
# The operators of the language, with the number of their operands. None is two or more.
_ARITY: dict[Operator, int | None] = {
    **dict.fromkeys(("log", "log1p", "sqrt", "not"), 1),
    **dict.fromkeys(("-", "/", "^", *COMPARISONS), 2),
    **dict.fromkeys(("+", "*", "and", "or", "in")),
}


@dataclass(frozen=True)
class ColumnValue(Expression):
    """A column of numbers, booleans or dates."""

    column: str


@dataclass(frozen=True)
class TextIn(Expression):
    """Whether a column of text holds one of these texts. Its `format` tells which other spellings count."""

    column: str
    texts: tuple[str, ...]
    format: ColumnFormat | None = None


Leaf = ColumnValue | TextIn | DatePart


def leaves(tree: Expression) -> Iterator[Leaf]:
    """From left to right."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Operation):
            waiting += reversed(node.operands)
        elif isinstance(node, Leaf):
            yield node


def columns_of(tree: Expression) -> list[str]:
    return list(dict.fromkeys(leaf.column for leaf in leaves(tree)))


def text_columns_of(tree: Expression) -> list[str]:
    return list(dict.fromkeys(leaf.column for leaf in leaves(tree) if isinstance(leaf, TextIn)))


def in_zone(tree: Expression, timezone: str | None) -> Expression:
    """With its parts of dates read on that zone's clocks."""
    if isinstance(tree, Operation):
        return Operation(tree.operator, tuple(in_zone(each, timezone) for each in tree.operands))
    return replace(tree, timezone=timezone) if isinstance(tree, DatePart) else tree


def check_size(tree: Expression) -> None:
    """Raises ValueError with the limit that it is over. It goes level by level, so any depth is safe to ask about."""
    level = [tree]
    n_nodes = 0
    for _ in range(MAX_DEPTH):
        n_nodes += sum(len(node.texts) if isinstance(node, TextIn) else 1 for node in level)
        level = [operand for node in level if isinstance(node, Operation) for operand in node.operands]
    if level:
        raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH} operations")
    if n_nodes > MAX_NODES:
        raise ValueError(f"it is over the limit of {MAX_NODES:,} values and operations")


def _to_json(tree: Expression) -> Any:
    match tree:
        case Constant(value):
            return value
        case ColumnValue(column):
            return {"column": column}
        case TextIn(column, texts, format):
            return {"column": column, "in": list(texts), "format": format and format.model_dump(mode="json")}
        case DatePart(column, part, timezone):
            return {"column": column, "part": part, "timezone": timezone}
        case Operation(operator, operands):
            return [operator, *map(_to_json, operands)]
    raise TypeError(tree)


def _from_json(data: Any, depth: int = 0) -> Expression:
    match data:
        case int() | float() if abs(data) <= sys.float_info.max:
            return Constant(float(data))
        case {"column": str(column), "in": [_, *_] as texts} if all(isinstance(text, str) for text in texts):
            format = data.get("format")
            return TextIn(column, tuple(texts), None if format is None else ColumnFormat.model_validate(format))
        case {"column": str(column), "part": part, "timezone": str() | None as timezone} if part in PARTS:
            return DatePart(column, part, timezone)
        case {"column": str(column), **others} if not others:
            return ColumnValue(column)
        case [str(), *_] if data[0] in _ARITY and depth < MAX_DEPTH:
            operator = data[0]
            operands = tuple(_from_json(each, depth + 1) for each in data[1:])
            lists_constants = operator != "in" or all(isinstance(each, Constant) for each in operands[1:])
            if lists_constants and len(operands) == (_ARITY[operator] or max(len(operands), 2)):
                return Operation(operator, operands)
    raise ValueError("an expression is damaged")


def _load(data: Any) -> Expression:
    tree = data if isinstance(data, Expression) else _from_json(data)
    check_size(tree)
    if not columns_of(tree):
        raise ValueError("an expression has no column")
    return tree


# In JSON, `log(a / 2)` is ["log", ["/", {"column": "a"}, 2.0]].
StoredExpression = Annotated[
    Expression,
    PlainValidator(_load),
    PlainSerializer(_to_json),
    WithJsonSchema({"description": "A number, a column, or a list of an operator and its operands."}),
]
