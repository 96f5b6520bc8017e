"""One reading of a table, for an upload or a prediction alike: its rows of data, and what they show of its columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from fitline.tables.formats.raw import Chunk, RawTable
from fitline.tables.parsing.cells import Missing, ParsedColumn, Uniform, Varied
from fitline.tables.schema import ColumnFormat, ColumnType
from fitline.tables.sniffing.footer import Footer
from fitline.tables.sniffing.types import ColumnParser, TypeCounts, decide

_missing = lru_cache(maxsize=64)(Missing)


class TypeSniffer:
    def __init__(
        self,
        table: RawTable,
        names: Sequence[str],
        declared: Mapping[str, ColumnType],
        formats: Mapping[str, ColumnFormat] | None = None,
        cell_by_cell: Collection[str] = (),
    ) -> None:
        """`formats` are a model's. The columns in `cell_by_cell` take no short cut, so each cell shows its own form."""
        self._formats = formats or {}
        self._cell_by_cell = cell_by_cell
        self.type_counts = {name: TypeCounts() for name in names}
        # Any flat value can be a level, so a model's categories need no evidence.
        self._is_upload = is_upload = table.request.columns is None
        self._surveyed = [name for name in names if is_upload or declared.get(name) != "category"]
        self.footer = Footer(table, self._surveyed, self.cells)
        self._table = table
        self._declared = declared

    def cells(self, chunk: Chunk, name: str) -> ParsedColumn:
        kind = self._declared.get(name)
        cells = chunk.cells(name, self.missing(name), kind)
        return cells.varied(kind) if name in self._cell_by_cell and isinstance(cells, Uniform) else cells

    def missing(self, name: str) -> Missing:
        """How this column writes a missing value."""
        given, literal = self._table.request.options.missing, not self._table.is_handwritten
        if (format := self._formats.get(name)) is None:
            return _missing(given, literal)
        # Whether a category's `N/A` is a level is for the model to say, which knows the levels.
        return (
            _missing(given, True) if self._declared[name] == "category" else _missing(given + format.missing, literal)
        )

    def chunks(self, textual: Collection[str] = ()) -> Iterator[Chunk]:
        """Each run of data, once its evidence has been taken. Columns in `textual` are known not to be numbers."""
        table, n_rows = self._table, 0
        textual = {*textual, *self._cell_by_cell, *(name for name, kind in self._declared.items() if kind != "number")}
        for chunk in self.footer.data(table.chunks(list(self.type_counts), textual)):
            n_rows += len(chunk)
            table.request.check_shape(n_rows, len(self.type_counts))
            for name in self._surveyed:
                cells = self.cells(chunk, name)
                self.type_counts[name].add(cells, chunk.place)
                # The century and order of a row to predict from never depend on the dates around it.
                if self._is_upload and isinstance(cells, Varied):
                    self.type_counts[name].calendar.add(cells)
            yield chunk

    def parsers(self) -> dict[str, ColumnParser]:
        """As the rows so far have it."""
        table = self._table
        # Digits that the format itself calls text are codes.
        codes = (name for name, seen in self.type_counts.items() if name in table.declared_text and seen.is_digits())
        declared: dict[str, ColumnType] = {**dict.fromkeys(codes, "category"), **self._declared}
        return decide(self.type_counts, declared, table.request.options, point_is_usual=table.point_is_usual)
