"""The normal equations of several sets of effects, with the largest set eliminated, solved by conjugate gradients."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Floats, Integers
from fitline.engine import Engine
from fitline.regression.solvers.effects import kernels
from fitline.regression.solvers.effects.lanes import LANES, lanes_table

MOST_STEPS = 5_000
# Factorising pays where scaling by the levels' weights alone is on course to take more steps than this.
_PLAIN_STEPS = 40
# Small problems may take more, and so are spared compiling the factorisation: up to these steps, and rows in all.
_CHEAP_STEPS = 300
_CHEAP_ROWS = 2_000_000
# The rows are cut alike on any machine, so that sums round alike.
_MOST_PARTS = 8
_ROWS_OF_A_PART = 2**18
# Each part has sums of its own for all levels, which must stay cheaper than its rows.
_ROWS_PER_LEVEL = 16
_NO_TABLE = np.empty((0, LANES))


class NotConvergedError(ArithmeticError):
    """The effects were still short of their tolerance after MOST_STEPS, or rounding keeps them from it."""


class ReducedSystem:
    """The Schur complement for the levels of the sets that remain. It is never formed: a product with it is a pass.

    eliminated: (rows,), each row's level in that set. counts: its rows by level.
    others: the rows' levels in each remaining set, numbered through all of them. sets: each one's run of numbers.
    weights: (rows,), or empty. inverse: (levels, 1), the reciprocal of each remaining level's weight, or 0.
    """

    def __init__(
        self,
        eliminated: Integers,
        counts: Integers,
        others: Sequence[Integers],
        sets: Sequence[slice],
        weights: Floats,
        inverse: Floats,
        engine: Engine,
    ) -> None:
        self._ends = np.concatenate([[0], np.cumsum(counts)])
        n_rows = len(eliminated)

        def in_order(values: NDArray[Any]) -> NDArray[Any]:
            result = np.empty_like(values)
            kernels.sort_by_level(eliminated, self._ends.astype(np.uint32), values, result)
            return result

        *sorted_others, self._weights = engine.map(in_order, [*others, weights])
        self._others = tuple(sorted_others)
        self._sets = sets
        self._inverse = inverse
        self._engine = engine
        self._factors: Callable[[Floats], Floats] | None = None
        n_parts = min(n_rows // max(_ROWS_OF_A_PART, _ROWS_PER_LEVEL * len(inverse)) // 2 * 2, _MOST_PARTS) or 1
        cuts = np.searchsorted(self._ends, np.linspace(0, n_rows, n_parts + 1)[1:-1])
        self._parts = list(pairwise([0, *cuts.tolist(), len(counts)]))
        self._cheap_steps = min(_CHEAP_ROWS // n_rows, _CHEAP_STEPS)

    def times(self, effects: Floats, own: Floats = _NO_TABLE) -> Floats:
        """The product with a table of lanes. With `own`, see `kernels.sum_fitted`."""

        def sum_part(part: tuple[int, int]) -> Floats:
            start, stop = part
            sums = lanes_table(len(effects))
            ends = self._ends[start : stop + 1]
            kernels.sum_fitted(ends, self._others, self._weights, effects, own[start:stop], sums)
            return sums

        total, *rest = self._engine.map(sum_part, self._parts)
        for sums in rest:
            total += sums
        return total

    def solve(self, residual: Floats, sizes: Floats, tolerance: float, tick: Callable[[], None]) -> Floats:
        """The effects whose product is `residual`, a table of lanes, which is used up.

        Each lane stops when the length of what its fitted values still lack is `tolerance` times its entry in `sizes`.
        """
        effects = lanes_table(len(residual))
        direction = lanes_table(len(residual))
        previous = np.full(LANES, np.inf)
        for step in range(MOST_STEPS):
            tick()
            scaled = self._factors(residual) if self._factors else residual * self._inverse
            errors = _dot(residual, scaled)
            is_open = errors > (tolerance * sizes) ** 2
            if not is_open.any():
                return effects
            is_behind = (is_open & (errors > (2 * sizes * tolerance ** (step / _PLAIN_STEPS)) ** 2)).any()
            if is_behind and step >= self._cheap_steps and not self._factors:
                self._factorise()
                previous[:] = np.inf
                continue
            direction *= np.where(is_open, errors / previous, 0.0)
            direction += scaled
            product = self.times(direction)
            lengths = np.divide(errors, _dot(direction, product), out=np.zeros(LANES), where=is_open)
            if not np.isfinite(lengths).all():
                break
            effects += lengths * direction
            residual -= lengths * product
            previous = np.where(is_open, errors, np.inf)
        raise NotConvergedError

    def _factorise(self) -> None:
        from fitline.regression.solvers.effects.preconditioner import PairwiseFactors  # Slow to import.

        self._factors = PairwiseFactors(self._ends, self._others, self._sets, self._weights, self._inverse)


def _dot(a: Floats, b: Floats) -> Floats:
    """By lane. BLAS takes all 64 products sooner than NumPy takes these 8."""
    products: Floats = a.T.dot(b).diagonal()
    return products
