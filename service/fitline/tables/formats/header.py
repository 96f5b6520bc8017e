"""Finding the column names among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise

from fitline.errors import InvalidError, Notice, quoted
from fitline.tables.parsing.cells import BLANKS, MARKERS
from fitline.tables.parsing.labels import label
from fitline.tables.parsing.numerals import CURRENCY, MEASURE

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
_unit_of = re.compile(r"\d ?([^\d\s.,)-]+)$").findall
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_mentions_day = re.compile(rf"{_DATE}|\b{_MONTH} (?:\d\d?,? )?\d{{4}}\b|\bas of\b|\w: ", re.IGNORECASE).search
_mentions_year = re.compile(r"\b(?:19|20)\d\d\b").search
# What SurveyMonkey, Qualtrics and yfinance write under the names.
_is_export_label = re.compile(r'(?:Open-Ended )?Response|\{"ImportId".*|Ticker').fullmatch
_MAX_HEADER_ROWS = 4


@dataclass(frozen=True)
class TextRow:
    """A row's fields as written, and the lines on which it starts and ends."""

    line: int
    last_line: int
    fields: Sequence[str]
    n_spaced_commas: int = 0

    @property
    def is_prose(self) -> bool:
        """Whether a space follows each comma."""
        return self.n_spaced_commas == len(self.fields) - 1 > 0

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
class TableHeader:
    """`line` is 0 where the table has no names of its own. `rows` are the first rows of data."""

    names: list[str]
    line: int
    data_line: int
    rows: list[TextRow]
    is_convincing: bool = True
    warnings: tuple[Notice, ...] = ()

    @cached_property
    def typed(self) -> set[int]:
        return typed_columns([row for row in self.rows if len(row.fields) == len(self.names)][-20:])

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows if len(row.fields) == len(self.names)]

    def labels_groups(self, position: int) -> bool:
        """Whether a column repeats as no row index does. That of stacked or resampled tables repeats a few numbers."""
        cells = self.column(position)
        if not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
            return len(set(cells)) < len(cells)
        n_steps = sum(int(later) == int(cell) + 1 for cell, later in pairwise(cells))
        return 2 * max(len(set(cells)), n_steps + 1) <= len(cells)

    def empty_columns(self, width: int) -> set[int]:
        return set(range(width)).difference(*(row.filled for row in self.rows))

    def check(self) -> None:
        if not self.is_convincing:
            raise InvalidError(
                "missing_header",
                f"Line {self.line} looks like data, not column names. Add a row of names, or give "
                f"?header_row={self.line} if these are the names, or ?header_row=0 to have them be column1, column2...",
            )


def find_header(rows: Sequence[TextRow], given: int | None, expected: Collection[str] = ()) -> TableHeader:
    """The header of these first rows: on line `given`, else the row of the `expected` names, else found by shape."""
    rows = [row for row in rows if row.filled]
    if not rows:
        raise InvalidError("empty_table", "The table is empty.")
    if given == 0:
        return TableHeader([f"column{number + 1}" for number in range(len(rows[0].fields))], 0, 1, rows)
    shape = _Shape(rows, expected, is_sure=given is not None or bool(expected))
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
    return shape.header_at(shape.top_of_names(index), is_convincing=shape.could_be_names(index))


def typed_columns(rows: Sequence[TextRow]) -> set[int]:
    """Where these rows hold numbers, dates or booleans rather than words."""
    values = Counter(position for row in rows for position in row.values)
    words = Counter(position for row in rows for position in row.words)
    return {position for position, count in values.items() if count >= words[position]}


def usual_width(rows: Sequence[TextRow]) -> int:
    """The commonest number of fields, where later rows count for more, and the wider wins a tie."""
    widths = Counter(len(row.fields) for row in [*rows, *rows[len(rows) // 2 : -1]])
    return max(widths, key=lambda width: (widths[width], width))


class _Shape:
    """What the body of a table looks like, as its later rows show it."""

    def __init__(self, rows: Sequence[TextRow], expected: Collection[str], *, is_sure: bool) -> None:
        """With `is_sure`, a row under the names is left out only where it cannot be a faulty row of data."""
        self.rows = rows
        self._expected = set(expected)
        self._is_sure = is_sure
        self.width = usual_width(rows)
        full = [row for row in rows if len(row.fields) == self.width]
        self.body = full[len(full) // 2 :][-20:]
        self.typed = typed_columns(self.body)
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
        has_names = len(above.words) > 1 or (above.words == self.typed and 0 not in above.filled)
        is_sparse = first and len(above.fields) == self.width and has_names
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
        # 1m, 3m and 6m over plain numbers, or over percentages.
        units_under = {unit for cells in under for cell in cells for unit in _unit_of(cell)}
        if 2 * sum(bool(set(_unit_of(name)) - units_under) for name in names) > len(names) and any(under):
            return True
        if not _count_up(names) or any(len(cells) > 2 and _count_up(cells) for cells in under):
            return False
        # pandas numbers its columns from 0, but 0,1 over whole numbers may as well be the first point of a line.
        is_telling = len(names) > 2 or 0 not in row.filled or not all(map(str.isdecimal, chain(*under)))
        return (
            len(names) > 3 or (names[:2] == ["0", "1"] and is_telling) or (len(names) > 2 and bool(_is_year(names[0])))
        )

    def top_of_names(self, index: int) -> int:
        """The first of the rows that the names span, where this row does not tell the columns apart by itself."""
        while index and self._completes(self.rows[index - 1], self.rows[index]):
            index -= 1
        return index

    def header_at(self, index: int, *, is_convincing: bool) -> TableHeader:
        """The names that start at this row. The data start under whatever else belongs to them."""
        top = self.rows[index]
        names, last, below, warnings = top, top, list(self.rows[index + 1 :]), []
        if below and self._is_rule(below[0]):
            last = below.pop(0)
        for _ in range(_MAX_HEADER_ROWS):
            if len(below) < 2:
                break
            row, later = below[0], below[1:]
            if last is not top and self._names_index(row):
                names = TextRow(top.line, row.last_line, [row.cells[0], *names.cells[1:]])
            elif self._is_subheading(row, later) and self._completes(names, row):
                names = _joined(names, row)
                message = f"The names span lines {top.line} to {row.line}, and were joined: {quoted(names.cells[-1])}."
                warnings.append(Notice(code="names_joined", message=message))
            elif self._is_units(row):
                message = f"Line {row.line} was taken for the columns' units, and left out."
                warnings.append(Notice(code="units_row_skipped", message=message))
            elif self._is_second_header(row, later):
                message = (
                    f"Line {row.line} was taken for a second row of names, and left out. If the table starts there, "
                    f"give ?header_row={row.line}; if it is data, give ?header_row={top.line}."
                )
                warnings.append(Notice(code="second_header", message=message))
            else:
                break
            last = below.pop(0)
        return TableHeader(names.cells, top.line, last.last_line + 1, below, is_convincing, tuple(warnings))

    def _is_subheading(self, row: TextRow, later: Sequence[TextRow]) -> bool:
        """Has words or years over the numbers, which the rows below never repeat. `<5` is a value of a kind."""
        over = row.filled & self.typed
        if row.values:
            is_year = [bool(_is_year(each.cells[at])) for each in (row, later[-1]) for at in row.values & each.values]
            return len(row.values) > 1 and is_year == [True] * len(row.values) + [False] * len(row.values)
        is_new = not any(_recurs(row, at, later) or row.cells[at][0] in "<>≤≥~" for at in over)
        return is_new and bool(over & row.words)

    def _completes(self, upper: TextRow, lower: TextRow) -> bool:
        """Whether these rows tell the columns apart better together than either does alone."""
        if lower.line != upper.last_line + 1 or not len(upper.fields) == len(lower.fields) == self.width:
            return False
        if _is_remark(upper) or upper.filled == {0} or (self._is_data(upper) and not self._are_years(upper)):
            return False
        joined = _joined(upper, lower)
        keeps_expected = self._expected & set(upper.cells) <= set(joined.cells)
        is_better = self._count_faults(joined) < min(map(self._count_faults, (upper, lower)))
        # A row with no word over the numbers is data. One with a single word may be, and names of groups leave gaps.
        return keeps_expected and is_better and len(lower.filled & self.typed) > 1

    def _are_years(self, row: TextRow) -> bool:
        return all(_is_year(row.cells[position]) for position in row.values)

    def _count_faults(self, row: TextRow) -> int:
        """How many columns it leaves without a name of their own. One that counts the rows needs none."""
        is_counted = _count_up([each.cells[0] for each in self.body])
        names = [row.cells[position] for position in self.used if position or not is_counted]
        return len(names) - len(set(names) - {""})

    def _is_second_header(self, row: TextRow, later: Sequence[TextRow]) -> bool:
        if row.values or not row.words:
            return False
        for each in (row, later[0]):
            if any(_is_export_label(each.cells[at]) and not _recurs(each, at, later[1:]) for at in each.words):
                return not each.values
        return not self._is_sure and len(row.words & self.typed) > 1 and self._is_subheading(row, later)

    def _names_index(self, row: TextRow) -> bool:
        """Under names of several rows, pandas gives the name of the index a row of its own."""
        return row.filled == row.words == {0} and self.width > 2 and (0 in self.typed or not self._is_sure)

    def _is_rule(self, row: TextRow) -> bool:
        """The dashes that database shells and Markdown put under the names, or that stand for no unit.

        In a row to predict from, single dashes are missing values.
        """
        is_long = (len(row.filled) > 1 and not self._expected) or "---" in "".join(row.cells)
        return is_long and all(re.fullmatch(r":?[-=+]+:?", row.cells[position]) for position in row.filled)

    def _spans_table(self, row: TextRow) -> bool:
        # The column of a row index has no name.
        is_all_but_index = len(row.fields) == self.width and self.used - row.filled == {0}
        return 2 * len(row.filled) > len(self.used) or is_all_but_index or self._lacks_only_index(row)

    def _lacks_only_index(self, row: TextRow) -> bool:
        return (
            len(row.filled) == len(row.fields) == self.width - 1
            and row is self.rows[0]
            and not self._is_names(self.rows[1])
        )

    def _is_complete(self, row: TextRow) -> bool:
        named = [text for text in row.cells if text]
        return self.used - row.filled <= {0} and len(set(named)) == len(named) and len(row.fields) <= self.width + 1

    def _is_names(self, row: TextRow) -> bool:
        """Has a word over every column of numbers or dates, and a name for every column."""
        typed = self.typed - ({0} - row.filled)
        return bool(typed) and typed <= row.words and self._is_complete(row) and not self._is_units(row)

    def _is_data(self, row: TextRow) -> bool:
        return len(row.fields) == self.width and bool(row.values & self.typed) and not row.words & self.typed

    def _is_preamble(self, rows: Sequence[TextRow], following: TextRow) -> bool:
        if all(_is_remark(row) or not (self._is_complete(row) or self._is_data(row)) for row in rows):
            return True
        if self._is_title(rows[-1], following) and not any(map(self._is_data, rows)):
            return True
        is_set_apart = following.line > rows[-1].last_line + 1
        return is_set_apart and not any(self._is_data(row) for row in rows[1:])

    def _is_title(self, row: TextRow, following: TextRow) -> bool:
        """Has as many fields as the table, but reads less like names than the next row: `Sales, Oslo`, `Year,2024`."""

        def only_here(mentions: Callable[[str], object]) -> bool:
            return any(map(mentions, row.cells)) and not any(map(mentions, following.cells))

        is_phrased = only_here(lambda cell: cell.count(" ") > 1) and all(" " in cell for cell in row.cells if cell)
        is_wordy = (is_phrased or only_here(_mentions_year)) and following.filled >= row.filled
        is_likely = is_wordy or (row.is_prose and not following.is_prose) or bool(row.values and row.words & self.typed)
        # Over a single column of numbers, the next row may be data with a stray word.
        return (is_likely and len(self.typed) > 1) or (only_here(_mentions_day) and not row.values >= self.typed)

    def _is_units(self, row: TextRow) -> bool:
        units = {position for position in row.words if _is_unit(row.cells[position].lower())}
        is_telling = any(len(row.cells[position]) > 1 or not row.cells[position].isalpha() for position in units)
        return is_telling and not row.values and units == row.words and bool(units & self.typed)


def _count_up(cells: Sequence[str]) -> bool:
    """Whether these are whole numbers that rise in equal steps."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = {int(later) - int(cell) for cell, later in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def _recurs(row: TextRow, position: int, later: Sequence[TextRow]) -> bool:
    return any(position in each.filled and each.cells[position] == row.cells[position] for each in later)


def _joined(upper: TextRow, lower: TextRow) -> TextRow:
    """`Spring` over `rain` is `Spring rain`. A group's name reaches over the gaps to its right."""
    groups: Iterable[str] = accumulate(upper.cells, lambda group, cell: cell or group)
    cells = zip(groups, upper.cells, lower.cells, strict=True)
    names = [f"{group} {name}".strip() if name else own for group, own, name in cells]
    return TextRow(upper.line, lower.last_line, names)


def _is_remark(row: TextRow) -> bool:
    first = row.cells[min(row.filled)]
    return first.endswith(":") or (first.startswith(("#", "//")) and first != "#")
