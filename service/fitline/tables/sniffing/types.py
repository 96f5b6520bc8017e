"""The one place where columns get their types, and where it is decided how their cells are read."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fitline.errors import Notice, quoted
from fitline.tables.options import ReadOptions, in_query, type_option
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import BLANKS, ParsedColumn, Uniform, read_labels
from fitline.tables.parsing.clocks import CLOCK_UNIT
from fitline.tables.parsing.dates import FIRST_SHORT_YEAR
from fitline.tables.parsing.numerals import is_currency, is_known_unit
from fitline.tables.parsing.spellings import respelt
from fitline.tables.parsing.traits import Form
from fitline.tables.schema import ColumnFormat, ColumnType, DateOrder, DecimalMark
from fitline.tables.sniffing.calendars import Calendar

DECIMAL_MARKS: dict[int, DecimalMark] = {t.POINT: ".", t.COMMA: ","}
DATE_ORDERS: dict[int, DateOrder] = {t.DMY: "dmy", t.MDY: "mdy", t.YMD: "ymd"}
_PLURALS = {"number": "numbers", "date": "dates", "boolean": "booleans", "category": "text"}
_CONVERSIONS = {"%": "as fractions: 12% is 0.12", CLOCK_UNIT: "as seconds: 1:30 is an hour and a half, or 5400"}
_MAX_FORMS = 256


@dataclass(slots=True)
class FormCount:
    """How many cells have one form, and the first of them."""

    n_cells: int
    n_distinct: int
    place: str
    text: str


class TypeCounts:
    """The forms that a column's cells take, over any number of runs."""

    def __init__(self) -> None:
        self.tallies: dict[Form, FormCount] = {}

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar()

    def add(self, cells: ParsedColumn, place: Callable[[int], str]) -> None:
        if isinstance(cells, Uniform) and (tally := self.tallies.get(cells.form)):
            tally.n_cells += len(cells.stored) - cells.stored.null_count
            return
        for form, n_cells, n_distinct, row in sorted(cells.sightings(), key=lambda sighting: sighting.row):
            if form not in self.tallies and len(self.tallies) >= _MAX_FORMS:
                form = Form(0)
            if tally := self.tallies.get(form):
                tally.n_cells += n_cells
                tally.n_distinct = max(tally.n_distinct, n_distinct)
            else:
                n_distinct = cells.count_distinct() if isinstance(cells, Uniform) else n_distinct
                self.tallies[form] = FormCount(n_cells, n_distinct, place(row), cells.text(row)[:100])

    def merge(self, later: "TypeCounts") -> None:
        self.calendar.merge(later.calendar)
        for form, other in later.tallies.items():
            form = form if form in self.tallies or len(self.tallies) < _MAX_FORMS else Form(0)
            tally = self.tallies.setdefault(form, FormCount(0, 0, other.place, other.text))
            tally.n_cells += other.n_cells
            tally.n_distinct = max(tally.n_distinct, other.n_distinct)

    def values(self) -> dict[Form, FormCount]:
        return {form: tally for form, tally in self.tallies.items() if not form.traits & t.MARKER}

    def is_digits(self) -> bool:
        values = self.values()
        return bool(values) and all(form.traits & t.DIGITS for form in values)

    def is_lists(self) -> bool:
        """Whether every cell may be one code or several, and some are several."""
        return self.count(t.LIST) > 0 and all(form.traits & (t.LIST | t.DIGITS) for form in self.values())

    def count(self, traits: int) -> int:
        """The number of cells with any of these traits."""
        return sum(tally.n_cells for form, tally in self.tallies.items() if form.traits & traits)


@dataclass(frozen=True, slots=True)
class ColumnParser:
    """A column's type, the way its cells are read, and the unit that they share.

    settled: the table or an option shows the way. presumed: custom alone does, and some cells read two ways.
    unsure: cells that read two ways cannot be trusted. untested: no cell of the table depends on the way.
    fallback: the ways in which to read a cell that `way` cannot read, if it has just one reading.
    first_year: where the hundred years of two-digit ones start, or None if the column has none.
    spellings: the rarer spellings of levels, each with the commonest; None if spellings are kept apart.
    """

    kind: ColumnType
    way: int = 0
    unit: str = ""
    settled: bool = False
    presumed: bool = False
    unsure: bool = False
    untested: bool = False
    fallback: int = 0
    takes_bare_numbers: bool = False
    first_year: int | None = None
    spellings: Mapping[str, str] | None = None

    def format(self, options: ReadOptions) -> ColumnFormat:
        way = self.way if self.settled and not self.untested else 0
        return ColumnFormat(
            unit=self.unit,
            decimal=DECIMAL_MARKS.get(way),
            date_order=DATE_ORDERS.get(way),
            first_year=self.first_year,
            spellings="keep" if self.spellings is None else "merge",
            missing=options.missing,
        )

    @property
    def way_out_of_doubt(self) -> str:
        if self.kind == "number":
            return "Give ?decimal=point or ?decimal=comma to say which is the decimal mark."
        return "Give ?date_order=dmy, mdy or ymd to say in which order day, month and year come."

    def converts_as(self, other: "ColumnParser") -> bool:
        ours, theirs = ((each.kind, each.way, each.first_year or FIRST_SHORT_YEAR) for each in (self, other))
        return ours == theirs

    def is_unsure_of(self, form: Form) -> bool:
        return self.unsure and bool(form.traits & t.TWO_WAYS and form.traits & self.way)

    def refuses(self, form: Form) -> bool:
        if self.kind == "category" or form.traits & (t.BLANK | t.MARKER):
            return bool(form.traits & t.NESTED)
        may_be_bare = self.takes_bare_numbers or is_currency(self.unit)
        if self.kind == "number" and form.tag != self.unit and (form.tag or not may_be_bare):
            return True
        return not self._reads(form)

    def _reads(self, form: Form) -> bool:
        return bool(form.traits & (self.way if form.traits & t.TWO_WAYS else self.way | self.fallback))

    def convert(self, cells: ParsedColumn) -> pa.Array:
        """The cells in their stored form, null where missing or unreadable."""
        if self.kind == "category":
            return respelt(read_labels(cells.source, cells.missing), self.spellings)
        if isinstance(cells, Uniform):
            if cells.way & self.way:
                return cells.stored
            cells = cells.varied(self.kind)
        readings = cells.readings(self.first_year or FIRST_SHORT_YEAR)
        values = readings.get(self.way, np.full(len(cells.texts), np.nan))
        for way in sorted(way for way in readings if way & self.fallback):
            values = np.where(np.isnan(values), readings[way], values)
        absent = np.isnan(values)
        if self.kind != "number":
            values = np.where(absent, 0, values).astype(bool if self.kind == "boolean" else np.int64)
        return pa.array(values, pa.timestamp("us") if self.kind == "date" else None, mask=absent).take(cells.codes)

    def cause(self, name: str, form: Form, place: str, text: str) -> str:
        """Why a cell cannot be read."""
        found = f"{place} has {quoted(text)}"
        if self.is_unsure_of(form):
            return f"Column {quoted(name)} is ambiguous: {found}, which can be read two ways. {self.way_out_of_doubt}"
        if form.traits & t.NESTED:
            return f"Column {quoted(name)} must hold single values, but {found}."
        start = f"Column {quoted(name)} holds {_PLURALS[self.kind]}"
        if self.kind == "number" and form.traits & t.INFINITE:
            return f"{start}, but {found}, which is infinite or overflows float64."
        if self.kind == "number" and self._reads(form):
            return f"{start} {f'in {quoted(self.unit)}' if self.unit else 'without a unit'}, but {found}."
        if self.kind == "number" and form.traits & t.NUMBER:
            return f"{start} with the decimal mark '{DECIMAL_MARKS[self.way]}' (?decimal), but {found}."
        if self.kind == "date" and form.traits & t.DATE:
            return f"{start} in the order {DATE_ORDERS[self.way]} (?date_order), but {found}."
        return f"{start}, but {found}."

    def problem(self, name: str, type_counts: TypeCounts) -> str | None:
        """Why an uploaded column cannot be used, and the way out."""
        refused = [(form, tally) for form, tally in type_counts.tallies.items() if self.refuses(form)]
        if not refused:
            return self.doubt(name, type_counts) or self._mixed_times(name, type_counts)
        form, tally = refused[0]
        cause = self.cause(name, form, tally.place, tally.text)
        if form.traits & t.NESTED:
            return f"{cause} Flatten it into columns of its own."
        others = sum(tally.n_cells for _, tally in refused) - 1
        return (
            f"{cause}{f' {others:,} more cannot be read.' if others else ''} Correct the file, or upload it with "
            f"?missing={in_query(tally.text)} if that means no value, or with {type_option(name, 'category')}."
        )

    def doubt(self, name: str, type_counts: TypeCounts) -> str | None:
        unsure = ((form, tally) for form, tally in type_counts.tallies.items() if self.is_unsure_of(form))
        return next((self.cause(name, form, tally.place, tally.text) for form, tally in unsure), None)

    def _mixed_times(self, name: str, type_counts: TypeCounts) -> str | None:
        """Race times go from 59:30 to 1:00:10. Taking the first for hours would put them out of order."""
        if self.kind != "number" or not all(map(type_counts.count, (t.NO_SECONDS, t.HAS_SECONDS, t.STOPWATCH))):
            return None
        tally = next(tally for form, tally in type_counts.tallies.items() if form.traits & t.NO_SECONDS)
        found = f"{tally.place} has {quoted(tally.text)}, which may be hours and minutes or minutes and seconds"
        return f"Column {quoted(name)} is ambiguous: {found}. Write every time as h:mm:ss."

    def notices(self, name: str, type_counts: TypeCounts) -> Iterator[Notice]:
        """What was assumed about a column that a user might have meant otherwise."""
        column = f"Column {quoted(name)}"
        if self.kind == "category":
            if type_counts.is_digits() or type_counts.is_lists():
                what = "digits" if type_counts.is_digits() else "lists of codes"
                way_out = f"If they are quantities, give {type_option(name, 'number')}."
                yield Notice(code="codes_kept", message=f"{column} holds {what} that were kept as text. {way_out}")
            return
        if self.unit:
            how = _CONVERSIONS.get(self.unit, f"without their unit, {quoted(self.unit)}")
            yield Notice(code="unit_removed", message=f"{column} has its numbers read {how}.")
        if self.first_year and type_counts.count(t.SHORT_YEAR):
            years = f"{self.first_year} to {self.first_year + 99}"
            message = f"{column} has two-digit years, read as {years}. ?first_year= sets another start."
            yield Notice(code="two_digit_years", message=message)
        for form, tally in type_counts.tallies.items():
            if form.traits & t.MARKER and form.tag != "na" and form.tag not in BLANKS:
                message = f"{column} has {quoted(tally.text)} read as missing, first in {tally.place}."
                yield Notice(code="read_as_missing", message=message)


def decide(
    type_counts: Mapping[str, TypeCounts],
    declared: Mapping[str, ColumnType],
    options: ReadOptions,
    *,
    point_is_usual: bool,
) -> dict[str, ColumnParser]:
    """A verdict on each column. One whose own cells leave a doubt follows the others, if those agree.

    `point_is_usual` holds where a bare 1.234 is a fraction unless the table shows otherwise, as between commas.
    """
    kinds = {name: declared.get(name) or kind_of(seen) for name, seen in type_counts.items()}
    # A table has one decimal mark, so where that is a point, 2,3 is a list of codes.
    lists = [name for name, seen in type_counts.items() if name not in declared and seen.is_lists()]
    if lists and _has_points([seen for name, seen in type_counts.items() if kinds[name] == "number"], options):
        kinds |= dict.fromkeys(lists, "category")
    parsers = {name: ColumnParser(kind, t.BOOLEAN if kind == "boolean" else 0) for name, kind in kinds.items()}
    for kind, ways, given in (("number", DECIMAL_MARKS, options.decimal), ("date", DATE_ORDERS, options.date_order)):
        allowed = [way for way, word in ways.items() if given in (None, word)]
        best = {name: _best_ways(type_counts[name], allowed) for name in kinds if kinds[name] == kind}
        shown = {own[0] for own in best.values() if len(own) == 1}
        if kind == "date" and not shown:
            shown = {way for name, own in best.items() for way in own if type_counts[name].calendar.is_monthly(way)}
        presumes = kind == "number" and point_is_usual and not shown
        presumes = presumes and all(suits_point(form) for name in best for form in type_counts[name].tallies)
        shown = {t.POINT} if presumes else shown
        for name, own in best.items():
            left = list(shown) if len(shown) == 1 and shown <= set(own) else own
            forms = type_counts[name].tallies
            torn = not given and any(form.traits & sum(ways) and not form.traits & left[0] for form in forms)
            unit = usual_unit(forms) if kind == "number" else ""
            presumed = presumes and type_counts[name].count(t.TWO_WAYS) > 0
            parsers[name] = ColumnParser(
                kinds[name],
                left[0],
                unit,
                settled=len(left) == 1,
                presumed=presumed,
                unsure=len(left) > 1 or torn,
                untested=presumes and not presumed,
                first_year=_first_year(type_counts[name], left[0], options) if kind == "date" else None,
            )
    return parsers


def _has_points(columns: list[TypeCounts], options: ReadOptions) -> bool:
    if options.decimal:
        return options.decimal == "."
    return any(seen.count(t.POINT) > seen.count(t.COMMA) for seen in columns)


def _first_year(type_counts: TypeCounts, way: int, options: ReadOptions) -> int | None:
    return options.first_year or (type_counts.calendar.first_year(way) if type_counts.count(t.SHORT_YEAR) else None)


def suits_point(form: Form) -> bool:
    """Custom makes 1.234 a fraction and $1,234 thousands. It does not settle 1,234 or 1.234 €."""
    if not form.traits & t.TWO_WAYS or form.tag in ("$", "us$", "£", "¥", "₹"):
        return True
    return not (form.traits & t.HAS_COMMA or is_currency(form.tag))


def kind_of(type_counts: TypeCounts) -> ColumnType:
    """A column that is mostly numbers or dates is one of those, whatever else it holds."""
    values = type_counts.values()
    if all(form.traits & t.NUMBER and not form.traits & t.PADDED and not form.tag for form in values):
        return "number"
    if _is_boolean(values):
        return "boolean"
    if type_counts.is_lists() or 2 * type_counts.count(t.RATIO) > sum(tally.n_cells for tally in values.values()):
        return "category"
    numeric = _numeric_forms(values)
    is_code = type_counts.count(t.PADDED) and all(form.traits & t.DIGITS for form in numeric)
    if not is_code and _prevail(numeric, values):
        return "number"
    dated = [form for form in values if form.traits & (t.DATE | t.DATE_LIKE)]
    only_months = all(form.traits & t.MONTH for form in dated)
    if only_months and any(form.traits & t.MONTH and not form.traits & t.DATE for form in values):
        return "category"
    is_likely = type_counts.count(t.LIKELY_DAY) > 0
    if all(form.traits & t.MAYBE_DAY for form in dated) and type_counts.calendar.are_days(is_likely=is_likely):
        return "category"
    return "date" if _prevail(dated, values) else "category"


def _is_boolean(values: Mapping[Form, FormCount]) -> bool:
    """Single letters count only in pairs: F alone may be a sex, and N a direction."""
    spellings = {form.tag for form in values} - {""}
    letters = {spelling for spelling in spellings if len(spelling) == 1}
    paired = letters != spellings or letters in ({"t", "f"}, {"y", "n"})
    return bool(spellings) and paired and all(form.traits & t.BOOLEAN for form in values)


def _numeric_forms(values: Mapping[Form, FormCount]) -> list[Form]:
    """A word after a number is a unit if it is a known one, or the usual one and seen with several numbers.

    In `1 low`, `2 high` it is a label, however common one of them is, and so it is in `1. Rural`.
    """
    numeric = [form for form in values if form.traits & (t.NUMBER | t.NUMBER_LIKE)]
    cells, distinct = Counter[str](), Counter[str]()
    for form in numeric:
        cells[form.tag] += values[form].n_cells
        distinct[form.tag] += values[form].n_distinct

    def is_quantity(form: Form) -> bool:
        if form.tag in ("", CLOCK_UNIT) or form.traits & t.NUMBER_LIKE or is_known_unit(form.tag):
            return True
        is_usual = cells[form.tag] > 0.8 * cells.total() and (distinct[form.tag] > 1 or len(values) == 1)
        return is_usual and not form.traits & t.DATE

    return [form for form in numeric if not form.traits & t.NUMBERED and is_quantity(form)]


def _prevail(forms: list[Form], values: Mapping[Form, FormCount]) -> bool:
    """Whether these forms have half of the cells, or nearly all of the distinct values."""
    cells, distinct = sum(values[form].n_cells for form in forms), sum(values[form].n_distinct for form in forms)
    all_cells, all_distinct = (
        sum(each.n_cells for each in values.values()),
        sum(each.n_distinct for each in values.values()),
    )
    return 2 * cells >= all_cells or distinct >= 0.75 * all_distinct


def _best_ways(type_counts: TypeCounts, ways: list[int]) -> list[int]:
    """The ways that read the most cells."""
    counts = {way: type_counts.count(way) for way in ways}
    best = [way for way in ways if counts[way] == max(counts.values())]
    if len(best) > 1 and t.YMD in best and type_counts.count(t.YEAR_LAST):
        best.remove(t.YMD)
    return best


def usual_unit(tallies: Mapping[Form, FormCount]) -> str:
    if not any(form.tag for form in tallies):
        return ""
    units = Counter[str]()
    for form, tally in tallies.items():
        if form.traits & t.NUMBER:
            units[form.tag] += tally.n_cells
    # Amounts often have their currency sign on some rows only.
    if any(is_currency(unit) for unit in units):
        del units[""]
    return units.most_common(1)[0][0] if units else ""
