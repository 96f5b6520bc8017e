"""A compiled parser for the blocks of a long CSV file, which reads numbers in a third of Arrow's time.

It gives the table that Arrow would, or declines with None: for any number that is not written plainly, any quote within
a value, and any row that is not one line.
"""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import pyarrow as pa
from numba import int64, uint64
from numpy.typing import NDArray

from fitline.arrays import Floats, Integers
from fitline.regression.compiling import compiled, inlined
from fitline.regression.linalg.kernels import fma
from fitline.tables.batch import as_arrow
from fitline.tables.parsing import traits as t

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_TEXT, _WHOLE, _FLOAT = range(3)
_ZERO, _NINE, _MINUS, _PLUS, _QUOTE, _NEWLINE, _RETURN, _LOWER_E, _UPPER_E, _N, _A = b'09-+"\n\reENA'
_MOST_WHOLE_DIGITS = 15
# Beyond these powers of ten, the low part of a product might leave the range of normal floats.
_LARGEST_POWER = 250
_POWERS = [Fraction(10) ** power for power in range(-_LARGEST_POWER, _LARGEST_POWER + 1)]
_HIGH = np.array([float(power) for power in _POWERS])
_LOW = np.array([float(power - Fraction(float(power))) for power in _POWERS])


class BlockScanner:
    """`marks` are those of `BlockParser`. With `reads_na`, NA among numbers is missing, as an empty field is."""

    def __init__(self, width: int, separator: bytes, marks: Mapping[int, int], *, reads_na: bool) -> None:
        kinds = {position: _WHOLE if mark == t.NUMBER else _FLOAT for position, mark in marks.items()}
        self._kinds = np.array([kinds.get(position, _TEXT) for position in range(width)])
        self._separator = separator[0]
        self._point = ord("," if t.COMMA in marks.values() else ".")
        self._reads_na = reads_na

    def columns(self, block: bytes, n_lines: int) -> list[pa.Array] | None:
        is_usual = self._separator in b",;\t|" and self._separator != self._point
        # The loops check no bounds: each stops at a line's end at the latest.
        if not (is_usual and block.endswith(b"\n") and max(8, n_lines * len(self._kinds)) <= len(block)):
            return None
        text = np.frombuffer(block, np.uint8)
        words = np.ndarray(len(block) - 7, "<u8", block, strides=(1,))
        cells = np.empty((len(self._kinds), n_lines))
        if not _scan(text, words, self._separator, self._point, self._reads_na, self._kinds, cells):
            return None
        return [_array(text, values, kind) for values, kind in zip(cells, self._kinds.tolist(), strict=True)]


def _array(text: Bytes, values: Floats, kind: int) -> pa.Array:
    if kind == _TEXT:
        offsets, characters = _gather(text, values.view(np.int64))
        return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(characters))
    return as_arrow(values) if kind == _FLOAT else as_arrow(values).cast(pa.int64(), safe=False)


@compiled
def _scan(
    text: Bytes, words: Words, separator: int, point: int, reads_na: bool, kinds: Integers, cells: Floats
) -> bool:
    """Fills `cells` (columns, rows) with numbers, NaN where missing, and with each text's start and length as bits.

    `words` has the eight bytes from each place in the text on.
    """
    spans = cells.view(np.int64)
    at = 0
    for row in range(cells.shape[1]):
        for column in range(len(kinds)):
            byte = text[uint64(at)]
            if kinds[column] == _TEXT:
                is_quoted = byte == _QUOTE
                start = at = at + is_quoted
                stop = _QUOTE if is_quoted else separator
                while text[uint64(at)] not in (stop, _QUOTE, _NEWLINE, _RETURN):
                    at += 1
                if is_quoted and text[uint64(at)] != _QUOTE:
                    return False
                spans[column, row] = start << 32 | at - start
                at += is_quoted
            elif byte in (separator, _NEWLINE, _RETURN):
                cells[column, row] = np.nan
            elif byte == _N and reads_na and text[at + 1] == _A:
                cells[column, row] = np.nan
                at += 2
            else:
                value, at = _number(text, words, at, point, kinds[column] == _WHOLE)
                if value != value:
                    return False
                cells[column, row] = value
            is_last = column == len(kinds) - 1
            at += is_last and text[uint64(at)] == _RETURN
            if text[uint64(at)] != (_NEWLINE if is_last else separator):
                return False
            at += 1
    return True


@inlined
def _number(text: Bytes, words: Words, at: int, point: int, is_whole: bool) -> tuple[float, int]:
    """The number that starts here, or NaN, and where it ends."""
    is_negative = text[uint64(at)] == _MINUS
    first = at + is_negative
    digits, at = _digits(text, first, uint64(0))
    is_sound = at > first
    power = 0
    if is_whole:
        is_sound &= at - first <= (1 if text[uint64(first)] == _ZERO else _MOST_WHOLE_DIGITS)
    else:
        if text[uint64(at)] == point:
            first = at = at + 1
            while at < len(words) and digits < uint64(10**11) and _are_digits(words[uint64(at)]):
                digits = digits * uint64(10**8) + _eight_digits(words[uint64(at)])
                at += 8
            digits, at = _digits(text, at, digits)
            power = first - at
            is_sound &= at > first
        if text[uint64(at)] in (_LOWER_E, _UPPER_E):
            sign = text[at + 1]
            first = at + 1 + (sign in (_MINUS, _PLUS))
            exponent, at = _digits(text, first, uint64(0))
            power += -int64(exponent) if sign == _MINUS else int64(exponent)
            is_sound &= 0 < at - first < 4
    if not is_sound or abs(power) > _LARGEST_POWER:
        return np.nan, at
    return _nearest(digits, power) * (1 - 2 * is_negative), at


@inlined
def _digits(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """`value` with the digits from `at` on after it, up to 19 in all, and where those end."""
    while _ZERO <= text[uint64(at)] <= _NINE and value < uint64(10**18):
        value = value * uint64(10) + uint64(text[uint64(at)] - _ZERO)
        at += 1
    return value, at


@inlined
def _are_digits(word: int) -> bool:
    """Adding 0x46 to a byte above '9' sets its top bit, and so does taking 0x30 from one below '0'."""
    beyond = (word + uint64(0x4646464646464646)) | (word - uint64(0x3030303030303030))
    return not beyond & uint64(0x8080808080808080)


@inlined
def _eight_digits(word: int) -> int:
    """Joins neighbours into pairs, fours and the whole. The first digit is the lowest byte."""
    word &= uint64(0x0F0F0F0F0F0F0F0F)
    word = (word * uint64(10) + (word >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
    word = (word * uint64(100) + (word >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
    word = word * uint64(10_000) + (word >> uint64(32))
    word &= uint64(0xFFFFFFFF)
    return word


@inlined
def _nearest(digits: int, power: int) -> float:
    """The float nearest to digits × 10^power, or NaN if that lies too close to halfway between two to tell.

    The product is taken in double-double, so its error is under 2^-100 of it.
    """
    high = float(int64(digits >> uint64(11))) * 2048.0
    low = float(int64(digits & uint64(2047)))
    value = high + low
    low -= value - high
    at = uint64(power + _LARGEST_POWER)
    product = value * _HIGH[at]
    rest = fma(value, _LOW[at], fma(low, _HIGH[at], fma(value, _HIGH[at], -product)))
    error = product * 2.0**-95
    nearest: float = product + (rest + error)
    return nearest if nearest == product + (rest - error) else np.nan


@compiled
def _gather(text: Bytes, spans: Integers) -> tuple[NDArray[np.int32], Bytes]:
    """The offsets and the characters of an Arrow array of these spans of the text."""
    offsets = np.zeros(len(spans) + 1, np.int32)
    for row in range(len(spans)):
        offsets[row + 1] = offsets[row] + (spans[row] & 0xFFFFFFFF)
    characters = np.empty(offsets[-1], np.uint8)
    for row in range(len(spans)):
        shift = (spans[row] >> 32) - offsets[row]
        for at in range(offsets[row], offsets[row + 1]):
            characters[uint64(at)] = text[uint64(at + shift)]
    return offsets, characters
