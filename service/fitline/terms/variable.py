"""A column, perhaps computed and perhaps through a function: what a basis expands, and what a model predicts."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import quoted
from fitline.expressions import Expression, Operation
from fitline.terms.computations import AnyComputation, Arithmetic, CalendarPart, NamedColumns
from fitline.terms.elementwise import Values
from fitline.terms.functions import FUNCTIONS
from fitline.terms.language.calendar import DatePart


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    """`function` is a name in FUNCTIONS, or None for the column as it is.

    With a `computation`, the column is not the dataset's, and is named as it was written: `month(sold)`. It is computed
    where rows are read, and from there on has a range or levels, and a place among the columns, as any other has.
    """

    column: str
    function: str | None = None
    computation: AnyComputation | None = None

    def __post_init__(self) -> None:
        if self.function is not None and self.function not in FUNCTIONS:
            raise ValueError(f"{quoted(self.function)} is no known function")

    @classmethod
    def of(cls, tree: Expression, label: str) -> Self:
        """An expression that was written as `label`. `log(a / b)` is the function `log` of the column `a / b`."""
        match tree:
            case Operation(function, (inner,)) if function in FUNCTIONS and label.startswith(f"{function}("):
                return cls._computed(inner, label[len(function) + 1 : -1], function)
        return cls._computed(tree, label, None)

    @classmethod
    def _computed(cls, tree: Expression, label: str, function: str | None) -> Self:
        if isinstance(tree, DatePart) and not label.startswith("I("):
            return cls(f"{tree.part}({tree.column})", function, CalendarPart(tree.column, tree.part))
        return cls(label, function, Arithmetic(tree))

    def __eq__(self, other: object) -> bool:
        """`I(a/b)` is `I(a / b)`."""
        return isinstance(other, Variable) and self._meaning == other._meaning

    def __hash__(self) -> int:
        return hash(self._meaning)

    @property
    def _meaning(self) -> tuple[object, str | None]:
        return self.computation or self.column, self.function

    @property
    def label(self) -> str:
        return f"{self.function}({self.column})" if self.function else self.column

    @property
    def sources(self) -> list[str]:
        """The dataset's columns that it reads."""
        return self.computation.sources if self.computation else [self.column]

    def column_from(self, sources: NamedColumns) -> Floats:
        """Its column of numbers, before any function, from the dataset's."""
        return self.computation.values(sources) if self.computation else cast(Floats, sources[self.column])

    def from_sources(self, sources: NamedColumns) -> Floats:
        return self.values(self.column_from(sources))

    def values(self, column: Values) -> Values:
        return FUNCTIONS[self.function].compute(column) if self.function else column  # type: ignore[arg-type,return-value]

    def expression(self, column: Expression) -> Expression:
        return FUNCTIONS[self.function].guarded(column) if self.function else column

    def outside_domain(self, column: Floats) -> Flags:
        """Where the function has no value. A missing value is not outside."""
        return FUNCTIONS[self.function].outside_domain(column) if self.function else np.zeros(column.shape, np.bool_)

    def domain_error(self, value: float) -> str:
        assert self.function
        named = quoted(self.column) if self.computation else f"column {quoted(self.column)}"
        return f"{self.function} needs {FUNCTIONS[self.function].domain}, and {named} has {value:g}"
