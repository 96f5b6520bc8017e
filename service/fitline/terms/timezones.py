"""From instants, as days since 1970-01-01 UTC, to the hours that a time zone's clocks show."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from fitline.arrays import Floats
from fitline.errors import quoted
from fitline.terms.elementwise import Values, floor

_HOUR = 3_600
_DAY = 86_400
# Python's dates end at the years 1 and 9999. Beyond them, a zone keeps its last offset.
_FIRST_SECOND = -62_135_000_000
_LAST_SECOND = 253_402_000_000


@lru_cache(maxsize=64)
def fixed_hours(zone: str | None) -> float | None:
    """The hours that a zone has always been ahead of UTC, or None if that ever changed. None stands for UTC.

    Raises ValueError if the IANA database has no such zone.
    """
    if zone is None:
        return 0.0
    try:
        # Some systems list their own zone under these names, and a model must mean the same on every machine.
        if zone in ("localtime", "posixrules"):
            raise ValueError(zone)
        offset = ZoneInfo(zone).utcoffset(None)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{quoted(zone)} is no time zone. Give a name such as 'Europe/Oslo' or 'UTC'") from None
    return None if offset is None else offset.total_seconds() / _HOUR


def local_hours(days: Values, zone: str | None) -> Values:
    """Whole hours since 1970-01-01 on the zone's clocks."""
    ahead = fixed_hours(zone)
    if zone is None or ahead is not None:
        # Multiplying undoes a division by 24 exactly, so a full hour never comes out a little short.
        return floor(days * 24.0) + (ahead or 0.0)
    # That does not hold for 86,400, so the nearest second is tested by the division that made `days`.
    nearest = floor(days * _DAY + 0.5)
    seconds = nearest - (nearest / _DAY > days)
    return floor(local_seconds(seconds, zone) / _HOUR)


def local_seconds(seconds: Values, zone: str) -> Values:
    """From whole seconds since 1970-01-01 UTC."""
    return seconds + (_offset(zone, seconds) if isinstance(seconds, float) else _offsets(zone, seconds))


def _offset(zone: str, second: float) -> float:
    """The seconds that the zone is ahead of UTC at this instant."""
    if second != second:
        return 0.0
    offset = datetime.fromtimestamp(min(max(second, _FIRST_SECOND), _LAST_SECOND), ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


@lru_cache(maxsize=2**15)
def _offset_at_midnight(zone: str, day: int) -> float:
    return _offset(zone, day * _DAY)


def _offsets(zone: str, seconds: Floats) -> Floats:
    """Looks up each day's two ends, and single rows only on the days on which the clocks change."""
    days = np.floor(seconds / _DAY)
    first = np.fmin.reduce(days, initial=np.inf)
    n_days = np.fmax.reduce(days, initial=-np.inf) - first + 1
    if not 0 < n_days < len(seconds):
        return np.array([_offset(zone, second) for second in seconds.tolist()])
    ends = np.array([_offset_at_midnight(zone, day) for day in range(int(first), int(first + n_days) + 1)])
    # Of a missing date, fmax makes the first day.
    offsets: Floats = np.where(ends[:-1] == ends[1:], ends[1:], np.nan).take(np.fmax(days - first, 0).astype(np.intp))
    changing = np.flatnonzero(np.isnan(offsets))
    offsets[changing] = [_offset(zone, second) for second in seconds[changing].tolist()]
    return offsets
