"""The closed form for many groups of rows at once. Every array has a row for each group, and columns go by slot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.engine import Engine
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import RANK_TOLERANCE, Moments
from fitline.regression.linalg.tile import ONES, TARGET, Tile
from fitline.regression.solvers.least_squares import has_enough_digits

# Products of double-doubles in one task of the elimination: some milliseconds.
_TASK_SIZE = 2**22
# A group's products are summed row by row. Beyond this many rows, their rounding outgrows that of a sum by BLAS.
_SHORT_SUM = 10_000


class GroupMoments:
    """Each group's `Moments`. Its shift is its own first row, so lying far from the others costs it no digits."""

    def __init__(self, n_groups: int, width: int, precise: bool, shifted: bool) -> None:
        self.precise = precise
        self.rows = np.zeros(n_groups, dtype=np.int64)
        self.shifts = np.zeros((n_groups, width))
        self.sums = np.zeros((1 + precise, n_groups, width * (width + 1) // 2))
        self._shifted = shifted
        self._row_starts = np.arange(width) * np.arange(1, width + 1) // 2

    def add(self, tile: Tile, weights: Floats, groups: Integers) -> None:
        group_kernels.take_first_rows(tile.values, tile.n_dense * self._shifted, groups, self.rows, self.shifts)
        if tile.low is None:
            group_kernels.add_products(tile.values, tile.slots, weights, groups, self.shifts, self.sums[0])
        else:
            group_kernels.add_precise_products(
                tile.values, tile.low, tile.slots, weights, groups, self.shifts, self.sums
            )

    @property
    def weights(self) -> Floats:
        return self.sums[0, :, ONES]

    @cached_property
    def squares(self) -> Floats:
        """The diagonals."""
        squares: Floats = self.sums[0].take(self._row_starts + np.arange(len(self._row_starts)), axis=1)
        return squares

    @cached_property
    def norms(self) -> Floats:
        """Each column's length before it was shifted."""
        totals = self.sums[0].take(self._row_starts, axis=1)
        squares: Floats = self.squares + self.shifts * (2 * totals + self.shifts * totals[:, :1])
        return np.sqrt(np.maximum(squares, 0))

    def means(self) -> DoubleDouble:
        """Zeros for a group without rows."""
        totals = self._entries(slice(None), self._row_starts)
        if not self.precise:
            return DoubleDouble.of(np.nan_to_num(totals.high / totals.high[:, :1])) + self.shifts
        is_empty: Floats = np.where(self.rows == 0, 1.0, 0.0)
        return totals / (totals[:, :1] + is_empty[:, None]) + self.shifts

    def of_group(self, group: int, slots: Integers) -> Moments:
        places = self._row_starts[np.maximum.outer(slots, slots)] + np.minimum.outer(slots, slots)
        return Moments(self._entries(group, places), self.shifts[group, slots], self.precise)

    def _entries(self, groups: int | slice, places: Integers) -> DoubleDouble:
        halves = [half[groups].take(places, axis=-1) for half in self.sums]
        return DoubleDouble(*halves) if self.precise else DoubleDouble.of(halves[0])


@dataclass(frozen=True)
class GroupSolutions:
    """Each group's `Solution`, on shifted columns. See `group_kernels.eliminate_each` for the shapes.

    A column that is not kept leaves zeros in its place among the whiteners and effects.
    """

    kept: Flags
    whiteners: Floats
    effects: Floats
    residuals: Floats
    relations: Floats
    squared_errors: Floats

    @classmethod
    def zeros(cls, moments: GroupMoments, k: int) -> "GroupSolutions":
        n, width = moments.shifts.shape
        return cls(
            np.zeros((n, k), np.bool_),
            np.zeros((len(moments.sums), n, width, k)),
            np.zeros((n, k)),
            np.zeros((2, n, width)),
            np.zeros((n, k, 2, width)),
            np.zeros(n),
        )

    def refined(self, gradients: Floats) -> DoubleDouble:
        """`residuals` after one step of iterative refinement, given each group's sum of w·r·x."""
        whiteners = self.whiteners[0]
        steps: Floats = np.matvec(whiteners, np.vecmat(gradients, whiteners))
        return DoubleDouble(*self.residuals) - steps


def solve_each(moments: GroupMoments, groups: Integers, columns: Integers, engine: Engine) -> GroupSolutions:
    """Least squares for these groups, each on the slots in its row of `columns`, which -1 pads."""
    solutions = GroupSolutions.zeros(moments, columns.shape[1])
    norms = moments.norms

    def eliminate(some: Integers) -> None:
        group_kernels.eliminate_each(some, moments.sums, norms, columns, RANK_TOLERANCE, *vars(solutions).values())

    size = 1 + _TASK_SIZE // (columns.shape[1] + 1) ** 3
    tasks = [groups[start : start + size] for start in range(0, len(groups), size)]
    list(engine.map(eliminate, tasks))
    return solutions


def lack_digits(moments: GroupMoments, solutions: GroupSolutions, columns: Integers, rounded_columns: bool) -> Flags:
    """The groups for which float64 moments may not be enough. Only a column of zeros can be dropped without doubt."""
    whiteners = solutions.whiteners[0]
    squares = moments.squares
    inflation = np.vecdot(np.vecdot(whiteners, whiteners), squares)
    enough = has_enough_digits(
        inflation * np.sqrt(np.maximum(moments.rows / _SHORT_SUM, 1)),
        np.vecdot(solutions.residuals[0] ** 2, squares),
        solutions.squared_errors,
        np.vecmat(moments.norms[:, TARGET:], np.abs(whiteners[:, TARGET:])).max(axis=1, initial=0.0),
        rounded_columns,
    )
    is_dropped = (columns >= 0) & ~solutions.kept
    doubts: Flags = ~enough | (is_dropped & (np.take_along_axis(squares, columns, axis=1) > 0)).any(axis=1)
    return doubts


def unshifted(factors: DoubleDouble, shifts: Floats) -> DoubleDouble:
    """Factors (groups, width, ...) of each group's shifted columns, as factors of the columns themselves."""
    moved = DoubleDouble(factors.high.copy(), factors.low.copy())
    shifts = shifts.reshape(shifts.shape + (1,) * (factors.high.ndim - 2))
    for slot in np.flatnonzero(shifts.any(axis=0)):
        moved[:, ONES] -= factors[:, slot] * shifts[:, slot]
    return moved
