"""Runs of a file's row groups, streamed in batches whatever the size of a group."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa

from fitline.limits import MIB
from fitline.tables.cells import Missing, read_cells, read_labels
from fitline.tables.external.files import File, Identity
from fitline.tables.external.listing import partitions
from fitline.tables.external.roots import is_local
from fitline.tables.formats.columnar import flattened
from fitline.tables.labels import label
from fitline.tables.raw import INDEX_NAME, Request, chunk_rows
from fitline.tables.schema import ColumnType
from fitline.tables.verdicts import Verdict

# What the columns of a remote piece share to read ahead in, unless it is small enough to be fetched at once.
_AHEAD_BYTES = 32 * MIB
_FETCHED_CELLS = 8 << 20


@dataclass(frozen=True)
class Span:
    """Consecutive row groups of a file. `first_row` counts from the file's start, `offset` from the dataset's."""

    file: File
    identity: Identity
    groups: range
    first_row: int
    n_rows: int
    offset: int

    def batches(self, names: Sequence[str], coded: Collection[str] = ()) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        """Runs of rows as the file types them, each with its length. Text in `coded` comes as dictionaries."""
        from pyarrow import parquet  # Slow to load, and the server only names this class.

        given = {label(key): value for key, value in partitions(self.file.name).items()}
        with self.file.opened(self.identity) as (stream, _):
            footer = _footers(self.file, self.identity)
            if not footer:
                footer.append(parquet.read_metadata(stream))
            schema = footer[0].schema.to_arrow_schema()
            fields = {label(name) or INDEX_NAME: name for name in schema.names}
            texts = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
            wanted = [fields[name] for name in names if name in fields]
            is_remote = not is_local(self.file.folder + "/")
            reader = parquet.ParquetFile(
                stream,
                metadata=footer[0],
                read_dictionary=[fields[name] for name in coded if fields.get(name) in texts],
                buffer_size=max(is_remote * _AHEAD_BYTES // (len(wanted) + 4), 16_384),
                pre_buffer=is_remote and self.n_rows * len(wanted) <= _FETCHED_CELLS,
                page_checksum_verification=True,
            )
            rows = max(chunk_rows(len(names)), 1024)
            for batch in reader.iter_batches(rows, list(self.groups), wanted, use_threads=False):
                batch.validate(full=True)
                count = batch.num_rows
                yield count, {n: batch[fields[n]] if n in fields else _repeated(given.get(n), count) for n in names}


@dataclass(frozen=True)
class Conversion:
    """How a column gets its stored form. `declared` is the type that its cells were surveyed for, if any."""

    verdict: Verdict
    declared: ColumnType | None
    is_coded: bool

    def apply(self, column: pa.Array, missing: Missing, request: Request) -> pa.Array:
        is_category = self.verdict.kind == "category"
        if pa.types.is_dictionary(column.type) and 0 < len(column.dictionary) <= len(column):
            values = self.apply(column.dictionary, missing, request)
            return (values.dictionary_encode() if is_category else values).take(column.indices)
        flat = flattened(column, request)
        if is_category and not pa.types.is_nested(flat.type):
            return read_labels(flat, missing)
        return self.verdict.convert(read_cells(flat, missing, self.declared))


@dataclass(frozen=True)
class ExternalPiece:
    span: Span
    conversions: Mapping[str, Conversion]
    request: Request

    @property
    def offset(self) -> int:
        return self.span.offset

    def read(self, columns: Sequence[str], start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """All of its rows, or those from `start` to `stop`."""
        missing, done = Missing(self.request.options.missing, literal=True), 0
        stop = self.span.n_rows if stop is None else stop
        for count, raw in self.span.batches(columns, [name for name in columns if self.conversions[name].is_coded]):
            if done + count > start:
                rows = slice(max(start - done, 0), stop - done)
                arrays = [self.conversions[name].apply(raw[name][rows], missing, self.request) for name in columns]
                yield pa.record_batch(arrays, names=list(columns))
            done += count
            if stop <= done < self.span.n_rows:
                return


@lru_cache(maxsize=4)
def _footers(file: File, identity: Identity) -> list[Any]:
    """A place for the file's footer, which every piece of a large file would otherwise parse again."""
    return []


def _repeated(value: str | None, count: int) -> pa.Array:
    if value is None:
        return pa.nulls(count)
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), count), pa.array([value]))
