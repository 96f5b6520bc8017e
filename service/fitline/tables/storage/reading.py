"""Reading a stored dataset: an uncompressed Arrow IPC file, memory-mapped."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from fitline.errors import ConflictError
from fitline.tables.schema import Summary
from fitline.tables.source import Source
from fitline.tables.writer import iso_dates

FORMAT_VERSION = 1
VERSION_KEY = b"fitline.format"


def open_source(path: Path, summary: Summary) -> Source:
    """One partition for each record batch. Reads no rows."""
    file = _MappedFile(path)
    batches = file.batches()
    offsets = [0, *accumulate(batch.num_rows for batch in batches)]
    if offsets[-1] != summary.n_rows or batches[0].schema.names != [column.name for column in summary.columns]:
        raise _damaged(path, "does not hold the rows and columns that were uploaded")
    return Source(summary, [_StoredPartition(file, index, offsets[index]) for index in range(len(batches))])


def in_memory_source(batches: Sequence[pa.RecordBatch], summary: Summary) -> Source:
    offsets = accumulate((batch.num_rows for batch in batches), initial=0)
    return Source(summary, list(map(_MemoryPartition, batches, offsets)))


def read_rows(path: Path, offset: int, limit: int) -> pa.Table:
    table = pa.Table.from_batches(map_batches(path))
    table = table.slice(min(offset, table.num_rows), min(limit, table.num_rows))
    try:
        table.validate(full=True)
    except pa.ArrowException as error:
        raise _damaged(path, "is damaged") from error
    return without_dictionaries(table)


def without_dictionaries(table: pa.Table) -> pa.Table:
    plain = [field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field for field in table.schema]
    return table.cast(pa.schema(plain))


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


@dataclass(frozen=True)
class _StoredPartition:
    file: _MappedFile
    index: int
    offset: int

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        batch = self.file.batches()[self.index].select(list(columns))
        try:
            # Codes and offsets address memory, so a damaged one must not get through. Numbers are not read by this.
            batch.validate(full=True)
        except pa.ArrowException as error:
            raise _damaged(self.file.path, "is damaged") from error
        yield batch


@dataclass(frozen=True)
class _MemoryPartition:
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
