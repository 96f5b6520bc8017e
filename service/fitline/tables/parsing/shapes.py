"""Texts grouped by shape, so that patterns run on a few shapes, and only arithmetic on every text.

A text's shape has a 1 for each digit: `$4,950.25` and `$3,125.75` are both `$1,111.11`. Two kinds of digit can tell how
a text is read, and stay as they are: the zero that leads 007, and those that are part of a word, as in m2, q3 and 3q.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables import compute as pc
from fitline.tables.parsing.labels import labels, text_buffers
from fitline.tables.parsing.traits import mask, matches

_ZERO = ord("0")
_ONE = ord("1")


@dataclass(frozen=True)
class Shapes:
    """`texts` without nulls. codes: (texts,), which of the `distinct` shapes each has."""

    texts: pa.Array
    distinct: pa.Array
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        offsets, data = text_buffers(texts)
        shaped = _texts(offsets, data - _varying(offsets, data) * (data - _ONE)).dictionary_encode()
        return cls(texts, shaped.dictionary, shaped.indices.to_numpy().astype(np.intp))

    @classmethod
    def lowered(cls, texts: pa.Array) -> Self:
        """Of the texts as labels in lower case, which is how parsers take them."""
        shapes = cls.of(texts)
        lowered = pc.utf8_lower(labels(shapes.distinct))
        return shapes if lowered.equals(shapes.distinct) else cls.of(shapes.rewritten(lowered))

    def __len__(self) -> int:
        return len(self.codes)

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        """Which texts have a shape that matches."""
        found = matches(self.distinct, pattern)
        # Mostly all shapes agree, and filling is far quicker than looking each text up.
        return np.full(len(self), found.any()) if found.all() or not found.any() else found.take(self.codes)

    def find(self, words: Sequence[str]) -> NDArray[np.intp]:
        """The positions of the texts that are among these words."""
        wanted = Shapes.of(pa.array(words))
        alike = np.flatnonzero(mask(pc.is_in(self.distinct, wanted.distinct)).take(self.codes))
        return alike[mask(pc.is_in(self.texts.take(alike), wanted.texts))]

    def filter(self, kept: NDArray[np.bool_]) -> "Shapes":
        if kept.all():
            return self
        codes = self.codes[kept]
        is_used = np.bincount(codes, minlength=len(self.distinct)) > 0
        return Shapes(self.texts.filter(kept), self.distinct.filter(is_used), (is_used.cumsum() - 1).take(codes))

    def rewritten(self, rewrites: pa.Array) -> pa.Array:
        """The texts, changed as their shapes were into `rewrites`, which must have all their ones and no others."""
        is_varying = text_buffers(self.distinct.take(self.codes))[1] == _ONE
        offsets, shaped = text_buffers(rewrites.take(self.codes))
        filled = shaped.copy()
        filled[np.flatnonzero(shaped == _ONE)] = text_buffers(self.texts)[1].compress(is_varying)
        return _texts(offsets, filled)


class Parts:
    """The named groups of a pattern that all these shapes match. Each method gives an array of shape (texts,)."""

    def __init__(self, shapes: Shapes, pattern: str) -> None:
        self.codes = shapes.codes
        self.of_shapes = pc.extract_regex(shapes.distinct, pattern).field
        self._spans = pc.extract_regex_span(shapes.distinct, pattern).field
        self._offsets, self._data = text_buffers(shapes.texts)

    def matches(self, name: str, pattern: str = ".") -> NDArray[np.bool_]:
        """Whether the group's shape matches; by default, whether it holds anything."""
        return matches(self.of_shapes(name), pattern).take(self.codes)

    def number(self, name: str, places: int | None = None) -> NDArray[np.int32]:
        """A group of a few digits, or 0 if it is empty. With `places`, its digits are cut or padded to so many."""
        spans = self._spans(name)
        starts, lengths = spans.fill_null([0, 0]).flatten().to_numpy().reshape(-1, 2).T
        number = np.zeros(len(self.codes), np.int32)
        if lengths.any():
            at = self._offsets[:-1] + starts.astype(np.intp).take(self.codes)
            for place in range(places or lengths.max()):
                longer = 10 * number + (self._data.take(at + place, mode="clip") - _ZERO)
                if place >= lengths.min():
                    longer = np.where((place < lengths).take(self.codes), longer, 10 * number if places else number)
                number = longer
        return number


def _varying(offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which bytes are ones in the texts' shapes."""
    # Bytes wrap around, so one comparison tests a range. The letters' range starts at the ^ of m^2.
    is_digit = data - _ZERO <= 9
    is_letter = data - ord("^") <= ord("z") - ord("^")
    is_joined = np.ones(len(data) + 1, bool)
    is_joined[offsets] = False
    is_joined = is_joined[1:-1]  # Whether a byte and the next are in one text.
    stays = data == _ZERO
    stays[1:] &= ~(is_digit[:-1] & is_joined)
    stays[1:] |= is_letter[:-1] & is_joined
    stays[:-1] |= (data[1:] == ord("q")) & is_joined
    varying: NDArray[np.bool_] = (is_digit & ~stays) | (data == _ONE)
    return varying


def _texts(offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> pa.Array:
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
