"""Sandwich covariances, from more passes over the training rows: HC0 to HC3, clusters and Newey-West."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, Notice
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators import Estimate, TrainingPart
from fitline.fitting.passes import PassRunner
from fitline.inference.clusters import cluster_meat, without_negative_variances
from fitline.inference.sandwich import Sandwich
from fitline.regression.covariance import FULL_LEVERAGE, CoefficientCovariance, square_root
from fitline.regression.linalg.moments import GramAccumulator, TooFewDigitsError
from fitline.regression.linalg.tile import by_slot
from fitline.regression.newey_west import LaggedProducts, default_lags
from fitline.regression.solvers.least_squares import Solution
from fitline.terms.weights import are_frequencies

# Past this sum of variance inflation factors, whitening a float64 sum would leave under 9 digits.
_ILL_CONDITIONED = 1e7
# Below this, rounding stays under what counts as no variance at all.
_WELL_CONDITIONED = 3e3
LEVERAGE_POWER = {"HC2": 1, "HC3": 2}
# The ends of the runs that wait to be merged, and their running sums.
_COPIES_OF_LAGS = 16


def robust_covariance(
    passes: PassRunner, fitted: Estimate, solution: Solution, noise: float
) -> tuple[CoefficientCovariance, list[Notice]]:
    covariance = passes.data.plan.spec.covariance
    width = passes.data.design.width
    n, k = passes.data.count(fitted.part.fold_ids), len(solution.effects) + fitted.n_absorbed
    whitener = by_slot(solution.whitener.transpose(), fitted.part.slots, width)
    inflation = float(solution.inflation(fitted.part.moments).sum())
    residual = by_slot(fitted.residual, fitted.part.slots, width)
    repeats = are_frequencies(passes.data.plan.spec.weights)
    family = passes.data.family.configured(passes.data.plan.spec.quantile, fitted.scale, repeats)
    sandwich = Sandwich(family, residual, whitener, inflation > _ILL_CONDITIONED, repeats)

    df = n - k
    warnings: list[Notice] = []
    if covariance.clusters:
        meat, n_clusters = cluster_meat(passes, fitted.part, sandwich, covariance.clusters)
        df = n_clusters - 1
        # One way, only least squares counts its coefficients, as in sandwich::vcovCL. Two ways all do, as in fixest.
        counts_coefficients = family.is_least_squares or len(covariance.clusters) > 1
        meat *= n_clusters / df * ((n - 1) / (n - k + fitted.n_nested) if counts_coefficients else 1.0)
    elif covariance.type == "HAC":
        lags = default_lags(n) if covariance.lags is None else covariance.lags
        meat = _newey_west_meat(passes, fitted.part, sandwich, lags) * (n / df)
    else:
        meat = _squared_scores(passes, fitted, sandwich)
        if not sandwich.whitens_rows and _is_blurred(meat, inflation):
            meat = _squared_scores(passes, fitted, replace(sandwich, whitens_rows=True))
        if covariance.type == "HC1":
            meat *= n / df
    if fitted.bread is not None:
        meat = fitted.bread @ meat @ fitted.bread
    if len(covariance.clusters) > 1 and noise:
        unshifted = fitted.part.moments.unshifted(solution.whitener).high
        in_data_units = unshifted / passes.data.design.units[fitted.part.slots]
        meat, warnings = without_negative_variances(meat, in_data_units[:, solution.kept])
    # An exact fit's residuals are rounding, which is no ground for a test.
    return CoefficientCovariance(noise, df, square_root(meat) if noise else None), warnings


def check_leverage(leverage: Floats, precise: bool) -> None:
    """Near 1, what matters of a leverage is its distance from 1, of which float64 moments leave few digits."""
    if not precise and ((leverage > 0.99) & (leverage <= FULL_LEVERAGE)).any():
        raise TooFewDigitsError


def _squared_scores(passes: PassRunner, fitted: Estimate, sandwich: Sandwich) -> Floats:
    task = partial(_sum_squared_scores, sandwich, passes.data.plan.spec.covariance.type)
    sums = passes.run(task, [fitted.part.fold_ids], fitted.part.fills).total([0], np.arange(sandwich.width)).high
    return sandwich.whitened(sandwich.whitened(sums).T)


def _is_blurred(meat: Floats, inflation: float) -> bool:
    """Whether whitening has magnified a sum's rounding enough to pass for one of its smaller variances."""
    if inflation < _WELL_CONDITIONED:
        return False
    variances = np.linalg.eigvalsh(meat)
    return bool(variances[0] < 1e-9 * inflation * variances[-1])


def _sum_squared_scores(sandwich: Sandwich, kind: str, tiler: Tiler, blocks: Iterable[RowBlock]) -> GramAccumulator:
    products = GramAccumulator(1, sandwich.width)
    for block in blocks:
        for _, rows, tile in tiler.tiles(block):
            basis = sandwich.rows(tile)
            working = sandwich.working(tiler, block, rows, tile)
            weights = np.ones(len(rows)) if working.weights is None else working.weights
            # A row that stands for several copies has the leverage of one of them.
            precisions = weights / block.weights[rows] if sandwich.repeats and block.weights is not None else weights
            squares = weights * precisions * working.residuals**2
            if kind in LEVERAGE_POWER:
                own = (
                    (basis.values**2).sum(axis=0)
                    if sandwich.whitens_rows
                    else tile.squared_norms(sandwich.whitener.high)
                )
                leverage = precisions * (own + tiler.absorbed_leverage(block, rows))
                if leverage.max() > FULL_LEVERAGE:
                    raise InvalidError(
                        "full_leverage",
                        f"Row {block.dataset_row(rows[leverage.argmax()])} has leverage 1: it alone determines a "
                        f"coefficient, so {kind} errors are undefined. Use HC1, or leave out the feature that "
                        "singles the row out.",
                    )
                check_leverage(leverage, tiler.precise)
                squares /= (1 - leverage) ** LEVERAGE_POWER[kind]
            products.add(0, basis, squares)
    return products


def _newey_west_meat(passes: PassRunner, part: TrainingPart, sandwich: Sandwich, lags: int) -> Floats:
    n = passes.data.count(part.fold_ids)
    if lags >= n:
        raise InvalidError("too_few_rows", f"{n:,} training rows have no {lags:,} lags. Give fewer, or leave lags out.")
    passes.data.plan.check_memory(_COPIES_OF_LAGS * 8 * lags * sandwich.width, "The lagged rows", "Use fewer lags.")
    return passes.run(partial(_sum_lagged_scores, sandwich, lags), [part.fold_ids], part.fills).total


def _sum_lagged_scores(sandwich: Sandwich, lags: int, tiler: Tiler, blocks: Iterable[RowBlock]) -> LaggedProducts:
    products = LaggedProducts.of(np.empty((0, sandwich.whitener.high.shape[1])), lags)
    for block in blocks:
        for _, rows, tile in tiler.tiles(block):
            scores = sandwich.working(tiler, block, rows, tile).scores
            products += LaggedProducts.of(sandwich.whitened_rows(tile) * scores[:, None], lags)
    return products
