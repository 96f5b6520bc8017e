"""Parquet and Arrow IPC, whose columns come with types of their own."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager

import orjson
import pyarrow as pa

from fitline.tables import compute as pc
from fitline.tables.formats.body import RawBody
from fitline.tables.formats.ipc import sizes_in_order
from fitline.tables.formats.logical_types import as_unusable, interpreted, is_text, unsupported, value_type
from fitline.tables.formats.parquet_reader import TEXT_COPIES, ParquetReader
from fitline.tables.formats.raw import Chunk, RawTable, Request, chunk_rows, corrupt
from fitline.tables.writer import as_plain

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# The years 1 to 9999. Databases write dates beyond them to mean never or always.
_EARLIEST, _LATEST = -62_135_596_800e6, 253_402_300_800e6


def flattened(column: pa.Array, request: Request, field: pa.Field | None = None) -> pa.Array:
    """A column of any Arrow type as numbers, booleans, timestamps in microseconds, or text. Nested ones stay so.

    Without its `field`, a column is taken as it is stored, as release 0.1.0 took it: a pandas Period is then a count.
    """
    types = pa.types
    if types.is_float64(column.type) and (field is None or (field.type == column.type and not field.metadata)):
        return column
    if types.is_dictionary(column.type):
        return _decoded(column, request, field)
    if types.is_run_end_encoded(column.type):
        return flattened(pc.run_end_decode(column), request, field)
    if field is not None:
        column = interpreted(column, field)
    kind = column.type
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or kind == pa.string():
        return column
    if isinstance(kind, pa.BaseExtensionType):
        return flattened(column.storage, request)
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
        return as_unusable(column)


class ColumnarTable(RawTable):
    """A table whose columns are Arrow arrays. `describe` takes its names and declared types from a schema."""

    def describe(self, schema: pa.Schema) -> None:
        self.positions = self.name_columns(schema.names)
        self.fields = {name: schema.field(position) for name, position in self.positions.items()}
        index = _pandas_index(schema)
        for name, field in self.fields.items():
            if field.name in index:
                self.row_index.add(name)
            if pa.types.is_dictionary(field.type):
                self.declared[name] = "category"
            elif is_text(value_type(field.type)):
                self.declared_text.add(name)
            elif pa.types.is_time(field.type) or pa.types.is_duration(field.type):
                self.declared_times.add(name)

    def slices(self, batch: pa.RecordBatch, names: Sequence[str], offset: int) -> Iterator[Chunk]:
        """A batch of just these columns as chunks. `offset` is the number of its first row."""
        batch.validate(full=True)
        # A model without formats learned from the stored values, and must go on getting those.
        fields = self.fields if self.request.columns is None or self.request.has_formats else {}
        step = max(chunk_rows(len(names)), 4096)
        for start in range(0, batch.num_rows, step):
            part = batch.slice(start, step)
            columns = {
                name: flattened(column, self.request, fields.get(name))
                for name, column in zip(names, part.columns, strict=True)
            }
            arrays = dict(zip(names, part.columns, strict=True)) if self.kept else {}
            sent = {name: _as_sent(arrays[name], columns[name], self.request) for name in self.kept}
            yield Chunk(columns, range(offset + start, offset + start + part.num_rows), sent=sent)


class ArrowTable(ColumnarTable):
    """A stream that lies in a file is read a message at a time, so it need be neither whole nor in memory."""

    def __init__(self, body: RawBody, request: Request) -> None:
        super().__init__(request, format="arrow")
        self._body = body
        self._is_file = body.start.startswith(b"ARROW1")
        self._buffer = body.buffer() if self._is_file or not body.is_plain_file else None
        with _reading("Arrow"), self._source() as (source, _):
            self.describe(self._open(source).schema)
            if not body.is_arriving:
                deque(self._checked_batches(), maxlen=0)

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        positions = [self.positions[name] for name in names]
        offset = 0
        with _reading("Arrow"), self._source() as (source, release):
            reader = self._open(source)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader
            if self._body.is_arriving and not self._is_file:
                batches = (reader.read_next_batch() for _ in self._checked_batches())
            for batch in batches:
                for number, chunk in enumerate(self.slices(batch.select(positions), names, offset)):
                    if number:
                        release()
                    yield chunk
                offset += batch.num_rows

    def _checked_batches(self) -> Iterator[None]:
        """A step for each record batch, once the sizes that it and the messages before it declare are within limits."""
        request = self.request
        n_rows = n_bytes = largest = dictionaries = 0
        with self._source() as (source, _):
            for size in sizes_in_order(source, is_file=self._is_file):
                n_rows += size.n_rows
                n_bytes += size.n_bytes
                largest = max(largest, size.n_bytes if size.n_rows else 0)
                dictionaries += 0 if size.n_rows else size.n_bytes
                request.check_shape(n_rows, self.width)
                request.check("decompressed size", n_bytes, "max_decompressed_bytes")
                request.check("largest decompressed batch", largest + dictionaries, "max_batch_bytes")
                if not size.is_dictionary:
                    yield

    @contextmanager
    def _source(self) -> Iterator[tuple[pa.Buffer | pa.NativeFile, Callable[[], None]]]:
        """The bytes from their start, and a function that gives back the memory of those that have been used."""
        if self._buffer is not None:
            yield self._buffer, lambda: None
            return
        with closing(self._body.file_reader()) as file:
            yield pa.PythonFile(file, "r"), file.release

    def _open(self, source: pa.Buffer | pa.NativeFile) -> pa.RecordBatchFileReader | pa.RecordBatchStreamReader:
        return pa.ipc.open_file(source) if self._is_file else pa.ipc.open_stream(source)


class ParquetTable(ColumnarTable):
    def __init__(self, body: RawBody, request: Request) -> None:
        super().__init__(request, format="parquet")
        self._buffer = body.buffer()
        with _reading("Parquet"):
            self._reader = reader = ParquetReader(pa.BufferReader(self._buffer))
            self._n_rows = sum(group.num_rows for group in reader.groups)
            request.check_shape(self._n_rows, reader.n_leaves)
            n_bytes = sum(group.total_byte_size for group in reader.groups)
            request.check("decompressed size", n_bytes, "max_decompressed_bytes")
            self.describe(reader.schema)

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        if not names:
            yield Chunk({}, range(self._n_rows))
            return
        source = pa.BufferReader(self._buffer)
        n_rows = max(chunk_rows(len(names)), 1024)
        offset = 0
        with _reading("Parquet"):
            for group in range(len(self._reader.groups)):
                # Text is read as codes, so that its size is known before a long value is repeated over many rows.
                for batch in self._reader.batches(
                    source, [group], names, n_rows, coded=names, use_threads=True, limited_by=self.request
                ):
                    yield from self.slices(batch.select(names), names, offset)
                    offset += batch.num_rows


def _as_sent(column: pa.Array, flat: pa.Array, request: Request) -> pa.Array:
    """A kept column in its own type, but without an encoding whose parts other rows share."""
    types = pa.types
    if types.is_dictionary(column.type) and types.is_primitive(column.type.value_type):
        return column.dictionary_decode()
    if types.is_dictionary(column.type) and column.type.value_type in (pa.binary(), pa.large_binary()):
        _check_decoded(column.dictionary, column.indices, request)
        return column.dictionary_decode()
    if types.is_dictionary(column.type) or types.is_run_end_encoded(column.type) or types.is_string_view(column.type):
        column = flat
    return as_plain(column) if _has_dictionary(column.type) else column


def _has_dictionary(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) or any(_has_dictionary(kind.field(at).type) for at in range(kind.num_fields))


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise unsupported("The file", error) from error
    # Where pandas has registered its types with PyArrow, it checks their stored parameters with `assert`.
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError, AssertionError) as error:
        raise corrupt(kind, error) from error


def _pandas_index(schema: pa.Schema) -> list[object]:
    try:
        return list(orjson.loads((schema.metadata or {})[b"pandas"])["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []


def _decoded(column: pa.DictionaryArray, request: Request, field: pa.Field | None) -> pa.Array:
    if len(column.dictionary) > len(column):
        used = column.indices.dictionary_encode()
        column = pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))
    levels = flattened(column.dictionary, request, field)
    if levels.type == pa.string():
        _check_decoded(levels, column.indices, request)
    return levels.take(column.indices)


def _check_decoded(texts: pa.Array, codes: pa.Array, request: Request) -> None:
    n_bytes = pc.sum(pc.binary_length(texts).take(codes)).as_py() or 0
    request.check("text in one batch", TEXT_COPIES * n_bytes, "max_batch_bytes")


def _timestamps(column: pa.Array) -> pa.Array:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = column.view(pa.int64())
    scale = _MICROSECONDS[column.type.unit]
    if scale < 1:
        return column.view(pa.timestamp("ns")).cast(pa.timestamp("us"), safe=False)
    low, high = (bound.as_py() or 0 for bound in pc.min_max(ticks).values())
    if low * scale < _EARLIEST or high * scale >= _LATEST:
        beyond = pc.or_(pc.less(ticks, int(_EARLIEST / scale)), pc.greater_equal(ticks, int(_LATEST / scale)))
        within = _timestamps(pc.if_else(beyond, None, column)).cast(pa.string())
        return pc.if_else(beyond, "a date beyond the years 1 to 9999", within)
    return column.view(pa.timestamp(column.type.unit)).cast(pa.timestamp("us"))
