"""A column, perhaps through a function: what a basis expands, and what a model predicts."""

from dataclasses import dataclass

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import quoted
from fitline.expressions import Expression
from fitline.terms.functions import FUNCTIONS


@dataclass(frozen=True, slots=True)
class Variable:
    """`function` is a name in FUNCTIONS, or None for the column as it is."""

    column: str
    function: str | None = None

    def __post_init__(self) -> None:
        if self.function is not None and self.function not in FUNCTIONS:
            raise ValueError(f"{quoted(self.function)} is no known function")

    @property
    def label(self) -> str:
        return f"{self.function}({self.column})" if self.function else self.column

    def values(self, column: Floats) -> Floats:
        return FUNCTIONS[self.function].compute(column) if self.function else column

    def expression(self, column: Expression) -> Expression:
        return FUNCTIONS[self.function].guarded(column) if self.function else column

    def outside_domain(self, column: Floats) -> Flags:
        """Where the function has no value. A missing value is not outside."""
        return FUNCTIONS[self.function].outside_domain(column) if self.function else np.zeros(column.shape, np.bool_)

    def domain_error(self, value: float) -> str:
        assert self.function
        return (
            f"{self.function} needs {FUNCTIONS[self.function].domain}, and column {quoted(self.column)} has {value:g}"
        )
