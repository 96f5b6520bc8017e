"""A Parquet file through PyArrow, with the types that its writer meant, however its text is encoded."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import orjson
import pyarrow as pa

from fitline.tables.formats.logical_types import EXTENSION_NAME, PARQUET_INTERVAL, is_text, value_type
from fitline.tables.formats.names import distinct_names, written_names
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
    fields: those of `schema`, under the distinct names by which columns are asked for.
    groups: PyArrow's metadata of each row group.
    """

    def __init__(self, source: pa.NativeFile) -> None:
        from pyarrow import parquet  # Slow to load, and most requests never need it.

        self._metadata = metadata = parquet.read_metadata(source)
        self.n_leaves: int = metadata.num_columns
        self.groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        read = metadata.schema.to_arrow_schema()
        names = distinct_names(written_names(read.names))
        # A file's names may repeat, so columns are read by the positions of their leaves. A flat column has one.
        bounds = pairwise(accumulate((_count_leaves(field.type) for field in read), initial=0))
        self._leaves = {name: range(start, stop) for name, (start, stop) in zip(names, bounds, strict=True)}
        self._texts = {name for name, field in zip(names, read, strict=True) if is_text(value_type(field.type))}
        categories = _written_categories(metadata.metadata or {}, read.names)
        self.fields = {
            name: self._as_written(name, field, categories.get(position))
            for position, (name, field) in enumerate(zip(names, read, strict=True))
        }
        self.schema = pa.schema(self.fields.values(), read.metadata)

    def batches(
        self,
        source: pa.NativeFile,
        groups: list[int],
        columns: Sequence[str],
        n_rows: int,
        coded: Iterable[str],
        *,
        use_threads: bool,
        limited_by: Request | None = None,
        **options: Any,
    ) -> Iterator[pa.RecordBatch]:
        """Batches of `columns`, in any order. Text in `coded` is read as dictionaries where its encoding allows.

        `options` are those of PyArrow's ParquetFile. `limited_by` bounds the size of text that is read in full.
        """

        def read(names: Iterable[str], **more: Any) -> Iterator[pa.RecordBatch]:
            names = sorted(names, key=lambda name: self._leaves[name].start)
            leaves = [leaf for name in names for leaf in self._leaves[name]]
            file = _open(source, self._metadata, **options, **more)
            for batch in file.reader.iter_batches(n_rows, groups, leaves, use_threads):
                yield batch.rename_columns(names)

        done = 0
        # Trying is the safe way to learn the encoding: asked for a damaged column's metadata, PyArrow aborts.
        try:
            for batch in read(columns, read_dictionary=[self._leaves[name][0] for name in self._texts & {*coded}]):
                yield batch
                done += batch.num_rows
            return
        except OSError as error:
            if _NOT_AS_CODES not in str(error):
                raise

        plain = _metadata_without_arrow_schema(source)
        texts = {
            name: _TextColumn(_open(source, plain, **options), groups, self._leaves[name][0], n_rows, limited_by)
            for name in columns
            if name in self._texts
        }
        for batch in read(name for name in columns if name not in texts):
            for name, text in texts.items():
                batch = batch.append_column(name, text.take(batch.num_rows))
            if done < batch.num_rows:
                yield batch.slice(max(done, 0))
            done -= batch.num_rows

    def _as_written(self, name: str, field: pa.Field, category: pa.DataType | None) -> pa.Field:
        if pa.types.is_fixed_size_binary(field.type):
            # Its `type` does not know intervals.
            logical_type = str(self._metadata.schema.column(self._leaves[name][0]).logical_type)
            if logical_type in _EXTENSIONS:
                field = field.with_metadata({EXTENSION_NAME: _EXTENSIONS[logical_type]})
        if category is None or pa.types.is_dictionary(field.type):
            return field
        return field.with_type(pa.dictionary(pa.int32(), field.type) if category == pa.null() else category)


class _TextColumn:
    """Text that is read in steps so short that none can be too large, since a long value may be stored just once."""

    def __init__(self, file: Any, groups: Sequence[int], leaf: int, n_rows: int, limited_by: Request | None) -> None:
        self._request = limited_by
        if limited_by:
            longest = max(_longest_repeat(file, group, leaf) for group in groups)
            n_rows = min(n_rows, max(limited_by.limits.max_batch_bytes // (TEXT_COPIES * longest), 1))
        self._steps = file.reader.iter_batches(n_rows, groups, [leaf], use_threads=False)
        self._left = pa.nulls(0)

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
        held = pa.concat_arrays([part for part in parts if len(part)] or parts[:1])
        self._left = held[n_rows:]
        return held[:n_rows]


def _longest_repeat(file: Any, group: int, leaf: int) -> int:
    """A bound, of at least 1, on the bytes of any value that a column stores once and gives for many rows."""
    # Once a row has been read, the column's metadata is known to be sound.
    if next(file.reader.iter_batches(1, [group], [leaf]), None) is None:
        return 1
    chunk = file.metadata.row_group(group).column(leaf)
    repeats = any(encoding == "DELTA_BYTE_ARRAY" or "DICTIONARY" in encoding for encoding in chunk.encodings)
    return max(int(chunk.total_uncompressed_size), 1) if repeats else 1


def _open(source: pa.NativeFile, metadata: Any, **options: Any) -> Any:
    from pyarrow import parquet

    # In nanoseconds, Spark's INT96 timestamps wrap around outside the years 1677 to 2262.
    return parquet.ParquetFile(
        source, metadata=metadata, coerce_int96_timestamp_unit="us", page_checksum_verification=True, **options
    )


def _count_leaves(kind: pa.DataType) -> int:
    """How many of Parquet's physical columns hold a column of this type."""
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    return sum(_count_leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def _written_categories(notes: dict[bytes, bytes], names: Sequence[str]) -> dict[int, pa.DataType]:
    """The type of each column that was a category, by position, or null if unknown. PyArrow restores only text's."""
    if _ARROW_SCHEMA in notes:
        # pandas' own note is no use beside this one, since it outlives changes to the columns.
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(notes[_ARROW_SCHEMA])))
        fields = enumerate(schema if len(schema) == len(names) else ())
        return {position: field.type for position, field in fields if pa.types.is_dictionary(field.type)}
    try:
        columns = orjson.loads(notes[b"pandas"])["columns"]
        categories = {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    except (KeyError, TypeError, ValueError):
        return {}
    return {position: pa.null() for position, name in enumerate(names) if name in categories}


def _metadata_without_arrow_schema(source: pa.NativeFile) -> Any:
    """PyArrow reads as a dictionary whatever its stored schema calls one, even where it cannot, and has no switch."""
    from pyarrow import parquet

    # A file ends with its metadata, their length in 4 bytes, and PAR1. Writing damaged metadata out would crash.
    size = int.from_bytes(source.read_at(4, source.size() - 8), "little") + 8
    # The key is renamed, and keeps its length so that nothing after it moves.
    footer = source.read_at(size, source.size() - size).replace(_ARROW_SCHEMA, _ARROW_SCHEMA.lower())
    return parquet.read_metadata(pa.BufferReader(b"PAR1" + footer))
