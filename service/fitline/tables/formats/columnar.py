"""Parquet and Arrow IPC, whose columns come with types of their own."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import orjson
import pyarrow as pa

from fitline.tables import compute as pc
from fitline.tables.formats.body import Body
from fitline.tables.formats.ipc import batch_sizes
from fitline.tables.raw import Chunk, RawTable, Request, chunk_rows, corrupt

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# The years 1 to 9999. Databases write dates beyond them to mean never or always.
_EARLIEST, _LATEST = -62_135_596_800e6, 253_402_300_800e6


def flattened(column: pa.Array, request: Request) -> pa.Array:
    """A column of any Arrow type as numbers, booleans, timestamps in microseconds, or text. Nested ones stay so."""
    kind, types = column.type, pa.types
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or kind == pa.string():
        return column
    if types.is_dictionary(kind):
        return _decoded(column, request)
    if isinstance(kind, pa.BaseExtensionType):
        return flattened(column.storage, request)
    if types.is_run_end_encoded(kind):
        return flattened(pc.run_end_decode(column), request)
    if types.is_null(kind):
        return column.cast(pa.float64())
    if types.is_timestamp(kind) or types.is_date(kind):
        return _timestamps(column)
    if types.is_duration(kind):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6 / _MICROSECONDS[kind.unit])
    if types.is_decimal(kind):
        # By way of its digits, since Arrow's own cast is not correctly rounded.
        numbers = column.cast(pa.string()).cast(pa.float64())
        return column.cast(pa.string()) if kind.scale == 0 and kind.precision > 15 else numbers
    if types.is_nested(kind):
        return column
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.StructArray.from_arrays([column], ["bytes"], mask=column.is_null())


class ColumnarTable(RawTable):
    """What the two formats share."""

    def describe(self, schema: pa.Schema) -> None:
        self.positions = self.name_columns(schema.names)
        index = _pandas_index(schema)
        for name, position in self.positions.items():
            kind = schema.field(position).type
            if schema.field(position).name in index:
                self.row_index.add(name)
            if pa.types.is_dictionary(kind):
                self.declared[name] = "category"
            elif pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
                self.declared_text.add(name)

    def slices(self, batch: pa.RecordBatch, names: Sequence[str], offset: int) -> Iterator[Chunk]:
        """Takes a batch of just these columns."""
        batch.validate(full=True)
        step = max(chunk_rows(len(names)), 4096)
        for start in range(0, batch.num_rows, step):
            part = batch.slice(start, step)
            columns = {name: flattened(each, self.request) for name, each in zip(names, part.columns, strict=True)}
            yield Chunk(columns, range(offset + start, offset + start + part.num_rows))


class ArrowTable(ColumnarTable):
    def __init__(self, body: Body, request: Request) -> None:
        super().__init__(request, format="arrow")
        self._buffer = body.buffer()
        self._is_file = body.start.startswith(b"ARROW1")
        with _reading("Arrow"):
            schema = self._open().schema
            sizes = batch_sizes(self._buffer, is_file=self._is_file)
            self.describe(schema)
        request.check_shape(sum(size.n_rows for size in sizes), len(schema))
        request.check("decompressed size", sum(size.n_bytes for size in sizes), "max_decompressed_bytes")
        held = max((size.n_bytes for size in sizes if size.n_rows), default=0)
        request.check(
            "largest decompressed batch",
            held + sum(size.n_bytes for size in sizes if not size.n_rows),
            "max_batch_bytes",
        )

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        positions, offset = [self.positions[name] for name in names], 0
        with _reading("Arrow"):
            reader = self._open()
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
                yield from self.slices(batch.select(positions), names, offset)
                offset += batch.num_rows

    def _open(self) -> pa.RecordBatchFileReader | pa.RecordBatchStreamReader:
        return pa.ipc.open_file(self._buffer) if self._is_file else pa.ipc.open_stream(self._buffer)


class ParquetTable(ColumnarTable):
    def __init__(self, body: Body, request: Request) -> None:
        from pyarrow import parquet  # Slow to load, and most requests never need it.

        super().__init__(request, format="parquet")
        buffer = body.buffer()
        with _reading("Parquet"):
            file = parquet.ParquetFile(pa.BufferReader(buffer))
            metadata = file.metadata
            groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            self._n_rows = sum(group.num_rows for group in groups)
            request.check_shape(self._n_rows, metadata.num_columns)
            request.check("decompressed size", sum(group.total_byte_size for group in groups), "max_decompressed_bytes")
            self.describe(file.schema_arrow)
            self._fields = file.schema_arrow.names
            # Text is read as codes, so that its size is known before a long value is repeated over many rows.
            texts = [self._fields[self.positions[name]] for name in self.declared_text]
            self._file = parquet.ParquetFile(
                pa.BufferReader(buffer), metadata=metadata, read_dictionary=texts, page_checksum_verification=True
            )

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        fields, offset = [self._fields[self.positions[name]] for name in names], 0
        if not fields:
            yield Chunk({}, range(self._n_rows))
            return
        with _reading("Parquet"):
            for group in range(self._file.num_row_groups):
                for batch in self._file.iter_batches(max(chunk_rows(len(fields)), 1024), [group], fields):
                    yield from self.slices(batch.select(fields), names, offset)
                    offset += batch.num_rows


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise corrupt(kind, error) from error


def _pandas_index(schema: pa.Schema) -> list[object]:
    try:
        return list(orjson.loads((schema.metadata or {})[b"pandas"])["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []


def _decoded(column: pa.DictionaryArray, request: Request) -> pa.Array:
    if len(column.dictionary) > len(column):
        used = column.indices.dictionary_encode()
        column = pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))
    levels = flattened(column.dictionary, request)
    if levels.type == pa.string():
        n_bytes = pc.sum(pc.binary_length(levels).take(column.indices)).as_py() or 0
        # Reading text takes several copies of it.
        request.check("text in one batch", 8 * n_bytes, "max_batch_bytes")
    return levels.take(column.indices)


def _timestamps(column: pa.Array) -> pa.Array:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks, scale = column.view(pa.int64()), _MICROSECONDS[column.type.unit]
    if scale < 1:
        return column.view(pa.timestamp("ns")).cast(pa.timestamp("us"), safe=False)
    low, high = (bound.as_py() or 0 for bound in pc.min_max(ticks).values())
    if low * scale < _EARLIEST or high * scale >= _LATEST:
        beyond = pc.or_(pc.less(ticks, int(_EARLIEST / scale)), pc.greater_equal(ticks, int(_LATEST / scale)))
        within = _timestamps(pc.if_else(beyond, None, column)).cast(pa.string())
        return pc.if_else(beyond, "a date beyond the years 1 to 9999", within)
    return column.view(pa.timestamp(column.type.unit)).cast(pa.timestamp("us"))
