"""CSV and its kin. Blocks are parsed on several threads, as floats where a column plainly holds them."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import pyarrow as pa

from fitline.errors import Notice
from fitline.limits import MIB
from fitline.tables.formats.bare_na import BareNa
from fitline.tables.formats.blocks import Block, BlockParser, is_blank
from fitline.tables.formats.body import HEAD_BYTES, DecodedText
from fitline.tables.formats.dialect import find_dialect
from fitline.tables.formats.handwritten import HandwrittenTable
from fitline.tables.formats.layouts import NO_SEPARATOR
from fitline.tables.formats.raw import Chunk, Request
from fitline.tables.formats.records import unclosed_quote
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import COMMON_BLANKS_AND_NA, RawColumn, shows_decimal_mark
from fitline.tables.threads import parsed_ahead

_is_whole = re.compile(r"-?(?:0|[1-9][0-9]{0,17})").fullmatch


class DelimitedTable(HandwrittenTable):
    def __init__(self, text: DecodedText, request: Request) -> None:
        self._text = text
        # A table whose rows are very long, or start far down, needs more to show its shape.
        head = text.first(HEAD_BYTES)
        if len(head) > HEAD_BYTES // 2 and head.count(b"\n") < 12 + (request.options.header_row or 0):
            head = text.first(4 * MIB)
        self._dialect = dialect = find_dialect(head.decode(), request)
        separator = " " if dialect.layout.is_spaced else dialect.layout.separator.strip(NO_SEPARATOR) or None
        super().__init__(request, format="csv", separator=separator)
        self.point_is_usual = separator in (None, ",")
        self.take_header(dialect.header)
        # A writer that quotes NA where it is text leaves no doubt.
        is_told = dialect.quotes_text or b'"NA"' in head
        self._bare_na = None if is_told or request.columns is not None else BareNa(self, dialect.header, self.positions)

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        marks = self._plain_marks([name for name in names if name not in textual])
        parser = BlockParser(
            self._dialect,
            {self.positions[name]: marks[name] for name in marks},
            self.request,
            keeps_na=self._bare_na is not None and self._bare_na.is_open,
        )
        line = self._dialect.header.data_line
        first_row = last_row = gap = 0
        for block in _in_order(parser, self._data_blocks()):
            if block.is_broken:
                raise unclosed_quote(line + block.n_lines)
            self.take_in({position for position in self.left_out if not is_blank(block.table[position]).all()})
            lines = range(line, line + len(block.lines)) if isinstance(block.lines, range) else line + block.lines
            columns: dict[str, RawColumn] = {name: _as_array(block.table[at]) for name, at in self.positions.items()}
            if self._bare_na:
                self._bare_na.apply(columns)
            yield Chunk(columns, lines, "line", block.ragged, marks)
            if len(lines):
                first_row = first_row or lines[0]
                last_row = lines[-1]
            gap = gap or next((line + each for each in block.gaps if 0 < first_row < line + each), 0)
            line += block.n_lines
        self.reading["encoding"] = self._text.encoding
        if 0 < gap < last_row:
            message = f"Line {gap} has nothing on it. Such a line is no row, and gets no answer."
            self.warnings.append(Notice(code="empty_rows_skipped", message=message))

    def _plain_marks(self, names: list[str]) -> dict[str, int]:
        """The columns to parse as numbers, with their decimal marks. Arrow takes only one mark for a file."""
        rows = [row.fields for row in self._dialect.header.rows if len(row.fields) == self.width]
        marks = {name: self._plain_mark([row[self.positions[name]].strip() for row in rows]) for name in names}
        usual = max((t.POINT, t.COMMA), key=list(marks.values()).count)
        return {name: mark for name, mark in marks.items() if mark & usual}

    def _plain_mark(self, cells: list[str]) -> int:
        """The decimal mark of a column whose first cells are bare numbers: NUMBER if they are whole, 0 if in doubt."""
        cells = [cell for cell in cells if cell not in COMMON_BLANKS_AND_NA]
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
        size = _block_bytes(self.width)
        # A dozen blocks are on their way at once, which is most of the memory that predicting a long table takes.
        blocks = self._text.blocks(size // 2 if self.request.in_pieces else size)
        for block in blocks:
            start = 0
            for end in islice(re.finditer(rb"\r\n?|\n|\Z", block), skip):
                start = end.end()
                skip -= bool(end[0])
            if start < len(block):
                yield block[start:]


def _block_bytes(width: int) -> int:
    """The more columns, the larger the block that pays for the work on each."""
    return min(max(4 * MIB, 5120 * width), 32 * MIB)


def _as_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _in_order(parse: BlockParser, texts: Iterator[bytes]) -> Iterator[Block]:
    """Parses ahead, taking each block to start a record. One that turns out not to is parsed again, joined up."""
    rest = b""
    for text, is_last, parsed in parsed_ahead(parse, texts):
        block = parse(rest + text, is_last) if rest else parsed()
        rest = block.rest
        yield block
