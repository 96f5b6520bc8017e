"""What a column's dates show only together: their century, and whether they step by months."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables.batch import MICROSECONDS_PER_DAY
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import MixedColumn
from fitline.tables.parsing.dates import FIRST_SHORT_YEAR

# Years this close on either side of the usual window's ends are taken for neighbours.
_NEAR_YEARS = 20


class DateStats:
    """The months in which a column's dates fall, counted from January 1970, in each way of reading them."""

    def __init__(self) -> None:
        self._months: dict[int, set[int]] = defaultdict(set)
        self._short_years: dict[int, set[int]] = defaultdict(set)
        self._mid_month = 0  # The ways in which some date is not the first of a month.

    def add(self, cells: MixedColumn) -> None:
        for way in cells.values.keys() & {t.DMY, t.MDY, t.YMD}:
            days = _distinct_days(cells.values[way])
            months = days.astype("datetime64[M]")
            self._mid_month |= way * bool((days != months).any())
            self._months[way].update(np.unique(months).astype(np.int64).tolist())
            short = _distinct_days(cells.values[way][cells.having(t.SHORT_YEAR)])
            years = short.astype("datetime64[Y]").astype(np.int64)
            self._short_years[way].update(np.unique((years + 1970) % 100).tolist())

    def merge(self, other: "DateStats") -> None:
        self._mid_month |= other._mid_month
        for way, months in other._months.items():
            self._months[way] |= months
            self._short_years[way] |= other._short_years[way]

    def is_monthly(self, way: int) -> bool:
        """Whether these are firsts of months over several years. Read the other way, they would all be in January.

        Just two years count only as an unbroken series. One date a year may be any day, and so may 2 to 6 January.
        """
        months = sorted(self._months[way])
        n_years = len({month // 12 for month in months})
        if self._mid_month & way or not 1 < n_years < len(months) or all(month % 12 < 6 for month in months):
            return False
        return n_years > 2 or len({later - month for month, later in pairwise(months)}) == 1

    def is_run_of_months(self) -> bool:
        """Whether three months of the year occur, and at least one in three of all from the first to the last."""
        months = self._months[t.DMY]
        return len({month % 12 for month in months}) > 2 and 3 * len(months) > max(months) - min(months)

    def are_days(self, *, is_likely: bool) -> bool:
        """Whether the 15 of Jan-15 is no year. Days run to the end of a month, or outnumber their few months."""
        numbers = self._short_years[t.DMY]
        months = {month % 12 for month in self._months[t.DMY]}
        # SET01 and GEN-40 are codes, though they abbreviate months in Portuguese and Italian.
        if len(months) == 1 and len(numbers) > 1 and (is_likely or max(numbers) < 50):
            return True
        if not numbers or not numbers <= set(range(1, 32)):
            return False
        is_series = len(self._months[t.DMY]) > 3 * len(numbers) and len(months) > 3
        return (is_likely and not is_series) or len(numbers) >= 28 or len(months) < min(len(numbers), 4)

    def first_year(self, way: int) -> int:
        """The first of the hundred years that two-digit ones lie in: the usual one, unless that tears them apart."""
        # Spreadsheets write some years in full, and those are neighbours too.
        in_full = {year for month in self._months[way] if FIRST_SHORT_YEAR <= (year := 1970 + month // 12) < 2000}
        years = sorted(
            in_full | {(year - FIRST_SHORT_YEAR) % 100 + FIRST_SHORT_YEAR for year in self._short_years[way]}
        )
        if len(years) < 2:
            return FIRST_SHORT_YEAR
        across_the_ends = years[0] + 100 - years[-1]
        gap, after = max((later - year, later) for year, later in pairwise(years))
        is_torn = across_the_ends <= _NEAR_YEARS and gap > 2 * across_the_ends
        # The new window starts in the middle of the gap, to leave room for later rows on either side.
        return after - gap // 2 - 100 if is_torn else FIRST_SHORT_YEAR


def _distinct_days(times: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """Of microseconds, some of which are NaN. The calendar is slow, and a column has far fewer days than times."""
    days = pa.array(times[np.isfinite(times)].astype(np.int64) // int(MICROSECONDS_PER_DAY)).unique()
    return np.asarray(days, "datetime64[D]")
