"""One block of CSV text as Arrow columns, with the line of each row."""

import csv as plain_csv
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from fitline.limits import MIB
from fitline.tables import compute as pc
from fitline.tables.formats.body import MAX_ROW_BYTES
from fitline.tables.formats.dialect import CsvDialect
from fitline.tables.formats.raw import Request, corrupt
from fitline.tables.formats.records import count_lines, has_leading_zeros, line_starts, record_lines, scan_quotes
from fitline.tables.formats.rewrites import trim_around_quotes
from fitline.tables.options import MAX_FOOTER_ROWS
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import COMMON_BLANKS, COMMON_BLANKS_AND_NA
from fitline.tables.parsing.labels import PADDING
from fitline.tables.parsing.traits import mask


@dataclass
class Block:
    """The rows of a block, the line on which each starts (from 0), and the fields of those that are `ragged`.

    gaps: the lines that were skipped as empty.
    rest: the text of a last record whose quotes are still open. is_broken: they can no longer be closed.
    """

    table: pa.Table
    lines: range | NDArray[np.int64]
    n_lines: int
    ragged: dict[int, list[str]] = field(default_factory=dict)
    gaps: list[int] = field(default_factory=list)
    rest: bytes = b""
    is_broken: bool = False


class BlockParser:
    """Parses the blocks of one file. It keeps no state between blocks, so any thread can call it."""

    def __init__(self, dialect: CsvDialect, marks: Mapping[int, int], request: Request, *, keeps_na: bool) -> None:
        """`marks` has the decimal mark of each column that is expected to hold bare numbers.

        With `keeps_na`, a block that has `NA` among those numbers gives them as text.
        """
        self._layout = dialect.layout
        self._separator = dialect.layout.separator.encode()
        self._filler = PADDING + '"' + dialect.layout.separator
        self._names = [str(position) for position in range(len(dialect.header.names))]
        self._keeps_empty = request.columns is not None
        # In a table of one column, an empty line is what a missing value looks like.
        self._lines_are_rows = self._keeps_empty and len(self._names) == 1
        # Spreadsheets pad a table with bare separators. Where they follow no data, they can only be meant as rows.
        self._padding = b" \r\n\x1a" + self._separator * bool(dialect.header.rows)
        self._nulls = COMMON_BLANKS if keeps_na else COMMON_BLANKS_AND_NA
        self._has_null_text = dialect.quotes_text and not request.has_formats
        decimal = "," if t.COMMA in marks.values() else "."
        wholes = {str(position): pa.int64() for position, mark in marks.items() if mark == t.NUMBER}
        floats = {str(position): pa.float64() for position, mark in marks.items() if mark != t.NUMBER}
        self._with_wholes = self._conversion(floats | wholes, decimal) if wholes else None
        self._conversions = [self._conversion(types, decimal) for types in ([floats, {}] if floats else [{}])]

    def __call__(self, text: bytes, is_last: bool) -> Block:
        written = self._without_empty_end(text) if is_last else text
        written += b"" if written.endswith((b"\n", b"\r")) or not written else b"\n"
        plain = trim_around_quotes(self._layout.rewritten(written), self._separator)
        block = self._plain(plain) or self._careful(plain)
        if block.rest:
            # It will be rewritten along with the next block.
            block.rest = written[line_starts(written)[block.n_lines] :]
            block.is_broken |= is_last or len(block.rest) > MAX_ROW_BYTES
        return block

    def _without_empty_end(self, text: bytes) -> bytes:
        """Up to the end of the last line that holds anything. DOS ends a file with the byte 1A."""
        end = len(text.rstrip(self._padding))
        last_fields = re.split(rb"[\r\n\x1a]", text[end : end + MIB], maxsplit=1)[0]
        return text[: end + len(last_fields)] if end else b""

    def _plain(self, text: bytes) -> Block | None:
        """The usual block, in which each line is one row."""
        table = self._table(text)
        if table is None or len(_possibly_empty(table)):
            return None
        if b'"' in text:
            last_line = max(text.rfind(b"\n", 0, -2), text.rfind(b"\r", 0, -2)) + 1
            if len(table) != count_lines(text) or scan_quotes(text, self._separator, last_line).open_at is not None:
                return None
        return Block(table, range(len(table)), len(table))

    def _careful(self, text: bytes) -> Block:
        """A block with empty or ragged rows, or line ends within quotes."""
        quoting = scan_quotes(text, self._separator)
        starts = line_starts(text)
        lines = record_lines(text, starts, quoting, with_empty=self._lines_are_rows)
        end = len(starts) - 1 if quoting.open_at is None else int(lines[starts[lines] <= quoting.open_at][-1])
        lines = lines[lines < end]
        table, irregular = self._set_aside(text[: starts[end]], len(lines))
        regular = np.delete(np.arange(len(lines)), list(irregular))
        kept = np.ones(len(regular), bool)
        for row in () if self._keeps_empty else _possibly_empty(table).tolist():
            line = lines[regular[row]]
            kept[row] = bool(text[starts[line] : starts[line + 1]].decode().strip(self._filler))
        # Each ragged row becomes a row of nulls, so that the footer can be told from a fault in the data.
        ragged = {record: fields for record, fields in irregular.items() if fields}
        nulls = list(ragged)
        gaps: list[int] = []
        if self._keeps_empty:
            # Bare separators are a row of missing values, even where there are too few or too many of them.
            bounds = ((record, starts[lines[record]], starts[lines[record] + 1]) for record in irregular)
            nulls = [record for record, *span in bounds if record in ragged or text.count(self._separator, *span)]
        records = np.union1d(regular[kept], np.array(nulls, np.int64))
        if nulls or not kept.all():
            table = table.take(pa.array(np.searchsorted(regular, records), mask=np.isin(records, nulls)))
        if self._keeps_empty:
            gaps = np.setdiff1d(record_lines(text, starts, quoting, with_empty=True), lines[records]).tolist()
        ragged = {int(np.searchsorted(records, record)): fields for record, fields in ragged.items()}
        gaps = [line for line in gaps if line < end]
        return Block(table, lines[records], end, ragged, gaps, text[starts[end] :], quoting.is_broken)

    def _set_aside(self, text: bytes, n_records: int) -> tuple[pa.Table, dict[int, list[str]]]:
        """The regular rows, and the fields of the others, of which an empty row has none."""
        if not n_records:
            return pa.table(dict.fromkeys(self._names, pa.nulls(0, pa.string()))), {}
        irregular: dict[int, list[str]] = {}
        ragged = set[int]()

        def note(row: csv.InvalidRow) -> str:
            # With more ragged rows than any footer has, the first of them will be refused: the rest do not matter.
            if row.number in ragged or (len(ragged) <= MAX_FOOTER_ROWS and row.text.strip(self._filler)):
                ragged.add(row.number)
            irregular[row.number - 1] = _fields(row, self._layout.separator) if row.number in ragged else []
            return "skip"

        table = self._table(text, note)
        if table is None or len(table) + len(irregular) != n_records:
            raise corrupt("CSV", "its quotes do not pair up.")
        return table, irregular

    def _table(self, text: bytes, on_ragged: Callable[[csv.InvalidRow], str] | None = None) -> pa.Table | None:
        """As numbers where expected, if this block allows; as text otherwise.

        Without `on_ragged`, an empty line is a row of blanks, so that only a quote can make lines outnumber rows.
        """
        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=self._names)
        parsing = csv.ParseOptions(
            delimiter=self._layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=on_ragged is not None and not self._lines_are_rows,
            invalid_row_handler=on_ragged,
        )
        has_wholes = self._with_wholes is not None and not has_leading_zeros(text, self._separator)
        for conversion in [self._with_wholes] * has_wholes + self._conversions:
            with suppress(pa.ArrowInvalid):
                return csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
        return None

    def _conversion(self, types: dict[str, pa.DataType], decimal: str) -> csv.ConvertOptions:
        return csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            default_column_type=pa.string(),
            null_values=self._nulls,
            strings_can_be_null=self._has_null_text,
            quoted_strings_can_be_null=not self._has_null_text,
            decimal_point=decimal,
        )


def is_blank(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    if column.type != pa.string():
        return mask(column.is_null().combine_chunks())
    return ~mask(pc.binary_length(pc.utf8_trim(column, PADDING)).cast(pa.bool_()).combine_chunks())


def _possibly_empty(table: pa.Table) -> NDArray[np.intp]:
    """The rows with no value in any column."""
    if any(column.type != pa.string() and not column.null_count for column in table.itercolumns()):
        return np.empty(0, np.intp)
    columns = table.itercolumns()
    rows = np.flatnonzero(is_blank(next(columns)))
    for column in columns:
        if not len(rows):
            break
        rows = rows[is_blank(column.take(rows))]
    return rows


def _fields(row: csv.InvalidRow, separator: str) -> list[str]:
    """As many fields as the row has. Their text only has to show whether it is a note."""
    try:
        fields = next(plain_csv.reader([row.text], delimiter=separator))
    except plain_csv.Error:
        fields = ["…"]
    return [*fields, *[""] * row.actual_columns][: int(row.actual_columns)]
