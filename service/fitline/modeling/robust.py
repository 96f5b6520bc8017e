"""Sandwich covariances, from one more pass over the training rows: HC0 to HC3, and clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.errors import InvalidError, quoted
from fitline.modeling.blocks import Block, Tiler
from fitline.modeling.estimate import Estimate
from fitline.modeling.study import Study
from fitline.modeling.weights import are_frequencies
from fitline.regression import kernels
from fitline.regression.doubled import Doubled, Floats, Integers
from fitline.regression.inference import Uncertainty, square_root
from fitline.regression.least_squares import Solution
from fitline.regression.moments import Products, TooFewDigitsError
from fitline.regression.tile import Tile, by_slot

# Past this sum of variance inflation factors, whitening a float64 sum would leave under 9 digits.
_ILL_CONDITIONED = 1e7
# Below this, rounding stays under what counts as no variance at all.
_WELL_CONDITIONED = 3e3
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class _Sandwich:
    """Factors by slot. Where `whitens_rows`, each row is whitened before it is summed, instead of the sum after."""

    residual: Doubled
    whitener: Doubled
    whitens_rows: bool
    repeats: bool

    @property
    def width(self) -> int:
        return len(self.whitener.high.T if self.whitens_rows else self.whitener.high)

    def rows(self, tile: Tile) -> Tile:
        return Tile.of_rows(tile.times(self.whitener)) if self.whitens_rows else Tile(tile.values, tile.slots)

    def whitened(self, sums: Floats) -> Floats:
        """Sums of `rows`, one to a row, in the whitened basis."""
        return sums if self.whitens_rows else sums @ self.whitener.high


def robust_uncertainty(study: Study, fitted: Estimate, solution: Solution, noise: float) -> Uncertainty:
    covariance, width = study.plan.spec.covariance, study.design.width
    n, k = study.count(fitted.cells), len(solution.effects)
    whitener = by_slot(solution.whitener.transpose(), fitted.slots, width)
    inflation = float(solution.inflation(fitted.moments).sum())
    residual, repeats = by_slot(fitted.residual, fitted.slots, width), are_frequencies(study.plan.spec.weights)
    sandwich = _Sandwich(residual, whitener, inflation > _ILL_CONDITIONED, repeats)

    if covariance.column is None:
        meat = _squared_scores(study, fitted, sandwich)
        if not sandwich.whitens_rows and _is_blurred(meat, inflation):
            meat = _squared_scores(study, fitted, replace(sandwich, whitens_rows=True))
        df, correction = n - k, n / (n - k) if covariance.type == "HC1" else 1.0
    else:
        sums = sandwich.whitened(_cluster_sums(study, fitted, sandwich, covariance.column))
        meat, df = sums.T @ sums, len(sums) - 1
        correction = len(sums) / df * (n - 1) / (n - k)
    # An exact fit's residuals are rounding, which is no ground for a test.
    return Uncertainty(noise, df, square_root(meat * correction) if noise else None)


def check_leverage(leverage: Floats, precise: bool) -> None:
    """Near 1, what matters of a leverage is its distance from 1, of which float64 moments leave few digits."""
    if not precise and ((leverage > 0.99) & (leverage <= FULL_LEVERAGE)).any():
        raise TooFewDigitsError


def _squared_scores(study: Study, fitted: Estimate, sandwich: _Sandwich) -> Floats:
    task = partial(_sum_squared_scores, sandwich, study.plan.spec.covariance.type)
    sums = study.run(task, [fitted.cells], fitted.fills).total([0], np.arange(sandwich.width)).high
    return sandwich.whitened(sandwich.whitened(sums).T)


def _is_blurred(meat: Floats, inflation: float) -> bool:
    """Whether whitening has magnified a sum's rounding enough to pass for one of its smaller variances."""
    if inflation < _WELL_CONDITIONED:
        return False
    variances = np.linalg.eigvalsh(meat)
    return bool(variances[0] < 1e-9 * inflation * variances[-1])


def _sum_squared_scores(sandwich: _Sandwich, kind: str, tiler: Tiler, blocks: Iterable[Block]) -> Products:
    products = Products(1, sandwich.width)
    for block in blocks:
        for _, rows, tile in tiler.tiles(block):
            basis, weights = sandwich.rows(tile), np.ones(len(rows)) if block.weights is None else block.weights[rows]
            precisions = 1.0 if sandwich.repeats else weights
            squares = weights * precisions * tile.times(sandwich.residual) ** 2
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


def _cluster_sums(study: Study, fitted: Estimate, sandwich: _Sandwich, column: str) -> Floats:
    """(clusters, width): each training cluster's sum of w·r·x."""
    n_clusters = len(study.levels[column])
    study.plan.check_memory(16 * n_clusters * sandwich.width, "The clusters' sums", "Use fewer features or clusters.")
    sums, is_present = np.zeros((n_clusters, sandwich.width)), np.zeros(n_clusters, dtype=np.bool_)
    for parts in study.results(partial(_sum_by_cluster, sandwich, column), [fitted.cells], fitted.fills, study.engine):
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
    sandwich: _Sandwich, column: str, tiler: Tiler, blocks: Iterable[Block]
) -> list[tuple[Integers, Floats]]:
    parts: list[tuple[Integers, Floats]] = []
    for block in blocks:
        codes = block.codes[column]
        clusters = np.flatnonzero(np.bincount(codes[tiler.groups.take(block.cells) == 0]))
        places = np.zeros(codes.max(initial=0) + 1, dtype=np.int64)
        places[clusters] = np.arange(len(clusters))
        sums = np.zeros((len(clusters), sandwich.width))
        for _, rows, tile in tiler.tiles(block):
            errors, basis = tile.times(sandwich.residual), sandwich.rows(tile)
            scores = errors if block.weights is None else errors * block.weights[rows]
            kernels.add_by_group(basis.values, basis.slots, scores, places[codes[rows]], sums)
        parts.append((clusters, sums))
    return parts
