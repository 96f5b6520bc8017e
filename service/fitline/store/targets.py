"""What a model predicts: a quantity and its scale."""

from dataclasses import dataclass
from typing import Self

from fitline.errors import quoted
from fitline.schemas.results import Input
from fitline.tables.schema import Column
from fitline.terms.variable import Variable


@dataclass(frozen=True)
class Target:
    """A column, its transform and its unit, however a request spelled them. `unit` is empty where it is unknown."""

    variable: Variable
    unit: str

    @classmethod
    def of(cls, variable: Variable, column: Column | Input) -> Self:
        if column.type == "date":
            return cls(variable, "days since 1970")
        return cls(variable, column.format.unit if column.format else "")

    def matches(self, other: Self) -> bool:
        return self.variable == other.variable and (self.unit == other.unit or "" in (self.unit, other.unit))

    def __str__(self) -> str:
        return quoted(self.variable.label) + (f" in {quoted(self.unit)}" if self.unit else "")
