"""A part of a date that stands by itself, such as `month(sold)`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

from fitline.arrays import Floats
from fitline.expressions import Expression
from fitline.tables.schema import ColumnType
from fitline.terms.computations.base import Computation, NamedColumns
from fitline.terms.language.calendar import DatePart
from fitline.terms.language.tree import ColumnValue, Leaf


@dataclass(frozen=True)
class CalendarPart(DatePart, Computation):
    kind: Literal["calendar"] = "calendar"

    @property
    def sources(self) -> list[str]:
        return [self.column]

    @property
    def is_bounded(self) -> bool:
        return True

    def suits(self, types: Mapping[str, ColumnType]) -> bool:
        return types.get(self.column) == "date"

    def in_zone(self, timezone: str | None) -> Self:
        return replace(self, timezone=timezone)

    def values(self, columns: NamedColumns) -> Floats:
        return self.of(cast(Floats, columns[self.column]))

    def expression(self, leaf: Callable[[Leaf], Expression]) -> Expression:
        return self.lowered(leaf(ColumnValue(self.column)))
