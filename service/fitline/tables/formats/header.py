"""The header of a CSV file or a sheet: its names, which may span rows, and the line on which the data start."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from fitline.errors import InvalidError, Notice, Remedy, quoted
from fitline.tables.formats.rows import TableShape, TextRow, is_out_of_place, is_year, recurs, typed_columns
from fitline.tables.formats.titles import MAX_PREAMBLE_ROWS, could_be_names, index_of_names

HEAD_ROWS = 200
_MAX_ROWS_UNDER_NAMES = 4
# What SurveyMonkey, Qualtrics and yfinance write under the names, and the Humanitarian Exchange Language's tags.
_is_export_label = re.compile(r'(?:Open-Ended )?Response|\{"ImportId".*|Ticker|#[a-z]+(?: ?\+\w+)+').fullmatch


@dataclass(frozen=True)
class TableHeader:
    """A table's names, and the first `rows` of data under them. Lines count from 1.

    line: that of the names, or 0 where the table has none. is_convincing: they do not look like a row of data.
    """

    names: list[str]
    line: int
    data_line: int
    rows: list[TextRow]
    is_convincing: bool = True
    warnings: tuple[Notice, ...] = ()

    @cached_property
    def typed(self) -> set[int]:
        """The columns that hold numbers, dates or booleans."""
        return typed_columns([row for row in self.rows if len(row.fields) == len(self.names)][-20:])

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows if len(row.fields) == len(self.names)]

    def labels_groups(self, position: int) -> bool:
        """Whether a column repeats as no row index does."""
        cells = self.column(position)
        if not cells or not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
            return len(set(cells)) < len(cells)
        # The index of a resampled table repeats a few numbers, and that of stacked tables counts from 0 or 1 again.
        numbers = list(map(int, cells))
        n_steps = sum(later == number + 1 for number, later in pairwise(numbers)) if min(numbers) <= 1 else 0
        return 2 * max(len(set(cells)), n_steps + 1) <= len(cells)

    def empty_columns(self) -> set[int]:
        return set(range(len(self.names))).difference(*(row.filled for row in self.rows))

    def check(self) -> None:
        if not self.is_convincing:
            here = header_at(self.line)
            nowhere = header_at(0)
            cause = f"Line {self.line} looks like data, not column names."
            advice = (
                f"Add a row of names, or give {here} if these are the names, "
                f"or {nowhere} to have them be column1, column2..."
            )
            raise InvalidError("missing_header", cause, here, nowhere, advice=advice)


def header_at(line: int) -> Remedy:
    return Remedy(parameter="header_row", value=str(line))


def find_header(rows: Sequence[TextRow], given: int | None, expected: Collection[str] = ()) -> TableHeader:
    """The header of these first rows: on line `given`, else the row of the `expected` names, else found by shape."""
    rows = [row for row in rows if row.filled]
    if not rows:
        raise InvalidError("empty_table", "The table is empty.")
    if given == 0:
        return TableHeader([f"column{number + 1}" for number in range(len(rows[0].fields))], 0, 1, rows)
    shape = TableShape(rows)
    wanted = set(expected)
    if given is not None:
        index = next((index for index, row in enumerate(rows) if row.line == given), None)
        if index is None:
            other = Remedy(parameter="header_row")
            cause = f"Line {given} holds no column names."
            raise InvalidError("missing_header", cause, other, advice=f"Give another as {other}.")
        return _HeaderReader(shape, wanted, is_sure=True).read(index)
    for index, row in enumerate(rows[:MAX_PREAMBLE_ROWS] if wanted else ()):
        if wanted.issubset(row.cells):
            return _HeaderReader(shape, wanted, is_sure=True).read(index)
    index = index_of_names(shape)
    reader = _HeaderReader(shape, wanted, is_sure=False)
    return reader.read(reader.top_of_names(index), is_convincing=could_be_names(shape, index))


@dataclass(frozen=True)
class _HeaderReader:
    """Gathers the rows that belong to the names.

    is_sure: one row is known to hold them, so the next is left out only where it cannot be a faulty row of data.
    """

    shape: TableShape
    expected: set[str]
    is_sure: bool

    def top_of_names(self, index: int) -> int:
        """The first of the rows that the names span, where this row does not tell the columns apart by itself."""
        rows = self.shape.rows
        while index and self._completes(rows[index - 1], rows[index]):
            if len(rows[index].filled & self.shape.typed) < 2 and not self._is_no_data(rows[index], rows[index + 1 :]):
                break
            index -= 1
        return index

    def read(self, index: int, *, is_convincing: bool = True) -> TableHeader:
        """The header that starts at this row."""
        top = names = last = self.shape.rows[index]
        below = list(self.shape.rows[index + 1 :])
        warnings: list[Notice] = []
        is_under_level = index > 0 and self._is_level(self.shape.rows[index - 1])
        if below and self._is_rule(below[0]):
            last = below.pop(0)
        for _ in range(_MAX_ROWS_UNDER_NAMES):
            if len(below) < 2:
                break
            row, *later = below
            has_levels = is_under_level or any(warning.code != "units_row_skipped" for warning in warnings)
            if self._names_index(row, names, has_levels=has_levels):
                names = TextRow([row.cells[0], *names.cells[1:]], top.line, row.last_line)
            elif self._completes(names, row) and self._is_no_data(row, later):
                names = _joined(names, row)
                message = f"The names span lines {top.line} to {row.line}, and were joined: {quoted(names.cells[-1])}."
                warnings.append(Notice(code="names_joined", message=message))
            elif self.shape.is_units(row):
                message = f"Line {row.line} was taken for the columns' units, and left out."
                warnings.append(Notice(code="units_row_skipped", message=message))
            elif self._is_second_header(names, row, later):
                warnings.append(_second_header_notice(top.line, row.line))
            else:
                break
            last = below.pop(0)
        return TableHeader(names.cells, top.line, last.last_line + 1, below, is_convincing, tuple(warnings))

    def _is_no_data(self, row: TextRow, later: Sequence[TextRow]) -> bool:
        if row.values:
            return bool(later) and _has_years_over_numbers(row, later[-1])
        return self._has_export_label(row, later) or is_out_of_place(row, self.shape.typed, later)

    def _has_export_label(self, row: TextRow, later: Sequence[TextRow]) -> bool:
        """`Response` may be a level too, which a few rows of mere text cannot show."""
        labels = [at for at in row.words if _is_export_label(row.cells[at]) and not recurs(row, at, later)]
        return any(self.shape.typed or len(later) >= 8 or row.cells[at] != "Response" for at in labels)

    def _completes(self, upper: TextRow, lower: TextRow) -> bool:
        """Whether these rows tell the columns apart better together than either does alone."""
        shape = self.shape
        if lower.line != upper.last_line + 1 or not len(upper.fields) == len(lower.fields) == shape.width:
            return False
        are_years = all(is_year(upper.cells[at]) for at in upper.values)
        if upper.is_remark or upper.filled == {0} or (shape.is_data(upper) and not are_years):
            return False
        joined = _joined(upper, lower)
        keeps_expected = self.expected & set(upper.cells) <= set(joined.cells)
        rivals = [upper] if any(map(_is_export_label, lower.cells)) else [upper, lower]
        return keeps_expected and shape.count_unnamed(joined) < min(map(shape.count_unnamed, rivals))

    def _is_second_header(self, names: TextRow, row: TextRow, later: Sequence[TextRow]) -> bool:
        if row.values or not row.words:
            return False
        if row.cells == names.cells and self.shape.typed:
            return True
        # Qualtrics writes its questions above its ids.
        if self._has_export_label(row, later) or any(cell.startswith('{"ImportId"') for cell in later[0].cells):
            return True
        return not self.is_sure and is_out_of_place(row, self.shape.typed, later)

    def _is_level(self, row: TextRow) -> bool:
        """Whether it is an upper row of a pandas pivot table's names: one name, over all columns but the first."""
        return len(row.filled) > 1 and row.filled == self.shape.used - {0} and len(set(row.cells)) == 2

    def _names_index(self, row: TextRow, names: TextRow, *, has_levels: bool) -> bool:
        """Whether it holds only the row index's name, which pandas puts under names that have several levels."""
        if not row.filled == row.words == {0}:
            return False
        if 0 in self.shape.typed:
            return has_levels or 0 not in names.filled
        # Over text it may as well be a heading, or a row whose values are missing.
        return has_levels and self.shape.width > 2 and not self.is_sure

    def _is_rule(self, row: TextRow) -> bool:
        """The dashes that database shells and Markdown put under the names, or that stand for no unit.

        In a row to predict from, single dashes are missing values.
        """
        is_long = (len(row.filled) > 1 and not self.expected) or "---" in "".join(row.cells)
        return is_long and all(re.fullmatch(r":?[-=+]+:?", row.cells[at]) for at in row.filled)


def _has_years_over_numbers(row: TextRow, data: TextRow) -> bool:
    years = all(is_year(row.cells[at]) and at in data.values and not is_year(data.cells[at]) for at in row.values)
    return years and len(row.values) > 1


def _joined(upper: TextRow, lower: TextRow) -> TextRow:
    """`Spring` over `rain` is `Spring rain`. A group's name reaches over the gaps to its right."""
    groups: Iterable[str] = accumulate(upper.cells, lambda group, cell: cell or group)
    cells = zip(groups, upper.cells, lower.cells, strict=True)
    names = [
        own if not name or (own and _is_export_label(name)) else f"{group} {name}".strip() for group, own, name in cells
    ]
    return TextRow(names, upper.line, lower.last_line)


def _second_header_notice(first: int, second: int) -> Notice:
    as_names = header_at(second)
    as_data = header_at(first)
    cause = f"Line {second} was taken for a second row of names, and left out."
    advice = f"If the table starts there, give {as_names}; if it is data, give {as_data}."
    return Notice.of("second_header", cause, as_names, as_data, advice=advice)
