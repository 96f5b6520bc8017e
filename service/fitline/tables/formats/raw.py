"""A table as a format hands it over: named columns in runs of rows, not yet typed."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError, Notice, Remedy, TooLargeError, quoted
from fitline.limits import Limits
from fitline.tables import threads
from fitline.tables.formats.names import distinct_names, is_index_name, written_names
from fitline.tables.keeping import kept_columns
from fitline.tables.options import ReadOptions
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import Missing, ParsedColumn, RawColumn, read_cells
from fitline.tables.parsing.labels import spell
from fitline.tables.schema import ColumnType

CHUNK_CELLS = 1 << 20


@dataclass(frozen=True)
class Request:
    """What a table is read for. `columns` are a model's inputs, or None for an upload, which takes them all.

    has_formats: the model keeps its inputs' formats, and so tells for itself whether a category's `NA` is missing.
    keep: the columns to hand back as they were sent. in_pieces: only some of its rows are in memory at a time.
    by_column: its numbers are wanted column-major.
    is_append: its rows are to be stored after a dataset's, whose columns are `columns`.
    """

    options: ReadOptions
    limits: Limits
    columns: Mapping[str, ColumnType] | None = None
    required: Collection[str] = ()
    has_formats: bool = False
    keep: Sequence[str] = ()
    in_pieces: bool = False
    by_column: bool = False
    is_append: bool = False

    @property
    def inputs(self) -> Mapping[str, ColumnType] | None:
        """A model's, or None where the rows are stored. A row to predict from is less readily taken for a footer."""
        return None if self.is_append else self.columns

    def check(self, what: str, size: int, limit: str) -> None:
        if size > getattr(self.limits, limit):
            raise TooLargeError("limit_exceeded", f"The table's {what} is over {self.limits.describe(limit)}.")

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        self.check("number of columns", n_columns, "max_columns")
        self.check("number of rows", n_rows, "max_rows")
        if self.columns is None:
            self.check("size once read", 8 * n_rows * n_columns, "max_decompressed_bytes")
        elif self.in_pieces:
            self.check("size once read", 8 * n_rows * max(len(self.columns), 1), "max_decompressed_bytes")
        else:
            self.check_held(n_rows)

    def check_held(self, n_rows: int) -> None:
        """For rows to predict from that are in memory at once."""
        self.check("size in memory", 8 * n_rows * (len(self.columns or ()) + 1), "max_batch_bytes")


@dataclass
class Chunk:
    """A run of rows. `numbers` are their lines in a file or, where `unit` is `row`, their positions from 0.

    ragged: the fields of each row that has too few or too many, which is all nulls in `columns`.
    parsed_with: the decimal mark of each column that is parsed as numbers where it can be.
    sent: the kept columns that came in another form than `columns` has.
    """

    columns: dict[str, RawColumn]
    numbers: range | NDArray[np.int64]
    unit: str = "row"
    ragged: dict[int, list[str]] = field(default_factory=dict)
    parsed_with: Mapping[str, int] = field(default_factory=dict)
    sent: Mapping[str, pa.Array] = field(default_factory=dict)
    _cells: dict[str, ParsedColumn] = field(default_factory=dict, init=False)
    _begun: dict[str, Future[ParsedColumn]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def cells(self, name: str, missing: Missing, expected: ColumnType | None) -> ParsedColumn:
        if name in self._begun:
            return self._begun[name].result()
        if name not in self._cells:
            self._cells[name] = read_cells(self.columns[name], missing, expected, self.parsed_with.get(name, t.NUMBER))
        return self._cells[name]

    def begin_cells(self, name: str, missing: Missing, expected: ColumnType | None) -> None:
        """Has a column parsed on another thread if it is text, which takes the longest."""
        column = self.columns[name]
        if isinstance(column, pa.Array) and column.type == pa.string():
            self._begun[name] = threads.parsers().submit(read_cells, column, missing, expected)

    def as_sent(self, name: str) -> RawColumn:
        return self.sent.get(name, self.columns[name])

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
        sent = {name: column[:n_rows] for name, column in self.sent.items()}
        return replace(self, columns=columns, numbers=self.numbers[:n_rows], ragged=ragged, sent=sent)


class RereadError(Exception):
    """Later rows have shown that the table must be read again. Whoever raises this has kept what they showed."""


class RawTable(ABC):
    """A format's reader.

    names: the columns that can be used. declared: the types that the format itself states.
    reading: the fields of `Reading` that the format knows. row_index: the columns that only label the rows.
    declared_text, declared_times: the columns that the format calls text, and those it calls times or durations.
    """

    # Whether it was laid out by hand, so that text stands for missing values, and notes may follow the rows.
    is_handwritten = False
    # Whether 1.234 has a decimal point, where nothing in the table says otherwise.
    point_is_usual = True
    # Whether its chunks hold Python's objects, and not Arrow arrays.
    has_objects = False

    def __init__(self, request: Request, **reading: Any) -> None:
        self.request = request
        self.reading = reading
        self.names: list[str] = []
        self.row_index: set[str] = set()
        self.declared: dict[str, ColumnType] = {}
        self.declared_text: set[str] = set()
        self.declared_times: set[str] = set()
        self.warnings: list[Notice] = []
        self.width = 0

    @abstractmethod
    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        """The rows from the start, with at least the columns `names`. Those in `textual` hold no numbers."""

    def name_columns(self, header: Sequence[str], empty: Collection[int] = ()) -> dict[str, int]:
        """Sets `names`, and gives each one's position. Unnamed columns that are `empty` are left out."""
        self.request.check_shape(0, len(header))
        self.width = len(header)
        inputs = self.request.columns
        written = written_names(header, empty)
        names = dict(enumerate(distinct_names(written)))
        renamed = [at for at, name in names.items() if name != written[at]]
        for at in renamed:
            if written[at] in (inputs or ()):
                raise self._repeated_input(written, at)
            if not written[at] and at in empty and names[at] not in (inputs or ()):
                del names[at]
        self._warn_renamed({at: names[at] for at in renamed if at in names and (inputs is None or names[at] in inputs)})
        self.names = list(names.values())
        self.row_index.update(filter(is_index_name, self.names))
        return {name: at for at, name in names.items()}

    @cached_property
    def kept(self) -> list[str]:
        return kept_columns(self.request.keep, self.names) if self.request.keep else []

    @property
    def keeps_empty_rows(self) -> bool:
        """Each row to predict from gets an answer, even one that has nothing but missing values."""
        return self.request.columns is not None

    def _repeated_input(self, written: Sequence[str], position: int) -> InvalidError:
        name = written[position]
        twin = written.index(name, position + 1)
        cause = f"Columns {position + 1} and {twin + 1} are both named {quoted(name)}. Rename one."
        return self._about_names(cause).as_refusal("duplicate_column")

    def _warn_renamed(self, names: Mapping[int, str]) -> None:
        self.warnings[:] = [warning for warning in self.warnings if warning.code != "columns_renamed"]
        if names:
            listed = ", ".join(f"column {at + 1} is {quoted(name)}" for at, name in islice(names.items(), 10))
            more = f", and {len(names) - 10:,} more alike" if len(names) > 10 else ""
            self.warnings.append(self._about_names(f"Some names were repeated or empty, so {listed}{more}."))

    def _about_names(self, cause: str) -> Notice:
        """A notice of odd names, which may mean that the wrong line was taken for them."""
        if not (line := self.reading.get("header_row")):
            return Notice.of("columns_renamed", cause)
        other = Remedy(parameter="header_row")
        cause += f" The names were taken from line {line}."
        return Notice.of("columns_renamed", cause, other, advice=f"If they are on another, give {other}.")


def chunk_rows(n_columns: int) -> int:
    """How many rows a chunk of this width should have."""
    return max(256, min(65_536, CHUNK_CELLS // max(n_columns, 1)))


def corrupt(kind: str, error: BaseException | str) -> InvalidError:
    """The refusal of a damaged body. `kind` names its format."""
    return InvalidError("malformed_table", f"The file is not valid {kind}, or is cut short: {str(error)[:200].strip()}")
