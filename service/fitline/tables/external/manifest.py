"""What the data folder keeps of an external dataset: its files as they were, and the spellings that are merged.

It is an Arrow file with a row for each file, so that it is stored, checked and deleted as an upload's file is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from fitline.limits import Limits
from fitline.machine import flush
from fitline.tables.external.files import File, Fingerprint
from fitline.tables.external.partitions import Conversion, ExternalPartition, Span
from fitline.tables.external.roots import Roots
from fitline.tables.formats.raw import Request
from fitline.tables.options import ReadOptions
from fitline.tables.schema import Summary
from fitline.tables.source import Source
from fitline.tables.storage.reading import FORMAT_VERSION, VERSION_KEY, map_batches, without_dictionaries

_KEY = b"fitline.external"
# Partitions are small enough to spread over threads, and few enough that one process can merge a cluster's results.
_PARTITION_CELLS = range(4 << 20, 32 << 20)
_PARTITIONS = 1000


@dataclass(frozen=True)
class ListedFile:
    """A file, and the number of rows in each of its row groups."""

    file: File
    fingerprint: Fingerprint
    groups: Sequence[int]


class ManifestHeader(BaseModel):
    """Release 0.1.0 had no column formats, and wrote `missing` and each of the `columns`' way of being read here."""

    format: Literal["parquet"] = "parquet"
    folder: str
    spellings: Mapping[str, Mapping[str, str]] = {}
    missing: tuple[str, ...] = Field((), exclude=True)
    columns: dict[str, dict[str, str | None]] = Field({}, exclude=True)


def write_manifest(path: Path, files: Sequence[ListedFile], spellings: Mapping[str, Mapping[str, str]]) -> None:
    header = ManifestHeader(folder=files[0].file.folder, spellings=spellings)
    rows = [{"name": listed.file.name, **vars(listed.fingerprint), "groups": listed.groups} for listed in files]
    table = pa.Table.from_pylist(rows, metadata={VERSION_KEY: str(FORMAT_VERSION), _KEY: header.model_dump_json()})
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    flush(path)


def open_source(path: Path, summary: Summary, roots: Roots, limits: Limits) -> Source:
    """Opens none of the files."""
    return Source(summary, _partitions(path, summary, roots, limits))


def read_rows(path: Path, summary: Summary, roots: Roots, limits: Limits, offset: int, limit: int) -> pa.Table:
    names = [column.name for column in summary.columns]
    stop = offset + limit
    partitions = _partitions(path, summary, roots, limits)
    tables = [
        without_dictionaries(pa.Table.from_batches([batch]))
        for partition in partitions
        if max(offset, partition.offset) < min(stop, partition.offset + partition.span.n_rows)
        for batch in partition.read(names, offset - partition.offset, stop - partition.offset)
    ]
    stored = {"number": pa.float64(), "category": pa.string(), "boolean": pa.bool_(), "date": pa.timestamp("us")}
    schema = pa.schema({name: stored[how.parser.kind] for name, how in partitions[0].conversions.items()})
    return pa.concat_tables([schema.empty_table(), *tables])


def spans(files: Sequence[ListedFile], n_columns: int) -> Iterator[Span]:
    """The cuts follow from the files alone, so that sums round alike wherever they run. A row group is never cut."""
    n_cells = n_columns * sum(sum(listed.groups) for listed in files)
    most_rows = min(max(n_cells // _PARTITIONS, _PARTITION_CELLS.start), _PARTITION_CELLS.stop) // n_columns
    offset = 0
    for listed in files:
        start = first_row = n_rows = 0
        for stop, size in enumerate(listed.groups, 1):
            n_rows += size
            if n_rows and (stop == len(listed.groups) or n_rows + listed.groups[stop] > most_rows):
                yield Span(listed.file, listed.fingerprint, range(start, stop), first_row, n_rows, offset)
                start = stop
                first_row += n_rows
                offset += n_rows
                n_rows = 0


def _partitions(path: Path, summary: Summary, roots: Roots, limits: Limits) -> list[ExternalPartition]:
    table = pa.Table.from_batches(map_batches(path))
    header = ManifestHeader.model_validate_json(table.schema.metadata[_KEY])
    files = [
        ListedFile(
            File(header.folder, row["name"], roots),
            Fingerprint(row["size"], row["version"], row["crc32"]),
            row["groups"],
        )
        for row in table.to_pylist()
    ]
    conversions = {
        column.name: Conversion.of(
            column,
            header.columns.get(column.name, {}).get("way") or "",
            header.missing,
            header.spellings.get(column.name),
        )
        for column in summary.columns
    }
    request = Request(ReadOptions(), limits)
    return [ExternalPartition(span, conversions, request) for span in spans(files, len(conversions))]
