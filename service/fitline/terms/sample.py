"""A seeded sample of a column's training values, from which a basis learns quantiles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.arrays import Floats, Integers

SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class ValueSample:
    """The rows with the least random keys, so that it does not depend on how the rows were partitioned.

    rows: (3, size): each row's key, its value, and how many observations it counts for.
    """

    rows: Floats

    @classmethod
    def of(cls, values: Floats, repeats: Floats | None, row_numbers: Integers, seed: int) -> Self:
        """From some rows, each (rows,), without those whose value is missing."""
        rows = np.stack([_keys(row_numbers, seed), values, np.ones(len(values)) if repeats is None else repeats])
        return cls(_least_keys(rows.compress(values == values, axis=1)))

    def __add__(self, other: Self) -> Self:
        return type(self)(_least_keys(np.hstack([self.rows, other.rows])))

    def quantiles(self, shares: Floats, transform: Callable[[Floats], Floats]) -> Floats:
        """Of the values after an increasing function, interpolated as R and NumPy do by default."""
        _, values, repeats = self.rows
        order = np.argsort(values)
        ends = np.cumsum(repeats[order])
        places = (ends[-1] - 1) * shares
        below, above = (
            transform(values[order.take(np.searchsorted(ends, place, side="right"), mode="clip")])
            for place in (np.floor(places), np.ceil(places))
        )
        quantiles: Floats = below + (above - below) * (places % 1)
        return quantiles


def _least_keys(rows: Floats) -> Floats:
    if rows.shape[1] <= SAMPLE_SIZE:
        return rows
    return rows.compress(rows[0] <= np.partition(rows[0], SAMPLE_SIZE - 1)[SAMPLE_SIZE - 1], axis=1)


def _keys(row_numbers: Integers, seed: int) -> Floats:
    """The generator SplitMix64, which can start at any row."""
    state = row_numbers.astype(np.uint64) * 0x9E3779B97F4A7C15 + np.random.SeedSequence(seed).generate_state(
        1, np.uint64
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> shift
        state *= factor
    return (state >> 11).astype(np.float64)
