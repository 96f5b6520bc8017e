"""Dates and timestamps as people write them, as microseconds since 1970-01-01 UTC."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc
from fitline.tables.batch import MICROSECONDS_PER_DAY
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.shapes import Parts, Shapes
from fitline.tables.parsing.traits import Parsed, matches

FIRST_SHORT_YEAR = 1950

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_NAME = "[a-zà-ü]{3,10}"
_YEAR = r"(?:1[789]|2[01])\d\d"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_ORDINAL = r"(?:st|nd|rd|th|er)?"
DOTTED_MONTH = rf"\d\d?\.{_YEAR}|{_YEAR}\.\d\d"
_QUARTERS = {name: 3 * number - 2 for number in range(1, 5) for name in (f"q{number}", f"{number}q", f"qtr{number}")}
_TIME = (
    r"(?:(?:t|:|,? +(?:at +)?)(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+))?)?)?"
    "[ \u202f]*(?P<half>[ap][.]?m[.]?)? *(?:z|utc|gmt)?"
    r" *(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?(?: utc)?)?(?P<zone_name> [a-z]{2,5})?)?"
)


class _Layout(NamedTuple):
    """A pattern with parts a, b and c, and which of year, month and day they are in each way of reading it."""

    pattern: str
    orders: dict[int, str]
    traits: int = 0


def _always(order: str) -> dict[int, str]:
    return dict.fromkeys((t.DMY, t.MDY, t.YMD), order)


_ANY_ORDER = {t.DMY: "dmy", t.MDY: "mdy", t.YMD: "ymd"}
_LAYOUTS = (
    _Layout(rf"(?P<a>\d{{4}})[-/.年] ?(?P<b>\d\d?|{_NAME})[-/.月] ?(?P<c>\d\d?)[日.]?", _always("ymd")),
    _Layout(r"(?P<a>\d\d?)[-/.] ?(?P<b>\d\d?)[-/.] ?(?P<c>\d{4})", {t.DMY: "dmy", t.MDY: "mdy"}),
    _Layout(r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<c>\d\d)", _ANY_ORDER, t.YEAR_LAST),
    _Layout(r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<c>\d\d)", _ANY_ORDER, t.YEAR_LAST),
    _Layout(r"(?P<a>\d\d?)-(?P<b>\d\d?)-(?P<c>\d\d)", _ANY_ORDER),
    _Layout(
        rf"(?P<a>\d\d?){_ORDINAL}[-/. ]*(?:de |of )?(?P<b>{_NAME})[-/., ]*(?:de )?(?P<c>\d{{4}}|\d\d)", _always("dmy")
    ),
    _Layout(rf"(?P<a>{_NAME})[-/. ]+(?P<b>\d\d?){_ORDINAL}[-/, ]+(?P<c>\d{{4}}|\d\d)", _always("mdy")),
    _Layout(r"(?P<a>\d{4})[-/](?P<b>\d\d)(?P<c>)", _always("ymd"), t.MONTH),
    _Layout(rf"(?P<a>{_NAME}|\d\d?)(?:\.? |[-/])(?P<b>\d{{4}})(?P<c>)", _always("myd"), t.MONTH),
    # Months and quarters that no time of day follows: 2015Q1, 2015M01, 2015 Jan, Q1 2015, Jan'74, Jan-74, 74-Jan.
    _Layout(rf"(?P<a>{_YEAR})[-/.:_ ]?(?P<b>q(?:tr)?[1-4]|{_NAME})(?P<c>)$", _always("ymd")),
    _Layout(rf"(?P<a>{_YEAR})[-/](?P<b>[1-9])(?P<c>)$", _always("ymd"), t.MONTH | t.SHORT_MONTH),
    _Layout(rf"(?P<a>0\d)\.(?P<b>{_YEAR})(?P<c>)$", _always("myd"), t.DOTTED_MONTH | t.PADDED),
    _Layout(rf"(?P<a>[1-9]\d?)\.(?P<b>{_YEAR})(?P<c>)$", _always("myd"), t.DOTTED_MONTH),
    _Layout(rf"(?P<a>{_YEAR})\.(?P<b>\d\d)(?P<c>)$", _always("ymd"), t.DOTTED_MONTH),
    _Layout(rf"(?P<a>{_YEAR})年 ?(?P<b>\d\d?)月(?P<c>)$", _always("ymd")),
    _Layout(rf"(?P<a>{_YEAR})m(?P<b>0[1-9]|1[0-2]|[1-9])(?P<c>)$", _always("ymd")),
    _Layout(rf"(?P<a>q[1-4]|[1-4]q|{_NAME})[-/._, ]*(?P<b>{_YEAR})(?P<c>)$", _always("myd")),
    _Layout(rf"(?P<a>q[1-4]|[1-4]q|{_NAME})[-. ]*['’](?P<b>\d\d)(?P<c>)$", _always("myd")),
    _Layout(rf"(?P<a>{_NAME})\.?[-/](?P<b>\d\d)(?P<c>)$", _always("myd"), t.MAYBE_DAY),
    _Layout(rf"(?P<a>{_NAME})\.? ?(?P<b>\d\d)(?P<c>)$", _always("myd"), t.MAYBE_DAY | t.LIKELY_DAY),
    _Layout(rf"(?P<a>\d\d)-(?P<b>{_NAME})(?P<c>)$", _always("ymd"), t.MAYBE_DAY | t.LIKELY_DAY),
)
_COMPACT = _Layout(r"(?P<a>\d{4})(?P<b>\d\d)(?P<c>\d\d)", _always("ymd"))
# As C, Java and the date command write it: Mon Jan 15 10:00:00 UTC 2024.
_YEAR_AFTER_TIME = r"^([a-z ]+\d\d?) (\d\d:\S+(?: \S+)?) (\d{4})$"
# The start of anything that one of the layouts might read: a date, and then nothing or what leads to a time.
_ANY_LAYOUT = "|".join(re.sub(r"\?P<\w>", "?:", layout.pattern) for layout in _LAYOUTS)
_DATE_START = f"{_WEEKDAY}(?:{_ANY_LAYOUT})(?:$|[t:, ])"
_date_start = re.compile(_DATE_START, re.ASCII).match


def may_be_date(text: str) -> bool:
    """Whether a trimmed, lower-case text starts as a date does, with a month's name if it has a word there."""
    if not (start := _date_start(text)):
        return False
    dated = re.sub(f"^{_WEEKDAY}", "", start[0])
    return not re.search(_NAME, dated) or any(name in dated for name in _month_names())


def iso_timestamps(texts: pa.Array) -> pa.Array | None:
    """Timestamps from texts that are all ISO 8601, and either all with a zone or all without. Otherwise None."""
    for zone in (None, "UTC"):
        try:
            # A cast that fails is slow to give up, so a few texts go first.
            if len(texts) > 64:
                texts.slice(0, 64).cast(pa.timestamp("us", zone))
            return texts.cast(pa.timestamp("us", zone)).view(pa.timestamp("us"))
        except pa.ArrowInvalid:
            continue
    return None


def parse_dates(
    shapes: Shapes, rows: NDArray[np.intp], parsed: Parsed, *, expected: bool, first_year: int = FIRST_SHORT_YEAR
) -> None:
    """Records how each of these trimmed, lower-case texts reads. 20240131 is a date only where one is `expected`.

    Two-digit years lie in the hundred years from `first_year`.
    """
    if not expected:
        likely = shapes.matches(_of_shapes(f"^{_DATE_START}"))
        shapes = shapes.filter(likely)
        rows = rows[likely]
    if shapes.matches(_YEAR_AFTER_TIME).any():
        shapes = Shapes.of(pc.replace_substring_regex(shapes.texts, _YEAR_AFTER_TIME, r"\1 \3 \2"))
    for layout in (*_LAYOUTS, _COMPACT) if expected else _LAYOUTS:
        if not len(rows):
            return
        pattern = f"^{_WEEKDAY}{layout.pattern}{_TIME}$"
        found = shapes.matches(_of_shapes(pattern))
        if _YEAR in pattern and found.any():
            found = matches(shapes.texts, pattern)
        if found.any():
            _record(Parts(shapes.filter(found), _of_shapes(pattern)), layout, rows[found], parsed, first_year)
            shapes = shapes.filter(~found)
            rows = rows[~found]


def _of_shapes(pattern: str) -> str:
    """A shape does not show which four digits a year has."""
    return pattern.replace(_YEAR, r"\d{4}")


def _record(parts: Parts, layout: _Layout, rows: NDArray[np.intp], parsed: Parsed, first_year: int) -> None:
    time = _time_of_day(parts)
    number = cache(parts.number)
    by_order = {}
    for order in set(layout.orders.values()):
        year, month, day = ("abc"[order.index(letter)] for letter in "ymd")
        months = _months(parts, month, number(month))
        years = number(year)
        if (short := parts.matches(year, "^..?$")).any():
            years = np.where(short, (years - first_year) % 100 + first_year, years)
        days = np.where(parts.matches(day), number(day), 1)
        by_order[order] = _days(years, months, days) * MICROSECONDS_PER_DAY + time
        parsed.traits[rows[months >= 0]] |= layout.traits or t.DATE_LIKE
        parsed.traits[rows[short & (months >= 0)]] |= t.SHORT_YEAR | t.DATE_LIKE
    for way, order in layout.orders.items():
        parsed.record(way, rows, by_order[order])
    rivals = [values for order, values in by_order.items() if order != "ymd" or layout.traits != t.YEAR_LAST]
    parsed.traits[rows[np.fmax.reduce(rivals) > np.fmin.reduce(rivals)]] |= t.TWO_WAYS


def _days(years: NDArray[np.int32], months: NDArray[np.int32], days: NDArray[np.int32]) -> NDArray[np.float64]:
    month = (years - 1970) * 12 + np.clip(months, 1, 12) - 1
    earliest = month.min()
    firsts = np.arange(earliest, month.max() + 2).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    exists = (months >= 1) & (months <= 12) & (days >= 1) & (days <= np.diff(firsts).take(month - earliest))
    return np.where(exists, firsts.take(month - earliest) + days - 1, np.nan)


def _time_of_day(parts: Parts) -> NDArray[np.float64] | float:
    if not parts.matches("hour").any():
        return 0.0
    hour, minute, second = map(parts.number, ("hour", "minute", "second"))
    zone_hour, zone_minute = map(parts.number, ("zone_hour", "zone_minute"))
    twelve_hour = parts.matches("half")
    # A zone's abbreviation does not tell its offset: CST and IST have three each.
    exists = ~parts.matches("zone_name") & (zone_hour <= 23) & (zone_minute <= 59)
    exists &= (hour <= np.where(twelve_hour, 12, 23)) & (minute <= 59) & (second <= 60)
    hour = np.where(twelve_hour, hour % 12 + 12 * parts.matches("half", "p"), hour)
    offset = np.where(parts.matches("sign", "-"), -1, 1) * (60 * zone_hour + zone_minute)
    microseconds = parts.number("fraction", places=6)
    return np.where(exists, ((60 * hour + minute - offset) * 60 + second) * 1e6 + microseconds, np.nan)


def _months(parts: Parts, name: str, numbers: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each month's number; -1 for a word that names none."""
    named = np.take([_month_names().get(shape, -1) for shape in parts.of_shapes(name).to_pylist()], parts.codes)
    return np.where(parts.matches(name, r"^\d+$"), numbers, named)


@cache
def _month_names() -> dict[str, int]:
    """Every name and abbreviation that stands for one month only. A quarter stands for its first."""
    meanings = defaultdict(set, {"mrz": {3}, "mrt": {3}})
    for language in _MONTH_NAMES:
        for number, name in enumerate(language.split(), 1):
            for length in (3, 4, 5, len(name)):
                meanings[name[:length]].add(number)
    return {name: min(numbers) for name, numbers in meanings.items() if len(numbers) == 1} | _QUARTERS
