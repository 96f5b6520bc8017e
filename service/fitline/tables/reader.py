"""From a request's body to the rows that a model predicts from."""

import copy
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError, Remedy, quoted
from fitline.limits import Limits
from fitline.tables import compute as pc
from fitline.tables.batch import InputBatch, as_floats
from fitline.tables.formats import open_table
from fitline.tables.formats.columnar import flattened
from fitline.tables.formats.documents import JsonTable
from fitline.tables.formats.raw import Chunk, RawTable, Request
from fitline.tables.options import ReadOptions, type_option
from fitline.tables.parsing.cells import (
    Missing,
    MixedColumn,
    ParsedColumn,
    RawColumn,
    UniformColumn,
    read_cells,
    read_labels,
)
from fitline.tables.parsing.parser import ColumnParser
from fitline.tables.quick import QuickReader
from fitline.tables.schema import ColumnFormat, ColumnType, Spellings, check_format
from fitline.tables.sniffing.messages import why_unreadable
from fitline.tables.sniffing.trained import sniff_by_formats
from fitline.tables.source import Source

_DEFAULTS = ReadOptions()
# Of a column's unreadable cells in one chunk, this many are explained one by one.
_MAX_CAUSES = 100


class BatchReader:
    """Reads the columns that a model takes, as the types that it takes. Build one per model; any thread may use it."""

    def __init__(
        self,
        columns: Mapping[str, ColumnType],
        limits: Limits,
        optional: Collection[str] = (),
        formats: Mapping[str, ColumnFormat] | None = None,
    ) -> None:
        """A column in `optional` may be absent, and is then all missing.

        A column without one of the `formats`, as in a model of release 0.1.0, is read as an upload's would be.
        """
        self._formats = formats or {}
        self.columns = dict(columns)
        self._limits = limits
        self._required = [name for name in columns if name not in optional]
        self._numbers = [name for name, kind in columns.items() if kind != "category"]
        self._texts = [name for name, kind in columns.items() if kind == "category"]
        self._quick = QuickReader(self.request(_DEFAULTS), self._formats)

    def within(self, limits: Limits) -> "BatchReader":
        """This reader, with other limits for the bodies that it cannot read quickly."""
        reader = copy.copy(self)
        reader._limits = limits
        return reader

    def read(self, body: bytes | Path, media_type: str | None, options: ReadOptions) -> InputBatch:
        inputs = self.read_quickly(body, media_type, options)
        return inputs or self.read_table(open_table(body, media_type, self.request(options)))

    def read_quickly(self, body: bytes | Path, media_type: str | None, options: ReadOptions) -> InputBatch | None:
        """The fast path alone, whose work is bounded by the body's size. None for a body that it declines."""
        return self._quick.read(body, media_type) if not options.model_fields_set or options == _DEFAULTS else None

    def from_columns(self, columns: Mapping[str, list[Any] | NDArray[Any] | pa.Array]) -> InputBatch:
        """From values that are already decoded, one sequence per column."""
        inputs = self._quick.from_columns(columns)
        if inputs is not None:
            return inputs
        return self.read_table(JsonTable(self.request(_DEFAULTS), {name: _raw(each) for name, each in columns.items()}))

    def batches(self, source: Source) -> Iterator[InputBatch]:
        """A stored dataset, batch by batch. A row's place is its position in the dataset."""
        stored = {column.name: column for column in source.summary.columns if column.name in self.columns}
        self._check_present([column.name for column in source.summary.columns])
        for column in stored.values():
            if column.problem:
                raise InvalidError("column_unusable", column.problem, *column.remedies)
            check_format(column, self._formats.get(column.name))
            if column.rounded and self.columns[column.name] == "category":
                remedy = type_option(column.name, "category")
                detail = f"Column {quoted(column.name)} was stored rounded. Upload it with {remedy}."
                raise InvalidError("column_unusable", detail, remedy)
        for partition in source.partitions:
            offset = partition.offset
            for batch in partition.read(list(stored)):
                table = _StoredBatch(self.request(_DEFAULTS), batch, offset)
                inputs = self._quick.from_batch(batch) or self.read_table(table)
                inputs.first_row = offset
                yield inputs
                offset += batch.num_rows

    def request(self, options: ReadOptions) -> Request:
        """What a table must be opened with, for `read_table`."""
        return Request(options, self._limits, self.columns, self._required, bool(self._formats))

    def _check_spellings(self, wanted: Spellings) -> None:
        for name in self._texts:
            if (trained := self._formats.get(name, ColumnFormat()).spellings) != wanted:
                detail = f"The training data decides ?spellings=, and for column {quoted(name)} it was '{trained}'."
                remedy = Remedy(parameter="spellings", value=wanted)
                raise InvalidError("invalid_request", f"{detail} Upload it with {remedy}, and fit again.", remedy)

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
        if wanted := table.request.options.spellings:
            self._check_spellings(wanted)
        self._check_present(table.names)
        names = [name for name in table.names if name in self.columns]
        sniffer, chunks, parsers = sniff_by_formats(table, names, self._formats, list)
        numbers = np.empty((sum(map(len, chunks)), len(self._numbers)))
        texts: dict[str, list[pa.Array]] = {name: [] for name in self._texts}
        unreadable: dict[int, str] = {}
        for chunk, start in zip(chunks, accumulate(map(len, chunks), initial=0), strict=False):
            causes: dict[int, str] = {}
            for name, floats in zip(self._numbers, numbers[start : start + len(chunk)].T, strict=True):
                is_absent = name not in parsers
                floats[:] = (
                    np.nan if is_absent else _numbers(sniffer.cells(chunk, name), parsers[name], name, chunk, causes)
                )
            for name, runs in texts.items():
                column = chunk.columns[name] if name in parsers else pa.nulls(len(chunk), pa.string())
                runs.append(_levels(column, sniffer.missing(name), name, chunk, causes))
            unreadable |= {start + row: causes[row] for row in sorted(causes)}
        has_lines = bool(chunks) and chunks[0].unit == "line"
        return InputBatch(
            numbers,
            [pa.chunked_array(runs, pa.string()).combine_chunks() for runs in texts.values()],
            unreadable,
            np.concatenate([_as_array(chunk.numbers) for chunk in chunks]) if has_lines else None,
            warnings=list(dict.fromkeys([*table.warnings, *sniffer.footer.warnings])),
        )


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


def _numbers(
    cells: ParsedColumn, parser: ColumnParser, name: str, chunk: Chunk, causes: dict[int, str]
) -> NDArray[np.float64]:
    """A number, boolean or date column as floats, of shape (rows,). Adds to `causes` why some cannot be read."""
    if isinstance(cells, UniformColumn):
        if cells.way & parser.way and not parser.refuses(cells.form):
            return as_floats(parser.convert(cells))
        cells = cells.as_mixed(parser.kind)
    return np.where(_refused(cells, parser, name, chunk, causes), np.nan, as_floats(parser.convert(cells)))


def _levels(column: RawColumn, missing: Missing, name: str, chunk: Chunk, causes: dict[int, str]) -> pa.Array:
    is_nested = pa.types.is_nested(column.type) if isinstance(column, pa.Array) else {list, dict} & {*map(type, column)}
    if is_nested and isinstance(cells := read_cells(column, missing), MixedColumn):
        column = pc.if_else(_refused(cells, ColumnParser("category"), name, chunk, causes), None, cells.source)
    return read_labels(column, missing)


def _refused(
    cells: MixedColumn, parser: ColumnParser, name: str, chunk: Chunk, causes: dict[int, str]
) -> NDArray[np.bool_]:
    """Which rows cannot be read. Adds why to `causes`, for those that have no cause yet."""
    form_of = cells.form_of[cells.codes]
    refused: NDArray[np.bool_] = np.array([parser.refuses(form) for form in cells.forms])[form_of]
    as_before = f"Column {quoted(name)} has a value that cannot be read, as in earlier rows."
    for count, row in enumerate(np.flatnonzero(refused).tolist()):
        if count < _MAX_CAUSES:
            example = f"{chunk.place(row)} has {quoted(cells.text(row))}"
            causes.setdefault(row, why_unreadable(name, parser, cells.forms[form_of[row]], example).message)
        else:
            causes.setdefault(row, as_before)
    return refused


def _raw(values: list[Any] | NDArray[Any] | pa.Array) -> list[Any] | pa.Array:
    if not isinstance(values, np.ndarray):
        return values
    return pa.array(values) if values.ndim == 1 and values.dtype.kind in "biufM" else list(values.tolist())


def _as_array(numbers: range | NDArray[np.int64]) -> NDArray[np.int64]:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
