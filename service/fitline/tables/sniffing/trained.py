"""Reading a model's input by the format that it had in training, so that no row's meaning depends on another row.

A cell that can be read one way only is read that way. One that can be read two ways is read as in training. The rest of
the table never changes that reading: where it speaks against it, the request is refused.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from fitline.tables.formats.raw import RawTable
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.clocks import CLOCK_UNIT
from fitline.tables.parsing.parser import DECIMAL_MARKS, WAYS, ColumnParser
from fitline.tables.schema import ColumnFormat
from fitline.tables.sniffing.counts import TypeCounts
from fitline.tables.sniffing.messages import ambiguity, doubt
from fitline.tables.sniffing.sniffer import TypeSniffer
from fitline.tables.sniffing.types import contradicts, suits_point, usual_unit

T = TypeVar("T")

_ALL_WAYS = {"number": t.NUMBER, "date": t.DATE}


def sniff_by_formats(
    table: RawTable, wanted: Sequence[str], formats: Mapping[str, ColumnFormat], read: Callable[[TypeSniffer], T]
) -> tuple[TypeSniffer, T, dict[str, ColumnParser]]:
    """The parsers of the `wanted` columns. The others are read too only if they might bear on a doubt.

    `read` consumes the chunks of each reading's sniffer, and what it made of the last one is returned.
    """

    def sniffed(names: Sequence[str], cell_by_cell: Collection[str]) -> tuple[TypeSniffer, T]:
        sniffer = TypeSniffer(table, names, table.request.columns or {}, formats, cell_by_cell)
        return sniffer, read(sniffer)

    sniffer, taken = sniffed(wanted, ())
    cell_by_cell = columns_to_reread(sniffer.type_counts, formats, point_is_usual=table.point_is_usual)
    if cell_by_cell:
        sniffer, taken = sniffed(wanted, cell_by_cell)
    found = sniffer.parsers()
    if formats:
        # Columns that the model ignores are not always read, so they may raise a doubt but never settle one.
        parsers_by_formats(sniffer, wanted, formats, found)
    is_open = any(found[name].presumed or doubt(name, found[name], sniffer.type_counts[name]) for name in wanted)
    if is_open and len(wanted) < len(table.names):
        sniffer, taken = sniffed(table.names, cell_by_cell)
        found = sniffer.parsers()
    return sniffer, taken, parsers_by_formats(sniffer, wanted, formats, found)


def parsers_by_formats(
    sniffer: TypeSniffer,
    wanted: Sequence[str],
    formats: Mapping[str, ColumnFormat],
    found: Mapping[str, ColumnParser] | None = None,
) -> dict[str, ColumnParser]:
    """How to read the `wanted` columns, going by the rows so far. `found` are the sniffer's own parsers."""
    found = found or sniffer.parsers()
    return {
        name: as_in_training(name, formats[name], found, sniffer.type_counts, sniffer.table)
        if name in formats
        else as_uploaded(name, found[name], sniffer.type_counts[name])
        for name in wanted
    }


def columns_to_reread(
    type_counts: Mapping[str, TypeCounts], formats: Mapping[str, ColumnFormat], *, point_is_usual: bool
) -> list[str]:
    """The columns that show a decimal mark, if the mark is in question. They must be read again, cell by cell.

    Parsed as a whole, a column of 5.25 and 5.234 shows a point, but not that its second cell reads two ways.
    """
    if not formats:
        return []
    shown = {
        name: {way for way in DECIMAL_MARKS if contradicts(seen, way ^ t.NUMBER)} for name, seen in type_counts.items()
    }
    learned = {WAYS[format.decimal] for format in formats.values() if format.decimal}
    unlearned = (type_counts[name] for name, format in formats.items() if name in type_counts and not format.decimal)
    two_way = (form for seen in unlearned for form in seen.forms if _reads_two_ways(form, ColumnParser("number")))
    is_settled = all(_customary_way(form, point_is_usual) for form in two_way)
    is_agreed = len(learned.union(*shown.values())) < 2
    return [] if is_settled and is_agreed else [name for name, ways in shown.items() if ways]


def as_in_training(
    name: str,
    format: ColumnFormat,
    parsers: Mapping[str, ColumnParser],
    type_counts: Mapping[str, TypeCounts],
    table: RawTable,
) -> ColumnParser:
    """How to read one column. `parsers` are those that the table would get as an upload."""
    own = parsers[name]
    kind = own.kind
    if kind not in _ALL_WAYS:
        return own
    options = table.request.options
    trained = ColumnParser.of(kind, format)
    first_year = options.first_year or trained.first_year
    parser = replace(trained, way=own.way, first_year=first_year, markers=trained.markers + own.markers)
    if options.decimal if kind == "number" else options.date_order:
        return parser

    two_way = {form: seen for form, seen in type_counts[name].forms.items() if _reads_two_ways(form, own)}
    if learned := format.decimal or format.date_order:
        way = trained.way
        is_torn = contradicts(type_counts[name], way)
        is_doubtful = is_torn or (own.settled and not own.presumed and own.way != way)
    else:
        # Training showed no way. The table may settle what a row alone would not, if every cell of it agrees.
        way = own.way
        alike = [type_counts[other] for other, each in parsers.items() if each.kind == kind]
        by_custom = {_customary_way(form, table.point_is_usual) for form in two_way} - {None}
        is_doubtful = own.unsure or any(contradicts(counts, way) for counts in alike) or bool(by_custom - {way})
    if two_way and is_doubtful:
        reason = ", and the table writes other values unlike the training data" if learned else ""
        form, seen = next(iter(two_way.items()))
        raise ambiguity(name, kind, form, seen.example, reason).as_refusal("ambiguous_value")
    return replace(parser, way=way, fallback=_ALL_WAYS[kind])


def as_uploaded(name: str, parser: ColumnParser, type_counts: TypeCounts) -> ColumnParser:
    """How a model without formats reads one column: as the table itself suggests. It was never trained on 13:08."""
    if found := doubt(name, parser, type_counts):
        raise found.as_refusal("ambiguous_value")
    if parser.unit != CLOCK_UNIT:
        return parser
    others = {form: seen for form, seen in type_counts.forms.items() if form.tag != CLOCK_UNIT}
    return replace(parser, unit=usual_unit(others))


def _reads_two_ways(form: t.Form, own: ColumnParser) -> bool:
    if own.kind == "date" and own.way == t.YMD and form.traits & t.YEAR_LAST and form.traits & (t.DMY | t.MDY):
        return True
    return bool(form.traits & t.TWO_WAYS and form.traits & _ALL_WAYS[own.kind])


def _customary_way(form: t.Form, point_is_usual: bool) -> int | None:
    """How a cell that reads two ways would be read in a table of its own, or None if it would be refused."""
    if form.traits & t.DATE:
        return None if form.traits & t.TWO_WAYS else t.DMY
    return t.POINT if point_is_usual and suits_point(form) else None
