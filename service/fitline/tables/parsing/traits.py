"""What can be told about a cell by itself, as bits. A column's type is decided from how often each mix occurs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc

# The ways in which a cell can be read. Most cells read the same in every way of their type.
POINT, COMMA, DMY, MDY, YMD, BOOLEAN = (1 << bit for bit in range(6))
NUMBER = POINT | COMMA
DATE = DMY | MDY | YMD

TWO_WAYS = 1 << 6  # Its readings differ: 1,234 or 01/02/2024.
BLANK = 1 << 7  # Missing in any column.
MARKER = 1 << 8  # Missing except among text: NA.
DIGITS = 1 << 9  # Digits and nothing else.
PADDED = 1 << 10  # A leading zero, as codes and months have.
ROUNDED = 1 << 11  # An integer past 2^53.
INFINITE = 1 << 12
NUMBER_LIKE = 1 << 13  # Meant as a number, whether or not it can be read as one.
DATE_LIKE = 1 << 14
MONTH = 1 << 15  # 2011-12, which may as well be a season.
SHORT_YEAR = 1 << 16
YEAR_LAST = 1 << 17  # 31/01/24, which hardly anyone means as 24 January 2031.
NESTED = 1 << 18  # A list or an object.
HAS_COMMA = 1 << 19  # It reads two ways, and its mark is a comma.
NUMBERED = 1 << 20  # 1. Rural, (2) Urban or 3 - Good.
LIST = 1 << 21  # 2,3 or 1, 2, 4, which may be codes.
NO_SECONDS = 1 << 22  # 13:08.
HAS_SECONDS = 1 << 23  # 13:08:30.
STOPWATCH = 1 << 24  # 45:12 or 3:08.5, which are likely minutes and seconds.
NO_CLOCK = 1 << 25  # 16:9, 1:20, 60:40 or 1974:03, which are hardly times.
MAYBE_DAY = 1 << 26  # Jan-15, which may be a day of no year.
LIKELY_DAY = 1 << 27  # Jan 15 or JAN15.
MAYBE_LIST = 1 << 28  # 21,35, which is more likely a fraction.
SURE_CLOCK = 1 << 29  # 2:00 or 0:45, which no ratio would be.
SHORT_MONTH = 1 << 30  # 2015-2, which may as well be a term or a quarter.
DOTTED_MONTH = 1 << 31  # 11.2015 or 2015.11, which is a number too.
_TRAIT_BITS = 32

EXACT_INTEGERS = 2.0**53


class Form(NamedTuple):
    """A cell's traits, with its unit if it is a number, or its spelling if it is a boolean or a marker."""

    traits: int
    tag: str = ""


class Parsed:
    """What the parsers have found out about some texts.

    Each array has shape (texts,). `values` has one for each way, with NaN where a text cannot be read so.
    """

    def __init__(self, n_texts: int) -> None:
        self.traits = np.zeros(n_texts, np.int64)
        self.values: dict[int, NDArray[np.float64]] = {}
        self._tag_codes = {"": 0}
        self._tags = np.zeros(n_texts, np.int64)

    def record(self, way: int, rows: NDArray[np.intp], values: NDArray[np.float64]) -> None:
        if way not in self.values:
            self.values[way] = np.full(len(self.traits), np.nan)
        readable = np.isfinite(values)
        rows = rows[readable]
        self.values[way][rows] = values[readable]
        self.traits[rows] |= way

    def tag(self, rows: NDArray[np.intp] | int, tags: Sequence[str], codes: NDArray[np.intp] | int = 0) -> None:
        """Gives each of these texts one of the `tags`, which `codes` pick."""
        known = self._tag_codes
        self._tags[rows] = np.array([known.setdefault(tag, len(known)) for tag in tags]).take(codes)

    def forms(self) -> tuple[list[Form], NDArray[np.intp]]:
        """The distinct forms, and each text's."""
        keys = pa.array(self._tags << _TRAIT_BITS | self.traits).dictionary_encode()
        tags = list(self._tag_codes)
        pairs = (divmod(key, 1 << _TRAIT_BITS) for key in keys.dictionary.to_pylist())
        return [Form(traits, tags[tag]) for tag, traits in pairs], keys.indices.to_numpy().astype(np.intp)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return mask(pc.match_substring_regex(texts, pattern))


def mask(booleans: pa.Array) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = (booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(False, True)
    return found
