"""Sandwich covariances, from one more pass over the training rows: HC0 to HC3, and clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError, quoted
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators import Estimate
from fitline.fitting.passes import PassRunner
from fitline.regression.covariance import CoefficientCovariance, square_root
from fitline.regression.families.base import Family, Working
from fitline.regression.linalg import kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import GramAccumulator, TooFewDigitsError
from fitline.regression.linalg.tile import Tile, by_slot
from fitline.regression.solvers.least_squares import Solution
from fitline.terms.weights import are_frequencies

# Past this sum of variance inflation factors, whitening a float64 sum would leave under 9 digits.
_ILL_CONDITIONED = 1e7
# Below this, rounding stays under what counts as no variance at all.
_WELL_CONDITIONED = 3e3
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class _Sandwich:
    """What a pass needs to sum the middle of a sandwich covariance. Factors are by slot.

    whitens_rows: each row is whitened before it is summed, instead of the sum after. repeats: weights are frequencies.
    """

    family: Family
    residual: DoubleDouble
    whitener: DoubleDouble
    whitens_rows: bool
    repeats: bool

    @property
    def width(self) -> int:
        return len(self.whitener.high.T if self.whitens_rows else self.whitener.high)

    def rows(self, tile: Tile) -> Tile:
        return Tile.of_rows(tile.times(self.whitener)) if self.whitens_rows else Tile(tile.values, tile.slots)

    def working(self, tiler: Tiler, block: RowBlock, rows: Integers, tile: Tile) -> Working:
        return self.family.working(tiler.fitted_rows(block, rows, tile, self.residual))

    def whitened(self, sums: Floats) -> Floats:
        """Sums of `rows`, one to a row, in the whitened basis."""
        return sums if self.whitens_rows else sums @ self.whitener.high


def robust_covariance(passes: PassRunner, fitted: Estimate, solution: Solution, noise: float) -> CoefficientCovariance:
    covariance = passes.data.plan.spec.covariance
    width = passes.data.design.width
    n, k = passes.data.count(fitted.part.fold_ids), len(solution.effects)
    whitener = by_slot(solution.whitener.transpose(), fitted.part.slots, width)
    inflation = float(solution.inflation(fitted.part.moments).sum())
    residual = by_slot(fitted.residual, fitted.part.slots, width)
    repeats = are_frequencies(passes.data.plan.spec.weights)
    sandwich = _Sandwich(passes.data.family, residual, whitener, inflation > _ILL_CONDITIONED, repeats)

    if covariance.column is None:
        meat = _squared_scores(passes, fitted, sandwich)
        if not sandwich.whitens_rows and _is_blurred(meat, inflation):
            meat = _squared_scores(passes, fitted, replace(sandwich, whitens_rows=True))
        df = n - k
        correction = n / (n - k) if covariance.type == "HC1" else 1.0
    else:
        sums = sandwich.whitened(_cluster_sums(passes, fitted, sandwich, covariance.column))
        meat = sums.T @ sums
        df = len(sums) - 1
        correction = len(sums) / df * (n - 1) / (n - k)
    # An exact fit's residuals are rounding, which is no ground for a test.
    return CoefficientCovariance(noise, df, square_root(meat * correction) if noise else None)


def check_leverage(leverage: Floats, precise: bool) -> None:
    """Near 1, what matters of a leverage is its distance from 1, of which float64 moments leave few digits."""
    if not precise and ((leverage > 0.99) & (leverage <= FULL_LEVERAGE)).any():
        raise TooFewDigitsError


def _squared_scores(passes: PassRunner, fitted: Estimate, sandwich: _Sandwich) -> Floats:
    task = partial(_sum_squared_scores, sandwich, passes.data.plan.spec.covariance.type)
    sums = passes.run(task, [fitted.part.fold_ids], fitted.part.fills).total([0], np.arange(sandwich.width)).high
    return sandwich.whitened(sandwich.whitened(sums).T)


def _is_blurred(meat: Floats, inflation: float) -> bool:
    """Whether whitening has magnified a sum's rounding enough to pass for one of its smaller variances."""
    if inflation < _WELL_CONDITIONED:
        return False
    variances = np.linalg.eigvalsh(meat)
    return bool(variances[0] < 1e-9 * inflation * variances[-1])


def _sum_squared_scores(sandwich: _Sandwich, kind: str, tiler: Tiler, blocks: Iterable[RowBlock]) -> GramAccumulator:
    products = GramAccumulator(1, sandwich.width)
    for block in blocks:
        for _, rows, tile in tiler.tiles(block):
            basis = sandwich.rows(tile)
            working = sandwich.working(tiler, block, rows, tile)
            weights = np.ones(len(rows)) if working.weights is None else working.weights
            # A row that stands for several copies has the leverage of one of them.
            precisions = weights / block.weights[rows] if sandwich.repeats and block.weights is not None else weights
            squares = weights * precisions * working.residuals**2
            if kind in _LEVERAGE_POWER:
                own = (
                    (basis.values**2).sum(axis=0)
                    if sandwich.whitens_rows
                    else tile.squared_norms(sandwich.whitener.high)
                )
                leverage = precisions * own
                if leverage.max() > FULL_LEVERAGE:
                    raise InvalidError(
                        "full_leverage",
                        f"Row {block.offset + rows[leverage.argmax()]} has leverage 1: it alone determines a "
                        f"coefficient, so {kind} errors are undefined. Use HC1, or leave out the feature that "
                        "singles the row out.",
                    )
                check_leverage(leverage, tiler.precise)
                squares /= (1 - leverage) ** _LEVERAGE_POWER[kind]
            products.add(0, basis, squares)
    return products


def _cluster_sums(passes: PassRunner, fitted: Estimate, sandwich: _Sandwich, column: str) -> Floats:
    """(clusters, width): each training cluster's sum of w·r·x."""
    n_clusters = len(passes.data.levels[column])
    passes.data.plan.check_memory(
        16 * n_clusters * sandwich.width, "The clusters' sums", "Use fewer features or clusters."
    )
    sums = np.zeros((n_clusters, sandwich.width))
    is_present = np.zeros(n_clusters, dtype=np.bool_)
    for parts in passes.results(
        partial(_sum_by_cluster, sandwich, column), [fitted.part.fold_ids], fitted.part.fills, passes.engine
    ):
        for clusters, part in parts:
            sums[clusters] += part
            is_present[clusters] = True
    if is_present.sum() < 2:
        raise InvalidError(
            "one_cluster",
            f"Column {quoted(column)} puts every training row in one cluster, and clustered errors need two or more. "
            "Use another column, or HC1.",
        )
    return sums[is_present]


def _sum_by_cluster(
    sandwich: _Sandwich, column: str, tiler: Tiler, blocks: Iterable[RowBlock]
) -> list[tuple[Integers, Floats]]:
    parts: list[tuple[Integers, Floats]] = []
    for block in blocks:
        codes = block.codes[column]
        clusters = np.flatnonzero(np.bincount(codes[tiler.groups.take(block.fold_ids) == 0]))
        places = np.zeros(codes.max(initial=0) + 1, dtype=np.int64)
        places[clusters] = np.arange(len(clusters))
        sums = np.zeros((len(clusters), sandwich.width))
        for _, rows, tile in tiler.tiles(block):
            basis = sandwich.rows(tile)
            scores = sandwich.working(tiler, block, rows, tile).scores
            kernels.add_by_group(basis.values, basis.slots, scores, places[codes[rows]], sums)
        parts.append((clusters, sums))
    return parts
