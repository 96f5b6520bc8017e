"""Further rows for a stored dataset: read by its formats, and written to a file that follows its own files."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from fitline.errors import InvalidError, Notice, cause_and_advice, listed, quoted
from fitline.limits import Limits
from fitline.tables import compute as pc
from fitline.tables.formats import open_table
from fitline.tables.formats.raw import RawTable, Request
from fitline.tables.options import ReadOptions, type_option
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import Missing, read_labels
from fitline.tables.parsing.numerals import PLAIN
from fitline.tables.parsing.parser import ColumnParser
from fitline.tables.parsing.spellings import LevelCounts, respelt, spellings_notice
from fitline.tables.schema import Column, ColumnFormat, Summary
from fitline.tables.sniffing.messages import why_unreadable
from fitline.tables.sniffing.sniffer import TypeSniffer
from fitline.tables.sniffing.trained import sniff_by_formats
from fitline.tables.storage.extending import count_new_values, extended, known_values
from fitline.tables.storage.reading import map_batches
from fitline.tables.storage.writing import write_rows
from fitline.tables.subtotals import check_no_subtotals


def open_rows(body: Path, media_type: str | None, options: ReadOptions, dataset: Summary, limits: Limits) -> RawTable:
    """The body as a table that must have the dataset's columns. One that is still empty there may be of any type."""
    names = [column.name for column in dataset.columns]
    types = {column.name: column.type for column in dataset.columns if column.missing < dataset.n_rows}
    for name, kind in options.column_types.items():
        if types.setdefault(name, kind) != kind:
            raise InvalidError("column_mismatch", f"Column {quoted(name)} is a {types[name]} in the dataset.")
    if options.spellings:
        cause = "The dataset's first upload decides about spellings."
        raise InvalidError("invalid_request", cause, advice="Leave out ?spellings=.")
    # These rows go to a file, so the bound on a table in memory does not apply.
    streamed = limits.model_copy(update={"max_batch_bytes": limits.max_decompressed_bytes})
    table = open_table(body, media_type, Request(options, streamed, types, names, has_formats=True, is_append=True))
    absent = [name for name in names if name not in set(table.names)]
    new = [name for name in table.names if name not in set(names)]
    causes = [f"{verb} {listed(found, 10)}" for verb, found in (("lack", absent), ("also have", new)) if found]
    if causes:
        detail = f"The rows must have the dataset's columns, but they {' and '.join(causes)}."
        raise InvalidError("column_mismatch", detail)
    return table


def append(table: RawTable, dataset: Summary, files: Sequence[Path], destination: Path) -> Summary:
    """Writes the table's rows at `destination`, and summarises them with the dataset's, which are in `files`."""
    columns = {column.name: column for column in dataset.columns}
    typed = [column for column in dataset.columns if column.missing < dataset.n_rows]
    formats = {column.name: column.format for column in typed if column.format}
    usable = [name for name, column in columns.items() if not column.problem]
    # A later row may show how an earlier one must be read, so the rows are read twice rather than kept.
    sniffer, _, found = sniff_by_formats(table, usable, formats, lambda each: deque(each.chunks(), maxlen=0))
    for name, parser in found.items():
        _check_cells(name, parser, sniffer)
    parsers = {
        name: found.get(name) or ColumnParser.of(column.type, column.format or ColumnFormat())
        for name, column in columns.items()
    }

    stored = list(map(map_batches, files))
    known = {column.name: known_values(stored, column) for column in typed if column.distinct is not None}
    matchers = {
        name: _LevelMatcher(columns[name], known.get(name, pa.nulls(0, pa.string())), table)
        for name, parser in parsers.items()
        if parser.kind == "category"
    }
    types = {name: parser.kind for name, parser in parsers.items()}
    writer = write_rows(destination, types, partial(_converted, table, formats, parsers, matchers))
    if not writer.n_rows:
        raise InvalidError("empty_table", "The table has no rows of data.")
    if table.is_handwritten and table.request.options.footer_rows != 0:
        check_no_subtotals(writer)
    n_rows = dataset.n_rows + writer.n_rows
    table.request.check("number of rows, with the dataset's,", n_rows, "max_rows")

    batches = writer.batches()
    summaries = []
    for summariser, (name, parser) in zip(writer.summarisers, parsers.items(), strict=True):
        is_rounded = name in found and parser.kind == "number" and sniffer.type_counts[name].count(t.ROUNDED) > 0
        later = summariser.column(parser.format(table.request.options), rounded=is_rounded)
        n_new = count_new_values(batches, name, known[name]) if name in known else 0
        summaries.append(extended(columns[name], dataset.n_rows, later, writer.n_rows, n_new))
    warnings = [*table.warnings, *sniffer.footer.warnings, *(w for each in matchers.values() for w in each.warnings())]
    return Summary(n_rows=n_rows, columns=summaries, warnings=list(dict.fromkeys(warnings)))


def _check_cells(name: str, parser: ColumnParser, sniffer: TypeSniffer) -> None:
    for form, seen in sniffer.type_counts[name].forms.items():
        if parser.refuses(form):
            why = why_unreadable(name, parser, form, seen.example)
            cause, advice = cause_and_advice(why.message, why.cause)
            raise InvalidError("column_mismatch", f"{cause} Nothing was appended.", *why.remedies, advice=advice)


def _converted(
    table: RawTable,
    formats: Mapping[str, ColumnFormat],
    parsers: Mapping[str, ColumnParser],
    matchers: Mapping[str, "_LevelMatcher"],
) -> Iterator[list[pa.Array]]:
    """Runs of the table's rows in their stored form. As in an upload, a row without any value is left out."""
    sniffer = TypeSniffer(table, list(parsers), table.request.columns or {}, formats)
    for chunk in sniffer.chunks():
        columns = {name: parser.convert(sniffer.cells(chunk, name)) for name, parser in parsers.items()}
        columns |= {name: matcher.matched(columns[name]) for name, matcher in matchers.items()}
        arrays = list(columns.values())
        if len(arrays) > 1 and all(column.null_count for column in arrays):
            has_value = np.any([column.is_valid().to_numpy(zero_copy_only=False) for column in arrays], axis=0)
            arrays = [column.filter(has_value) for column in arrays]
        yield arrays


class _LevelMatcher:
    """Gives new rows the dataset's own levels: `OSLO` is its `Oslo`, and `NA` is missing unless it is a level."""

    def __init__(self, column: Column, known: pa.Array, table: RawTable) -> None:
        format = column.format or ColumnFormat()
        self._name = column.name
        self._known = known
        self._blanks = Missing(("NA", *format.missing)) if table.is_handwritten else Missing(format.missing, True)
        self._counts = LevelCounts()
        self._spellings: dict[str, str] = {}
        self._blank: str | None = None
        # Every spelling counts for nothing, so the first of them stands for its level.
        self._counts.add(known if format.spellings == "merge" else None, np.zeros(len(known), np.int64))
        is_words = len(known) > 0 and not pc.match_substring_regex(known, r"\d").true_count
        self._takes_numbers = not is_words or column.name in table.request.options.column_types

    def matched(self, texts: pa.Array) -> pa.Array:
        distinct = texts.unique().drop_null()
        new = distinct.filter(pc.invert(pc.is_in(distinct, self._known)))
        if len(new) and len(new) == len(distinct):
            self._check_not_numbers(new)
        blanks = new.filter(read_labels(new, self._blanks).is_null())
        if len(blanks):
            self._blank = blanks[0].as_py()
            texts = pc.if_else(pc.is_in(texts, blanks), None, texts)
        if len(new):
            self._counts.add(new, np.zeros(len(new), np.int64))
            self._spellings = self._counts.spellings() or self._spellings
        return respelt(texts, self._spellings)

    def warnings(self) -> Iterator[Notice]:
        if self._spellings:
            yield spellings_notice(self._name, self._spellings)
        if self._blank:
            message = f"Column {quoted(self._name)} has {quoted(self._blank)} read as missing."
            yield Notice(code="read_as_missing", message=message)

    def _check_not_numbers(self, levels: pa.Array) -> None:
        if not self._takes_numbers and pc.match_substring_regex(levels, f"^(?:{PLAIN})$").true_count == len(levels):
            remedy = type_option(self._name, "category")
            detail = (
                f"Column {quoted(self._name)} holds words, but these rows have only numbers, such as "
                f"{quoted(levels[0].as_py())}."
            )
            raise InvalidError("column_mismatch", detail, remedy, advice=f"If they are new levels, give {remedy}.")
