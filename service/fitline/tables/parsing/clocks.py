"""Times of day and durations, such as 13:08, 1:08 pm and 2 days 03:00:00, as seconds."""

import numpy as np
from numpy.typing import NDArray

from fitline.tables.parsing import traits as t
from fitline.tables.parsing.shapes import Parts, Shapes
from fitline.tables.parsing.traits import Parsed

# It stands where a unit would, so that a model takes 13:08 only if it was trained on such times.
CLOCK_UNIT = "h:mm:ss"
CLOCK = (
    r"(?:(?P<days_sign>-?)(?P<days>\d{1,6}) days?,? \+?)?"
    r"(?P<sign>-?)(?P<first>\d{1,4}):(?P<second>\d{1,4})(?::(?P<third>[0-5]\d))?"
    "(?:[.,](?P<fraction>[0-9]{1,9}))?[ \u202f]*(?:(?P<half>[ap][.]?m[.]?)|z|utc|uhr|h|hrs?)?"
)


def parse_clocks(shapes: Shapes, rows: NDArray[np.intp], parsed: Parsed) -> None:
    """Records which of these trimmed, lower-case texts are times. Two parts are h:mm, or m:ss before a fraction."""
    found = shapes.matches(f"^{CLOCK}$")
    if not found.any():
        return
    parts = Parts(shapes.filter(found), f"^{CLOCK}$")
    rows = rows[found]
    days, first, second, third = map(parts.number, ("days", "first", "second", "third"))
    has_third, has_fraction, twelve_hour = map(parts.matches, ("third", "fraction", "half"))
    exists = parts.matches("second", "^..$") & (second < 60) & (third < 60) & ~(twelve_hour & (first > 12))
    hours = np.where(twelve_hour, first % 12 + 12 * parts.matches("half", "p"), first)
    in_minutes = has_fraction & ~has_third
    in_hours = ~has_fraction & ~has_third
    whole = np.where(in_minutes, 60 * first + second, 3600 * hours + 60 * second + third)
    nanoseconds = 1e9 * whole + parts.number("fraction", places=9)
    days = np.where(parts.matches("days_sign"), -days, days)
    seconds = 86_400.0 * days + np.where(parts.matches("sign"), -1, 1) * nanoseconds / 1e9
    for way in (t.POINT, t.COMMA):
        parsed.record(way, rows, np.where(exists, seconds, np.nan))
    parsed.tag(rows[exists], [CLOCK_UNIT])
    parsed.traits[rows[exists]] |= np.where(in_hours, t.NO_SECONDS, t.HAS_SECONDS)[exists]
    parsed.traits[rows[exists & (in_minutes | (in_hours & (first > 24)))]] |= t.STOPWATCH
    is_ratio = (first + second == 100) | (
        parts.matches("first", "^.$") & (first == 1) & (second % 10 == 0) & (second > 0)
    )
    is_period = (first >= 1700) & (first < 2200) & (second <= 12)  # 1974:03 is a month, or a quarter.
    parsed.traits[rows[in_hours & ~twelve_hour & (is_ratio | is_period | ~exists)]] |= t.NO_CLOCK
    parsed.traits[rows[exists & ~is_period & ((first == 0) | (second < 10))]] |= t.SURE_CLOCK
