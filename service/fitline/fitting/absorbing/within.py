"""The design within the absorbed levels: each column less its regression on their indicators.

Least squares on it gives the features' coefficients and residuals of the fit with all the indicators (Frisch, Waugh
and Lovell). Only the columns' effects are held, by level, and a pass takes them from each tile.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial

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
from fitline.regression.solvers.effects import MOST_STEPS, EffectsSolver, LevelTable, NotConvergedError

# What is left of a column counts as nothing below this many times the solver's tolerance.
MARGIN = 100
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
        for group, rows, tile in super().tiles(block):
            size = max(_TILE_VALUES // self.design.width, 2 * self.design.width) if len(tile.slots) else len(rows)
            for start in range(0, len(rows), size):
                part = tile if size >= len(rows) else tile.take(np.arange(start, min(start + size, len(rows))))
                yield group, rows[start : start + size], self._within(part, block.levels_of(rows[start : start + size]))

    def absorbed_leverage(self, block: RowBlock, rows: Integers) -> Floats | float:
        assert self.alone is not None
        return self.alone[block.levels_of(rows)[0]]

    def _within(self, tile: Tile, levels: Integers) -> Tile:
        values = self._dense(tile.values, tile.slots)
        if self.effects:
            self.effects.subtract_from(values, levels)
        if tile.low is None:
            return Tile(values, _NO_SLOTS.reshape(0, values.shape[1]))
        values += self._dense(tile.low, tile.slots)
        return Tile(values, _NO_SLOTS.reshape(0, values.shape[1]), np.zeros_like(values))

    def _dense(self, values: Floats, slots: Integers) -> Floats:
        return np.ascontiguousarray(Tile(values, slots).expanded(self.design.width).T) if len(slots) else values


@dataclass(frozen=True)
class WithinMoments(Moments):
    """sizes: what the rank test takes for each column's length. deviations: theirs before the effects were taken."""

    sizes: Floats
    deviations: Floats

    def norms(self) -> Floats:
        return self.sizes.copy()

    def mean_covariance(self, units: Floats, *, for_scoring: bool = False) -> MeanCovariance:
        return replace(super().mean_covariance(units, for_scoring=for_scoring), deviations=self.deviations[1:])


@dataclass
class _RowSums:
    """What a pass gathers of the training rows. The lists have an entry for each tile."""

    by_level: LevelTable
    squares: Floats
    levels: list[Integers] = field(default_factory=list)
    weights: list[Floats] = field(default_factory=list)
    clusters: list[Integers] = field(default_factory=list)

    def add(self, columns: Sequence[str] | None, tiler: Tiler, blocks: Iterable[RowBlock]) -> int:
        """The rows' levels, weights and codes in these columns are kept, unless `columns` is None."""
        for block in blocks:
            for _, rows, tile in tiler.tiles(block):
                levels = block.levels_of(rows)
                weights = block.weights_of(rows)
                values = tile.values
                values[ONES] = 0
                self.by_level.add_rows(values, weights, levels)
                self.squares += np.vecdot(values, values if weights is None else values * weights)
                if columns is not None:
                    self.levels.append(levels)
                    self.weights += [] if weights is None else [weights]
                    self.clusters += [np.array([block.codes[name][rows] for name in columns])] if columns else []
        return 0


class WithinPasses(PassRunner):
    """Passes over the rows of one training part, less the effects that those rows give. Arrays are by slot.

    effects: of the shifted columns. free: what the rows leave open of any effects, as in `EffectsSolver.solve`.
    means, deviations: of the shifted columns themselves. is_determined: those of which the effects leave nothing.
    counts, totals: by level, its rows and their weight. is_nested: by set, whether each level lies in one cluster.
    """

    def __init__(self, passes: PassRunner, fold_ids: FoldIds) -> None:
        vars(self).update(vars(passes))
        self._fold_ids = fold_ids
        self._fills = self.data.fills(fold_ids)
        self.effects: LevelTable | None = None
        self._alone: Floats | None = None
        try:
            self._absorb()
        except NotConvergedError:
            raise InvalidError(
                "not_converged",
                f"The effects of {listed(self.data.plan.spec.absorb)} did not converge in {MOST_STEPS:,} steps: the "
                "rows barely tell them apart. Absorb fewer sets, or use weights that differ less.",
            ) from None

    def moments(self, fold_ids: FoldIds, slots: Integers, fills: Fills) -> Moments:
        assert fold_ids == self._fold_ids
        products = self._products[np.ix_(slots, slots)]
        return WithinMoments(products, np.zeros(len(slots)), self.precise, self._sizes[slots], self.deviations[slots])

    def effects_of(self, factor: Floats) -> Floats:
        """By level, the effects of the shifted design's product with a factor."""
        assert self.effects
        return self.effects.times(factor)

    def _tiler(self, groups: Sequence[FoldIds]) -> Tiler:
        plain = super()._tiler(groups)
        return WithinTiler(*(getattr(plain, each.name) for each in fields(plain)), self.effects, self._alone)

    def _absorb(self) -> None:
        sums = self._sum_by_level(self.data.plan.spec.covariance.clusters)
        solver = self._solver(sums)
        weight = float(solver.totals[solver.sets[0]].sum())
        self.means = np.concatenate([part[solver.sets[0]].sum(axis=0) for part in sums.by_level.parts]) / weight
        self.means = self.means[: len(self.shift)]
        self.deviations = np.sqrt(np.maximum(sums.squares / weight - self.means**2, 0))
        rounding = _ROUNDINGS * np.hypot(self.deviations, self.means + self.shift) * weight**0.5

        lengths = np.sqrt(sums.squares)
        free = solver.solve(sums.by_level, lengths)
        self.free = None if free is None else solver.refined_freedom(free)
        self.effects = sums.by_level
        left = self._measure()
        if ((left * _MOST_SHRINKING < lengths) & (left > RANK_TOLERANCE * rounding)).any():
            lengths = np.maximum(left, RANK_TOLERANCE * rounding)
            rest = self._sum_by_level(None).by_level
            solver.solve(rest, lengths)
            for part, correction in zip(self.effects.parts, rest.parts, strict=True):
                part += correction
            left = self._measure()

        self.tolerance = MARGIN * solver.tolerance
        self._sizes = np.maximum(rounding, lengths * (self.tolerance / RANK_TOLERANCE))
        self.is_determined: Flags = left <= RANK_TOLERANCE * self._sizes
        self.explains_target = bool(self.is_determined[TARGET])
        self.is_determined[[ONES, TARGET]] = False
        self._products[self.is_determined] = self._products[:, self.is_determined] = DoubleDouble.of(0.0)
        self._alone = 1 / solver.totals if len(solver.sets) == 1 else None

    def _sum_by_level(self, clusters: Sequence[str] | None) -> _RowSums:
        assert self.data.absorbed
        width = self.data.design.width
        sums = _RowSums(LevelTable(len(self.data.absorbed), width), np.zeros(width))
        # On one thread, since each would need sums of its own for all levels.
        list(self.results(partial(sums.add, clusters), [self._fold_ids], self._fills, Threads(1)))
        return sums

    def _solver(self, sums: _RowSums) -> EffectsSolver:
        assert self.data.absorbed
        levels = np.concatenate(sums.levels, axis=1)
        weights = np.concatenate(sums.weights) if sums.weights else None
        clusters = np.concatenate(sums.clusters, axis=1) if sums.clusters else []
        n_levels = len(self.data.absorbed)
        self.is_nested = [any(_is_nested(own, each, n_levels) for each in clusters) for own in levels]
        solver = EffectsSolver(levels, self.data.absorbed.sets, weights, self.engine, self.data.progress.advance)
        self.counts = solver.counts
        self.totals = solver.totals
        return solver

    def _measure(self) -> Floats:
        """Sums the cross-products, and returns the columns' lengths."""
        self._products = self.products(self._fold_ids, self._fills).total([0], np.arange(len(self.shift)))
        lengths: Floats = np.sqrt(self._products.high.diagonal())
        return lengths


def _is_nested(levels: Integers, clusters: Integers, n_levels: int) -> bool:
    cluster_of = np.empty(n_levels, dtype=clusters.dtype)
    # A few rows usually show that it is not.
    for rows in (slice(2**14), slice(None)):
        if np.array_equal(levels[rows] - levels[0], clusters[rows] - clusters[0]):
            continue
        cluster_of[levels[rows]] = clusters[rows]
        if not np.array_equal(cluster_of.take(levels[rows]), clusters[rows]):
            return False
    return True
