"""A table as a format hands it over: named columns in runs of rows, not yet typed."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError, Notice, TooLargeError, quoted
from fitline.limits import Limits
from fitline.tables import traits as t
from fitline.tables.cells import Cells, Missing, RawColumn, read_cells
from fitline.tables.labels import label, spell
from fitline.tables.options import ReadOptions
from fitline.tables.schema import ColumnType

INDEX_NAME = "(index)"
CHUNK_CELLS = 1 << 20


@dataclass(frozen=True)
class Request:
    """What a table is read for. `columns` are a model's inputs, or None for an upload, which takes them all."""

    options: ReadOptions
    limits: Limits
    columns: Mapping[str, ColumnType] | None = None
    required: Collection[str] = ()

    def check(self, what: str, size: int, limit: str) -> None:
        if size > getattr(self.limits, limit):
            raise TooLargeError("limit_exceeded", f"The table's {what} is over {self.limits.describe(limit)}.")

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        self.check("number of columns", n_columns, "max_columns")
        self.check("number of rows", n_rows, "max_rows")
        if self.columns is None:
            self.check("size once read", 8 * n_rows * n_columns, "max_decompressed_bytes")
        else:
            self.check("size in memory", 8 * n_rows * (len(self.columns) + 1), "max_batch_bytes")


@dataclass
class Chunk:
    """A run of rows. `numbers` are their lines in a file or, where `unit` is `row`, their positions from 0.

    ragged: the fields of each row that has too few or too many, which is all nulls in `columns`.
    parsed_with: the decimal mark of each column that is parsed as numbers where it can be.
    """

    columns: dict[str, RawColumn]
    numbers: range | NDArray[np.int64]
    unit: str = "row"
    ragged: dict[int, list[str]] = field(default_factory=dict)
    parsed_with: Mapping[str, int] = field(default_factory=dict)
    _cells: dict[str, Cells] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def cells(self, name: str, missing: Missing, expected: ColumnType | None) -> Cells:
        if name not in self._cells:
            self._cells[name] = read_cells(self.columns[name], missing, expected, self.parsed_with.get(name, t.NUMBER))
        return self._cells[name]

    def value(self, name: str, row: int) -> object:
        value = self.columns[name][row]
        if not isinstance(value, pa.Scalar):
            return value
        is_plain = not (pa.types.is_timestamp(value.type) or pa.types.is_nested(value.type))
        return value.as_py() if is_plain or not value.is_valid else "…"

    def texts(self, row: int) -> list[str]:
        return self.ragged.get(row) or [spell(self.value(name, row)) or "" for name in self.columns]

    def head(self, n_rows: int) -> "Chunk":
        columns = {name: column[:n_rows] for name, column in self.columns.items()}
        ragged = {row: fields for row, fields in self.ragged.items() if row < n_rows}
        return replace(self, columns=columns, numbers=self.numbers[:n_rows], ragged=ragged)


class RereadError(Exception):
    """Later rows have shown that the table must be read again. Whoever raises this has kept what they showed."""


class RawTable(ABC):
    """A format's reader.

    names: the columns that can be used. declared: the types that the format itself states.
    reading: the fields of `Reading` that the format knows.
    """

    # Whether it was laid out by hand, so that text stands for missing values, and notes may follow the rows.
    is_handwritten = False
    point_is_usual = True

    def __init__(self, request: Request, **reading: Any) -> None:
        self.request = request
        self.reading = reading
        self.names: list[str] = []
        self.row_index: set[str] = set()
        self.declared: dict[str, ColumnType] = {}
        self.declared_text: set[str] = set()
        self.warnings: list[Notice] = []
        self.width = 0

    @abstractmethod
    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        """The rows from the start, with at least the columns `names`. Those in `textual` hold no numbers."""

    def name_columns(self, header: Sequence[str], empty: Collection[int] = ()) -> dict[str, int]:
        """Sets `names`, and gives each one's position. Unnamed columns that are `empty` are left out."""
        self.request.check_shape(0, len(header))
        self.width = len(header)
        names = [label(name) for name in header]
        positions = [position for position, name in enumerate(names) if name or position not in empty]
        if positions and not names[positions[0]]:
            names[positions[0]] = INDEX_NAME
        counts = Counter(names)
        for position in positions:
            name = names[position]
            if self.request.columns is not None and name not in self.request.columns:
                continue
            if not name:
                raise self.unnamed(position)
            if counts[name] > 1:
                twin = names.index(name, position + 1)
                detail = f"Columns {position + 1} and {twin + 1} are both named {quoted(name)}. Rename one."
                raise InvalidError("duplicate_column", detail + self._header_hint())
        found = {names[position]: position for position in positions if names[position]}
        self.names = list(found)
        self.row_index |= {
            name for name in found if name == INDEX_NAME or name.startswith(("Unnamed: 0", "__index_level_"))
        }
        return found

    @property
    def keeps_empty_rows(self) -> bool:
        """Each row to predict from gets an answer, and in a table of one column a missing value is an empty row."""
        return self.request.columns is not None

    def note_gap(self, line: int) -> None:
        if self.request.columns is not None:
            message = f"Empty rows were skipped, the first on line {line}. With ?invalid=null each gets a null."
            self.warnings.append(Notice(code="empty_rows_skipped", message=message))

    def unnamed(self, position: int) -> InvalidError:
        return InvalidError("unnamed_column", f"Column {position + 1} has values but no name." + self._header_hint())

    def _header_hint(self) -> str:
        line = self.reading.get("header_row")
        return f" The names were taken from line {line}; if they are on another, give ?header_row=." if line else ""


def chunk_rows(n_columns: int) -> int:
    return max(256, min(65_536, CHUNK_CELLS // max(n_columns, 1)))


def corrupt(kind: str, error: BaseException | str) -> InvalidError:
    return InvalidError("malformed_table", f"The body is not valid {kind}, or is cut short: {str(error)[:200].strip()}")
