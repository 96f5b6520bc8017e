"""What CSV files and sheets share: names that are found among the rows, and may be empty."""

from fitline.tables.formats.header import TableHeader
from fitline.tables.formats.raw import RawTable, RereadError


class HandwrittenTable(RawTable):
    """A table that a person may have laid out.

    positions: of each named column. left_out: an upload's columns that have no name and, so far, no value.
    """

    is_handwritten = True

    def take_header(self, header: TableHeader) -> None:
        self.reading["header_row"] = header.line
        self.warnings += header.warnings
        self._header = header
        self._name(set() if all(header.names) else header.empty_columns())

    def take_in(self, positions: set[int]) -> None:
        """Names these columns, which were left out but have values further down, and has the table read again."""
        if positions:
            self._name(self.left_out - positions)
            raise RereadError

    def _name(self, empty: set[int]) -> None:
        self.row_index.clear()
        self.positions = self.name_columns(self._header.names, empty)
        self.left_out: set[int] = set()
        if self.request.columns is None:
            self.left_out = empty - set(self.positions.values())
            self.row_index -= {name for name in self.row_index if self._header.labels_groups(self.positions[name])}
