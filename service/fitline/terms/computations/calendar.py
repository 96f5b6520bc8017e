"""A date's quarter, month, weekday or hour."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, quoted
from fitline.expressions import Expression
from fitline.tables.schema import ColumnType
from fitline.terms.computations.base import Computation, NamedColumns
from fitline.terms.elementwise import Operand, floor, modulo
from fitline.terms.language.tree import ColumnValue, Leaf
from fitline.terms.timezones import fixed_hours, local_hours

PartName = Literal["quarter", "month", "weekday", "hour"]
PARTS: tuple[PartName, ...] = get_args(PartName)


@dataclass(frozen=True)
class CalendarPart(Computation):
    """A whole number: January and Monday are 1, and hours run from 0. A `timezone` of None is UTC."""

    column: str
    part: PartName
    timezone: str | None = None
    kind: Literal["calendar"] = "calendar"

    def __post_init__(self) -> None:
        fixed_hours(self.timezone)

    @property
    def sources(self) -> list[str]:
        return [self.column]

    @property
    def is_bounded(self) -> bool:
        return True

    def suits(self, types: Mapping[str, ColumnType]) -> bool:
        return types.get(self.column) == "date"

    def values(self, columns: NamedColumns) -> Floats:
        days = cast(Floats, columns[self.column])
        if len(days) == 1:
            return np.array([self._of(local_hours(days.item(), self.timezone))])
        return self._of(local_hours(days, self.timezone))

    def expression(self, leaf: Callable[[Leaf], Expression]) -> Expression:
        ahead = fixed_hours(self.timezone)
        if ahead is None:
            raise InvalidError(
                "not_exportable",
                f"The clocks of {quoted(self.timezone)} have changed, and SQL and ONNX exports hold no such rules. "
                "Export JSON, or fit in UTC or at a fixed offset, such as 'Etc/GMT-1' for an hour ahead of it.",
            )
        hours: Expression = floor(leaf(ColumnValue(self.column)) * 24.0)
        return self._of(hours + ahead if ahead else hours)

    def _of(self, hours: Operand) -> Operand:
        if self.part == "hour":
            return modulo(hours, 24)
        days = floor(hours / 24)
        if self.part == "weekday":
            return modulo(days + 3, 7) + 1  # 1970 began on a Thursday.
        # Neri and Schneider (2023): years begin in March, so that a leap day comes last. Counts are in quarter days.
        day_of_century = floor(modulo(days * 4 + (4 * 719_468 + 3), 146_097) / 4)
        day_of_year = floor(modulo(day_of_century * 4 + 3, 1_461) / 4)
        since_january = modulo(floor((day_of_year * 5 + 308) / 153), 12)
        return (floor(since_january / 3) if self.part == "quarter" else since_january) + 1
