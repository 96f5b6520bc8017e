"""Least squares on sets of indicators alone: an effect for each level, in memory that grows with rows and levels.

The levels of all sets are numbered in one sequence. A `LevelTable` has a row for each, and a column for each of the
columns that are regressed on the indicators.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Engine
from fitline.regression.solvers.effects.lanes import lanes_table, padded
from fitline.regression.solvers.effects.level_table import LevelTable
from fitline.regression.solvers.effects.reduced import NotConvergedError, ReducedSystem

__all__ = ["MARGIN", "EffectsSolver", "NotConvergedError"]

# The error that is left in a column's fitted values, as a share of the column's length.
_TOLERANCE = 1e-10
# An error is sure to be below this many times the tolerance.
MARGIN = 100
# What may remain of random effects near 1 where the rows determine them all.
_NO_FREEDOM = 1e-7
# What the rows leave open is not diminished by a second solve, but for any error that came with it.
_LEAST_KEPT = 1e-4


class EffectsSolver:
    """Regresses columns on the indicators of some rows' `levels` (sets, rows). `sets` has each one's run of numbers.

    counts, totals: (levels,), each level's rows and their weight. A level without rows gets the effect 0.
    tolerance: the error that `solve` may leave in the fitted values, as a share of a column's length.
    `tick` is called between steps, and may raise to stop the work.
    """

    def __init__(
        self,
        levels: Integers,
        sets: Sequence[slice],
        weights: Floats | None,
        totals: Floats,
        engine: Engine,
        tick: Callable[[], None],
    ) -> None:
        self.sets = sets
        self.totals = totals
        self.counts = totals if weights is None else np.bincount(levels.ravel(), minlength=len(totals)).astype(float)
        # A level's sums are known no better than adding up its rows one by one leaves them.
        self.tolerance = max(_TOLERANCE, float(self.counts.max()) * 2.0**-53)
        self._tick = tick
        self._unweighted = (
            None if weights is None else partial(EffectsSolver, levels, sets, None, self.counts, engine, tick)
        )
        self._inverse = np.divide(1, self.totals, out=np.zeros(len(self.totals)), where=self.counts > 0)[:, None]

        largest = int(np.argmax([np.count_nonzero(self.counts[each]) for each in sets]))
        self._eliminated = first = sets[largest]
        self._remaining = np.r_[: first.start, first.stop : len(self.counts)]
        self._system = None
        if len(sets) > 1:
            gaps = {k: (first.stop - first.start) * (k > largest) for k in range(len(sets)) if k != largest}
            self._system = ReducedSystem(
                levels[largest] - first.start if first.start else levels[largest],
                self.counts[first].astype(np.int64),
                [levels[k] - gap for k, gap in gaps.items()],
                [slice(sets[k].start - gap, sets[k].stop - gap) for k, gap in gaps.items()],
                np.empty(0) if weights is None else weights,
                self._inverse[self._remaining],
                engine,
            )

    def solve(self, sums: LevelTable, lengths: Floats) -> Floats | None:
        """Replaces the columns' weighted sums by their effects. `lengths` (width,) are their weighted lengths.

        Column 0 is left as zeros. Meanwhile zeros are solved for there from a random start, which costs next to nothing
        and shows what the rows leave open. That is returned: effects (levels,) of size 1 or less that add up to 0 in
        every row, and have a mean of 0 in each set. It is None where the rows connect all levels.
        """
        sums.parts[0][:, 0] = 0
        lengths = lengths.copy()
        lengths[0] = self.totals.sum() ** 0.5
        start = np.random.default_rng(0).uniform(-1, 1, len(self._remaining))
        for at, (sizes, part) in enumerate(sums.by_part(lengths)):
            self._solve(part, padded(sizes), None if at else start)
        free = self._standardised(sums.parts[0][:, 0], _NO_FREEDOM)
        sums.parts[0][:, 0] = 0
        return free

    def refined_freedom(self, free: Floats) -> Floats | None:
        """What `solve` returned, less what was only its error. That is large where a few rows join two large groups."""
        if self._unweighted:
            # Weights have no say in what is open, and light rows would count for too little in the tolerance.
            return self._unweighted().refined_freedom(free)
        table = lanes_table(len(free))
        self._solve(table, padded(np.array([1e-3 * self.totals.sum() ** 0.5])), free[self._remaining])
        return self._standardised(table[:, 0], _LEAST_KEPT)

    def _solve(self, table: Floats, lengths: Floats, start: Floats | None) -> None:
        means = table[self._eliminated]
        means *= self._inverse[self._eliminated]
        if not self._system:
            return
        effects = lanes_table(len(self._remaining))
        if start is not None:
            effects[:, 0] = start
        residual = table[self._remaining] - self._system.times(effects, means)
        steps = self._system.solve(residual, lengths, self.tolerance, self._tick)
        # Conjugate gradients update their residual, and rounding can part it from the true one.
        gaps = (table[self._remaining] - self._system.times(steps, means))[:, start is not None :]
        errors = self._inverse[self._remaining, 0].dot(gaps**2) ** 0.5
        if not (errors <= MARGIN * self.tolerance * lengths[start is not None :]).all():
            raise NotConvergedError
        table[self._remaining] = effects + steps

    def _standardised(self, effects: Floats, least: float) -> Floats | None:
        free = effects.copy()
        for each in self.sets:
            free[each] -= np.average(free[each], weights=self.totals[each])
        free[self.counts == 0] = 0
        size = np.abs(free).max()
        return free / size if size > least else None
