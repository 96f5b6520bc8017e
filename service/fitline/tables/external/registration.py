"""Registering files: one pass identifies them, and one types and summarises their rows as an upload's are."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from fitline.errors import InvalidError, Notice, quoted
from fitline.limits import Limits
from fitline.tables.external.files import File, Fingerprint, checksum
from fitline.tables.external.listing import folder_values, list_files
from fitline.tables.external.manifest import ListedFile, spans, write_manifest
from fitline.tables.external.partitions import Span
from fitline.tables.external.roots import Roots
from fitline.tables.formats.columnar import ColumnarTable, flattened
from fitline.tables.formats.parquet_reader import ParquetReader
from fitline.tables.formats.raw import Chunk, Request
from fitline.tables.ingest import Ingested, declared_types, describe, with_spellings
from fitline.tables.options import ReadOptions
from fitline.tables.parsing.labels import label
from fitline.tables.parsing.parser import ColumnParser
from fitline.tables.sniffing.counts import TypeCounts
from fitline.tables.sniffing.sniffer import TypeSniffer
from fitline.tables.storage.summary import Summariser

# Runs a task on each item, wherever it likes, and gives the results in order.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

_MOST_LEVELS = 1000


class Registered(Ingested):
    """What registration found, and the resolved address."""

    uri: str


@dataclass(frozen=True)
class Listing:
    """The files at an address, in the order of their rows."""

    uri: str
    files: list[File]
    warnings: list[Notice]

    @classmethod
    def of(cls, uri: str, roots: Roots) -> "Listing":
        address = roots.admit(uri)
        folder, names, warnings = list_files(address, roots)
        return cls(address, [File(folder, name, roots) for name in names], warnings)

    def is_over(self, size: int) -> bool:
        return any(total > size for total in accumulate(file.size() for file in self.files))


class _ExternalTable(ColumnarTable):
    """The columns of all the files, and the rows of at most one span. Folders' names give `folder_columns`."""

    span: Span | None = None
    folder_columns = frozenset[str]()

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        assert self.span is not None
        row = self.span.first_row
        unit = f"file {self.span.file.label}, row"
        for count, columns in self.span.batches(names):
            flat = {name: flattened(column, self.request, field) for name, (column, field) in columns.items()}
            yield Chunk(flat, range(row, row + count), unit)
            row += count

    def sniffer(self, span: Span | None = None) -> TypeSniffer:
        part = _ExternalTable(self.request)
        vars(part).update(vars(self), span=span)
        return TypeSniffer(part, self.names, declared_types(self))


class _Summaries:
    """The columns' summaries over some rows, and the first levels of each category."""

    def __init__(self, parsers: Mapping[str, ColumnParser]) -> None:
        self.summarisers = [Summariser(name, parser.kind) for name, parser in parsers.items()]
        self.n_rows = 0
        self._levels: list[dict[str, None]] = [{} for _ in parsers]

    def add(self, columns: Sequence[pa.Array]) -> None:
        self.n_rows += len(columns[0])
        for summariser, levels, column in zip(self.summarisers, self._levels, columns, strict=True):
            if summariser.kind == "category":
                column = column.dictionary_encode()
                levels |= dict.fromkeys(column.dictionary[: max(_MOST_LEVELS - len(levels), 0)].to_pylist())
            summariser.add(column)

    def merge(self, later: "_Summaries") -> None:
        self.n_rows += later.n_rows
        for index, summariser in enumerate(self.summarisers):
            summariser.merge(later.summarisers[index])
            if len(self._levels[index]) < _MOST_LEVELS:
                self._levels[index] |= later._levels[index]

    def levels(self, index: int) -> list[str]:
        return list(self._levels[index])


def register(listing: Listing, options: ReadOptions, destination: Path, limits: Limits, run: Map) -> Registered:
    """Writes and syncs the manifest at `destination`. No row is read but by the tasks given to `run`."""
    if options.footer_rows:
        raise InvalidError("invalid_request", "External files are read whole.", advice="Leave out ?footer_rows=.")
    request = Request(options.model_copy(update={"footer_rows": 0}), limits)
    table, files = _gather(run(partial(_inspect, request), listing.files), request)
    table.warnings += listing.warnings
    parts = list(spans(files, len(table.names)))
    (parsers,) = run(partial(_first_parsers, table), parts[:1])
    sniffer, totals = _summarise_all(table, parts, parsers, run)
    final = sniffer.parsers()
    if not all(parsers[name].converts_as(parser) for name, parser in final.items()):
        _, totals = _summarise_all(table, parts, final, run)
    final = with_spellings(final, totals, options)
    if spellings := {name: parser.spellings for name, parser in final.items() if parser.spellings}:
        _, totals = _summarise_all(table, parts, final, run)

    write_manifest(destination, files, spellings)
    described = describe(table, sniffer, final, totals)
    columns = [
        column.model_copy(update={"partition": column.name in table.folder_columns}) for column in described.columns
    ]
    return Registered(**vars(described) | {"columns": columns}, uri=listing.uri)


def _inspect(request: Request, file: File) -> tuple[ListedFile, _ExternalTable]:
    with file.opened(None) as (stream, status):
        reader = ParquetReader(stream)
        stream.seek(0)
        fingerprint = Fingerprint(status.size, status.version, checksum(stream))
    schema = reader.schema
    table = _ExternalTable(request)
    own = {*map(label, schema.names), *reader.fields}
    keys = [key for key in folder_values(file.name) if label(key) not in own]
    try:
        table.describe(pa.schema([*schema, *(pa.field(key, pa.null()) for key in keys)], schema.metadata))
    except InvalidError as error:
        raise InvalidError(error.code, f"In the file {file.label}: {error.detail}") from None
    # They stay behind, since a field of a pandas type would import pandas wherever it is unpickled.
    table.fields = {}
    table.folder_columns = frozenset(map(label, keys))
    return ListedFile(file, fingerprint, [group.num_rows for group in reader.groups]), table


def _gather(
    inspected: Iterator[tuple[ListedFile, _ExternalTable]], request: Request
) -> tuple[_ExternalTable, list[ListedFile]]:
    """Columns are matched by name. One that a file lacks is missing in that file's rows."""
    table = _ExternalTable(request, format="parquet")
    files: list[ListedFile] = []
    holders = Counter[str]()
    first_without: dict[str, File] = {}
    for listed, own in inspected:
        if not sum(listed.groups):
            continue
        for name in holders.keys() ^ own.names if files else ():
            first_without.setdefault(name, listed.file if name in holders else files[0].file)
        holders.update(own.names)
        request.check_shape(0, len(holders))
        table.declared |= own.declared
        table.declared_text |= own.declared_text
        table.declared_times |= own.declared_times
        table.row_index |= own.row_index
        table.folder_columns |= own.folder_columns
        table.warnings = table.warnings or own.warnings
        files.append(listed)
    if not holders:
        raise InvalidError("empty_table", "The files have no rows of data.")
    table.names = list(holders)
    for name in (name for name in holders if name in first_without and name not in table.row_index):
        message = (
            f"Column {quoted(name)} is not in {len(files) - holders[name]:,} of the {len(files):,} files, "
            f"first {first_without[name].label}, so it is missing in their rows."
        )
        table.warnings.append(Notice(code="schemas_differ", message=message))
    return table, files


def _first_parsers(table: _ExternalTable, span: Span) -> dict[str, ColumnParser]:
    sniffer = table.sniffer(span)
    next(sniffer.chunks())
    return sniffer.parsers()


def _summarise_all(
    table: _ExternalTable, parts: Sequence[Span], parsers: Mapping[str, ColumnParser], run: Map
) -> tuple[TypeSniffer, _Summaries]:
    sniffer = table.sniffer()
    totals = _Summaries(parsers)
    for type_counts, later in run(partial(_summarise, table, parsers), parts):
        totals.merge(later)
        for name, seen in type_counts.items():
            sniffer.type_counts[name].merge(seen)
    return sniffer, totals


def _summarise(
    table: _ExternalTable, parsers: Mapping[str, ColumnParser], span: Span
) -> tuple[dict[str, TypeCounts], _Summaries]:
    sniffer = table.sniffer(span)
    totals = _Summaries(parsers)
    for chunk in sniffer.chunks():
        totals.add([parser.convert(sniffer.cells(chunk, name)) for name, parser in parsers.items()])
    return sniffer.type_counts, totals
