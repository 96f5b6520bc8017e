"""The diagnostics of every family but the Gaussian, whose tests of constant, normal noise do not apply to them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators import TrainingPart
from fitline.fitting.passes import PassRunner
from fitline.inference.classification import calibration, roc_curve
from fitline.inference.inflation import variance_inflation
from fitline.inference.influential import InfluentialRows
from fitline.inference.robust import check_leverage
from fitline.prediction.model import FittedModel
from fitline.regression.covariance import FULL_LEVERAGE
from fitline.regression.families import Family
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import GramAccumulator
from fitline.regression.linalg.tile import TARGET, by_slot
from fitline.regression.residuals import chi_squared_tail
from fitline.regression.scores import ErrorSums
from fitline.regression.solvers.least_squares import solve
from fitline.schemas.results import Diagnostics, Pearson, finite
from fitline.terms.weights import are_frequencies


@dataclass(frozen=True)
class _Fit:
    """What the pass needs of the model. Factors are by slot, for shifted tiles.

    explained_noise: coefficients × dispersion, which Cook's distance is measured in. NaN where it has no meaning.
    """

    family: Family
    residual: DoubleDouble
    whitener: DoubleDouble
    repeats: bool
    explained_noise: float
    unit: float


@dataclass
class _FamilySums:
    """`shares` is the weight of the rows that each of the family's `marked_rows` marks."""

    errors: ErrorSums = field(default_factory=ErrorSums)
    influential: InfluentialRows = field(default_factory=InfluentialRows)
    shares: dict[str, float] = field(default_factory=dict)

    def __iadd__(self, later: "_FamilySums") -> "_FamilySums":
        self.errors += later.errors
        self.influential += later.influential
        self.shares |= {name: self.shares.get(name, 0.0) + weight for name, weight in later.shares.items()}
        return self


def diagnose_family(model: FittedModel, passes: PassRunner, part: TrainingPart, residual: DoubleDouble) -> Diagnostics:
    """`residual` is the model's factor, by slot."""
    design = passes.data.design
    family = model.family
    statistics = model.metrics.statistics
    if family.has_link:
        products = passes.run(partial(_sum_weighted_products, residual), [part.fold_ids], part.fills)
        part = replace(part, moments=passes.select(products, part.slots))
    solution = solve(part.moments, model.spec.intercept, rounded_columns=design.rounds_values)
    dispersion = 1.0 if statistics.dispersion is None else statistics.dispersion
    fit = _Fit(
        family,
        residual,
        by_slot(solution.whitener.transpose(), part.slots, design.width),
        are_frequencies(model.spec.weights),
        len(solution.effects) * dispersion if family.has_link else np.nan,
        float(design.units[TARGET]),
    )
    sums = passes.run(partial(_sum, fit), [part.fold_ids], part.fills)

    found: dict[str, Any] = {name: weight / sums.errors.weight for name, weight in sums.shares.items()}
    if not (model.training and model.training.alpha):
        found["leverage"] = sums.influential.greatest("leverage")
        found["cooks_distance"] = sums.influential.greatest("cooks_distance") if family.has_link else None
    # Single yeses and noes vary just as their mean says, so that only shares of several trials can vary too much.
    is_yes_or_no = sums.errors.ranking is not None and (fit.repeats or not model.spec.weights)
    if family.has_z_tests and statistics.df_residual and not is_yes_or_no:
        found["pearson"] = _pearson(sums.errors.pearson, statistics.df_residual)
    if sums.errors.ranking:
        tally = sums.errors.ranking.by_value()
        found |= {"roc": roc_curve(tally), "calibration": calibration(tally)}
    return Diagnostics(vif=variance_inflation(part, solution, model.spec.intercept), **found)


def _pearson(statistic: float, df: int) -> Pearson:
    p_value = finite(chi_squared_tail(statistic, df))
    return Pearson(statistic=finite(statistic), p_value=p_value, df=df, dispersion=finite(statistic / df))


def _sum_weighted_products(residual: DoubleDouble, tiler: Tiler, blocks: Iterable[RowBlock]) -> GramAccumulator:
    products = GramAccumulator(1, tiler.design.width)
    for block in blocks:
        for _, rows, tile in tiler.tiles(block):
            products.add(0, tile, tiler.family.working(tiler.fitted_rows(block, rows, tile, residual)).weights)
    return products


def _sum(fit: _Fit, tiler: Tiler, blocks: Iterable[RowBlock]) -> _FamilySums:
    sums = _FamilySums()
    for block in blocks:
        residuals, leverage, distances = np.full((3, len(block)), np.nan)
        for _, rows, tile in tiler.tiles(block):
            fitted = tiler.fitted_rows(block, rows, tile, fit.residual)
            weights = np.ones(len(rows)) if fitted.weights is None else fitted.weights
            # A row that stands for several copies has the leverage of one of them.
            working = fit.family.working(fitted._replace(weights=None) if fit.repeats else fitted)
            precisions = 1.0 if working.weights is None else working.weights
            residuals[rows] = fitted.residuals * fit.unit
            leverage[rows] = own = precisions * tile.squared_norms(fit.whitener)
            squares = np.where(own < FULL_LEVERAGE, precisions * (working.residuals / (1 - own)) ** 2, np.nan)
            distances[rows] = squares * own / fit.explained_noise
            shares = {name: float(weights.dot(marked)) for name, marked in fit.family.marked_rows(fitted).items()}
            sums += _FamilySums(fit.family.error_sums(fitted), shares=shares)
        check_leverage(leverage, tiler.precise)
        sums.influential += InfluentialRows.of(block, residuals, leverage, distances)
    return sums
