"""From an upload to a stored dataset."""

import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from fitline.errors import InvalidError, Notice, Remedy, quoted
from fitline.limits import Limits
from fitline.tables.formats import open_table
from fitline.tables.formats.raw import RawTable, Request, RereadError
from fitline.tables.options import Reading, ReadOptions
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.clocks import CLOCK_UNIT
from fitline.tables.parsing.labels import label
from fitline.tables.parsing.parser import DATE_ORDERS, DECIMAL_MARKS, ColumnParser
from fitline.tables.parsing.spellings import respelt, spellings_notice
from fitline.tables.schema import Column, ColumnType, Summary, is_named_as_id
from fitline.tables.sniffing.messages import assumptions, column_problem
from fitline.tables.sniffing.sniffer import TypeSniffer
from fitline.tables.source import Source
from fitline.tables.storage.reading import in_memory_source, without_dictionaries
from fitline.tables.storage.summary import Summariser
from fitline.tables.storage.writing import DatasetWriter, TooManyLevelsError
from fitline.tables.subtotals import check_no_subtotals, total_levels

_MAX_WARNINGS = 50
_KEEP_SPELLINGS = Remedy(parameter="spellings", value="keep")
Word = TypeVar("Word")


class ColumnSummaries(Protocol):
    """The summaries and first levels that a pass over all the rows has gathered, by the column's position."""

    summarisers: list[Summariser]
    n_rows: int

    def levels(self, index: int, /) -> list[str]: ...


class Ingested(Summary):
    reading: Reading


@dataclass
class _Findings:
    """What earlier passes over a table have found.

    parsers: the final ones, if the first rows suggested others.
    textual: the columns that must be read as text, rather than as numbers.
    plain: the categories with too many levels for a dictionary.
    """

    parsers: dict[str, ColumnParser] = field(default_factory=dict)
    textual: set[str] = field(default_factory=set)
    plain: set[str] = field(default_factory=set)

    def learn_textual(self, parsers: Mapping[str, ColumnParser]) -> set[str]:
        """Adds the columns whose text these parsers need, and returns all such columns."""
        self.textual |= {name for name, parser in parsers.items() if parser.kind != "number"}
        # Beside decimal points, only its text shows whether 2,3 is a number or a list.
        if any(parser.way == t.POINT and parser.settled for parser in parsers.values()):
            self.textual |= {name for name, parser in parsers.items() if parser.way == t.COMMA}
        return self.textual


def ingest(body: Path, media_type: str | None, options: ReadOptions, destination: Path, limits: Limits) -> Ingested:
    """Writes and syncs the table at `destination`, or raises and leaves nothing there."""
    table = open_table(body, media_type, Request(options, limits))
    try:
        return _store(table, destination)[0]
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    finally:
        pa.default_memory_pool().release_unused()


def ingest_in_memory(table: RawTable) -> Source:
    """The same rows and summary as `ingest` stores, with no file."""
    summary, writer = _store(table, None)
    return in_memory_source(writer.batches(), summary)


def declared_types(table: RawTable) -> dict[str, ColumnType]:
    """The types that the format states, overruled by those that the options give."""
    given = {label(name): kind for name, kind in table.request.options.column_types.items()}
    for name in given.keys() - table.names:
        raise InvalidError(
            "unknown_column",
            f"A type is given for column {quoted(name)}, which the table does not have.",
            advice="Take it out of ?types.",
        )
    return table.declared | given


def _store(table: RawTable, destination: Path | None) -> tuple[Ingested, DatasetWriter]:
    """Rows are stored as the first of them suggest. Only where the whole table says otherwise is it read again."""
    findings = _Findings()
    while True:
        with suppress(RereadError):
            return _store_once(table, findings, destination)


def _store_once(table: RawTable, findings: _Findings, destination: Path | None) -> tuple[Ingested, DatasetWriter]:
    """One pass. If it has to be made again, it adds to `findings` and raises RereadError."""
    sniffer = TypeSniffer(table, table.names, declared_types(table))
    chunks = sniffer.chunks(findings.textual)
    chunk = next(chunks, None)
    if chunk is None:
        advice = "If it was sent with `curl -d`, which strips line ends, use --data-binary."
        raise InvalidError(
            "empty_table", "The table has no rows of data.", advice=advice * (table.reading["format"] == "csv")
        )
    if not table.names:
        raise InvalidError("empty_table", "The table has no columns.")
    parsers = findings.parsers or sniffer.parsers()
    if findings.learn_textual(parsers) & chunk.parsed_with.keys():
        raise RereadError
    types = {name: parser.kind for name, parser in parsers.items()}
    try:
        with DatasetWriter(destination, types, findings.plain) as writer:
            while chunk is not None:
                writer.write([parser.convert(sniffer.cells(chunk, name)) for name, parser in parsers.items()])
                chunk = next(chunks, None)
    except TooManyLevelsError as error:
        findings.plain.add(error.name)
        raise RereadError from error
    final = findings.parsers or sniffer.parsers()
    if not all(parsers[name].converts_as(parser) for name, parser in final.items()):
        findings.parsers = final
        findings.textual = set()
        findings.learn_textual(final)
        raise RereadError
    final = with_spellings(final, writer, table.request.options)
    if any(parser.spellings for parser in final.values()):
        writer = _respell(writer.batches(), final, destination)
    if table.is_handwritten and table.request.options.footer_rows != 0:
        check_no_subtotals(writer)
    return describe(table, sniffer, final, writer), writer


def with_spellings(
    parsers: Mapping[str, ColumnParser], summaries: ColumnSummaries, options: ReadOptions
) -> dict[str, ColumnParser]:
    """The parsers, with the spellings to merge in each category. Ids keep theirs, unless merging was asked for."""
    found = dict(parsers)
    for (name, parser), summariser in zip(parsers.items(), summaries.summarisers, strict=True):
        wanted = options.spellings or ("keep" if is_named_as_id(name) else "merge")
        if parser.kind == "category" and wanted == "merge":
            found[name] = replace(parser, spellings=summariser.level_counts.spellings())
    return found


def _respell(batches: list[pa.RecordBatch], parsers: Mapping[str, ColumnParser], stored: Path | None) -> DatasetWriter:
    """Writes the stored batches again with their spellings merged, which is far quicker than a second reading."""
    plain = [column.name for column in batches[0].schema if column.type == pa.string()]
    if stored:
        stored.unlink()  # The batches keep the old file mapped.
    with DatasetWriter(stored, {name: parser.kind for name, parser in parsers.items()}, plain) as writer:
        for batch in map(without_dictionaries, batches):
            writer.write([respelt(batch[name], parser.spellings) for name, parser in parsers.items()])
    return writer


def describe(
    table: RawTable, sniffer: TypeSniffer, parsers: Mapping[str, ColumnParser], summaries: ColumnSummaries
) -> Ingested:
    """The summary of a table that has been read to its end."""
    columns: list[Column] = []
    warnings = [*table.warnings, *sniffer.footer.warnings]
    declared = declared_types(table)
    has_points = any(parser.way == t.POINT and parser.settled for parser in parsers.values())
    for position, (name, parser) in enumerate(parsers.items()):
        type_counts = sniffer.type_counts[name]
        # Typed times come as bare seconds, but later rows may write them as 13:08.
        is_time = parser.kind == "number" and name in table.declared_times
        column = summaries.summarisers[position].column(
            (replace(parser, unit=CLOCK_UNIT) if is_time else parser).format(table.request.options),
            problem=column_problem(name, parser, type_counts),
            row_index=name in table.row_index,
            rounded=parser.kind == "number" and type_counts.count(t.ROUNDED) > 0,
        )
        columns.append(column)
        if parser.spellings:
            warnings.append(spellings_notice(name, parser.spellings, _KEEP_SPELLINGS))
        if column.warning:
            warnings.append(column.warning)
        elif not column.row_index and declared.get(name) != "category":
            warnings += assumptions(name, parser, type_counts, has_points=has_points and name not in declared)
            if parser.kind == "category":
                warnings += _odd_levels(name, summaries.levels(position))
    reading = _reading(table, sniffer, parsers)
    return Ingested(n_rows=summaries.n_rows, columns=columns, warnings=warnings[:_MAX_WARNINGS], reading=reading)


def _odd_levels(name: str, levels: list[str]) -> Iterator[Notice]:
    """Totals amid the data, and levels left that differ only in case or a last full stop, are seldom meant."""
    yield from total_levels(name, levels)
    seen: dict[str, str] = {}
    for level in levels:
        other = seen.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if other != level:
            message = f"Column {quoted(name)} has both {quoted(other)} and {quoted(level)}, which count as two levels."
            yield Notice(code="similar_levels", message=message)
            return


def _reading(table: RawTable, sniffer: TypeSniffer, parsers: Mapping[str, ColumnParser]) -> Reading:
    options = table.request.options
    ways = {parser.way for parser in parsers.values() if parser.settled}
    return Reading(
        **table.reading,
        decimal=options.decimal or (_only(ways, DECIMAL_MARKS) if table.reading["format"] == "csv" else None),
        date_order=options.date_order or _only(ways, DATE_ORDERS),
        footer_rows=sniffer.footer.n_rows if table.is_handwritten or sniffer.footer.n_rows else None,
        options=options if options != ReadOptions() else None,
    )


def _only(ways: set[int], words: Mapping[int, Word]) -> Word | None:
    found = [word for way, word in words.items() if way in ways]
    return found[0] if len(found) == 1 else None
