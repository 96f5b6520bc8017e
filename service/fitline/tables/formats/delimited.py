"""CSV and its kin. Blocks are parsed on several threads, as floats where a column plainly holds them."""

import csv as plain_csv
import os
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from fitline.limits import MIB
from fitline.tables import traits as t
from fitline.tables.cells import COMMON_BLANKS, shows_decimal_mark
from fitline.tables.formats.body import MAX_ROW_BYTES, Text
from fitline.tables.formats.dialect import NO_SEPARATOR, Dialect, find_dialect
from fitline.tables.formats.records import count_lines, line_starts, record_lines, scan_quotes, unclosed_quote
from fitline.tables.labels import PADDING
from fitline.tables.raw import Chunk, RawTable, Request, corrupt
from fitline.tables.traits import mask

_THREADS = min(os.cpu_count() or 1, 4)
_is_whole = re.compile(r"-?(?:0|[1-9][0-9]{0,17})").fullmatch


@dataclass
class _Block:
    """A parsed block. `lines` count from 0. `rest` is the text of a last record whose quotes are still open."""

    columns: list[pa.Array]
    lines: range | NDArray[np.int64]
    n_lines: int
    ragged: dict[int, list[str]] = field(default_factory=dict)
    rest: bytes = b""
    is_broken: bool = False


class DelimitedTable(RawTable):
    is_handwritten = True

    def __init__(self, text: Text, request: Request) -> None:
        self._text = text
        # A table whose rows are very long, or start far down, needs more to show its shape.
        is_short = len(text.head) > MIB // 8 and text.head.count(b"\n") < 12 + (request.options.header_row or 0)
        self._dialect = dialect = find_dialect((text.first(4 * MIB) if is_short else text.head).decode(), request)
        separator = None if dialect.separator == NO_SEPARATOR else dialect.separator
        super().__init__(request, format="csv", separator=separator, header_row=dialect.header.line)
        self.point_is_usual = separator in (None, ",")
        self.warnings += dialect.header.warnings
        names = dialect.header.names
        empty = set() if all(names) else dialect.header.empty_columns(len(names))
        self._positions = self.name_columns(names, empty)
        self._unnamed = (
            [] if request.columns is not None else sorted(set(range(self.width)) - set(self._positions.values()))
        )

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        # With nothing but a model's inputs in the table, an empty row may be one whose inputs are all missing.
        keeps_empty = self.request.columns is not None and len(names) == self.width
        marks = {name: self._plain_mark(self._positions[name]) for name in names if name not in textual}
        mark = max((t.POINT, t.COMMA), key=list(marks.values()).count)
        parsed_with = {name: mark for name in marks if marks[name] == mark}
        parsed_with |= {name: t.NUMBER for name in marks if marks[name] == t.NUMBER}
        parser = _Parser(self._dialect, {self._positions[name]: way for name, way in parsed_with.items()}, keeps_empty)
        line = self._dialect.header.data_line
        for block in _in_order(parser, self._data_blocks()):
            if block.is_broken:
                raise unclosed_quote(line + block.n_lines)
            for position in self._unnamed:
                if not _is_blank(block.columns[position]).all():
                    raise self.unnamed(position)
            columns = {name: block.columns[position] for name, position in self._positions.items()}
            lines = block.lines
            lines = range(line, line + len(lines)) if isinstance(lines, range) else line + lines
            yield Chunk(columns, lines, "line", block.ragged, parsed_with)
            line += block.n_lines
        self.reading["encoding"] = self._text.encoding

    def _plain_mark(self, position: int) -> int:
        """The decimal mark of a column whose first cells are bare numbers: NUMBER if they are whole, 0 if in doubt."""
        cells = [row.fields[position].strip() for row in self._dialect.header.rows[:8] if len(row.fields) == self.width]
        cells = [cell for cell in cells if cell not in COMMON_BLANKS and cell != "NA"]
        if cells and all(map(_is_whole, cells)):
            return t.NUMBER
        given = self.request.options.decimal
        if given != "," and shows_decimal_mark(cells):
            return t.POINT
        with_commas = given != "." and not any("." in cell for cell in cells)
        return t.COMMA if with_commas and shows_decimal_mark([cell.replace(",", ".") for cell in cells]) else 0

    def _data_blocks(self) -> Iterator[bytes]:
        """The text from the first row of data on."""
        skip = self._dialect.header.data_line - 1
        blocks = self._text.blocks(_block_bytes(self.width))
        for block in blocks:
            start = 0
            for end in islice(re.finditer(rb"\r\n?|\n|\Z", block), skip):
                start, skip = end.end(), skip - bool(end[0])
            if start < len(block):
                yield block[start:]


class _Parser:
    """Parses one block. It keeps no state, so any thread can call it."""

    def __init__(self, dialect: Dialect, marks: Mapping[int, int], keeps_empty: bool) -> None:
        """`marks` has the decimal mark of each column that is expected to hold bare numbers."""
        self._dialect = dialect
        self._separator = dialect.separator.encode()
        self._names = [str(position) for position in range(len(dialect.header.names))]
        self._keeps_empty = keeps_empty
        self._lines_are_rows = keeps_empty and len(self._names) == 1
        self._decimal = "," if t.COMMA in marks.values() else "."
        self._wholes = {str(position): pa.int64() for position, mark in marks.items() if mark == t.NUMBER}
        self._floats = {str(position): pa.float64() for position, mark in marks.items() if mark != t.NUMBER}

    def __call__(self, text: bytes, is_last: bool) -> _Block:
        text = self._tidied(text, is_last)
        n_lines = count_lines(text)
        block = self._plain(text, n_lines) or self._careful(text)
        block.is_broken |= bool(block.rest) and (is_last or len(block.rest) > MAX_ROW_BYTES)
        return block

    def _tidied(self, text: bytes, is_last: bool) -> bytes:
        """Without the habits that Arrow does not know, and with a line end at its end."""
        separator = re.escape(self._separator)
        if is_last and (end := len(text.rstrip(b" \r\n\x1a" + self._separator))) < len(text):
            text = text[: end + len(re.split(rb"[\r\n\x1a]", text[end : end + MIB], maxsplit=1)[0])] if end else b""
        if self._dialect.backslashes:
            text = text.replace(b'\\"', b'""')
        if self._separator == b" ":
            text = re.sub(rb'("(?:[^"]|"")*+")|(?<![^\r\n ]) +| +(?![^\r\n])', rb"\1", text)
        elif b'"' in text and (b' "' in text or b'" ' in text):
            padded = rb'(?<![^%b\r\n]) *+("(?:[^"]++|"")*+") *+' % separator
            text = (
                re.sub(padded, rb"\1", text)
                if re.search(rb'(?:^|[%b\r\n]) +"|" +[%b\r\n]' % (separator, separator), text)
                else text
            )
        return text if text.endswith((b"\n", b"\r")) or not text else text + b"\n"

    def _plain(self, text: bytes, n_lines: int) -> _Block | None:
        """The usual block, in which each line is one row."""
        if not text:
            return None
        columns = self._columns(text)
        if columns is None or len(columns[0]) != n_lines or len(_possibly_empty(columns)):
            return None
        if b'"' in text:
            last_line = max(text.rfind(b"\n", 0, -2), text.rfind(b"\r", 0, -2)) + 1
            if scan_quotes(text, self._separator, last_line).open_at is not None:
                return None
        return _Block(columns, range(n_lines), n_lines)

    def _careful(self, text: bytes) -> _Block:
        """A block with empty or ragged rows, or line ends within quotes."""
        quoting, starts = scan_quotes(text, self._separator), line_starts(text)
        lines = record_lines(text, starts, quoting, with_empty=self._lines_are_rows)
        rest = b""
        if quoting.open_at is not None:
            cut = int(lines[starts[lines] <= quoting.open_at][-1])
            text, rest, starts, lines = text[: starts[cut]], text[starts[cut] :], starts[: cut + 1], lines[lines < cut]
        columns, ragged = self._with_ragged(text, len(lines))
        filler = PADDING + '"' + self._dialect.separator
        kept = np.ones(len(lines), bool)
        for row in _possibly_empty(columns).tolist():
            if row in ragged or not self._keeps_empty:
                kept[row] = bool(text[starts[lines[row]] : starts[lines[row] + 1]].decode().strip(filler))
        if not kept.all():
            columns = [column.filter(kept) for column in columns]
        moved = np.cumsum(kept) - 1
        ragged = {int(moved[row]): fields for row, fields in ragged.items() if kept[row]}
        return _Block(columns, lines[kept], len(starts) - 1, ragged, rest, quoting.is_broken)

    def _with_ragged(self, text: bytes, n_records: int) -> tuple[list[pa.Array], dict[int, list[str]]]:
        """The columns, with nulls in place of each ragged row, and the fields of those rows."""
        if not n_records:
            return [pa.nulls(0, pa.string())] * len(self._names), {}
        ragged: dict[int, list[str]] = {}

        def set_aside(row: csv.InvalidRow) -> str:
            ragged[row.number - 1] = _fields(row, self._dialect.separator)
            return "skip"

        columns = self._columns(text, set_aside)
        if columns is None or len(columns[0]) + len(ragged) != n_records:
            raise corrupt("CSV", "its quotes do not pair up.")
        if ragged:
            absent = np.zeros(n_records, bool)
            absent[list(ragged)] = True
            rows = pa.array(np.cumsum(~absent) - 1, mask=absent)
            columns = [column.take(rows) for column in columns]
        return columns, ragged

    def _columns(self, text: bytes, on_ragged: object = None) -> list[pa.Array] | None:
        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=self._names)
        parsing = csv.ParseOptions(
            delimiter=self._dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=not self._lines_are_rows,
            invalid_row_handler=on_ragged,
        )
        attempts = [self._floats, {}] if self._floats else [{}]
        if self._wholes and not _has_leading_zeros(text, self._separator):
            attempts.insert(0, self._floats | self._wholes)
        for types in attempts:
            try:
                table = csv.read_csv(pa.BufferReader(text), reading, parsing, self._conversion(types))
            except pa.ArrowInvalid:
                continue
            return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
        return None

    def _conversion(self, types: dict[str, pa.DataType]) -> csv.ConvertOptions:
        bare_na = self._dialect.bare_na_is_missing
        return csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            default_column_type=pa.string(),
            null_values=[*COMMON_BLANKS, "NA"],
            strings_can_be_null=bare_na,
            quoted_strings_can_be_null=not bare_na,
            decimal_point=self._decimal,
        )


def _block_bytes(width: int) -> int:
    """The more columns, the larger the block that pays for the work on each."""
    return min(max(2 * MIB, 4096 * width), 16 * MIB)


def _in_order(parse: _Parser, texts: Iterator[bytes]) -> Iterator[_Block]:
    """Parses ahead, taking each block to start a record. One that turns out not to is parsed again, joined up."""
    first, second = next(texts, b""), next(texts, None)
    if second is None:
        yield parse(first, True)
        return
    pool = ThreadPoolExecutor(_THREADS)
    ahead = deque[tuple[bytes, bool, Future[_Block]]]()
    rest = b""
    try:
        for following in chain([second], texts, [None]):
            ahead.append((first, following is None, pool.submit(parse, first, following is None)))
            first = following or b""
            while len(ahead) > (0 if following is None else _THREADS):
                text, is_last, parsed = ahead.popleft()
                block = parse(rest + text, is_last) if rest else parsed.result()
                rest = block.rest
                yield block
    finally:
        pool.shutdown(cancel_futures=True)


def _has_leading_zeros(text: bytes, separator: bytes) -> bool:
    """Whether any field starts as 007 or 0x7 do, which parsing it as an integer would hide."""
    codes = np.frombuffer(text, np.uint8)
    opens = np.ones(len(codes) - 1, bool)
    np.logical_or(codes[:-2] <= ord('"'), codes[:-2] == separator[0], out=opens[1:])
    opens &= codes[:-1] == ord("0")
    opens &= codes[1:] >= ord("0")
    return bool((codes[1:][opens] != separator[0]).any())


def _possibly_empty(columns: list[pa.Array]) -> NDArray[np.intp]:
    """The rows with no value in any column."""
    if any(column.type != pa.string() and not column.null_count for column in columns):
        return np.empty(0, np.intp)
    rows = np.flatnonzero(_is_blank(columns[0]))
    for column in columns[1:]:
        if not len(rows):
            break
        rows = rows[_is_blank(column.take(rows))]
    return rows


def _is_blank(column: pa.Array) -> NDArray[np.bool_]:
    if column.type != pa.string():
        return mask(column.is_null())
    return ~mask(pc.binary_length(pc.utf8_trim(column, PADDING)).cast(pa.bool_()))


def _fields(row: csv.InvalidRow, separator: str) -> list[str]:
    """As many fields as the row has. Their text only has to show whether it is a note."""
    try:
        fields = next(plain_csv.reader([row.text], delimiter=separator))
    except plain_csv.Error:
        fields = []
    return [*fields, *[""] * row.actual_columns][: row.actual_columns]
