"""A Parquet file through PyArrow, with the types that its writer meant, however its text is encoded."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson
import pyarrow as pa

from fitline.tables.formats.logical_types import EXTENSION_NAME, PARQUET_INTERVAL, is_text, value_type
from fitline.tables.formats.raw import Request

# Reading text takes several copies of it.
TEXT_COPIES = 8

_ARROW_SCHEMA = b"ARROW:schema"
_EXTENSIONS = {"UUID": "arrow.uuid", "Interval": PARQUET_INTERVAL}
# In PyArrow's refusal to read delta-encoded text as a dictionary.
_NOT_AS_CODES = "DictAccumulator"


class ParquetReader:
    """Holds the file's metadata, and not the file.

    schema: has a dictionary for each column that was a category when written, though it may be read as plain values.
    groups: PyArrow's metadata of each row group.
    """

    def __init__(self, source: pa.NativeFile) -> None:
        from pyarrow import parquet  # Slow to load, and most requests never need it.

        self._metadata = metadata = parquet.read_metadata(source)
        self.n_leaves: int = metadata.num_columns
        self.groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        leaves = map(metadata.schema.column, range(self.n_leaves))
        self._positions = {leaf.name: position for position, leaf in enumerate(leaves) if leaf.path == leaf.name}
        read = metadata.schema.to_arrow_schema()
        categories = _written_categories(metadata.metadata or {})
        self.schema = pa.schema([self._as_written(field, categories) for field in read], read.metadata)
        self._texts = {field.name for field in read if is_text(value_type(field.type))}

    def batches(
        self,
        source: pa.NativeFile,
        groups: list[int],
        columns: list[str],
        n_rows: int,
        coded: Iterable[str],
        *,
        use_threads: bool,
        limited_by: Request | None = None,
        **options: Any,
    ) -> Iterator[pa.RecordBatch]:
        """Text in `coded` comes as dictionaries where it can. `options` are those of PyArrow's ParquetFile.

        Where it cannot, `limited_by` bounds the size to which it may swell.
        """
        codes = [name for name in coded if name in self._texts]
        done = 0
        # Trying is the safe way to learn the encoding: asked for a damaged column's metadata, PyArrow aborts.
        try:
            file = _open(source, self._metadata, read_dictionary=codes, **options)
            for batch in file.iter_batches(n_rows, groups, columns, use_threads):
                yield batch
                done += batch.num_rows
            return
        except OSError as error:
            if _NOT_AS_CODES not in str(error):
                raise

        plain = _without_arrow_schema(self._metadata)
        texts = {
            name: _TextColumn(_open(source, plain, **options), groups, name, self._positions[name], n_rows, limited_by)
            for name in columns
            if name in self._texts
        }
        others = [name for name in columns if name not in texts]
        for batch in _open(source, self._metadata, **options).iter_batches(n_rows, groups, others, use_threads):
            for name, text in texts.items():
                batch = batch.append_column(name, text.take(batch.num_rows))
            if done < batch.num_rows:
                yield batch.slice(max(done, 0))
            done -= batch.num_rows

    def _as_written(self, field: pa.Field, categories: dict[str, pa.DataType | None]) -> pa.Field:
        if pa.types.is_fixed_size_binary(field.type) and field.name in self._positions:
            # Its `type` does not know intervals.
            logical_type = str(self._metadata.schema.column(self._positions[field.name]).logical_type)
            if logical_type in _EXTENSIONS:
                field = field.with_metadata({EXTENSION_NAME: _EXTENSIONS[logical_type]})
        if field.name in categories and not pa.types.is_dictionary(field.type):
            return field.with_type(categories[field.name] or pa.dictionary(pa.int32(), field.type))
        return field


class _TextColumn:
    """Text that is read in steps so short that none can be too large, since a long value may be stored just once."""

    def __init__(
        self, file: Any, groups: Sequence[int], name: str, position: int, n_rows: int, limited_by: Request | None
    ) -> None:
        self._request = limited_by
        if limited_by:
            longest = max(_longest_repeat(file, group, name, position) for group in groups)
            n_rows = min(n_rows, max(limited_by.limits.max_batch_bytes // (TEXT_COPIES * longest), 1))
        self._steps = file.iter_batches(n_rows, groups, [name], use_threads=False)
        self._left = pa.array([], file.schema_arrow.field(name).type)

    def take(self, n_rows: int) -> pa.Array:
        """The next rows, or as many as are left."""
        parts = [self._left]
        n_held = len(self._left)
        n_bytes = 0
        while n_held < n_rows and (step := next(self._steps, None)) is not None:
            parts.append(step.column(0))
            n_held += step.num_rows
            if self._request:
                n_bytes += step.get_total_buffer_size()
                self._request.check("text in one batch", TEXT_COPIES * n_bytes, "max_batch_bytes")
        held = pa.concat_arrays(parts)
        self._left = held[n_rows:]
        return held[:n_rows]


def _longest_repeat(file: Any, group: int, name: str, position: int) -> int:
    """A bound, of at least 1, on the bytes of any value that a column stores once and gives for many rows."""
    # Once a row has been read, the column's metadata is known to be sound.
    if next(file.iter_batches(1, [group], [name]), None) is None:
        return 1
    chunk = file.metadata.row_group(group).column(position)
    repeats = any(encoding == "DELTA_BYTE_ARRAY" or "DICTIONARY" in encoding for encoding in chunk.encodings)
    return max(int(chunk.total_uncompressed_size), 1) if repeats else 1


def _open(source: pa.NativeFile, metadata: Any, **options: Any) -> Any:
    from pyarrow import parquet

    # In nanoseconds, Spark's INT96 timestamps wrap around outside the years 1677 to 2262.
    return parquet.ParquetFile(
        source, metadata=metadata, coerce_int96_timestamp_unit="us", page_checksum_verification=True, **options
    )


def _written_categories(notes: dict[bytes, bytes]) -> dict[str, pa.DataType | None]:
    """The columns that were categories, with their types where those are known. PyArrow restores only those of text."""
    if _ARROW_SCHEMA in notes:
        # pandas' own note is no use beside this one, since it outlives changes to the columns.
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(notes[_ARROW_SCHEMA])))
        return {field.name: field.type for field in schema if pa.types.is_dictionary(field.type)}
    try:
        columns = orjson.loads(notes[b"pandas"])["columns"]
        return {column["field_name"]: None for column in columns if column["pandas_type"] == "categorical"}
    except (KeyError, TypeError, ValueError):
        return {}


def _without_arrow_schema(metadata: Any) -> Any:
    """PyArrow reads as a dictionary whatever its stored schema calls one, even where it cannot, and has no switch."""
    from pyarrow import parquet

    sink = pa.BufferOutputStream()
    metadata.write_metadata_file(sink)
    # The key is renamed, and keeps its length so that nothing after it moves.
    start, _, end = sink.getvalue().to_pybytes().rpartition(_ARROW_SCHEMA)
    return parquet.read_metadata(pa.BufferReader(start + _ARROW_SCHEMA.lower() + end))
