"""The client's kinds of table, handed to the service's readers without being sent."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from fitline.client import bodies
from fitline.client.tables import Table, to_arrow
from fitline.limits import Limits
from fitline.tables.batch import InputBatch
from fitline.tables.formats import open_table
from fitline.tables.formats.columnar import ColumnarTable
from fitline.tables.formats.raw import Chunk, Request
from fitline.tables.ingest import ingest_in_memory
from fitline.tables.options import ReadOptions
from fitline.tables.pieces import Take
from fitline.tables.reader import BatchReader
from fitline.tables.source import Source

T = TypeVar("T")


def as_dataset(table: Table, options: ReadOptions, limits: Limits) -> Source:
    """A table as an upload would store it, but in memory."""
    request = Request(options, limits)
    if encoded := _encoded(table):
        return ingest_in_memory(open_table(*encoded, request))
    return ingest_in_memory(_TableInMemory(to_arrow(table), request))


def as_batch(table: Table, reader: BatchReader, options: ReadOptions) -> InputBatch:
    """The columns of a table that a model takes."""
    if encoded := _encoded(table):
        return reader.read(*encoded, options)
    return reader.read_table(_TableInMemory(to_arrow(table), reader.request(options)))


def in_pieces(table: Table, reader: BatchReader, options: ReadOptions, take: Take[T], keep: Sequence[str] = ()) -> T:
    """What `take` makes of those columns, some rows at a time."""
    if not (encoded := _encoded(table)):
        request = reader.request(options, keep, in_pieces=True)
        return reader.read_table_in_pieces(_TableInMemory(to_arrow(table), request), take)
    if not keep and (batch := reader.read_quickly(*encoded, options)) is not None:
        return take(iter([batch]))
    return reader.read_pieces(*encoded, options, take, keep)


def rereadable(table: Table) -> Table:
    """The table in a form that can be read more than once, as a pipe, an open file or a stream cannot."""
    if bodies.is_file(table):
        return _content(table)
    return table if bodies.few_rows(table) else to_arrow(table)


def _encoded(table: Any) -> tuple[bytes | Path, str] | None:
    """The content and media type of a table that the client would not send as Arrow."""
    if not bodies.is_file(table):
        document = bodies.few_rows(table)
        return (document, bodies.JSON) if document else None
    return _content(table), bodies.media_type_of(table)


def _content(file: Any) -> bytes | Path:
    # The readers go over a file more than once, which a pipe does not allow.
    if isinstance(file, str | os.PathLike) and (path := Path(file).expanduser()).is_file():
        return path
    return file if isinstance(file, bytes) else b"".join(bodies.file_chunks(file))


class _TableInMemory(ColumnarTable):
    def __init__(self, table: pa.Table, request: Request) -> None:
        super().__init__(request, format="arrow")
        request.check_shape(table.num_rows, table.num_columns)
        self.describe(table.schema)
        self._table = table

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        offset = 0
        for batch in self._table.select([self.positions[name] for name in names]).to_batches():
            for chunk in self.slices(batch, names, offset):
                yield _copied(chunk) if self.request.columns is None else chunk
            offset += batch.num_rows


def _copied(chunk: Chunk) -> Chunk:
    """A model keeps its training rows for diagnostics, and the caller may change the arrays that Arrow only views."""
    return replace(chunk, columns={name: pa.concat_arrays([column]) for name, column in chunk.columns.items()})
