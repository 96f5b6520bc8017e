"""Keeping what stands under the data, totals and notes, out of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from fitline.errors import InvalidError, Notice, Remedy, quoted
from fitline.tables.formats.raw import Chunk, RawTable
from fitline.tables.parsing.cells import ParsedColumn
from fitline.tables.sniffing.footer.notes import NoteFinder
from fitline.tables.sniffing.footer.tail import KEEP_ALL_ROWS, Tail, TailRow
from fitline.tables.sniffing.footer.totals import TotalsFinder


class Footer:
    """Passes chunks on, holding back the last few rows until it is known that they are the last.

    n_rows: how many were left out, not counting empty ones.
    """

    def __init__(self, table: RawTable, numeric: Sequence[str], cells_of: Callable[[Chunk, str], ParsedColumn]) -> None:
        """`numeric` are the columns that may hold numbers."""
        self.n_rows = 0
        self.warnings: list[Notice] = []
        self._table = table
        self._tail = Tail(spans_lines=table.reading.get("format") == "csv")
        self._totals = TotalsFinder(self._tail, table.request.inputs, numeric, cells_of, self.warnings)

    def data(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The rows above the footer. A ragged one among them is refused."""
        for chunk in filter(len, chunks):
            for passed in self._tail.push(chunk):
                self._totals.add(passed)
                yield self._regular(passed)
        self.n_rows = self._count()
        last = self._tail.without(self.n_rows)
        self._tail.clear()
        yield from map(self._regular, last)

    def _count(self) -> int:
        table = self._table
        if (given := table.request.options.footer_rows) is not None:
            return given
        if len(self._tail) < 2 or not (table.is_handwritten or table.request.columns is None):
            return 0
        n_notes = NoteFinder(self._tail, table).count() if table.is_handwritten else 0
        if n_totals := self._totals.count(n_notes):
            self._warn("totals_row_skipped", "totals of the rows above", self._tail.rows[n_notes + n_totals - 1])
        elif n_notes:
            self._warn("notes_skipped", "a note under the table", self._tail.rows[n_notes - 1])
        return n_notes + n_totals

    def _regular(self, chunk: Chunk) -> Chunk:
        for row, fields in chunk.ragged.items():
            header, footer, separator = (Remedy(parameter=name) for name in ("header_row", "footer_rows", "separator"))
            cause = (
                f"{chunk.place(row).capitalize()} has {len(fields):,} field{'s' * (len(fields) != 1)} where the table "
                f"has {self._table.width:,}. Give it one per column, and quote any value that holds the separator."
            )
            advice = (
                f"If the line is no data, give {header} or {footer}; if the separator is not "
                f"{quoted(self._table.reading.get('separator') or ',')}, give {separator}."
            )
            raise InvalidError("ragged_row", cause, header, footer, separator, advice=advice)
        return chunk

    def _warn(self, code: str, what: str, row: TailRow) -> None:
        cause = f"The table was taken to end before {row.place}, which holds {what}."
        self.warnings.append(Notice.of(code, cause, KEEP_ALL_ROWS, advice=f"{KEEP_ALL_ROWS} keeps it."))
