"""The Computation seam: how a column that the dataset lacks follows, row by row, from columns that it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import pyarrow as pa

from fitline.arrays import Floats
from fitline.expressions import Expression
from fitline.tables.schema import ColumnType
from fitline.terms.language.tree import Leaf

Texts: TypeAlias = Sequence[str | None] | pa.Array
# By name, columns of shape (rows,): numbers with NaN where missing, or texts with null.
NamedColumns = Mapping[str, Floats | Texts]


@dataclass(frozen=True)
class Computation(ABC):
    """Plain data, which is stored with the model. It learns nothing, and no row's value depends on another row."""

    @property
    @abstractmethod
    def sources(self) -> list[str]:
        """The dataset's columns that it reads."""

    @property
    def type(self) -> ColumnType:
        """Of its values: a number or a boolean."""
        return "number"

    @property
    @abstractmethod
    def is_bounded(self) -> bool:
        """Whether it takes one of a few values wherever its sources lie, so that they never extrapolate."""

    @property
    def ranged_sources(self) -> list[str]:
        """The sources that it follows beyond their training range, unlike a date of which it takes only the month."""
        return [] if self.is_bounded else self.sources

    def in_zone(self, timezone: str | None) -> Self:
        """With any parts of dates read on that zone's clocks."""
        return self

    @abstractmethod
    def suits(self, types: Mapping[str, ColumnType]) -> bool:
        """Whether it can read sources of these types."""

    @abstractmethod
    def values(self, columns: NamedColumns) -> Floats:
        """Finite, or NaN where a number is missing or there is no such value. A missing text equals no other."""

    def why_undefined(self, columns: NamedColumns, row: int, place: str) -> str | None:
        """Why a row has no value, where its sources' numbers do not say it."""
        return None

    @abstractmethod
    def expression(self, leaf: Callable[[Leaf], Expression]) -> Expression:
        """The same for the exports. `leaf` gives their own node for each use of a column."""
