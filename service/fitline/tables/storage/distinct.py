"""Counting distinct values in bounded memory."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_CAPACITY = 1 << 17
_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class DistinctCounter:
    """Counts values by their hashes. Past its capacity it keeps a shrinking share of the hash range, and scales up."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)
        self._halvings = 0
        self._seen = 0
        self._repeats = False

    def add(self, values: pa.Array, n_rows: int) -> None:
        """Takes the values of some rows, where repeats may be left out: float64 numbers or strings, without nulls."""
        self._repeats |= len(values) < n_rows
        if pa.types.is_floating(values.type):
            self._take(_mixed((values.to_numpy() + 0.0).view(np.uint64)), n_rows)
        elif len(values):
            self._take(_text_hashes(values.cast(pa.large_string())), n_rows)

    def merge(self, other: "DistinctCounter") -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._repeats |= other._repeats
        self._take(other._hashes, other._seen)

    def count(self) -> int:
        """Exact up to 131,072 values, and for values that never repeat; otherwise within about 1%."""
        return min(len(self._hashes) << self._halvings, self._seen - 1) if self._repeats else self._seen

    def _take(self, hashes: NDArray[np.uint64], seen: int) -> None:
        self._seen += seen
        merged = np.concatenate([self._share(self._hashes), np.sort(self._share(hashes))])
        merged.sort(kind="stable")
        is_new = np.ones(len(merged), bool)
        is_new[1:] = merged[1:] != merged[:-1]
        self._repeats |= not is_new.all()
        self._hashes = merged[is_new]
        while len(self._hashes) > _CAPACITY:
            self._halvings += 1
            self._hashes = self._share(self._hashes)

    def _share(self, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return hashes[hashes <= np.uint64((2**64 - 1) >> self._halvings)]


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser: one to one, and every bit of the input moves every bit of the output."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _text_hashes(texts: pa.Array) -> NDArray[np.uint64]:
    """The sum, over each text's 8-byte words, of the word mixed with the number of bytes left from it."""
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.concatenate([np.frombuffer(texts.buffers()[2] or b"", np.uint8), np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))
    counts = np.diff(offsets) // 8 + 1
    firsts = np.cumsum(counts) - counts
    starts = np.repeat(offsets[:-1] - 8 * firsts, counts) + 8 * np.arange(counts.sum())
    left = np.repeat(offsets[1:], counts) - starts
    words = word_at[starts] & _BYTE_MASKS[np.minimum(left, 8)]
    return np.add.reduceat(_mixed(words + left.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)), firsts)
