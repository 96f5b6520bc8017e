"""Finding the column names among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from fitline.errors import InvalidError, Notice
from fitline.tables.cells import BLANKS, MARKERS
from fitline.tables.labels import label
from fitline.tables.numerals import CURRENCY, MEASURE

HEAD_ROWS = 200
_MAX_PREAMBLE = 60

_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[t ] ?\d\d?:[\d:.]+ ?(?:[a-z]{1,4})? ?(?:[+-][\d:]+)?)?"
_is_value = re.compile(
    rf"[-+−(]{{0,2}}(?:{CURRENCY} ?)?-?[.,]?\d(?:[.,' \u00a0\u202f]?\d)*\.?(?:e[+-]?\d+)?"
    rf"(?: ?(?:{CURRENCY}|{MEASURE}))?[)-]?"
    rf"|{_DATE}|true|false"
).fullmatch
_is_unit = re.compile(
    rf"[(\[].*[)\]]|(?:in )?(?:k?{CURRENCY}|{MEASURE}|[a-z#]|pcs|percent|deg ?[cf]?"
    r"|(?:year|month|week|day|hour|minute|second|unit|count|date|dollar|euro|pound|acre|mile)s?"
    r"|(?:square |sq\.? ?)?(?:met(?:re|er)s?|feet))(?:/\S+)?"
).fullmatch
_is_date = re.compile(_DATE).fullmatch
_is_year = re.compile(r"(?:19|20)\d\d").fullmatch


@dataclass(frozen=True)
class Row:
    """A row's fields as written, and the lines on which it starts and ends. In prose a space follows each comma."""

    line: int
    last_line: int
    fields: Sequence[str]
    is_prose: bool = False

    @cached_property
    def cells(self) -> list[str]:
        return [label(text) for text in self.fields]

    @cached_property
    def filled(self) -> set[int]:
        return {position for position, text in enumerate(self.cells) if text}

    @cached_property
    def values(self) -> set[int]:
        """Where it holds what looks like a number, a date or a boolean."""
        return {
            position
            for position in self.filled
            if len(self.cells[position]) < 80 and _is_value(self.cells[position].lower())
        }

    @cached_property
    def words(self) -> set[int]:
        lowered = ((position, self.cells[position].lower()) for position in self.filled - self.values)
        return {position for position, text in lowered if text not in BLANKS and text not in MARKERS}


@dataclass(frozen=True)
class Header:
    """`line` is 0 where the table has no names of its own. `rows` are the first rows of data."""

    names: list[str]
    line: int
    data_line: int
    rows: list[Row]
    is_convincing: bool = True
    warnings: tuple[Notice, ...] = ()

    def empty_columns(self, width: int) -> set[int]:
        return set(range(width)).difference(*(row.filled for row in self.rows))

    def check(self) -> None:
        if not self.is_convincing:
            raise InvalidError(
                "missing_header",
                f"Line {self.line} looks like data, not column names. Add a row of names, or give "
                f"?header_row={self.line} if these are the names, or ?header_row=0 to have them be column1, column2...",
            )


def find_header(rows: Sequence[Row], given: int | None, expected: Collection[str] = ()) -> Header:
    """The header of these first rows: on line `given`, else the row of the `expected` names, else found by shape."""
    rows = [row for row in rows if row.filled]
    if not rows:
        raise InvalidError("empty_table", "The table is empty.")
    if given == 0:
        return Header([f"column{number + 1}" for number in range(len(rows[0].fields))], 0, 1, rows)
    shape = _Shape(rows)
    if given is not None:
        index = next((index for index, row in enumerate(rows) if row.line == given), None)
        if index is None:
            raise InvalidError("missing_header", f"Line {given}, given as ?header_row, holds no column names.")
        return shape.header_at(index, is_convincing=True)
    if expected:
        for index, row in enumerate(rows[:_MAX_PREAMBLE]):
            if set(expected) <= set(row.cells):
                return shape.header_at(index, is_convincing=True)
    index = shape.header_index()
    return shape.header_at(index, is_convincing=shape.could_be_names(index))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields, where later rows count for more, and the wider wins a tie."""
    widths = Counter(len(row.fields) for row in [*rows, *rows[len(rows) // 2 : -1]])
    return max(widths, key=lambda width: (widths[width], width))


class _Shape:
    """What the body of a table looks like, as its later rows show it."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.width = usual_width(rows)
        full = [row for row in rows if len(row.fields) == self.width]
        self.body = full[len(full) // 2 :][-20:]
        values = Counter(position for row in self.body for position in row.values)
        words = Counter(position for row in self.body for position in row.words)
        self.typed = {position for position, count in values.items() if count >= words[position]}
        self.used = set[int]().union(*(row.filled for row in self.body))

    def header_index(self) -> int:
        """The first row as wide as the table, unless it and those after it only lead up to a row of names."""
        top = self.rows[:_MAX_PREAMBLE]
        first = next((index for index, row in enumerate(top) if self._spans_table(row)), 0)
        for index in range(first + 1, len(top)):
            if self._is_data(top[index - 1]) and not _is_remark(top[index - 1]) and index - 1 > first:
                break
            if self._is_names(top[index]) and self._is_preamble(top[first:index], top[index]):
                first = index
        # Over rows that can only be data, even a row with most names missing is the header.
        above = top[first - 1]
        is_sparse = first and len(above.fields) == self.width and len(above.words) > 1
        return first - 1 if is_sparse and not self.could_be_names(first) else first

    def could_be_names(self, index: int) -> bool:
        """Numbers can be names where others in their row are words, or where they are unlike the rows below."""
        row, below = self.rows[index], self.rows[index + 1 : index + 4]
        if not below or not row.values or row.words & self.typed:
            return True
        positions = sorted(row.values)
        names = [row.cells[position] for position in positions]
        under = [[each.cells[position] for position in positions if position in each.values] for each in below]
        for is_kind in (_is_year, _is_date):
            if all(map(is_kind, names)) and not any(is_kind(cell) for cells in under for cell in cells):
                return True
        if not _count_up(names) or any(len(cells) > 2 and _count_up(cells) for cells in under):
            return False
        # pandas numbers its columns from 0, but 0,1 over whole numbers may as well be the first point of a line.
        is_telling = len(names) > 2 or 0 not in row.filled or not all(map(str.isdecimal, chain(*under)))
        return (
            len(names) > 3 or (names[:2] == ["0", "1"] and is_telling) or (len(names) > 2 and bool(_is_year(names[0])))
        )

    def header_at(self, index: int, *, is_convincing: bool) -> Header:
        row, below = self.rows[index], list(self.rows[index + 1 :])
        data_line, warnings = row.last_line + 1, []
        if below and _is_rule(below[0]):
            data_line = below.pop(0).last_line + 1
        if len(below) > 1 and self._is_units(below[0]):
            message = f"Line {below[0].line} was taken for the columns' units, and left out."
            warnings.append(Notice(code="units_row_skipped", message=message))
            data_line = below.pop(0).last_line + 1
        if len(below) > 1 and len(self.typed) > 1 and self._is_names(below[0]):
            message = (
                f"The names were taken from line {row.line}, but line {below[0].line} looks like names too. "
                f"If the table starts there, give ?header_row={below[0].line}."
            )
            warnings.append(Notice(code="second_header", message=message))
        return Header(row.cells, row.line, data_line, below, is_convincing, tuple(warnings))

    def _spans_table(self, row: Row) -> bool:
        # The column of a row index has no name.
        is_all_but_index = len(row.fields) == self.width and self.used - row.filled == {0}
        return 2 * len(row.filled) > len(self.used) or is_all_but_index or self._lacks_only_index(row)

    def _lacks_only_index(self, row: Row) -> bool:
        return (
            len(row.filled) == len(row.fields) == self.width - 1
            and row is self.rows[0]
            and not self._is_names(self.rows[1])
        )

    def _is_complete(self, row: Row) -> bool:
        named = [text for text in row.cells if text]
        return self.used - row.filled <= {0} and len(set(named)) == len(named) and len(row.fields) <= self.width + 1

    def _is_names(self, row: Row) -> bool:
        """Has a word over every column of numbers or dates, and a name for every column."""
        typed = self.typed - ({0} - row.filled)
        return bool(typed) and typed <= row.words and self._is_complete(row) and not self._is_units(row)

    def _is_data(self, row: Row) -> bool:
        return len(row.fields) == self.width and bool(row.values & self.typed) and not row.words & self.typed

    def _is_preamble(self, rows: Sequence[Row], following: Row) -> bool:
        if all(_is_remark(row) or not (self._is_complete(row) or self._is_data(row)) for row in rows):
            return True
        if len(self.typed) > 1 and self._is_title(rows[-1], following) and not any(map(self._is_data, rows)):
            return True
        is_set_apart = following.line > rows[-1].last_line + 1
        return is_set_apart and not any(self._is_data(row) for row in rows[1:])

    def _is_title(self, row: Row, following: Row) -> bool:
        """Its commas give it as many fields as the table has: `Sales, Oslo` or `Year,2024`."""
        return (row.is_prose and not following.is_prose) or bool(row.values and row.words & self.typed)

    def _is_units(self, row: Row) -> bool:
        units = {position for position in row.words if _is_unit(row.cells[position].lower())}
        is_telling = any(len(row.cells[position]) > 1 or not row.cells[position].isalpha() for position in units)
        return is_telling and not row.values and units == row.words and bool(units & self.typed)


def _count_up(cells: Sequence[str]) -> bool:
    """Whether these are whole numbers that rise in equal steps."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = {int(later) - int(cell) for cell, later in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def _is_rule(row: Row) -> bool:
    """The dashes that database shells and Markdown put under the names, or that stand for no unit."""
    is_long = len(row.filled) > 1 or "---" in "".join(row.cells)
    return is_long and all(re.fullmatch(r":?[-=+]+:?", row.cells[position]) for position in row.filled)


def _is_remark(row: Row) -> bool:
    first = row.cells[min(row.filled)]
    return first.endswith(":") or (first.startswith(("#", "//")) and first != "#")
