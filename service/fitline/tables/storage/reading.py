"""Reading a stored dataset: one uncompressed Arrow IPC file or several, memory-mapped."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from fitline.errors import ConflictError
from fitline.limits import MIB
from fitline.tables.schema import ColumnType, Summary
from fitline.tables.source import Source
from fitline.tables.writer import iso_dates

Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)

FORMAT_VERSION = 1
VERSION_KEY = b"fitline.format"
STORED_TYPES: dict[ColumnType, pa.DataType] = {
    "number": pa.float64(),
    "category": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.timestamp("us"),
}
# Small files are joined into one partition, since a pass spends more on starting a partition than on copying them.
SMALL_FILE_BYTES = 2 * MIB
_JOINED_BYTES = 8 * MIB


def open_source(path: Path, summary: Summary, earlier: Sequence[Path] = ()) -> Source:
    """One partition for each record batch. `earlier` are the files whose rows come before those of `path`."""
    runs: list[list[tuple[_MappedFile, int]]] = []
    offsets: list[int] = []
    n_rows = run_bytes = 0
    for file in map(_MappedFile, [*earlier, path]):
        batches = file.batches()
        if batches[0].schema.names != [column.name for column in summary.columns]:
            raise _damaged(file.path, "does not hold the columns that were uploaded")
        size = batches[0].get_total_buffer_size()
        if len(batches) > 1 or size > SMALL_FILE_BYTES:
            size = _JOINED_BYTES  # Nothing joins it.
        for index, batch in enumerate(batches):
            if not runs or run_bytes + size > _JOINED_BYTES:
                runs.append([])
                offsets.append(n_rows)
                run_bytes = 0
            runs[-1].append((file, index))
            run_bytes += size
            n_rows += batch.num_rows
    if n_rows != summary.n_rows:
        raise _damaged(path, "does not hold the rows that were uploaded")
    types = {column.name: STORED_TYPES[column.type] for column in summary.columns if earlier and column.missing}
    return Source(summary, [_StoredPartition(run, offset, types) for run, offset in zip(runs, offsets, strict=True)])


def in_memory_source(batches: Sequence[pa.RecordBatch], summary: Summary) -> Source:
    offsets = accumulate((batch.num_rows for batch in batches), initial=0)
    return Source(summary, list(map(MemoryPartition, batches, offsets)))


def read_rows(path: Path, offset: int, limit: int) -> pa.Table:
    table = pa.Table.from_batches(map_batches(path))
    table = table.slice(min(offset, table.num_rows), min(limit, table.num_rows))
    return without_dictionaries(_validated(table, path))


def rows_of(source: Source, offset: int, limit: int) -> pa.Table:
    """`read_rows` for a dataset of several files."""
    columns = source.summary.columns
    tables = [pa.schema({column.name: STORED_TYPES[column.type] for column in columns}).empty_table()]
    starts = [partition.offset for partition in source.partitions]
    for partition in source.partitions[bisect_right(starts, offset) - 1 : bisect_left(starts, offset + limit)]:
        start = partition.offset
        for batch in partition.read([column.name for column in columns]):
            wanted = batch[max(offset - start, 0) : max(offset + limit - start, 0)]
            tables.append(without_dictionaries(pa.Table.from_batches([wanted])))
            start += batch.num_rows
    return pa.concat_tables(tables)


def as_typed(batch: pa.RecordBatch, types: Mapping[str, pa.DataType]) -> pa.RecordBatch:
    """A column that was empty when its file was written has the type that later rows gave it."""
    for at, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        if column.null_count == len(column) and name in types:
            batch = batch.set_column(at, name, pa.nulls(len(column), types[name]))
    return batch


def _validated(rows: Rows, path: Path) -> Rows:
    """Codes and offsets address memory, so a damaged one must not get through. Numbers are not read by this."""
    try:
        rows.validate(full=True)
    except pa.ArrowException as error:
        raise _damaged(path, "is damaged") from error
    return rows


def without_dictionaries(table: pa.Table) -> pa.Table:
    for at, kind in enumerate(table.schema.types):
        if pa.types.is_dictionary(kind):
            table = table.set_column(at, table.schema.field(at).name, table[at].cast(pa.string()))
    return table.replace_schema_metadata()


def rows_as_json(table: pa.Table) -> list[dict[str, Any]]:
    """Rows as JSON holds them, with dates in ISO 8601."""
    columns = [iso_dates(column) if pa.types.is_timestamp(column.type) else column for column in table.columns]
    rows: list[dict[str, Any]] = pa.table(columns, names=table.column_names).to_pylist()
    return rows


class _MappedFile:
    """A file that is mapped once in each process that reads it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._batches: list[pa.RecordBatch] | None = None

    def __reduce__(self) -> tuple[type["_MappedFile"], tuple[Path]]:
        return _MappedFile, (self.path,)

    def batches(self) -> list[pa.RecordBatch]:
        with self._lock:
            if self._batches is None:
                self._batches = map_batches(self.path)
            return self._batches


class _StoredPartition:
    """Record batches, each as its file and its number there. `types` are of the columns that a file may have empty."""

    def __init__(self, places: Sequence[tuple[_MappedFile, int]], offset: int, types: Mapping[str, pa.DataType]):
        self.offset = offset
        self._places = places
        self._types = types
        # The columns that were last joined, since a fit's next pass reads them again.
        self._joined: dict[tuple[str, ...], pa.RecordBatch] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _StoredPartition, (self._places, self.offset, self._types)

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if (joined := self._joined.get(tuple(columns))) is not None:
            return iter([joined])
        batches = [_validated(file.batches()[at].select(list(columns)), file.path) for file, at in self._places]
        if self._types:
            batches = [as_typed(batch, self._types) for batch in batches]
        if len(batches) > 1 and all(batch.schema == batches[0].schema for batch in batches):
            batches = [pa.concat_batches(batches)]
            self._joined = {tuple(columns): batches[0]}
        return iter(batches)


@dataclass(frozen=True)
class MemoryPartition:
    batch: pa.RecordBatch
    offset: int

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        yield self.batch.select(list(columns))


def map_batches(path: Path) -> list[pa.RecordBatch]:
    """The record batches of a dataset's file, which stay on disk until they are read."""
    try:
        with pa.memory_map(str(path)) as mapping:
            reader = pa.ipc.open_file(mapping)
            version = int((reader.schema.metadata or {})[VERSION_KEY])
            if version > FORMAT_VERSION:
                raise ConflictError(
                    "dataset_too_new", f"Dataset {path.stem} was stored by a newer fitline. Upgrade to read it."
                )
            batches = [reader.get_batch(index) for index in range(reader.num_record_batches)]
    except FileNotFoundError as error:
        raise _damaged(path, "is missing") from error
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise _damaged(path, "is damaged") from error
    if not batches:
        raise _damaged(path, "is damaged")
    return batches


def _damaged(path: Path, what: str) -> ConflictError:
    return ConflictError(
        "dataset_damaged", f"The file of dataset {path.stem} {what}. Upload the table again, or restore a backup."
    )
