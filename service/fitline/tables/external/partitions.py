"""Runs of a file's row groups, streamed in batches whatever the size of a group."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from fitline.limits import MIB
from fitline.tables.external.files import File, Fingerprint
from fitline.tables.external.listing import folder_values
from fitline.tables.external.roots import is_local
from fitline.tables.formats.columnar import flattened
from fitline.tables.formats.parquet_reader import ParquetReader
from fitline.tables.formats.raw import Request, chunk_rows
from fitline.tables.parsing.cells import Missing, read_cells, read_labels
from fitline.tables.parsing.labels import label
from fitline.tables.parsing.parser import WAYS, ColumnParser
from fitline.tables.parsing.spellings import respelt
from fitline.tables.schema import Column, ColumnFormat

# What the columns of a remote partition share to read ahead in, unless it is small enough to be fetched at once.
_AHEAD_BYTES = 32 * MIB
_FETCHED_CELLS = 8 << 20
_MOST_CODES = 10_000

# A run of a column as its file types it, and its field there, if it has one.
TypedColumn = tuple[pa.Array, pa.Field | None]


@dataclass(frozen=True)
class Span:
    """Consecutive row groups of a file. `first_row` counts from the file's start, `offset` from the dataset's."""

    file: File
    fingerprint: Fingerprint
    groups: range
    first_row: int
    n_rows: int
    offset: int

    def batches(
        self, names: Sequence[str], coded: Collection[str] = ()
    ) -> Iterator[tuple[int, dict[str, TypedColumn]]]:
        """Runs of rows as the file types them, each with its length. Text in `coded` comes as dictionaries."""
        given = {label(key): value for key, value in folder_values(self.file.name).items()}
        with self.file.opened(self.fingerprint) as (stream, _):
            cached = _reader_of(self.file, self.fingerprint)
            if not cached:
                cached.append(ParquetReader(stream))
            reader = cached[0]
            fields = reader.fields
            wanted = [name for name in names if name in fields]
            is_remote = not is_local(self.file.folder + "/")
            batches = reader.batches(
                stream,
                list(self.groups),
                wanted,
                max(chunk_rows(len(names)), 1024),
                coded=coded,
                use_threads=False,
                buffer_size=max(is_remote * _AHEAD_BYTES // (len(wanted) + 4), 16_384),
                pre_buffer=is_remote and self.n_rows * len(wanted) <= _FETCHED_CELLS,
            )
            for batch in batches:
                batch.validate(full=True)
                count = batch.num_rows
                own = {name: (batch[name], fields[name]) for name in wanted}
                yield count, {name: own.get(name) or (_repeated(given.get(name), count), None) for name in names}


@dataclass(frozen=True)
class Conversion:
    """How a column gets its stored form. `is_coded` holds for text of so few levels that it is read as codes."""

    parser: ColumnParser
    missing: Missing
    is_coded: bool
    uses_field: bool

    @classmethod
    def of(
        cls, column: Column, way: str, missing: tuple[str, ...], spellings: Mapping[str, str] | None
    ) -> "Conversion":
        """By the column's format. Release 0.1.0 stored none, but a `way` (such as `dmy`) and `missing`."""
        parser = ColumnParser.of(column.type, column.format or ColumnFormat(), spellings)
        return cls(
            replace(parser, way=WAYS[way]) if way in WAYS else parser,
            Missing(column.format.missing if column.format else missing, literal=True),
            is_coded=column.type == "category" and (column.distinct or 0) <= _MOST_CODES,
            uses_field=column.format is not None,
        )

    def apply(self, column: pa.Array, field: pa.Field | None, request: Request) -> pa.Array:
        is_category = self.parser.kind == "category"
        if pa.types.is_dictionary(column.type) and 0 < len(column.dictionary) <= len(column):
            values = self.apply(column.dictionary, field, request)
            return (values.dictionary_encode() if is_category else values).take(column.indices)
        flat = flattened(column, request, field if self.uses_field else None)
        if is_category and not pa.types.is_nested(flat.type):
            return respelt(read_labels(flat, self.missing), self.parser.spellings)
        return self.parser.convert(read_cells(flat, self.missing, self.parser.kind))


@dataclass(frozen=True)
class ExternalPartition:
    """A span as a fit reads it: a `Partition` of a dataset, and nothing to do with folders such as `day=3`."""

    span: Span
    conversions: Mapping[str, Conversion]
    request: Request

    @property
    def offset(self) -> int:
        return self.span.offset

    def read(self, columns: Sequence[str], start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """All of its rows, or those from `start` to `stop`."""
        done = 0
        stop = self.span.n_rows if stop is None else stop
        for count, raw in self.span.batches(columns, [name for name in columns if self.conversions[name].is_coded]):
            if done + count > start:
                rows = slice(max(start - done, 0), stop - done)
                arrays = [
                    self.conversions[name].apply(column[rows], field, self.request)
                    for name, (column, field) in raw.items()
                ]
                yield pa.record_batch(arrays, names=list(columns))
            done += count
            if stop <= done < self.span.n_rows:
                return


@lru_cache(maxsize=4)
def _reader_of(file: File, fingerprint: Fingerprint) -> list[ParquetReader]:
    """A place for the file's reader, whose metadata every partition of a large file would otherwise parse again."""
    return []


def _repeated(value: str | None, count: int) -> pa.Array:
    if value is None:
        return pa.nulls(count)
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), count), pa.array([value]))
