"""Rows as text, and what their cells look like. This is enough to tell names, titles and notes from data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fitline.tables.parsing.cells import BLANKS, MARKERS
from fitline.tables.parsing.labels import label
from fitline.tables.parsing.numerals import CURRENCY, MEASURE

DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[t ] ?\d\d?:[\d:.]+ ?(?:[a-z]{1,4})? ?(?:[+-][\d:]+)?)?"
is_year = re.compile(r"(?:19|20)\d\d").fullmatch
_is_value = re.compile(
    rf"[-+−(]{{0,2}}(?:{CURRENCY} ?)?-?[.,]?\d(?:[.,' \u00a0\u202f]?\d)*\.?(?:e[+-]?\d+)?"
    rf"(?: ?(?:{CURRENCY}|{MEASURE}))?[)-]?"
    rf"|{DATE}|true|false"
).fullmatch
is_unit = re.compile(
    rf"[(\[].*[)\]]|(?:in )?(?:k?{CURRENCY}|{MEASURE}|[a-z#]|pcs|percent|deg ?[cf]?"
    r"|(?:year|month|week|day|hour|minute|second|unit|count|date|dollar|euro|pound|acre|mile)s?"
    r"|(?:square |sq\.? ?)?(?:met(?:re|er)s?|feet))(?:/\S+)?"
).fullmatch


@dataclass(frozen=True)
class TextRow:
    """A row's fields as written, and the lines on which it starts and ends. Its sets hold positions of columns."""

    fields: Sequence[str]
    line: int = 0
    last_line: int = 0
    n_spaced_commas: int = 0

    @cached_property
    def cells(self) -> list[str]:
        """The fields without their padding."""
        return [label(text) for text in self.fields]

    @cached_property
    def filled(self) -> set[int]:
        return {at for at, text in enumerate(self.cells) if text}

    @cached_property
    def values(self) -> set[int]:
        """Where it holds what looks like a number, a date or a boolean."""
        return {at for at in self.filled if len(self.cells[at]) < 80 and _is_value(self.cells[at].lower())}

    @cached_property
    def words(self) -> set[int]:
        """Where it holds any other text, but for `NA` and the like."""
        lowered = ((at, self.cells[at].lower()) for at in self.filled - self.values)
        return {at for at, text in lowered if text not in BLANKS and text not in MARKERS}

    @property
    def is_prose(self) -> bool:
        """Whether a space follows each comma."""
        return self.n_spaced_commas == len(self.fields) - 1 > 0

    @property
    def is_remark(self) -> bool:
        """Whether it starts as `# comment` or `Exported:` do."""
        first = self.cells[min(self.filled)]
        return first.endswith(":") or (first.startswith(("#", "//")) and first != "#")


class TableShape:
    """What a table's rows of data look like, as the later of its first `rows` show it.

    width: their usual number of fields. used: the columns that hold anything.
    typed: the columns that hold numbers, dates or booleans.
    """

    def __init__(self, rows: Sequence[TextRow]) -> None:
        self.rows = rows
        self.width = usual_width(rows)
        full = [row for row in rows if len(row.fields) == self.width]
        self._data = full[len(full) // 2 :][-20:]
        self.typed = typed_columns(self._data)
        self.used = set[int]().union(*(row.filled for row in self._data))

    def is_data(self, row: TextRow) -> bool:
        return len(row.fields) == self.width and bool(row.values & self.typed) and not row.words & self.typed

    def is_complete(self, row: TextRow) -> bool:
        """Whether it has a distinct text for every column, but perhaps the first."""
        named = [text for text in row.cells if text]
        return self.used - row.filled <= {0} and len(set(named)) == len(named) and len(row.fields) <= self.width + 1

    def is_names(self, row: TextRow) -> bool:
        """Whether it is complete, and has a word over every typed column."""
        typed = self.typed - ({0} - row.filled)
        return bool(typed) and typed <= row.words and self.is_complete(row) and not self.is_units(row)

    def is_units(self, row: TextRow) -> bool:
        units = {at for at in row.words if is_unit(row.cells[at].lower())}
        # Single letters are as likely to be names.
        is_telling = any(len(row.cells[at]) > 1 or not row.cells[at].isalpha() for at in units)
        return is_telling and not row.values and units == row.words and bool(units & self.typed)

    def count_unnamed(self, row: TextRow) -> int:
        """How many columns it leaves without a name of their own. One that counts the rows needs none."""
        is_counted = count_up([each.cells[0] for each in self._data])
        names = [row.cells[at] for at in self.used if at or not is_counted]
        return len(names) - len(set(names) - {""})


def typed_columns(rows: Sequence[TextRow]) -> set[int]:
    """Where these rows hold numbers, dates or booleans rather than words."""
    values = Counter(at for row in rows for at in row.values)
    words = Counter(at for row in rows for at in row.words)
    return {at for at, count in values.items() if count >= words[at]}


def usual_width(rows: Sequence[TextRow]) -> int:
    """The commonest number of fields, where later rows count for more, and the wider wins a tie."""
    widths = Counter(len(row.fields) for row in [*rows, *rows[len(rows) // 2 : -1]])
    return max(widths, key=lambda width: (widths[width], width))


def count_up(cells: Sequence[str]) -> bool:
    """Whether these are whole numbers that rise in equal steps."""
    if not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    steps = {int(later) - int(cell) for cell, later in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def recurs(row: TextRow, position: int, later: Sequence[TextRow]) -> bool:
    """Whether any of the `later` rows has this row's text in this column."""
    return any(position in each.filled and each.cells[position] == row.cells[position] for each in later)


def is_out_of_place(row: TextRow, typed: set[int], later: Sequence[TextRow]) -> bool:
    """Whether a row has words over numbers, and is too unlike the `later` rows to be data with a stray word.

    One such word is enough only in a longer table, where its column has no other and none of the row's words recurs.
    """
    over = row.filled & typed
    # `<5` is a value of a kind.
    if row.values or not over & row.words or any(recurs(row, at, later) or row.cells[at][0] in "<>≤≥~" for at in over):
        return False
    if len(over & row.words) > 1:
        return True
    is_alone = len(later) >= 8 and not any(over & each.words for each in later[1:-3])
    is_telling = len(row.fields) > 1 or row.cells[0].endswith("?")
    return is_alone and is_telling and not any(recurs(row, at, later) for at in row.words)
