"""A column of two levels as the target of a binomial fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats
from fitline.errors import listed, quoted
from fitline.expressions import Expression
from fitline.tables.schema import ColumnFormat, ColumnType
from fitline.terms.computations.base import Computation, NamedColumns
from fitline.terms.language.tree import Leaf
from fitline.terms.levels import UNSEEN, Levels, label


@dataclass(frozen=True)
class YesOrNo(Computation):
    """0 for the first of `levels` and 1 for the second. Until the rows are read, it holds at most a chosen first."""

    column: str
    column_type: ColumnType
    format: ColumnFormat | None
    levels: tuple[str | float, ...] = ()
    kind: Literal["yes_or_no"] = "yes_or_no"

    @property
    def sources(self) -> list[str]:
        return [self.column]

    @property
    def type(self) -> ColumnType:
        return "boolean"

    @property
    def is_bounded(self) -> bool:
        return True

    @cached_property
    def known(self) -> Levels:
        return Levels(self.column_type, self.levels, self.format)

    def suits(self, types: Mapping[str, ColumnType]) -> bool:
        are_texts = {isinstance(level, str) for level in self.levels}
        is_pair = len(self.levels) == len(set(self.levels)) == 2
        return types.get(self.column) == self.column_type and is_pair and are_texts == {self.column_type == "category"}

    def values(self, columns: NamedColumns) -> Floats:
        codes = self.known.encode(columns[self.column])
        return np.where(codes == UNSEEN, np.nan, codes == 1)

    def why_undefined(self, columns: NamedColumns, row: int, place: str) -> str:
        value = columns[self.column][row]
        level = label(self.column_type, value.as_py() if isinstance(value, pa.Scalar) else value)
        known = listed(self.known.labels)
        return f"The target {quoted(self.column)} is {quoted(level)} in {place}, and its two levels are {known}"

    def expression(self, leaf: Callable[[Leaf], Expression]) -> Expression:
        raise TypeError("no export computes its target")
