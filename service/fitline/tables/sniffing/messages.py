"""What a user is told about a column: why it cannot be read, what was assumed, and the ways out."""

from collections.abc import Iterator

from fitline.errors import Notice, Remedy, cause_and_advice, quoted
from fitline.tables.options import type_option
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import BLANKS
from fitline.tables.parsing.clocks import CLOCK_UNIT
from fitline.tables.parsing.parser import DATE_ORDERS, DECIMAL_MARKS, ColumnParser
from fitline.tables.parsing.traits import Form
from fitline.tables.schema import ColumnType, unusable
from fitline.tables.sniffing.counts import TypeCounts

_PLURALS = {"number": "numbers", "date": "dates", "boolean": "booleans", "category": "text"}
_CONVERSIONS = {"%": "as fractions: 12% is 0.12", CLOCK_UNIT: "as seconds: 1:30 is an hour and a half, or 5400"}
_MARKS = {t.POINT: Remedy(parameter="decimal", value="point"), t.COMMA: Remedy(parameter="decimal", value="comma")}
_ORDERS = {way: Remedy(parameter="date_order", value=order) for way, order in DATE_ORDERS.items()}


def ambiguity(name: str, kind: ColumnType, form: Form, example: str, reason: str = "") -> Notice:
    """That a number or a date of this form can be read two ways. `example` gives its place and text."""
    remedies = _readings(kind, form)
    what = "which is the decimal mark" if kind == "number" else "in which order day, month and year come"
    found = f"Column {quoted(name)} is ambiguous: {example}, which can be read two ways{reason}."
    return unusable(found, *remedies, advice=f"Give {' or '.join(map(str, remedies))} to say {what}.")


def why_unreadable(name: str, parser: ColumnParser, form: Form, example: str) -> Notice:
    """Why the parser refuses a cell of this form. `example` gives its place and text."""
    if parser.is_unsure_of(form):
        return ambiguity(name, parser.kind, form, example)
    if form.traits & t.NESTED:
        return unusable(f"Column {quoted(name)} must hold single values, but {example}.")
    start = f"Column {quoted(name)} holds {_PLURALS[parser.kind]}"
    if parser.kind == "number" and form.traits & t.INFINITE:
        return unusable(f"{start}, but {example}, which is infinite or overflows float64.")
    if parser.kind == "number" and parser.reads(form):
        return unusable(f"{start} {f'in {quoted(parser.unit)}' if parser.unit else 'without a unit'}, but {example}.")
    if parser.kind == "number" and form.traits & t.NUMBER:
        start += f" with the decimal mark '{DECIMAL_MARKS[parser.way]}'"
    elif parser.kind == "date" and form.traits & t.DATE:
        start += f" in the order {DATE_ORDERS[parser.way]}"
    else:
        return unusable(f"{start}, but {example}.")
    readings = _readings(parser.kind, form)
    advice = f"To read the table that way, give {' or '.join(map(str, readings))}." if readings else ""
    return unusable(f"{start}, but {example}.", *readings, advice=advice)


def _readings(kind: ColumnType, form: Form) -> list[Remedy]:
    """The decimal marks, or the orders of dates, with which a cell of this form can be read."""
    return [remedy for way, remedy in (_MARKS if kind == "number" else _ORDERS).items() if form.traits & way]


def column_problem(name: str, parser: ColumnParser, counts: TypeCounts) -> Notice | None:
    """Why an uploaded column cannot be used, if it cannot."""
    refused = [(form, seen) for form, seen in counts.forms.items() if parser.refuses(form)]
    if not refused:
        return doubt(name, parser, counts) or _mixed_times(name, parser, counts)
    form, first = refused[0]
    why = why_unreadable(name, parser, form, first.example)
    if form.traits & t.NESTED:
        return unusable(f"{why.message} Flatten it into columns of its own.")
    n_others = sum(seen.n_cells for _, seen in refused) - 1
    more = f" {n_others:,} more cannot be read." if n_others else ""
    as_missing = Remedy(parameter="missing", value=first.text)
    as_category = type_option(name, "category")
    cause, advice = cause_and_advice(why.message, why.cause)
    advice += f" Correct the file, or upload it with {as_missing} if that means no value, or with {as_category}."
    return unusable(cause + more, *why.remedies, as_missing, as_category, advice=advice.lstrip())


def doubt(name: str, parser: ColumnParser, counts: TypeCounts) -> Notice | None:
    """The ambiguity of the first cell whose reading nothing settles."""
    for form, seen in counts.forms.items():
        if parser.is_unsure_of(form):
            return ambiguity(name, parser.kind, form, seen.example)
    return None


def _mixed_times(name: str, parser: ColumnParser, counts: TypeCounts) -> Notice | None:
    """Race times go from 59:30 to 1:00:10. Taking the first for hours would put them out of order."""
    if parser.unit != CLOCK_UNIT or not all(map(counts.count, (t.NO_SECONDS, t.HAS_SECONDS, t.STOPWATCH))):
        return None
    found = f"{counts.first(t.NO_SECONDS).example}, which may be hours and minutes or minutes and seconds"
    return unusable(f"Column {quoted(name)} is ambiguous: {found}. Write every time as h:mm:ss.")


def assumptions(name: str, parser: ColumnParser, counts: TypeCounts, *, has_points: bool) -> Iterator[Notice]:
    """What was assumed about a column that a user might have meant otherwise. `has_points` is about its table."""
    if parser.kind == "category":
        if counts.is_digits() or counts.is_digits_or(t.LIST):
            what = "digits" if counts.is_digits() else "lists of codes"
            remedy = type_option(name, "number")
            found = f"Column {quoted(name)} holds {what} that were kept as text."
            yield Notice.of("codes_kept", found, remedy, advice=f"If they are quantities, give {remedy}.")
        return
    if has_points and parser.way == t.COMMA and counts.is_digits_or(t.MAYBE_LIST):
        remedy = type_option(name, "category")
        found = (
            f"Column {quoted(name)} was read with a decimal comma, though others have a point: "
            f"{counts.first(t.MAYBE_LIST).example}."
        )
        yield Notice.of("decimal_marks_differ", found, remedy, advice=f"If that is a list of codes, give {remedy}.")
    if parser.kind == "date" and counts.count(t.DOTTED_MONTH) and not counts.count(t.PADDED):
        remedy = type_option(name, "number")
        found = f"Column {quoted(name)} was read as months: {counts.first(t.DOTTED_MONTH).example}."
        yield Notice.of("read_as_months", found, remedy, advice=f"If those are numbers, give {remedy}.")
    if parser.unit:
        how = _CONVERSIONS.get(parser.unit, f"without their unit, {quoted(parser.unit)}")
        yield Notice(code="unit_removed", message=f"Column {quoted(name)} has its numbers read {how}.")
    if parser.first_year and counts.count(t.SHORT_YEAR):
        remedy = Remedy(parameter="first_year")
        years = f"{parser.first_year} to {parser.first_year + 99}"
        found = f"Column {quoted(name)} has two-digit years, read as {years}."
        yield Notice.of("two_digit_years", found, remedy, advice=f"{remedy} sets another start.")
    for form, seen in counts.forms.items():
        if form.traits & t.MARKER and form.tag != "na" and form.tag not in BLANKS:
            message = f"Column {quoted(name)} has {quoted(seen.text)} read as missing, first in {seen.place}."
            yield Notice(code="read_as_missing", message=message)
