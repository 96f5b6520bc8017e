"""Column summaries that are built batch by batch, and merge."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import Notice, quoted
from fitline.tables.batch import as_floats
from fitline.tables.options import type_option
from fitline.tables.parsing.spellings import LevelCounts
from fitline.tables.schema import Column, ColumnFormat, ColumnType, may_number_rows, unusable
from fitline.tables.storage.distinct import DistinctCounter

# Rounding is held to change a fit once it passes this share of the column's range.
_HARMLESS_ROUNDING = 1e-9


class Summariser:
    """One column's running summary. Picklable; `merge` takes that of any other rows of the column."""

    def __init__(self, name: str, kind: ColumnType) -> None:
        self.name = name
        self.kind = kind
        self._missing = 0
        self._present = 0
        self._min = math.inf
        self._max = -math.inf
        self._total = Fraction(0)
        counted = kind == "category" or (kind == "number" and may_number_rows(name))
        self._distinct = DistinctCounter() if counted else None
        self.level_counts = LevelCounts()

    def add(self, values: pa.Array) -> None:
        """Takes values in their stored form, as `Partition.read` gives them."""
        self._missing += values.null_count
        values = values.drop_null() if values.null_count else values
        self._present += len(values)
        if not len(values):
            return
        if self.kind != "category":
            self._add_numbers(as_floats(values))
        if self._distinct is None:
            return
        if values.type == pa.string() and self.level_counts.is_counting:
            values = values.dictionary_encode()
        if pa.types.is_dictionary(values.type):
            counts = np.bincount(values.indices.to_numpy(), minlength=len(values.dictionary))
            self._distinct.add(values.dictionary.filter(counts > 0), len(values))
            self.level_counts.add(values.dictionary, counts)
        else:
            self._distinct.add(values, len(values))

    def merge(self, other: "Summariser") -> None:
        self._missing += other._missing
        self._present += other._present
        self._min = min(self._min, other._min)
        self._max = max(self._max, other._max)
        self._total += other._total
        self.level_counts.merge(other.level_counts)
        if self._distinct is not None and other._distinct is not None:
            self._distinct.merge(other._distinct)
        else:
            self._distinct = None

    def column(
        self,
        format: ColumnFormat | None = None,
        *,
        problem: Notice | None = None,
        row_index: bool = False,
        rounded: bool = False,
    ) -> Column:
        """The finished summary. `rounded` says that integers past 2^53 lost digits on their way in."""
        measured = self._present > 0 and self.kind != "category"
        problem = problem or (self._rounding_problem() if rounded else None)
        return Column(
            name=self.name,
            type=self.kind if self._present else "number",
            missing=self._missing,
            problem=problem.message if problem else None,
            cause=problem.cause if problem else None,
            remedies=problem.remedies if problem else (),
            min=self._min if measured else None,
            max=self._max if measured else None,
            mean=min(max(float(self._total / self._present), self._min), self._max) if measured else None,
            distinct=self._distinct.count() if self._distinct and self._present else None,
            row_index=row_index,
            rounded=rounded,
            format=format or ColumnFormat(),
        )

    def _add_numbers(self, numbers: NDArray[np.float64]) -> None:
        low, high = float(numbers.min()), float(numbers.max())
        self._min = min(self._min, low)
        self._max = max(self._max, high)
        self._total += _sum(numbers, max(-low, high))
        if self._distinct is not None and not np.array_equal(numbers, np.rint(numbers)):
            self._distinct = None

    def _rounding_problem(self) -> Notice | None:
        step = math.ulp(max(-self._min, self._max))
        if step <= _HARMLESS_ROUNDING * (self._max - self._min):
            return None
        remedy = type_option(self.name, "category")
        return unusable(
            f"Column {quoted(self.name)} holds integers past 2^53, which float64 rounds in steps of {step:,.0f}: too "
            "coarse for how little they vary. Subtract an offset.",
            remedy,
            advice=f"If they are codes, give {remedy}.",
        )


def _sum(numbers: NDArray[np.float64], largest: float) -> Fraction:
    """Never overflows, and keeps what is left where large values cancel."""
    if largest > 1e290:
        return _sum(numbers / 2.0**64, largest / 2.0**64) * 2**64
    total = float(numbers.sum())
    return Fraction(total if abs(total) >= 1e-4 * largest else math.fsum(numbers.data))
