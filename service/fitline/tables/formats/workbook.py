"""Excel workbooks: one sheet's stored values."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fitline.errors import InvalidError, Notice, Remedy, quoted
from fitline.limits import MIB
from fitline.tables.formats.bare_na import BareNa
from fitline.tables.formats.body import RawBody
from fitline.tables.formats.handwritten import HandwrittenTable
from fitline.tables.formats.header import HEAD_ROWS, TableHeader, find_header
from fitline.tables.formats.raw import Chunk, Request, chunk_rows, corrupt
from fitline.tables.formats.rows import TextRow
from fitline.tables.parsing.cells import RawColumn
from fitline.tables.parsing.labels import label, spell

_OTHER_SHEET = Remedy(parameter="sheet")
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    header: TableHeader

    def rank(self, expected: Collection[str]) -> tuple[bool, ...]:
        """A cover or a page of notes ranks below a table of numbers."""
        header = self.header
        has_numbers = sum(bool(row.values) for row in header.rows[:12]) > len(header.rows[:12]) / 2
        is_table = has_numbers and len(header.names) > 1 and header.is_convincing
        return set(expected) <= set(header.names), is_table, has_numbers, bool(header.rows)


class WorkbookTable(HandwrittenTable):
    # Numbers come as such. One that is stored as text has kept the marks of whoever typed it.
    point_is_usual = False
    has_objects = True

    def __init__(self, body: RawBody, request: Request) -> None:
        super().__init__(request, format="xlsx")
        request.check("size, for a workbook,", body.size, "max_document_bytes")
        buffer = body.buffer()
        with _reading():
            self._inspect(buffer)
            with CalamineWorkbook.from_filelike(pa.BufferReader(buffer)) as workbook:
                self._sheet = self._choose(workbook)
        header = self._sheet.header
        header.check()
        self.reading["sheet"] = self._sheet.cells.name
        self.take_header(header)
        self._bare_na = BareNa(self, header, self.positions) if request.columns is None else None

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        step = chunk_rows(self.width)
        rows: list[list[Any]] = []
        lines: list[int] = []
        filled = 0
        for line, row in _rows(self._sheet.cells, self._sheet.header.data_line):
            is_empty = all(cell is None or (isinstance(cell, str) and not label(cell)) for cell in row)
            if self.keeps_empty_rows or not is_empty:
                rows.append(row)
                lines.append(line)
                filled = filled if is_empty else len(rows)
            if filled >= step:
                yield self._chunk(rows, lines)
                rows = []
                lines = []
                filled = 0
        if filled:
            yield self._chunk(rows[:filled], lines[:filled])

    def _chunk(self, rows: list[list[Any]], lines: list[int]) -> Chunk:
        cells = list(zip(*rows, strict=True))
        self.take_in({at for at in self.left_out if any(label(spell(cell) or "") for cell in cells[at])})
        columns: dict[str, RawColumn] = {name: _in_seconds(cells[at]) for name, at in self.positions.items()}
        if self._bare_na:
            self._bare_na.apply(columns)
        return Chunk(columns, np.array(lines), "line")

    def _inspect(self, buffer: pa.Buffer) -> None:
        """Holds the archive to the limits before calamine, which trusts it, takes a whole sheet into memory."""
        with zipfile.ZipFile(pa.BufferReader(buffer)) as archive:
            parts = [part for part in archive.infolist() if part.filename.lower().endswith((".xml", ".rels"))]
            if not any(part.filename.lower().endswith("workbook.xml") for part in parts):
                raise InvalidError("unsupported_format", "The file is a zip archive, but no xlsx workbook. Unpack it.")
            for limit in ("max_decompressed_bytes", "max_batch_bytes"):
                self.request.check("decompressed size", sum(part.file_size for part in parts), limit)
            is_uncalculated = False
            for part in parts:
                n_rows = n_columns = 0
                with archive.open(part) as stream:
                    while data := stream.read(4 * MIB):
                        if cells := _FILLED_CELL.findall(data):
                            n_rows = max(n_rows, int(cells[-1][1]))
                            n_columns = max(n_columns, *map(_column_number, {cell[0] for cell in cells}))
                        is_uncalculated |= b't="str"' not in data and bool(_UNCALCULATED.search(data))
                self.request.check("area, at 8 bytes a cell,", 8 * n_rows * n_columns, "max_document_bytes")
        if is_uncalculated:
            message = (
                "Some formulas have no stored value, and read as missing. Open and save the workbook in a spreadsheet."
            )
            self.warnings.append(Notice(code="formulas_not_calculated", message=message))

    def _choose(self, workbook: CalamineWorkbook) -> _Sheet:
        """The sheet that was asked for, or else the first visible one that holds a table."""
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        self.reading["sheets"] = visible
        if (wanted := self.request.options.sheet) is not None:
            by_name = {str(number): name for number, name in enumerate(names, 1)} | {
                name.lower(): name for name in names
            }
            if wanted.lower() not in by_name:
                cause = f"The workbook has no sheet {quoted(wanted)}. It has {_listed(names)}."
                raise InvalidError("unknown_sheet", cause, _OTHER_SHEET, advice=f"Pick one with {_OTHER_SHEET}.")
            return self._load(workbook, by_name[wanted.lower()])
        best = None
        refusal = InvalidError("empty_table", "The workbook is empty.")
        filled = []
        for name in visible:
            try:
                sheet = self._load(workbook, name)
            except InvalidError as error:
                refusal = error
                continue
            filled.append(name)
            if best is None or sheet.rank(self.request.required) > best.rank(self.request.required):
                best = sheet
        if best is None:
            raise refusal
        if len(filled) > 1:
            others = [Remedy(parameter="sheet", value=name) for name in filled if name != best.cells.name][:20]
            cause = f"Of the sheets {_listed(filled)}, only {quoted(best.cells.name)} was read."
            advice = f"For another, give {' or '.join(map(str, others))}."
            self.warnings.append(Notice.of("sheets_skipped", cause, *others, advice=advice))
        return best

    def _load(self, workbook: CalamineWorkbook, name: str) -> _Sheet:
        cells = workbook.get_sheet_by_name(name, load_merged_cells=True)
        given = self.request.options.header_row
        head: list[TextRow] = []
        for line, row in _rows(cells, given or 1, merged=False):
            if any(cell is not None for cell in row):
                head.append(TextRow([spell(cell) or "" for cell in row], line, line))
            if len(head) >= max(12, min(HEAD_ROWS, 20_000 // len(row))):
                break
        return _Sheet(cells, find_header(head, given, self.request.required))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise corrupt("xlsx", error) from error


def _rows(sheet: CalamineSheet, first_line: int, *, merged: bool = True) -> Iterator[tuple[int, list[Any]]]:
    """Rows with their lines. With `merged`, a value that spans several rows is given to each of them."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    opening: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        if top + 1 >= first_line and bottom > top and 0 <= column - left < sheet.width:
            opening.setdefault(top + 1, []).append((column - left, bottom + 1))
    spanning: dict[int, tuple[Any, int]] = {}
    for line, cells in enumerate(sheet.iter_rows(empty_as_none=True), 1):
        row: list[Any] = cells
        if spanning:
            spanning = {position: span for position, span in spanning.items() if line <= span[1]}
            for position, (value, _) in spanning.items():
                row[position] = value
        for position, last_line in opening.get(line, ()):
            spanning[position] = row[position], last_line
        if line >= first_line:
            yield line, row


def _in_seconds(cells: Sequence[Any]) -> Sequence[Any]:
    if datetime.timedelta not in set(map(type, cells)):
        return cells
    return [cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell for cell in cells]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:20]))
