"""From a request's body to the rows that a model predicts from."""

import copy
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError, Remedy, quoted
from fitline.limits import Limits
from fitline.tables.batch import InputBatch
from fitline.tables.formats import open_table
from fitline.tables.formats.arriving import ArrivingFile
from fitline.tables.formats.body import Content
from fitline.tables.formats.columnar import ColumnarTable, flattened
from fitline.tables.formats.documents import JsonTable
from fitline.tables.formats.raw import Chunk, RawTable, Request
from fitline.tables.keeping import kept_columns
from fitline.tables.options import ReadOptions, type_option
from fitline.tables.pieces import Take, read_ahead, read_in_pieces
from fitline.tables.quick.columns import NotPlainError
from fitline.tables.quick.reader import QuickReader
from fitline.tables.schema import ColumnFormat, ColumnType, Spellings, check_format
from fitline.tables.source import Source

T = TypeVar("T")

_DEFAULTS = ReadOptions()


class BatchReader:
    """Reads the columns that a model takes, as the types that it takes. Build one per model; any thread may use it."""

    def __init__(
        self,
        columns: Mapping[str, ColumnType],
        limits: Limits,
        optional: Collection[str] = (),
        formats: Mapping[str, ColumnFormat] | None = None,
        *,
        by_column: bool = False,
    ) -> None:
        """A column in `optional` may be absent, and is then all missing.

        A column without one of the `formats`, as in a model of release 0.1.0, is read as an upload's would be.
        With `by_column`, numbers may come column-major, which is quicker to read. Their sums may then round otherwise.
        """
        self._formats = formats or {}
        self._by_column = by_column
        self.columns = dict(columns)
        self._limits = limits
        self._required = [name for name in columns if name not in optional]
        self._texts = [name for name, kind in columns.items() if kind == "category"]
        self._quick = QuickReader(self.request(_DEFAULTS), self._formats)

    def within(self, limits: Limits) -> "BatchReader":
        """This reader, with other limits for the bodies that it cannot read quickly."""
        reader = copy.copy(self)
        reader._limits = limits
        return reader

    def read(self, body: Content, media_type: str | None, options: ReadOptions) -> InputBatch:
        inputs = self.read_quickly(body, media_type, options)
        return inputs or self.read_table(open_table(body, media_type, self.request(options)))

    def read_pieces(
        self, body: Content, media_type: str | None, options: ReadOptions, take: Take[T], keep: Sequence[str] = ()
    ) -> T:
        """What `take` makes of a body's rows, which are never all in memory."""
        request = self.request(options, keep, in_pieces=True)
        return self.read_table_in_pieces(open_table(body, media_type, request), take)

    def read_quickly(self, body: Content, media_type: str | None, options: ReadOptions) -> InputBatch | None:
        """The fast path alone, whose work is bounded by the body's size. None for a body that it declines."""
        if isinstance(body, ArrivingFile):
            return None
        return self._quick.read(body, media_type) if not options.model_fields_set or options == _DEFAULTS else None

    def from_columns(self, columns: Mapping[str, list[Any] | NDArray[Any] | pa.Array]) -> InputBatch:
        """From values that are already decoded, one sequence per column."""
        inputs = self._quick.from_columns(columns)
        if inputs is not None:
            return inputs
        return self.read_table(JsonTable(self.request(_DEFAULTS), {name: _raw(each) for name, each in columns.items()}))

    def batches(self, source: Source, keep: Sequence[str] = ()) -> Iterator[InputBatch]:
        """A stored dataset, batch by batch. A row's place is its position in the dataset."""
        stored = {column.name: column for column in source.summary.columns if column.name in self.columns}
        names = [column.name for column in source.summary.columns]
        self._check_present(names)
        kept = kept_columns(keep, names)
        for column in stored.values():
            if column.warning:
                raise column.warning.as_refusal("column_unusable")
            check_format(column, self._formats.get(column.name))
            if column.rounded and self.columns[column.name] == "category":
                remedy = type_option(column.name, "category")
                cause = f"Column {quoted(column.name)} was stored rounded."
                raise InvalidError("column_unusable", cause, remedy, advice=f"Upload it with {remedy}.")
        for partition in source.partitions:
            offset = partition.offset
            for read in partition.read(list(dict.fromkeys([*stored, *kept]))):
                batch = read.select(list(stored)) if kept else read
                table = _StoredBatch(self.request(_DEFAULTS), batch, offset)
                inputs = self._quick.from_batch(batch, is_finite=True) or self.read_table(table)
                inputs.first_row = offset
                inputs.kept = {name: read[name].cast(_without_dictionary(read[name].type)) for name in kept}
                yield inputs
                offset += batch.num_rows

    def request(self, options: ReadOptions, keep: Sequence[str] = (), *, in_pieces: bool = False) -> Request:
        """What a table must be opened with, for `read_table`."""
        return Request(
            options, self._limits, self.columns, self._required, bool(self._formats), keep, in_pieces, self._by_column
        )

    def _check_spellings(self, wanted: Spellings) -> None:
        for name in self._texts:
            if (trained := self._formats.get(name, ColumnFormat()).spellings) != wanted:
                cause = f"The training data decides about spellings, and for column {quoted(name)} it was '{trained}'."
                remedy = Remedy(parameter="spellings", value=wanted)
                raise InvalidError("invalid_request", cause, remedy, advice=f"Upload it with {remedy}, and fit again.")

    def _check_present(self, names: Sequence[str]) -> None:
        present = set(names)
        if absent := [name for name in self._required if name not in present]:
            alike = [name for name in names if name.casefold() == absent[0].casefold()]
            hint = f" Names are matched exactly, and it has {quoted(alike[0])}." if alike else ""
            more = f" and {len(absent) - 10:,} more" if len(absent) > 10 else ""
            listed = ", ".join(map(quoted, absent[:10]))
            raise InvalidError(
                "missing_column", f"The table lacks column{'s' * (len(absent) > 1)} {listed}{more}.{hint}"
            )

    def read_table(self, table: RawTable) -> InputBatch:
        """The general reader, which takes any table and explains whatever it refuses."""
        return self.read_table_in_pieces(table, next)

    def read_table_in_pieces(self, table: RawTable, take: Take[T]) -> T:
        """A table that was not opened `in_pieces` is one piece."""
        if wanted := table.request.options.spellings:
            self._check_spellings(wanted)
        self._check_present(table.names)
        if isinstance(table, ColumnarTable) and table.request.in_pieces and table.request.options == _DEFAULTS:
            with suppress(NotPlainError):
                return read_ahead(self._quick.pieces(table), take)
        return read_in_pieces(table, self._formats, take)


_in_use: WeakValueDictionary[Hashable, BatchReader] = WeakValueDictionary()


def shared_reader(
    columns: Mapping[str, ColumnType], limits: Limits, formats: Mapping[str, ColumnFormat]
) -> BatchReader:
    """One reader for all models with the same columns, such as one for each shop, which keeps it in a core's cache."""
    # The reader holds its limits, so their id is theirs alone for as long as it lives.
    key = (id(limits), *columns.items(), None, *formats.items())
    return _in_use.get(key) or _in_use.setdefault(key, BatchReader(columns, limits, formats=formats))


class _StoredBatch(RawTable):
    """One batch of a stored dataset whose types are not quite the model's."""

    def __init__(self, request: Request, batch: pa.RecordBatch, offset: int) -> None:
        super().__init__(request)
        self.names = batch.schema.names
        self._batch = batch
        self._offset = offset

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        columns = {name: flattened(self._batch[name], self.request) for name in names}
        yield Chunk(columns, range(self._offset, self._offset + self._batch.num_rows))


def _without_dictionary(kind: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_dictionary(kind) else kind


def _raw(values: list[Any] | NDArray[Any] | pa.Array) -> list[Any] | pa.Array:
    if not isinstance(values, np.ndarray):
        return values
    return pa.array(values) if values.ndim == 1 and values.dtype.kind in "biufM" else list(values.tolist())
