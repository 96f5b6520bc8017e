"""A few rows of the design. The whole design is never built."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.regression.linalg.double_double import Array, DoubleDouble

# The design's columns are numbered by slot. These two come first whatever the terms are.
ONES, TARGET = 0, 1


@dataclass(frozen=True)
class Tile:
    """m rows, stored by column, with categories left unexpanded.

    values: (d + g, m). The first d are the design's slots 0 to d - 1. Each of the other g stands for a run of slots,
        one per level, of which each row fills just one.
    slots: (g, m), the slot that each row fills.
    low: the second halves of the values, in a double-double tile.
    """

    values: Floats
    slots: Integers
    low: Floats | None = None

    @property
    def n_dense(self) -> int:
        return len(self.values) - len(self.slots)

    def column(self, slot: int) -> Floats:
        """The values (m,) of a slot below `n_dense`."""
        values: Floats = self.values[slot]
        return values

    def times(self, factor: DoubleDouble | Floats) -> Floats:
        """design @ factor, which is (width,) or (width, q). In double-double where both are."""
        if self.low is not None and isinstance(factor, DoubleDouble):
            return self._product(DoubleDouble(self.values, self.low), factor).high
        return self._product(self.values, factor.high if isinstance(factor, DoubleDouble) else factor)

    def _product(self, values: Array, factor: Array) -> Array:
        product = values[: self.n_dense].transpose() @ factor[: self.n_dense]
        for group, slots in enumerate(self.slots, self.n_dense):
            product += (factor[slots].transpose() * values[group]).transpose()
        return product

    def parts(self, factor: DoubleDouble | Floats) -> Iterator["Tile"]:
        """The tile in parts whose products with a factor of many columns still fit in the cache."""
        n_columns = (factor.high if isinstance(factor, DoubleDouble) else factor).shape[1]
        n_rows = self.values.shape[1]
        size = max(2**17 // (n_columns + 1), 2 * self.n_dense)
        for rows in (slice(start, start + size) for start in range(0, n_rows or 1, size)):
            yield Tile(self.values[:, rows], self.slots[:, rows], None if self.low is None else self.low[:, rows])

    def squared_norms(self, factor: DoubleDouble | Floats) -> Floats:
        """‖row @ factor‖² for each row."""
        return np.concatenate([squared_norms(part.times(factor)) for part in self.parts(factor)])

    def weighted_sums(self, weights: Floats, width: int) -> Floats:
        """designᵀ @ weights, in float64."""
        d = self.n_dense
        sums = np.zeros(width)
        sums[:d] = self.values[:d].dot(weights)
        for group, slots in enumerate(self.slots, d):
            sums += np.bincount(slots, self.values[group] * weights, width)
        return sums

    def expanded(self, width: int) -> Floats:
        """The rows with every slot written out: (m, width)."""
        d = self.n_dense
        m = self.values.shape[1]
        rows = np.zeros((m, width))
        rows[:, :d] = self.values[:d].T
        rows[np.arange(m), self.slots] = self.values[d:]
        return rows

    def dense(self, width: int) -> Floats:
        """The values with every slot written out, (width, m): the tile's own, if it has no categories."""
        return np.ascontiguousarray(self.expanded(width).T) if len(self.slots) else self.values

    def take(self, rows: Integers) -> "Tile":
        low = None if self.low is None else self.low.take(rows, axis=1)
        return Tile(self.values.take(rows, axis=1), self.slots.take(rows, axis=1), low)

    @classmethod
    def joined(cls, tiles: Sequence["Tile"]) -> "Tile":
        """The rows of float64 tiles, one after another."""
        if len(tiles) == 1:
            return tiles[0]
        return cls(np.hstack([tile.values for tile in tiles]), np.hstack([tile.slots for tile in tiles]))

    @classmethod
    def of_rows(cls, rows: Floats) -> "Tile":
        return cls(np.ascontiguousarray(rows.T), np.empty((0, len(rows)), dtype=np.int64))


def runs_to_join(tiles: Sequence[Tile]) -> list[slice]:
    """Runs of small tiles that each make one which is worth a call, and still stays in the cache."""
    numbers = np.cumsum([tile.values.size for tile in tiles]) // 2**17
    starts = np.unique(numbers, return_index=True)[1].tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(tiles)])]


def by_slot(factor: DoubleDouble, slots: Integers, width: int) -> DoubleDouble:
    """A factor for `Tile.times`, from one whose rows belong to just these slots."""
    result = DoubleDouble.of(np.zeros((width, *factor.high.shape[1:])))
    result[slots] = factor
    return result


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.vecdot(rows, rows)
    return norms


@dataclass(frozen=True)
class Relations:
    """Linear relations that every training row obeys. A row that breaks one cannot be predicted from the data.

    factors: (width, r); the design times this is zero, but for rounding.
    sizes: (r,), the typical sum of each relation's absolute terms in the training rows.
    """

    factors: Floats
    sizes: Floats

    @classmethod
    def none(cls, width: int) -> "Relations":
        return cls(np.zeros((width, 0)), np.zeros(0))

    def broken(self, tile: Tile) -> Flags:
        """Which rows break any of them."""
        gaps = tile.times(self.factors)
        magnitudes = Tile(np.abs(tile.values), tile.slots).times(np.abs(self.factors))
        # A hundred times what the rank test allows on average, so that no single training row is flagged.
        return np.asarray((np.abs(gaps) > 1e-12 * (magnitudes + self.sizes)).any(axis=1))
