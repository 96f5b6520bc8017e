"""How a CSV file's lines split into fields. Each plausible layout is tried on its head, and the best is kept."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from fitline.errors import InvalidError
from fitline.tables.formats.header import HEAD_ROWS, TableHeader, find_header
from fitline.tables.formats.raw import Request
from fitline.tables.formats.rewrites import (
    FixedWidths,
    Rewrite,
    SingleQuotes,
    split_at_gaps,
    split_at_spaces,
    unescape_quotes,
)
from fitline.tables.formats.rows import TextRow, usual_width

SEPARATORS = "\t;|,"
# A table of one column is read with a separator that no text holds.
NO_SEPARATOR = "\x1f"
_HEAD_CHARACTERS = 1 << 17


@dataclass(frozen=True)
class CsvLayout:
    """One way to split lines into fields: at `separator`, once `rewrites` have made plain CSV of them.

    is_spaced: the file itself has spaces or tabs between its values, in runs of any length.
    """

    separator: str
    rewrites: tuple[Rewrite, ...] = ()
    is_spaced: bool = False

    def rewritten(self, text: bytes) -> bytes:
        text = unescape_quotes(text)
        for rewrite in self.rewrites:
            text = rewrite(text)
        return text


class _Grade(IntEnum):
    """How far the text holds together as a table."""

    NO_TABLE = 0
    ONE_COLUMN_OF_SEVERAL = 1
    RAGGED_SPACES = 2
    RAGGED = 3
    REGULAR = 4


class _Rank(NamedTuple):
    """What makes a layout likely, the weightiest first."""

    grade: _Grade
    has_expected_names: bool = False
    has_names: bool = False
    typed_share: float = 0
    names_every_field: bool = False
    is_split: bool = False
    regular_share: float = 0
    height: int = 0


@dataclass(frozen=True)
class LayoutTrial:
    """The head of a file as one layout reads it. `text` is that head, rewritten; `expected` are a model's inputs."""

    layout: CsvLayout
    text: str
    header: TableHeader
    expected: frozenset[str]

    @cached_property
    def _rows(self) -> list[TextRow]:
        return self.header.rows[:40]

    @cached_property
    def _width(self) -> int:
        return usual_width(self._rows) if self._rows else len(self.header.names)

    @cached_property
    def regular_share(self) -> float:
        """The share of the rows that have the usual width."""
        rows = self.header.rows
        return sum(len(row.fields) == self._width for row in rows) / len(rows) if rows else 1

    @cached_property
    def _typed_share(self) -> float:
        """The share of the cells that are numbers, dates or booleans."""
        return sum(len(row.values) for row in self._rows) / max(sum(len(row.filled) for row in self._rows), 1)

    @property
    def _has_expected_names(self) -> bool:
        return bool(self.expected) and self.expected.issubset(self.header.names)

    @property
    def leaves_no_doubt(self) -> bool:
        """Whether spaces need not be tried. Tabs may be only a part of what aligns a table."""
        if self._width == 1 or self._width != len(self.header.names) or self.regular_share <= 0.5:
            return False
        if self.layout.separator != "\t":
            return True
        words = (row.cells[at] for row in self._rows for at in row.words)
        has_spaced_numbers = any(re.search(r"  [-.]?\d|\d  |\d -?\d", word) for word in words)
        return self.regular_share == 1 and self.header.is_convincing and not has_spaced_numbers

    @cached_property
    def rank(self) -> _Rank:
        grade = self._grade()
        if grade < _Grade.RAGGED:
            return _Rank(grade)
        return _Rank(
            _Grade.REGULAR if self._has_expected_names else grade,
            self._has_expected_names,
            self.header.is_convincing,
            round(self._typed_share, 1),
            len(self.header.names) == self._width,
            self.layout.separator != NO_SEPARATOR,
            self.regular_share,
            -self.header.line,
        )

    def _grade(self) -> _Grade:
        header = self.header
        n_names = len(header.names)
        if self.layout.separator == NO_SEPARATOR:
            if header.line and not self._has_expected_names and _hides_several_names(header):
                return _Grade.ONE_COLUMN_OF_SEVERAL
            is_whole = self._typed_share > 0.5 or not self._rows or not _has_separator(self._rows[0].fields[0])
            return _Grade.REGULAR if is_whole else _Grade.RAGGED
        if max(self._width, n_names) == 1:
            return _Grade.NO_TABLE
        is_regular = self.regular_share > 0.5 and abs(n_names - self._width) <= 1
        if not self.layout.is_spaced:
            return _Grade.REGULAR if is_regular else _Grade.RAGGED
        # Spaces occur within values too, so the less regular the rows are, the more numbers they must hold.
        is_typed = self._typed_share >= (0.25 if self.regular_share > 0.9 else 0.5) or (
            self.regular_share == 1 and len(self._rows) > 4 and n_names == self._width and bool(header.typed)
        )
        if is_regular and self._width > 1 and (is_typed or self._has_expected_names):
            return _Grade.REGULAR
        is_table = self._typed_share >= 0.25 and n_names > 1 and header.line == 1 and header.is_convincing
        return _Grade.RAGGED_SPACES if is_table else _Grade.NO_TABLE


def best_layout(head: str, separator: str | None, request: Request) -> LayoutTrial:
    """The layout under which the rows are regular, have names, and hold the most numbers and dates."""
    raw = head.encode()
    refusal = InvalidError("empty_table", "The table is empty.")

    def tried(layouts: Iterator[CsvLayout]) -> Iterator[LayoutTrial]:
        nonlocal refusal
        for layout in layouts:
            text = layout.rewritten(raw).decode()
            try:
                rows = _first_rows(text, layout.separator, request)
                header = find_header(rows, request.options.header_row, request.required)
            except InvalidError as error:
                refusal = error
            else:
                yield LayoutTrial(layout, text, header, frozenset(request.required))

    marks = [separator] if separator else [*filter(head.__contains__, SEPARATORS), NO_SEPARATOR]
    trials = [trial for mark in marks if mark != " " for trial in tried(_quotings(CsvLayout(mark), raw, mark))]
    may_be_spaced = not separator and not any(each.leaves_no_doubt for each in trials) and re.search("[ \t]", head)
    if separator == " " or may_be_spaced:
        trials += _most_regular(list(tried(_spaced_layouts(head))))
    if not (trials := [trial for trial in trials if separator or trial.rank.grade > _Grade.NO_TABLE]):
        raise refusal
    if request.columns is not None and not request.has_formats:
        # A model without formats learned its levels with their single quotes on. Among equals the first wins.
        trials.sort(key=lambda trial: any(isinstance(each, SingleQuotes) for each in trial.layout.rewrites))
    return max(trials, key=lambda trial: trial.rank)


def _most_regular(spaced: list[LayoutTrial]) -> list[LayoutTrial]:
    """Among spaced layouts the share of numbers comes later: cutting `Route 66` in two would only seem to raise it."""
    merits = [(*each.rank[:3], each.regular_share) for each in spaced]
    return [each for each, merit in zip(spaced, merits, strict=True) if merit == max(merits)]


def _spaced_layouts(head: str) -> Iterator[CsvLayout]:
    """The ways to align a table, the quickest to read first."""
    yield from _quotings(CsvLayout(" ", (split_at_spaces,), is_spaced=True), head.encode(), " \t")
    if re.search(r"\S[ \t]{2,}\S", head):
        yield CsvLayout("\t", (split_at_gaps,), is_spaced=True)
    if "  " in head and (widths := FixedWidths.found_in(head)).gutters:
        yield CsvLayout("\t", (widths,), is_spaced=True)


def _quotings(layout: CsvLayout, head: bytes, separators: str) -> Iterator[CsvLayout]:
    """The layout with single quotes, if the text seems to use them, and without."""
    if (quotes := SingleQuotes(separators.encode())).are_used_in(head):
        yield replace(layout, rewrites=(quotes, *layout.rewrites))
    yield layout


def _hides_several_names(header: TableHeader) -> bool:
    """Whether what would be a single name is several, separated, aligned or quoted, or else a row of numbers."""
    name = header.names[0]
    if _has_separator(name):
        return True
    words = name.split()
    if len(TextRow(words).values) > 1 and all(len(row.cells[0].split()) == len(words) for row in header.rows[:5]):
        return True
    return bool(re.search(r'\S  +\S| "[^"]+"$', name)) and not any(row.values for row in header.rows)


def _has_separator(text: str) -> bool:
    return any(mark in text for mark in SEPARATORS)


def _first_rows(head: str, separator: str, request: Request) -> list[TextRow]:
    """A wide table gives fewer."""
    lines = io.StringIO(head, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[TextRow] = []
    line = 1
    start = 0
    try:
        for fields in reader:
            request.check_shape(0, len(fields))
            if line >= (request.options.header_row or 0) and any(fields):
                n_spaced = head.count(", ", start, lines.tell()) if separator == "," else 0
                rows.append(TextRow(fields, line, reader.line_num, n_spaced))
            line = reader.line_num + 1
            start = lines.tell()
            if len(rows) >= HEAD_ROWS or (len(rows) >= 5 and start > _HEAD_CHARACTERS):
                break
    except csv.Error:
        pass  # A field too long for this reader ends the sample.
    return rows
