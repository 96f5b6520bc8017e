"""From a column's cells to its stored values. Uploads, external files and predictions all convert them here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from fitline.tables import compute as pc
from fitline.tables.batch import as_floats
from fitline.tables.options import ReadOptions
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import Missing, ParsedColumn, UniformColumn, read_labels, read_mixed
from fitline.tables.parsing.dates import FIRST_SHORT_YEAR
from fitline.tables.parsing.numerals import is_currency
from fitline.tables.parsing.spellings import respelt
from fitline.tables.parsing.traits import Form
from fitline.tables.schema import ColumnFormat, ColumnType, DateOrder, DecimalMark

DECIMAL_MARKS: dict[int, DecimalMark] = {t.POINT: ".", t.COMMA: ","}
DATE_ORDERS: dict[int, DateOrder] = {t.DMY: "dmy", t.MDY: "mdy", t.YMD: "ymd"}
WAYS: dict[str, int] = {word: way for way, word in (DECIMAL_MARKS | DATE_ORDERS).items()}
# Where a format names no way, every way read the column alike.
_ANY_WAY = {"number": t.POINT, "date": t.DMY, "boolean": t.BOOLEAN, "category": 0}
_has_digit = re.compile(r"\d").search
_is_whole = re.compile("-?[0-9]{1,15}").fullmatch


@dataclass(frozen=True, slots=True)
class ColumnParser:
    """A column's type, the way in which its cells are read, and the unit that they share.

    way: a decimal mark or an order of dates, as one of the bits in `traits`.
    fallback: the ways in which to read a cell that `way` cannot read, if it has just one reading.
    takes_bare_numbers: a number without a unit is taken to be in `unit`.
    first_year: where the hundred years of two-digit ones start, or None if the column has none.
    spellings: the rarer spellings of levels, each with the commonest; None if spellings are kept apart.
    markers: the numbers, or days since 1970, that stand for a missing value.

    The rest say how sure sniffing is of `way`. settled: the table, an option or custom gives it. presumed: custom alone
    does, and some cells read two ways. untested: custom alone does, and no cell depends on it. unsure: cells that read
    two ways cannot be trusted.
    """

    kind: ColumnType
    way: int = 0
    unit: str = ""
    fallback: int = 0
    takes_bare_numbers: bool = False
    first_year: int | None = None
    spellings: Mapping[str, str] | None = None
    markers: tuple[float, ...] = ()
    settled: bool = False
    presumed: bool = False
    untested: bool = False
    unsure: bool = False

    @classmethod
    def of(cls, kind: ColumnType, format: ColumnFormat, spellings: Mapping[str, str] | None = None) -> Self:
        """The parser that a stored format stands for."""
        way = WAYS.get(format.decimal or format.date_order or "", _ANY_WAY[kind])
        parser = cls(kind, way, format.unit, takes_bare_numbers=True, first_year=format.first_year, spellings=spellings)
        return parser.with_markers(format.missing)

    def format(self, options: ReadOptions) -> ColumnFormat:
        """What to store, so that `of` reads later rows alike."""
        way = self.way if self.settled and not self.untested else 0
        return ColumnFormat(
            unit=self.unit,
            decimal=DECIMAL_MARKS.get(way),
            date_order=DATE_ORDERS.get(way),
            first_year=self.first_year,
            spellings="keep" if self.spellings is None else "merge",
            missing=options.missing,
        )

    def with_markers(self, missing: tuple[str, ...]) -> Self:
        """This parser, taking the values of these texts for missing however they are written: -99,9 or -99.90."""
        texts = list(filter(_has_digit, missing))
        if not texts or self.kind not in ("number", "date"):
            return self
        if self.kind == "number" and all(map(_is_whole, texts)):
            return replace(self, markers=tuple(map(float, texts)))
        lenient = replace(self, fallback=t.NUMBER if self.kind == "number" else t.DATE, takes_bare_numbers=True)
        cells = read_mixed(pa.array(texts), Missing(), self.kind)
        is_read = [not lenient.refuses(cells.forms[form]) for form in cells.form_of[cells.codes]]
        return replace(self, markers=tuple(as_floats(lenient._values(cells).filter(is_read).drop_null()).tolist()))

    def converts_as(self, other: "ColumnParser") -> bool:
        """Whether both give the same values for any cells."""
        ours, theirs = (
            (each.kind, each.way, each.first_year or FIRST_SHORT_YEAR, each.markers) for each in (self, other)
        )
        return ours == theirs

    def reads_as(self, other: "ColumnParser") -> bool:
        """Whether both also refuse the same cells."""
        ours, theirs = ((each.unit, each.fallback, each.takes_bare_numbers) for each in (self, other))
        return ours == theirs and self.converts_as(other)

    def is_unsure_of(self, form: Form) -> bool:
        return self.unsure and bool(form.traits & t.TWO_WAYS and form.traits & self.way)

    def refuses(self, form: Form) -> bool:
        """Whether a cell of this form is neither a value of the column nor a missing one."""
        if self.kind == "category" or form.traits & (t.BLANK | t.MARKER):
            return bool(form.traits & t.NESTED)
        may_be_bare = self.takes_bare_numbers or is_currency(self.unit)
        if self.kind == "number" and form.tag != self.unit and (form.tag or not may_be_bare):
            return True
        return not self.reads(form)

    def reads(self, form: Form) -> bool:
        """Whether a cell of this form has a value, whatever its unit."""
        return bool(form.traits & (self.way if form.traits & t.TWO_WAYS else self.way | self.fallback))

    def convert(self, cells: ParsedColumn) -> pa.Array:
        """The cells in their stored type, null where missing or unreadable."""
        if self.kind == "category":
            return respelt(read_labels(cells.source, cells.missing), self.spellings)
        values = self._values(cells)
        if self.markers and (is_marker := np.isin(as_floats(values), self.markers)).any():
            return pc.if_else(is_marker, None, values)
        return values

    def _values(self, cells: ParsedColumn) -> pa.Array:
        if isinstance(cells, UniformColumn):
            if cells.way & self.way:
                return cells.stored
            cells = cells.as_mixed(self.kind)
        readings = cells.readings(self.first_year or FIRST_SHORT_YEAR)
        values = readings.get(self.way, np.full(len(cells.texts), np.nan))
        for way in sorted(way for way in readings if way & self.fallback):
            values = np.where(np.isnan(values), readings[way], values)
        absent = np.isnan(values)
        if self.kind != "number":
            values = np.where(absent, 0, values).astype(bool if self.kind == "boolean" else np.int64)
        return pa.array(values, pa.timestamp("us") if self.kind == "date" else None, mask=absent).take(cells.codes)


def marker_values(kind: ColumnType, format: ColumnFormat) -> list[float]:
    """The numbers, or days since 1970, that stand for a missing value in a column of this format."""
    plain = [] if kind == "date" else Missing(format.missing).numbers
    return list(dict.fromkeys([*plain, *ColumnParser.of(kind, format).markers]))
