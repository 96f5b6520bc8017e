"""The design within the absorbed levels: each column less its regression on their indicators.

Least squares on it gives the features' coefficients and residuals of the fit with all the indicators (Frisch, Waugh
and Lovell). Only the columns' effects are held, by level, and a pass takes them from each tile.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.engine import Threads
from fitline.errors import InvalidError, listed
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.mean_covariance import MeanCovariance
from fitline.regression.linalg.moments import RANK_TOLERANCE, Moments
from fitline.regression.linalg.tile import ONES, TARGET, Tile
from fitline.regression.solvers.effects import MARGIN, EffectsSolver, NotConvergedError
from fitline.regression.solvers.effects.level_table import LevelTable

# A column that the effects shrink by more is solved for again, since the tolerance is a share of its former length.
_MOST_SHRINKING = 100
# Taking several effects from a value rounds it more often than reading it did.
_ROUNDINGS = 10
_TILE_VALUES = 2**18
_NO_SLOTS = np.empty((0, 0), dtype=np.int64)


@dataclass(frozen=True)
class WithinTiler(Tiler):
    """Its tiles have a value for every slot. `alone` is by level: a row's leverage for each unit of its weight."""

    effects: LevelTable | None = None
    alone: Floats | None = None

    def tiles(self, block: RowBlock) -> Iterator[tuple[int, Integers, Tile]]:
        for group, rows, tile in Tiler.tiles(replace(self, prefers_views=False), block):
            size = max(_TILE_VALUES // self.design.width, 2 * self.design.width) if len(tile.slots) else len(rows)
            for start in range(0, len(rows), size):
                part = tile if size >= len(rows) else tile.take(np.arange(start, min(start + size, len(rows))))
                yield group, rows[start : start + size], self._within(part, block.levels_of(rows[start : start + size]))

    def absorbed_leverage(self, block: RowBlock, rows: Integers) -> Floats | float:
        assert self.alone is not None
        leverage: Floats = self.alone[block.levels_of(rows)[0]]
        return leverage

    def _within(self, tile: Tile, levels: Integers) -> Tile:
        values = tile.dense(self.design.width)
        if self.effects:
            self.effects.subtract_from(values, levels)
        if tile.low is None:
            return Tile(values, _NO_SLOTS.reshape(0, values.shape[1]))
        values += Tile(tile.low, tile.slots).dense(self.design.width)
        return Tile(values, _NO_SLOTS.reshape(0, values.shape[1]), np.zeros_like(values))


@dataclass(frozen=True)
class WithinMoments(Moments):
    """sizes: what the rank test takes for each column's length. deviations: theirs before the effects were taken."""

    sizes: Floats
    deviations: Floats

    def norms(self) -> Floats:
        return self.sizes.copy()

    def mean_covariance(self, units: Floats, *, for_scoring: bool = False) -> MeanCovariance:
        return replace(super().mean_covariance(units, for_scoring=for_scoring), deviations=self.deviations[1:])


class _RowSums:
    """A pass's sums of each column by level, and of its squares. is_used, weights: for each of the dataset's rows."""

    def __init__(self, n_levels: int, width: int, n_rows: int, is_weighted: bool) -> None:
        self.by_level = LevelTable(n_levels, width)
        self.squares = np.zeros(width)
        self.is_used = np.zeros(n_rows, dtype=np.bool_)
        self.weights = np.empty(n_rows) if is_weighted else None

    def add(self, tiler: Tiler, blocks: Iterable[RowBlock]) -> None:
        for block in blocks:
            place = slice(block.offset, block.offset + len(block))
            if self.weights is not None:
                self.weights[place] = block.weights
            for _, rows, tile in tiler.tiles(block):
                weights = block.weights_of(rows)
                self.by_level.add_rows(tile.values, weights, block.levels_of(rows))
                self.squares += np.vecdot(tile.values, tile.values if weights is None else tile.values * weights)
                self.is_used[place][rows] = True


class WithinPasses(PassRunner):
    """Passes over the rows of one training part, less the effects that those rows give. Arrays are by slot.

    effects: of the shifted columns. free: what the rows leave open of any effects, as in `EffectsSolver.solve`.
    means, deviations: of the shifted columns themselves. is_determined: those of which the effects leave nothing.
    counts, totals: by level, its rows and their weight. is_nested: by set, whether each level lies in one cluster.
    """

    def __init__(self, passes: PassRunner, fold_ids: FoldIds) -> None:
        self._plain = passes
        super().__init__(passes.data, passes.engine, passes.precise)
        assert self.data.absorbed
        self._levels = self.data.absorbed
        self._fold_ids = fold_ids
        self._fills = self.data.fills(fold_ids)
        self.effects: LevelTable | None = None
        self._alone: Floats | None = None
        try:
            self._absorb()
        except NotConvergedError:
            raise InvalidError(
                "not_converged",
                f"The effects of {listed(self.data.plan.spec.absorb)} did not converge: the rows barely tell them "
                "apart. Absorb fewer sets, or use weights that differ less.",
            ) from None

    def moments(self, fold_ids: FoldIds, slots: Integers, fills: Fills) -> Moments:
        assert fold_ids == self._fold_ids
        products = self._products[np.ix_(slots, slots)]
        return WithinMoments(products, np.zeros(len(slots)), self.precise, self._sizes[slots], self.deviations[slots])

    def effects_of(self, factor: Floats) -> Floats:
        """By level, the effects of the shifted design's product with a factor."""
        assert self.effects
        return self.effects.times(factor)

    def _typical_row(self) -> Floats:
        """The plain passes' own, since they score the rows with these effects."""
        return self._plain.shift

    def _tiler(self, groups: Sequence[FoldIds]) -> Tiler:
        return WithinTiler(**vars(super()._tiler(groups)), effects=self.effects, alone=self._alone)

    def _absorb(self) -> None:
        sums = self._sum_by_level()
        solver = self._solver(sums)
        weight = float(sums.squares[ONES])
        self.means = sums.by_level.rows(min(solver.sets, key=lambda each: each.stop - each.start)).sum(axis=0) / weight
        self.deviations = np.sqrt(np.maximum(sums.squares / weight - self.means**2, 0))
        rounding = _ROUNDINGS * np.hypot(self.deviations, self.means + self.shift) * weight**0.5

        lengths = np.sqrt(sums.squares)
        free = solver.solve(sums.by_level, lengths)
        self.free = None if free is None else solver.refined_freedom(free)
        self.effects = sums.by_level
        left = self._measure()
        if ((left * _MOST_SHRINKING < lengths) & (left > RANK_TOLERANCE * lengths)).any():
            lengths = np.maximum(left, RANK_TOLERANCE * lengths)
            rest = self._sum_by_level().by_level
            solver.solve(rest, lengths)
            for part, correction in zip(self.effects.parts, rest.parts, strict=True):
                part += correction
            # Along a chain of levels, effects that cancel can be far larger than their column.
            rounding += _ROUNDINGS * np.sqrt(self.totals @ self.effects.rows(slice(None)) ** 2)
            left = self._measure()

        # What is left of a column counts as nothing where the solver's error, or rounding, could be as large.
        self.tolerance = MARGIN * solver.tolerance
        self._sizes = np.maximum(rounding, lengths * (self.tolerance / RANK_TOLERANCE))
        self.is_determined: Flags = left <= RANK_TOLERANCE * self._sizes
        self.explains_target = bool(self.is_determined[TARGET])
        self.is_determined[[ONES, TARGET]] = False
        self._products[self.is_determined] = self._products[:, self.is_determined] = DoubleDouble.of(0.0)
        self._alone = 1 / solver.totals if len(solver.sets) == 1 else None

    def _sum_by_level(self) -> _RowSums:
        plan = self.data.plan
        sums = _RowSums(len(self._levels), len(self.shift), plan.n_rows, plan.spec.weights is not None)
        # On one thread, since each would need sums of its own for all levels.
        list(self.results(sums.add, [self._fold_ids], self._fills, Threads(1)))
        return sums

    def _solver(self, sums: _RowSums) -> EffectsSolver:
        rows = self._levels.rows if sums.is_used.all() else self._levels.rows.among(sums.is_used)
        self.is_nested = [
            any(name in term.categories or _is_nested(levels, codes) for name, codes in rows.clusters.items())
            for term, levels in zip(self.data.terms.absorbed, rows.levels, strict=True)
        ]
        weights = None if sums.weights is None else sums.weights[sums.is_used]
        self.totals = sums.by_level.parts[0][:, ONES].copy()
        tick = self.data.progress.advance
        solver = EffectsSolver(rows.levels, self._levels.sets, weights, self.totals, self.engine, tick)
        self.counts = solver.counts
        return solver

    def _measure(self) -> Floats:
        """Sums the cross-products, and returns the columns' lengths."""
        self._products = self.products(self._fold_ids, self._fills).total([0], np.arange(len(self.shift)))
        lengths: Floats = np.sqrt(self._products.high.diagonal())
        return lengths


def _is_nested(levels: Integers, clusters: Integers) -> bool:
    # A few rows usually show that it is not.
    for rows in (slice(2**14), slice(None)):
        cluster_of = np.empty(levels[rows].max() + 1, dtype=clusters.dtype)
        cluster_of[levels[rows]] = clusters[rows]
        if not np.array_equal(cluster_of.take(levels[rows]), clusters[rows]):
            return False
    return True
