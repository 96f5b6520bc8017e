"""Whether `NA` among text is a missing value. It is in a file that writes a missing number that way."""

from collections.abc import Mapping

import pyarrow as pa

from fitline.errors import Notice, Remedy, quoted
from fitline.tables import compute as pc
from fitline.tables.formats.header import TableHeader
from fitline.tables.formats.raw import RawTable, RereadError
from fitline.tables.parsing.cells import RawColumn
from fitline.tables.parsing.labels import text_buffers

_SPELLINGS = ("NA", " NA")


class BareNa:
    """Makes `NA` missing in the columns of text. For uploads alone: a model knows its levels, and tells for itself."""

    def __init__(self, table: RawTable, header: TableHeader, positions: Mapping[str, int]) -> None:
        self._warnings = table.warnings
        self._typed = [name for name, position in positions.items() if position in header.typed]
        excluded = {*self._typed, *table.row_index, *table.request.options.column_types}
        self._texts = [
            name
            for name, position in positions.items()
            if name not in excluded and not _are_codes(header.column(position))
        ]
        # A column that starts with nothing but NA may as well hold numbers, and then there is nothing to tell.
        self._worded = {name for name in self._texts if any(positions[name] in row.words for row in header.rows)}
        self._is_missing = bool(self._texts) and any("NA" in header.column(at) for at in header.typed)

    @property
    def is_open(self) -> bool:
        """Whether an `NA` among numbers would still be news, and so must be handed over as text."""
        return bool(self._texts) and not self._is_missing

    def apply(self, columns: dict[str, RawColumn]) -> None:
        if self.is_open and any(_has_na(columns[name]) for name in self._typed):
            self._is_missing = True
            raise RereadError
        for name in self._texts if self._is_missing else ():
            if _has_na(columns[name]):
                columns[name] = _without_na(columns[name])
                if name in self._worded:
                    self._worded.remove(name)
                    self._warn(name)

    def _warn(self, name: str) -> None:
        as_level = Remedy(parameter="types", value=f"{name}:category")
        cause = f"Column {quoted(name)} has 'NA' read as missing, since the table writes a missing number so."
        self._warnings.append(
            Notice.of("read_as_missing", cause, as_level, advice=f"If it is a level, give {as_level}.")
        )


def _are_codes(cells: list[str]) -> bool:
    """Beside EU and AS, NA is North America or Namibia."""
    others = set(cells) - {"", "NA"}
    return bool(others) and all(len(cell) == 2 and cell.isalpha() and cell.isupper() for cell in others)


def _has_na(column: RawColumn) -> bool:
    if not isinstance(column, pa.Array):
        return "NA" in column
    # A look at the bytes clears amounts and dates in a tenth of the time.
    may_have = column.type == pa.string() and bool((text_buffers(column)[1] == ord("N")).any())
    return may_have and bool(pc.is_in(column, pa.array(_SPELLINGS)).true_count)


def _without_na(column: RawColumn) -> RawColumn:
    if isinstance(column, pa.Array):
        return pc.if_else(pc.is_in(column, pa.array(_SPELLINGS)), None, column)
    return [None if cell == "NA" else cell for cell in column]
