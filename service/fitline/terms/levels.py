"""The levels of a category, and their integer codes."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats, Integers
from fitline.tables import compute as pc
from fitline.tables.batch import MICROSECONDS_PER_DAY, as_arrow
from fitline.tables.parsing.cells import Missing
from fitline.tables.parsing.spellings import spelling_key
from fitline.tables.schema import ColumnFormat, ColumnType

MISSING_LEVEL = "(missing)"
OTHER_LEVEL = "(other)"
MISSING, UNSEEN = -1, -2
# Below this many values, a dictionary look-up each beats a call into Arrow.
_FEW = 100


class Levels:
    """Texts, or the numbers that stand for numbers, booleans and dates. None is the level of missing values."""

    def __init__(
        self,
        type: ColumnType,
        values: Sequence[str | float | None],
        format: ColumnFormat | None = None,
        pooled: Sequence[str | float | None] | None = None,
    ) -> None:
        """With the column's `format`, a text that is no level is read by that before it counts as unseen.

        Unless `pooled` is None, the level OTHER_LEVEL takes those values, and any that would be unseen.
        """
        self.type = type
        self.values = values
        self._format = format if type == "category" else None
        self._pooled = pooled if pooled is not None and OTHER_LEVEL in values else None
        self.unseen = UNSEEN if self._pooled is None else values.index(OTHER_LEVEL)

    @classmethod
    def sorted(
        cls, type: ColumnType, values: Iterable[Any], keep_missing: bool, format: ColumnFormat | None = None
    ) -> "Levels":
        """Texts by code point, and numbers by value with the missing level last."""
        distinct = set(values)
        has_missing = keep_missing and None in distinct
        distinct.discard(None)
        if type != "category":
            return cls(type, [*sorted(distinct), *[None] * has_missing])
        if keep_missing and (has_missing or MISSING_LEVEL in distinct):
            texts = sorted(distinct | {MISSING_LEVEL})
            return cls(type, [None if text == MISSING_LEVEL else text for text in texts], format)
        return cls(type, sorted(distinct), format)

    def __len__(self) -> int:
        return len(self.values)

    def among(self, present: Flags) -> "Levels":
        """The levels that `present`, of shape (levels,), marks."""
        return Levels(self.type, list(itertools.compress(self.values, present)), self._format, self._pooled)

    def starting_with(self, code: int) -> "Levels":
        values = [self.values[code], *self.values[:code], *self.values[code + 1 :]]
        return Levels(self.type, values, self._format, self._pooled)

    def pooling(self, is_rare: Flags) -> "Levels":
        """With one last level in place of those that `is_rare` marks. The missing level is never pooled."""
        rare = {value for value in itertools.compress(self.values, is_rare) if value is not None} | {OTHER_LEVEL}
        kept = [value for value in self.values if value not in rare]
        return Levels(self.type, [*kept, OTHER_LEVEL], self._format, list(rare))

    def codes_of(self, other: "Levels") -> Integers:
        """The code here of each of the other's levels."""
        return np.array([self._codes[value] for value in other.values])

    def label_of(self, value: str | float) -> str:
        return label(self.type, value)

    def find(self, value: str | float) -> int | None:
        """The code of the level that a request names: by its label or, failing that, by that in another case."""
        wanted = self.label_of(value)
        if wanted in self.labels:
            return self.labels.index(wanted)
        alike = [code for code, each in enumerate(self.labels) if each.casefold() == wanted.casefold()]
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def labels(self) -> list[str]:
        return [label(self.type, value) for value in self.values]

    @cached_property
    def _codes(self) -> dict[str | float | None, int]:
        codes = dict.fromkeys(self._pooled or (), self.unseen) | {value: code for code, value in enumerate(self.values)}
        if codes.setdefault(None, MISSING) != MISSING:
            codes[MISSING_LEVEL] = codes[None]
        return codes

    @cached_property
    def _arrow(self) -> tuple[pa.Array, Integers]:
        is_text = self.type == "category"
        codes = {value: code for value, code in self._codes.items() if is_text or not isinstance(value, str)}
        values = pa.array(list(codes), pa.string() if is_text else pa.float64())
        return values, np.array([*codes.values(), self.unseen])

    def encode(
        self, column: Sequence[str | None] | Floats | pa.Array, spellings: dict[str, str] | None = None
    ) -> Integers:
        """Each value's code, MISSING or UNSEEN, of shape (rows,). Numbers come as an array, NaN where missing.

        Each text that is another spelling of a level is added to `spellings`, with that level.
        """
        if isinstance(column, np.ndarray):
            few = len(column) < _FEW
            column = [None if x != x else x for x in column.tolist()] if few else numbers_as_arrow(column)
        if not isinstance(column, pa.Array):
            codes = self._codes
            other = self._other_code
            return np.array([codes[each] if each in codes else other(each, spellings) for each in column], np.int64)
        if pa.types.is_dictionary(column.type):
            return _look_up(np.append(self.encode(column.dictionary, spellings), self._codes[None]), column.indices)
        values, known = self._arrow
        places = pc.index_in(column, value_set=values)
        found = _look_up(known, places)
        if self._format and places.null_count:
            others = column.filter(places.is_null()).dictionary_encode()
            rows = places.is_null().to_numpy(zero_copy_only=False)
            found[rows] = _look_up(self.encode(others.dictionary.to_pylist(), spellings), others.indices)
        return found

    def looking_missing(self) -> list[str]:
        """The levels, such as NA for North America, that would be read as missing if they were not known."""
        return [
            each for each in self.values if self._format and isinstance(each, str) and each.lower() in self._markers
        ]

    def code_as_spelt(self, value: str | float | None) -> int:
        """The code of one value, which is negative unless it is exactly a level."""
        return self._codes.get(value, UNSEEN)

    def others(self, values: Iterable[Any]) -> Iterable[Any]:
        """The values without those that are spellings of these levels, where spellings are merged."""
        if not self._by_key:
            return values
        return (value for value in values if value is None or spelling_key(value) not in self._by_key)

    def _other_code(self, value: str | float | None, spellings: dict[str, str] | None) -> int:
        """The code of a value that is not spelt as any level is."""
        if not self._format or not isinstance(value, str):
            return self.unseen
        if self._by_key and (level := self._by_key.get(spelling_key(value))):
            if spellings is not None:
                spellings[value] = level
            return self._codes[level]
        return self._codes[None] if value.lower() in self._markers else self.unseen

    @cached_property
    def _by_key(self) -> dict[str, str]:
        merges = self._format and self._format.spellings == "merge"
        return {spelling_key(level): level for level in self.values if isinstance(level, str)} if merges else {}

    @cached_property
    def _markers(self) -> frozenset[str]:
        return Missing(("NA", *(self._format.missing if self._format else ()))).everywhere


def _look_up(codes: Integers, places: pa.Array) -> Integers:
    """A null place takes the last code."""
    found: Integers = codes.take((places.cast(pa.int64()).fill_null(-1) if places.null_count else places).to_numpy())
    return found


def numbers_as_arrow(numbers: Floats) -> pa.Array:
    # Adding 0 turns -0 into 0, which Arrow would tell apart.
    return as_arrow(numbers + 0.0)


def label(type: ColumnType, value: str | float | None) -> str:
    """A value as names and messages show it."""
    if value is None or isinstance(value, str):
        return MISSING_LEVEL if value is None else value
    if type == "boolean":
        return "true" if value else "false"
    if type == "date":
        return str(np.datetime_as_string(np.datetime64(round(value * MICROSECONDS_PER_DAY), "us"), unit="auto"))
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
