"""One reading of a table, for an upload or a prediction alike: its rows of data, and what they show of its columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from fitline.tables.formats.raw import Chunk, RawTable
from fitline.tables.parsing.cells import Missing, MixedColumn, ParsedColumn, UniformColumn
from fitline.tables.parsing.parser import ColumnParser
from fitline.tables.schema import ColumnFormat, ColumnType
from fitline.tables.sniffing.counts import TypeCounts
from fitline.tables.sniffing.footer import Footer
from fitline.tables.sniffing.types import decide

_ROWS_WORTH_THREADS = 4096
_missing = lru_cache(maxsize=64)(Missing)


class TypeSniffer:
    """Counts the forms of the cells in the columns `names` while their rows go by, and gives each a parser."""

    def __init__(
        self,
        table: RawTable,
        names: Sequence[str],
        declared: Mapping[str, ColumnType],
        formats: Mapping[str, ColumnFormat] | None = None,
        cell_by_cell: Collection[str] = (),
    ) -> None:
        """`formats` are a model's. The columns in `cell_by_cell` are never parsed as a whole."""
        self._formats = formats or {}
        self._cell_by_cell = cell_by_cell
        self.type_counts = {name: TypeCounts() for name in names}
        # Any flat value can be a level, so a model's categories need no counts.
        self._is_upload = is_upload = table.request.columns is None
        self._counted = [name for name in names if is_upload or declared.get(name) != "category"]
        self.footer = Footer(table, self._counted, self.cells)
        self.table = table
        self._declared = declared

    def anew(self) -> "TypeSniffer":
        """For another reading of the same kind."""
        return TypeSniffer(self.table, list(self.type_counts), self._declared, self._formats, self._cell_by_cell)

    def cells(self, chunk: Chunk, name: str) -> ParsedColumn:
        kind = self._declared.get(name)
        cells = chunk.cells(name, self.missing(name), kind)
        return cells.as_mixed(kind) if name in self._cell_by_cell and isinstance(cells, UniformColumn) else cells

    def missing(self, name: str) -> Missing:
        """How this column writes a missing value."""
        given = self.table.request.options.missing
        literal = not self.table.is_handwritten
        if (format := self._formats.get(name)) is None:
            return _missing(given, literal)
        # Whether a category's `N/A` is a level is for the model to say, which knows the levels.
        return (
            _missing(given, True) if self._declared[name] == "category" else _missing(given + format.missing, literal)
        )

    def chunks(self, textual: Collection[str] = ()) -> Iterator[Chunk]:
        """Each chunk of data, once its cells are counted. Columns in `textual` are known not to be numbers."""
        table = self.table
        n_rows = 0
        textual = {*textual, *self._cell_by_cell, *(name for name, kind in self._declared.items() if kind != "number")}
        names = list(dict.fromkeys([*self.type_counts, *table.kept]))
        for chunk in self.footer.data(map(self._begun, table.chunks(names, textual | set(table.kept)))):
            n_rows += len(chunk)
            table.request.check_shape(n_rows, len(self.type_counts))
            for name in self._counted:
                cells = self.cells(chunk, name)
                self.type_counts[name].add(cells, chunk.place)
                # The century and order of a row to predict from never depend on the dates around it.
                if self._is_upload and isinstance(cells, MixedColumn):
                    self.type_counts[name].dates.add(cells)
            yield chunk

    def _begun(self, chunk: Chunk) -> Chunk:
        """The footer holds each chunk back until the next has come, and meanwhile its cells can be parsed."""
        for name in self._counted if len(chunk) >= _ROWS_WORTH_THREADS else ():
            chunk.begin_cells(name, self.missing(name), self._declared.get(name))
        return chunk

    def parsers(self) -> dict[str, ColumnParser]:
        """Each column's parser, going by the rows so far."""
        table = self.table
        # Digits that the format itself calls text are codes.
        codes = (name for name, seen in self.type_counts.items() if name in table.declared_text and seen.is_digits())
        declared: dict[str, ColumnType] = {**dict.fromkeys(codes, "category"), **self._declared}
        return decide(self.type_counts, declared, table.request.options, point_is_usual=table.point_is_usual)
