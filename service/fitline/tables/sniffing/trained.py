"""Reading a model's input by the format that it had in training, so that no row's meaning depends on another row.

A cell that can be read one way only is read that way. One that can be read two ways is read as in training. The rest of
the table never changes that reading: where it speaks against it, the request is refused.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pyarrow as pa

from fitline.errors import InvalidError, quoted
from fitline.tables.batch import as_floats
from fitline.tables.formats.raw import RawTable
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import Missing
from fitline.tables.parsing.clocks import CLOCK_UNIT
from fitline.tables.parsing.dates import iso_timestamps
from fitline.tables.schema import ColumnFormat
from fitline.tables.sniffing.types import DATE_ORDERS, DECIMAL_MARKS, ColumnParser, TypeCounts, suits_point, usual_unit

_WAYS = {word: way for way, word in (DECIMAL_MARKS | DATE_ORDERS).items()}
_ALL_WAYS = {"number": t.NUMBER, "date": t.DATE}


def marker_values(kind: str, markers: tuple[str, ...]) -> list[float]:
    """The numbers, or days since 1970, among a column's markers of missing values."""
    if kind != "date":
        return Missing(markers).numbers
    dates = (iso_timestamps(pa.array([marker])) for marker in markers)
    return [as_floats(date)[0] for date in dates if date is not None]


def needing_every_cell(
    type_counts: Mapping[str, TypeCounts], formats: Mapping[str, ColumnFormat], *, point_is_usual: bool
) -> list[str]:
    """The columns that show a decimal mark, if the mark is in question. They must be read again, cell by cell.

    Read quickly, a column of 5.25 and 5.234 shows a point, but not that its second cell reads two ways.
    """
    if not formats:
        return []
    shown = {
        name: {way for way in DECIMAL_MARKS if _contradict([seen], way ^ t.NUMBER, t.NUMBER)}
        for name, seen in type_counts.items()
    }
    learned = {_WAYS[format.decimal] for format in formats.values() if format.decimal}
    unlearned = (type_counts[name] for name, format in formats.items() if name in type_counts and not format.decimal)
    two_way = (form for seen in unlearned for form in seen.tallies if _reads_two_ways(form, ColumnParser("number")))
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
    first_year = options.first_year or format.first_year
    parser = ColumnParser(kind, own.way, format.unit, takes_bare_numbers=True, first_year=first_year)
    if options.decimal if kind == "number" else options.date_order:
        return parser

    two_way = {form: tally for form, tally in type_counts[name].tallies.items() if _reads_two_ways(form, own)}
    if learned := format.decimal or format.date_order:
        way = _WAYS[learned]
        is_torn = _contradict([type_counts[name]], way, _ALL_WAYS[kind])
        is_doubtful = is_torn or (own.settled and not own.presumed and own.way != way)
    else:
        # Training showed no way. The table may settle what a row alone would not, if every cell of it agrees.
        way = own.way
        alike = [type_counts[other] for other, each in parsers.items() if each.kind == kind]
        by_custom = {_customary_way(form, table.point_is_usual) for form in two_way} - {None}
        is_doubtful = own.unsure or _contradict(alike, way, _ALL_WAYS[kind]) or bool(by_custom - {way})
    if two_way and is_doubtful:
        tally = next(iter(two_way.values()))
        found = f"{tally.place} has {quoted(tally.text)}, which can be read two ways"
        cause = ", and the table writes other values unlike the training data" if learned else ""
        detail = f"Column {quoted(name)} is ambiguous: {found}{cause}. {own.way_out_of_doubt}"
        raise InvalidError("ambiguous_value", detail)
    return replace(parser, way=way, fallback=_ALL_WAYS[kind])


def as_uploaded(name: str, parser: ColumnParser, type_counts: TypeCounts) -> ColumnParser:
    """How a model without formats reads one column: as the table itself suggests. It was never trained on 13:08."""
    if doubt := parser.doubt(name, type_counts):
        raise InvalidError("ambiguous_value", doubt)
    if parser.unit != CLOCK_UNIT:
        return parser
    others = {form: tally for form, tally in type_counts.tallies.items() if form.tag != CLOCK_UNIT}
    return replace(parser, unit=usual_unit(others))


def _contradict(columns: Iterable[TypeCounts], way: int, all_ways: int) -> bool:
    """Whether some cell can be read in one of `all_ways`, but not in `way`."""
    return any(form.traits & all_ways and not form.traits & way for seen in columns for form in seen.tallies)


def _reads_two_ways(form: t.Form, own: ColumnParser) -> bool:
    if own.kind == "date" and own.way == t.YMD and form.traits & t.YEAR_LAST and form.traits & (t.DMY | t.MDY):
        return True
    return bool(form.traits & t.TWO_WAYS and form.traits & _ALL_WAYS[own.kind])


def _customary_way(form: t.Form, point_is_usual: bool) -> int | None:
    """How a cell that reads two ways would be read in a table of its own, or None if it would be refused."""
    if form.traits & t.DATE:
        return None if form.traits & t.TWO_WAYS else t.DMY
    return t.POINT if point_is_usual and suits_point(form) else None
