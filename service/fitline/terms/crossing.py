"""The combinations of several columns' labels that occur, such as the stores and weeks of `store:week`."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Self

import numpy as np

from fitline.arrays import Integers
from fitline.terms.levels import UNSEEN


class CrossedLevels:
    """Combinations of codes in ascending order. A combination's own code is its place. One column's are its codes.

    sizes: each column's number of labels.
    keys: for each column after the first, the sorted keys of the combinations up to it. A key is the code of the
        earlier columns' combination times the column's size, plus its own code, so that none overflows.
    """

    def __init__(self, sizes: Sequence[int], keys: Sequence[Integers]) -> None:
        self.sizes = sizes
        self.keys = keys

    @classmethod
    def of(cls, sizes: Sequence[int], columns: Sequence[Integers]) -> tuple[Self, Integers]:
        """The combinations in these columns of codes, and each row's code among them."""
        codes = columns[0]
        count = sizes[0]
        keys = []
        for size, column in zip(sizes[1:], columns[1:], strict=True):
            distinct, codes = ranked(codes.astype(np.int64) * size + column, count * size)
            keys.append(distinct)
            count = len(distinct)
        return cls(sizes, keys), codes

    def __len__(self) -> int:
        return len(self.keys[-1]) if self.keys else self.sizes[0]

    def encode(self, columns: Sequence[Integers]) -> Integers:
        """Each row's code, or UNSEEN, which it also is where a column's code is no label's."""
        if len(columns[0]) == 1:  # NumPy's calls would take several times as long.
            return np.array([self._code([column.item() for column in columns])])
        codes = columns[0].astype(np.int64)
        is_known = (codes >= 0) & (codes < self.sizes[0])
        for size, keys, column in zip(self.sizes[1:], self.keys, columns[1:], strict=True):
            wanted = codes * size + column
            codes = keys.searchsorted(wanted)
            is_known &= (column >= 0) & (column < size) & (keys.take(codes, mode="clip") == wanted)
        return np.where(is_known, codes, UNSEEN)

    def decode(self, codes: Integers) -> list[Integers]:
        """Each column's codes in these combinations."""
        columns = []
        for size, keys in zip(self.sizes[:0:-1], self.keys[::-1], strict=True):
            codes, column = np.divmod(keys[codes], size)
            columns.append(column)
        return [codes, *columns[::-1]]

    def _code(self, codes: list[int]) -> int:
        code = codes[0] if 0 <= codes[0] < self.sizes[0] else UNSEEN
        for size, keys, own in zip(self.sizes[1:], self.keys, codes[1:], strict=True):
            wanted = code * size + own
            code = bisect_left(keys.data, wanted)
            if not 0 <= own < size or code == len(keys) or keys.data[code] != wanted:
                return UNSEEN
        return code


def ranked(keys: Integers, n_keys: int) -> tuple[Integers, Integers]:
    """The distinct keys in ascending order, and each key's place among them. Keys are from 0 to `n_keys` - 1."""
    if n_keys > 4 * len(keys) + 2**16:
        distinct, places = np.unique(keys, return_inverse=True)
        return distinct, places.astype(np.int32)
    is_present = np.zeros(n_keys, dtype=np.bool_)
    is_present[keys] = True
    return np.flatnonzero(is_present), (np.cumsum(is_present, dtype=np.int32) - 1).take(keys)
