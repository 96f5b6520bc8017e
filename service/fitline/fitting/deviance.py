"""The deviance of a family with a link, and its derivatives, summed over tiles."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeVar

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Threads
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills, total
from fitline.regression.families.exponential import ExponentialFamily
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import GramAccumulator, Moments
from fitline.regression.linalg.tile import TARGET, Tile, by_slot, runs_to_join
from fitline.regression.scores import weighted_sum
from fitline.regression.solvers.newton import Derivatives

T = TypeVar("T")
_TILES_OF_A_TASK = 4
# Rows are held in memory up to this many numbers.
HELD_VALUES = 2**22


class WeightedTile(NamedTuple):
    tile: Tile
    weights: Floats | None


@dataclass(frozen=True)
class Rows:
    """The rows of some folds, which each sum reads again, unless they or a sample of them are `in_memory`."""

    passes: PassRunner
    fold_ids: FoldIds
    fills: Fills
    in_memory: Sequence[WeightedTile] | None = None

    @property
    def n_values(self) -> int:
        data = self.passes.data
        return data.stats.n_rows(self.fold_ids) * data.design.n_values

    def held(self) -> Self:
        """The same float64 rows, read once and then kept, if they are few enough."""
        return self if self.n_values > HELD_VALUES else replace(self, in_memory=joined(self.sum(list)))

    def sum(self, task: Callable[[Iterable[WeightedTile]], T], prefers_views: bool = False) -> T:
        progress = self.passes.data.progress
        if (tiles := self.in_memory) is not None:
            progress.advance()
            starts = range(0, len(tiles) or 1, _TILES_OF_A_TASK)
            engine = self.passes.engine if isinstance(self.passes.engine, Threads) else Threads()
            return total(engine.map(partial(_quietly, task), [tiles[at : at + _TILES_OF_A_TASK] for at in starts]))
        with progress.paused():
            return self.passes.run(partial(_on_tiles, task, prefers_views), [self.fold_ids], self.fills)


def weighted_tiles(tiler: Tiler, blocks: Iterable[RowBlock]) -> Iterator[WeightedTile]:
    return (WeightedTile(tile, block.weights_of(rows)) for block in blocks for _, rows, tile in tiler.tiles(block))


def joined(tiles: Sequence[WeightedTile]) -> list[WeightedTile]:
    """Small float64 tiles, joined into ones of a useful size."""
    plain = [tile for tile, _ in tiles]
    weights = [weights for _, weights in tiles if weights is not None]
    return [
        WeightedTile(Tile.joined(plain[run]), np.concatenate(weights[run]) if weights else None)
        for run in runs_to_join(plain)
    ]


def _quietly(task: Callable[[Iterable[WeightedTile]], T], tiles: Iterable[WeightedTile]) -> T:
    """A trial step may overflow, and each thread has its own settings for that."""
    with np.errstate(all="ignore"):
        return task(tiles)


def _on_tiles(task: Callable[[Iterable[WeightedTile]], T], views: bool, tiler: Tiler, blocks: Iterable[RowBlock]) -> T:
    return task(weighted_tiles(replace(tiler, prefers_views=views), blocks))


@dataclass
class _DevianceSums:
    """By slot: the negative gradient, or the cross-products that hold it; and the columns' weighted totals."""

    descent: Floats
    totals: Floats
    products: GramAccumulator | None
    loss: float = 0.0
    moved: float = 0.0

    def __iadd__(self, other: Self) -> Self:
        self.descent += other.descent
        self.totals += other.totals
        if self.products and other.products:
            self.products += other.products
        self.loss += other.loss
        self.moved = float(np.maximum(self.moved, other.moved))
        return self


@dataclass(frozen=True)
class Deviance:
    """Half the deviance of some rows, as Newton's `Loss`, but for a constant.

    slots: of the columns [ones, regressors but the intercept, target]. free: the columns that a point has a value for.
    """

    rows: Rows
    family: ExponentialFamily
    slots: Integers
    free: Integers

    def __call__(self, point: DoubleDouble, step: Floats | None, with_hessian: bool) -> Derivatives:
        return self._derivatives(self._sums(point, step, with_hessian, is_first=False))

    def first(self, point: DoubleDouble) -> tuple[Derivatives, Floats]:
        """With the Hessian, and the columns' totals under the request's weights."""
        sums = self._sums(point, None, with_hessian=True, is_first=True)
        return self._derivatives(sums), sums.totals[self.slots]

    def over(self, derivatives: Derivatives) -> Derivatives:
        """Derivatives with moments, over this deviance's free columns."""
        assert derivatives.moments
        products = derivatives.moments.products
        return replace(derivatives, descent=products[self.free, -1], hessian=products[np.ix_(self.free, self.free)])

    def by_slot(self, point: DoubleDouble) -> DoubleDouble:
        return by_slot(point, self.slots[self.free], self.rows.passes.data.design.width)

    def linear_factor(self, points: DoubleDouble) -> DoubleDouble:
        """The factor by slot that gives tiles' linear predictors, from a point or from points (k, q)."""
        passes = self.rows.passes
        return passes.data.design.with_offset(self.by_slot(points), passes.shift)

    def _sums(self, point: DoubleDouble, step: Floats | None, with_hessian: bool, is_first: bool) -> _DevianceSums:
        factors = self.linear_factor(point), None if step is None else self.by_slot(DoubleDouble.of(step)).high
        task = partial(_sum_deviance, self.family, *factors, with_hessian, is_first)
        return self.rows.sum(task, prefers_views=not with_hessian)

    def _derivatives(self, sums: _DevianceSums) -> Derivatives:
        value = sums.loss * self.family.deviance_per_loss / 2
        derivatives = Derivatives(value, DoubleDouble.of(sums.descent[self.slots[self.free]]), sums.moved)
        if not sums.products:
            return derivatives
        return self.over(replace(derivatives, moments=self.rows.passes.select(sums.products, self.slots)))


def with_target(moments: Moments, cross: DoubleDouble | None = None, square: float = 1.0) -> Moments:
    """The same columns beside another target: by default one that is unrelated to them, to factorise them alone."""
    products = DoubleDouble(moments.products.high.copy(), moments.products.low.copy())
    products[-1] = products[:, -1] = cross or DoubleDouble.of(0.0)
    products[-1, -1] = DoubleDouble.of(square)
    return replace(moments, products=products)


def _sum_deviance(
    family: ExponentialFamily,
    coefficients: DoubleDouble,
    step: Floats | None,
    with_hessian: bool,
    is_first: bool,
    tiles: Iterable[WeightedTile],
) -> _DevianceSums:
    width = len(coefficients.high)
    sums = _DevianceSums(np.zeros(width), np.zeros(width), GramAccumulator(1, width) if with_hessian else None)
    sums.moved = np.inf if step is None else 0.0
    for tile, weights in tiles:
        rows = family.fitted_rows(tile.column(TARGET).copy(), tile.times(coefficients), weights)
        sums.loss += weighted_sum(family.losses(rows), weights)
        gradients = family.gradients(rows)
        if is_first:
            sums.totals += tile.weighted_sums(np.ones(len(gradients)) if weights is None else weights, width)
        if step is not None:
            sums.moved = float(np.abs(tile.times(step)).max(initial=sums.moved))
        if not sums.products:
            sums.descent += tile.weighted_sums(gradients, width)
            continue
        # Never so small that the gradient cannot be divided by it.
        curvatures = np.maximum(family.curvatures(rows), np.abs(gradients) * 1e-200 + sys.float_info.min)
        # With the working residuals for a target, the cross-products hold the gradient too, in all their digits.
        tile.values[TARGET] = gradients / curvatures
        sums.products.add(0, tile, curvatures)
        tile.values[TARGET] = rows.shifted_target
    return sums
