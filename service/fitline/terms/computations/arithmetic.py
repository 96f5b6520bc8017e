"""An expression of columns, such as `I(price / area)` or `I(age >= 65)`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fitline.arrays import Floats
from fitline.expressions import Expression, Operation, apply
from fitline.tables.schema import ColumnType
from fitline.terms.computations.base import Computation, NamedColumns
from fitline.terms.language.calendar import DatePart
from fitline.terms.language.evaluation import evaluate
from fitline.terms.language.lowering import for_export
from fitline.terms.language.tree import (
    COMPARISONS,
    ColumnValue,
    Leaf,
    StoredExpression,
    TextIn,
    columns_of,
    in_zone,
    leaves,
)

_READS = {ColumnValue: ("number", "boolean", "date"), TextIn: ("category",), DatePart: ("date",)}


@dataclass(frozen=True)
class Arithmetic(Computation):
    tree: StoredExpression
    kind: Literal["arithmetic"] = "arithmetic"

    @cached_property
    def sources(self) -> list[str]:
        return columns_of(self.tree)

    @property
    def type(self) -> ColumnType:
        is_test = isinstance(self.tree, Operation) and self.tree.operator in (*COMPARISONS, "in", "and", "or", "not")
        return "boolean" if is_test or isinstance(self.tree, TextIn) else "number"

    @property
    def is_bounded(self) -> bool:
        return self.type == "boolean"

    @property
    def ranged_sources(self) -> list[str]:
        return [] if self.is_bounded else [leaf.column for leaf in leaves(self.tree) if isinstance(leaf, ColumnValue)]

    def in_zone(self, timezone: str | None) -> Self:
        return type(self)(in_zone(self.tree, timezone))

    def suits(self, types: Mapping[str, ColumnType]) -> bool:
        return all(types.get(leaf.column) in _READS[type(leaf)] for leaf in leaves(self.tree))

    def values(self, columns: NamedColumns) -> Floats:
        values = evaluate(self.tree, columns, missing_text=0.0)
        for name in self.sources if self._has_logic else ():
            if isinstance(column := columns[name], np.ndarray):
                values = values + column * 0
        return values

    def expression(self, leaf: Callable[[Leaf], Expression]) -> Expression:
        inputs = [leaf(each) * 0 for each in dict.fromkeys(leaves(self.tree))] if self._has_logic else []
        value = for_export(self.tree, leaf)
        return apply("+", value, *inputs) if inputs else value

    @cached_property
    def _has_logic(self) -> bool:
        """One side can decide an `and` or an `or`. A model needs all its inputs, so 0 times each is then added."""
        return _has_logic(self.tree)


def _has_logic(node: Expression) -> bool:
    return isinstance(node, Operation) and (node.operator in ("and", "or") or any(map(_has_logic, node.operands)))
