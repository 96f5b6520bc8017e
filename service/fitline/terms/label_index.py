"""The levels of a column that may have millions, such as customers, held in flat arrays and found by bisection."""

import sys
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import quoted
from fitline.tables import compute as pc
from fitline.tables.batch import MICROSECONDS_PER_DAY
from fitline.tables.parsing.cells import Missing
from fitline.tables.parsing.spellings import MAX_LEVELS
from fitline.tables.schema import ColumnFormat, ColumnType
from fitline.terms.levels import MISSING, MISSING_LEVEL, UNSEEN, Levels, label

# Hashing this many labels in Arrow takes as long as one bisection in Python.
_LABELS_PER_BISECTION = 40
# What `Levels` takes for a level, apart from its text: an object and a dictionary's entry, for it and its spelling key.
_BYTES_PER_LEVEL = 250
_MOST_LISTED = 10


class LabelIndex:
    """Distinct values in ascending order, with the missing level last if there is one. A value's code is its place.

    `arrays` are all that is stored. Numbers, booleans and dates are `numbers`, where NaN is the missing level. Texts
    are UTF-8 in `text`, cut at `offsets`, where an empty one is the missing level.
    """

    def __init__(self, type: ColumnType, arrays: Mapping[str, NDArray[Any]], format: ColumnFormat | None = None):
        self.type = type
        self.arrays = arrays
        self._format = format
        if type == "category":
            self._text = arrays["text"].tobytes()
            self._offsets = arrays["offsets"].data
            self._count = len(self._offsets) - 1
        else:
            self._numbers: Floats = arrays["numbers"]
            self._count = len(self._numbers)
        self._missing = self._count - 1 if self._count and self.value(self._count - 1) is None else MISSING
        self._n_known = self._count - (self._missing != MISSING)

    @classmethod
    def sorting(
        cls, type: ColumnType, distinct: pa.Array | Floats, format: ColumnFormat | None = None
    ) -> tuple[Self, Integers]:
        """The index of distinct texts (Arrow, null for missing) or numbers (NaN), and where each label was in them."""
        if isinstance(distinct, np.ndarray):
            order = np.argsort(distinct)
            return cls(type, {"numbers": distinct[order] + 0.0}, format), order
        order = pc.sort_indices(distinct).to_numpy().astype(np.int64)
        return cls(type, _text_arrays(distinct.take(order).cast(pa.large_string()).fill_null("")), format), order

    def among(self, present: Flags) -> "LabelIndex":
        """The labels that `present`, of shape (labels,), marks."""
        if present.all():
            return self
        if self.type != "category":
            return LabelIndex(self.type, {"numbers": self._numbers[present]}, self._format)
        return LabelIndex(self.type, _text_arrays(self.as_arrow().take(np.flatnonzero(present))), self._format)

    def stored_as(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {f"{prefix}.{name}": array for name, array in self.arrays.items()}

    @classmethod
    def stored(
        cls, tables: Mapping[str, NDArray[Any]], prefix: str, type: ColumnType, format: ColumnFormat | None = None
    ) -> Self:
        """The index that `stored_as` put among a model's tables."""
        names = ("text", "offsets") if type == "category" else ("numbers",)
        return cls(type, {name: tables[f"{prefix}.{name}"] for name in names}, format)

    def __len__(self) -> int:
        return self._count

    def value(self, code: int) -> str | float | None:
        if self.type == "category":
            return self._utf8(code).decode() or None
        number = float(self._numbers[code])
        return number if number == number else None

    def label(self, code: int) -> str:
        return label(self.type, self.value(code))

    def listed(self, codes: Sequence[int] | Integers) -> str:
        """The first few of these labels, for a message."""
        more = f" and {len(codes) - _MOST_LISTED:,} more" if len(codes) > _MOST_LISTED else ""
        return ", ".join(quoted(self.label(int(code))) for code in codes[:_MOST_LISTED]) + more

    def find(self, text: str) -> int | None:
        """The code of a label, written as `label` writes it or as another number, date or spelling of that value."""
        try:
            column = [text] if self.type == "category" else np.array([_number(self.type, text)])
        except ValueError:
            return None
        code = int(self.encode(column)[0])
        return code if code >= 0 else None

    def prepare(self) -> int:
        """Builds what a first look-up would, so that none is slow. Returns the bytes held beside `arrays`."""
        if self.type != "category":
            return 0
        if self._levels is None:
            return sys.getsizeof(self._text)
        self._levels.encode([""])
        return 4 * len(self._text) + _BYTES_PER_LEVEL * self._count

    def encode(
        self, column: Sequence[str | None] | Floats | pa.Array, spellings: dict[str, str] | None = None
    ) -> Integers:
        """As `Levels.encode`. The time grows with the rows, and only as the logarithm of the labels."""
        if isinstance(column, np.ndarray):
            return self._encode_numbers(column)
        if self._levels is not None and not isinstance(column, pa.Array):
            return self._levels.encode(column, spellings)
        if not isinstance(column, pa.Array):
            return np.array([self._code_of_text(text) for text in column], np.int64)
        coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        texts = coded.dictionary
        if len(texts) * _LABELS_PER_BISECTION < self._count:
            codes = self.encode(texts.to_pylist(), spellings)
        else:
            places = pc.index_in(texts.cast(pa.large_string()), value_set=self.as_arrow()[: self._n_known])
            codes = places.fill_null(UNSEEN).to_numpy().astype(np.int64)
            others = np.flatnonzero(codes == UNSEEN)
            codes[others] = self.encode(texts.take(others).to_pylist(), spellings)
        found: Integers = np.append(codes, self._missing).take(coded.indices.cast(pa.int64()).fill_null(-1).to_numpy())
        return found

    def as_arrow(self) -> pa.Array:
        """A category's texts, without a copy. The missing level is an empty one."""
        buffers = [None, pa.py_buffer(self.arrays["offsets"]), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(pa.large_string(), self._count, buffers)

    def as_levels(self) -> Levels:
        """With an object for each label."""
        return Levels(self.type, list(map(self.value, range(self._count))), self._format)

    def _encode_numbers(self, numbers: Floats) -> Integers:
        if len(numbers) == 1:  # NumPy's calls would take several times as long.
            number = numbers.item()
            known = self._numbers.data
            at = bisect_left(known, number, 0, self._n_known)
            is_known = at < self._n_known and known[at] == number
            return np.array([at if is_known else UNSEEN if number == number else self._missing])
        codes = self._numbers.searchsorted(numbers)
        codes[self._numbers.take(codes, mode="clip") != numbers] = UNSEEN
        codes[np.isnan(numbers)] = self._missing
        return codes

    def _code_of_text(self, text: str | None) -> int:
        if text is None:
            return self._missing
        wanted = text.encode(errors="surrogatepass")
        at = bisect_left(range(self._n_known), wanted, key=self._utf8)
        if at < self._n_known and self._utf8(at) == wanted:
            return at
        is_missing = text.lower() in self._markers or (text == MISSING_LEVEL and self._missing != MISSING)
        return self._missing if is_missing else UNSEEN

    def _utf8(self, code: int) -> bytes:
        return self._text[self._offsets[code] : self._offsets[code + 1]]

    @cached_property
    def _markers(self) -> frozenset[str]:
        return Missing(("NA", *self._format.missing)).everywhere if self._format else frozenset()

    @cached_property
    def _levels(self) -> Levels | None:
        """Where they are few enough for an upload to have merged their spellings, they are read as any category's."""
        if self._count > MAX_LEVELS:
            return None
        return Levels(self.type, [text or None for text in self.as_arrow().to_pylist()], self._format)


def _number(type: ColumnType, text: str) -> float:
    """Raises ValueError for a text that is no value of this type."""
    if type == "boolean":
        return float(["false", "true"].index(text.lower()))
    if type != "date":
        return float(text)
    moment = datetime.fromisoformat(text)
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return float(elapsed // timedelta(microseconds=1)) / MICROSECONDS_PER_DAY


def _text_arrays(texts: pa.Array) -> dict[str, NDArray[Any]]:
    _, ends, text = texts.buffers()
    offsets = np.frombuffer(ends, np.int64, len(texts) + 1)
    return {"text": np.frombuffer(text or b"", np.uint8, offsets[-1]), "offsets": offsets}
