"""A date's quarter, month, weekday or hour, as a node of an expression."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from fitline.arrays import Floats
from fitline.expressions import Expression, InZone, apply
from fitline.terms.elementwise import Operand, floor, modulo
from fitline.terms.timezones import fixed_hours, local_hours

PartName = Literal["quarter", "month", "weekday", "hour"]
PARTS: tuple[PartName, ...] = get_args(PartName)
# From 1 March of the year 0.
_DAYS_BEFORE_1970 = 719_468


@dataclass(frozen=True)
class DatePart(Expression):
    """A whole number: January and Monday are 1, and hours run from 0. A `timezone` of None is UTC."""

    column: str
    part: PartName
    timezone: str | None = None

    def __post_init__(self) -> None:
        fixed_hours(self.timezone)

    def of(self, days: Floats) -> Floats:
        """From the column's days since 1970-01-01 UTC, (rows,)."""
        if len(days) == 1:
            return np.array([self._of_hours(local_hours(days.item(), self.timezone))])
        return self._of_hours(local_hours(days, self.timezone))

    def lowered(self, days: Expression) -> Expression:
        """As `of`, for the exports."""
        ahead = fixed_hours(self.timezone)
        if self.timezone and ahead is None:
            nearest = floor(days * 86_400 + 0.5)
            seconds = nearest - apply("where", apply(">", nearest / 86_400, days), 1, 0)
            return self._of_hours(floor(InZone(seconds, self.timezone) / 3_600))
        hours: Expression = floor(days * 24.0)
        return self._of_hours(hours + ahead if ahead else hours)

    def _of_hours(self, hours: Operand) -> Operand:
        if self.part == "hour":
            return modulo(hours, 24)
        days = floor(hours / 24)
        if self.part == "weekday":
            return modulo(days + 3, 7) + 1  # 1970 began on a Thursday.
        month = apply("month", days) if isinstance(days, Expression) else month_of(days)
        return floor((month + 2) / 3) if self.part == "quarter" else month


def month_of(days: Operand) -> Operand:
    """Of whole days since 1970-01-01. Years are counted from March, so that a leap day comes last."""
    # Both remainders are in quarter days: of a century, and of a year.
    day_of_century = floor(modulo(days * 4 + (4 * _DAYS_BEFORE_1970 + 3), 146_097) / 4)
    day_of_year = floor(modulo(day_of_century * 4 + 3, 1_461) / 4)
    return modulo(floor((day_of_year * 5 + 308) / 153), 12) + 1
