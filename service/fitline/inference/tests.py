"""A fit's likelihood, standard errors, t tests and F test."""

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, Notice, listed
from fitline.fitting.estimators import Estimate
from fitline.fitting.passes import PassRunner
from fitline.fitting.scoring import FitScores
from fitline.fitting.training_data import TrainingData
from fitline.inference.robust import robust_covariance
from fitline.prediction.model import CovarianceFactors
from fitline.regression.covariance import NO_ERROR, CoefficientCovariance
from fitline.regression.linalg.conditioning import condition_number
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, TARGET
from fitline.regression.scores import ErrorSums
from fitline.regression.solvers.least_squares import Solution
from fitline.terms.weights import are_frequencies

# Where an interval's terms are this many times larger than their sum, it is computed in double-double.
INTERVAL_CANCELLATION = 1e5


@dataclass
class FitInference:
    """What a fit says beyond its estimates. NaN stands for undefined.

    statistics: the fields of `Statistics`. columns: those of `Coefficient`, each over the part's columns.
    factors, df: what intervals need later, where the fit has a covariance.
    """

    statistics: dict[str, float]
    columns: dict[str, Floats] = field(default_factory=dict)
    factors: CovarianceFactors | None = None
    df: int | None = None
    warnings: list[Notice] = field(default_factory=list)


def infer(passes: PassRunner, fitted: Estimate, scored: FitScores, estimates: Floats) -> FitInference:
    data = passes.data
    solution = fitted.factorisation
    spec = data.plan.spec
    unit = float(data.design.units[TARGET])
    family = data.family
    statistics = _likelihood(data, fitted, scored.train) | dict(fitted.statistics)
    if family.has_link:
        statistics["deviance"] = family.deviance(scored.train)
    if family.is_least_squares and not spec.intercept:
        statistics["r2_uncentered"] = 1 - family.deviance(scored.train) / fitted.part.moments.products.high[-1, -1]
    if family.is_least_squares and family.deviance(scored.train):
        statistics["durbin_watson"] = scored.steps.squares / family.deviance(scored.train)
    if not (solution and fitted.rank):
        return FitInference(statistics)
    whitener = _unshifted_whitener(fitted, solution)
    statistics |= _goodness(data, fitted, solution, scored, whitener.high)
    df = data.count(fitted.part.fold_ids) - len(solution.effects) - fitted.n_absorbed
    if family.has_z_tests and spec.covariance.type == "classical":
        # Where the dispersion is known, even a fit with no row to spare has standard errors.
        df = max(df, 1)
    if df <= 0:
        if spec.covariance.type in ("HC2", "HC3"):
            raise InvalidError(
                "full_leverage",
                f"With as many coefficients as rows, every row has leverage 1, so {spec.covariance.type} errors are "
                "undefined. Use fewer features or more rows, or leave covariance out.",
            )
        return FitInference(statistics)

    covariance = fitted.covariance or CoefficientCovariance(family.dispersion(scored.train, df), df)
    warnings: list[Notice] = []
    errors = covariance.errors(whitener.high.T)
    if spec.covariance.type != "classical":
        covariance, warnings = robust_covariance(passes, fitted, solution, covariance.noise)
        classical = errors
        errors = covariance.errors(whitener.high.T)
        if (vanishing := errors < NO_ERROR * classical).any():
            warnings.append(_degenerate(data, fitted, vanishing))
            errors[vanishing] = np.nan
    df = int(covariance.df)
    covariance = replace(covariance, df=family.test_df(df))
    if family.is_least_squares:
        statistics["residual_std_error"] = math.sqrt(covariance.noise) * unit
        statistics["f_statistic"], statistics["f_p_value"] = covariance.wald_test(solution.effects, spec.intercept)
    if "dispersion" in statistics:
        statistics["dispersion"] = covariance.noise
    columns = covariance.tests(estimates, errors * (unit / data.design.units[fitted.part.slots]))
    return FitInference(statistics, columns, _covariance_factors(fitted, whitener, covariance), df, warnings)


def _degenerate(data: TrainingData, fitted: Estimate, vanishing: Flags) -> Notice:
    """A robust error of 0 would give p = 0. Fixed effects have those as a rule, beside terms with sound errors."""
    names = [
        regressor.name for regressor in itertools.compress(fitted.part.regressors, vanishing[fitted.part.positions])
    ]
    columns = data.plan.spec.covariance.clusters
    cause = f"the clusters of {listed(columns)} cancel out" if columns else "the rows behind them are fitted exactly"
    message = f"There are no robust standard errors for {listed(names, 5)}, because {cause}."
    if not (fitted.kept & ~vanishing)[ONES + 1 :].any():
        raise InvalidError("degenerate_errors", f"{message} Use other features or clusters, or classical errors.")
    return Notice(code="degenerate_errors", message=message)


def _likelihood(data: TrainingData, fitted: Estimate, sums: ErrorSums) -> dict[str, float]:
    n = data.count(fitted.part.fold_ids)
    unit = float(data.design.units[TARGET])
    repeats = are_frequencies(data.plan.spec.weights)
    log_weights = 0.0 if repeats else data.stats.log_weight[list(fitted.part.fold_ids)].sum()
    rank = None if fitted.rank is None else fitted.rank + fitted.n_absorbed
    return data.family.likelihood(sums, unit, n, log_weights).statistics(n, rank)


def _goodness(
    data: TrainingData, fitted: Estimate, solution: Solution, scored: FitScores, whitener: Floats
) -> dict[str, float]:
    n = data.count(fitted.part.fold_ids)
    kept = np.flatnonzero(solution.kept)
    train = scored.train
    units = data.design.units[fitted.part.slots[kept]]
    statistics = {
        "df_residual": n - len(kept),
        "condition_number": condition_number(fitted.part.moments, kept, whitener.take(kept, axis=1), units),
    }
    if data.family.is_least_squares and data.plan.spec.intercept and n > len(kept):
        statistics["adjusted_r2"] = 1 - (1 - train.r2) * (n - 1) / (n - len(kept))
    return statistics


def _unshifted_whitener(fitted: Estimate, solution: Solution) -> DoubleDouble:
    """Its second halves are kept, and cost a double-double product, only where terms would cancel without them."""
    high = solution.whitener.high.copy()
    high[:, ONES] -= high @ fitted.part.moments.shift
    if np.linalg.norm(high) * math.sqrt(fitted.part.moments.weight) < INTERVAL_CANCELLATION:
        return DoubleDouble.of(high)
    return fitted.part.moments.unshifted(solution.whitener)


def _covariance_factors(
    fitted: Estimate, whitener: DoubleDouble, covariance: CoefficientCovariance
) -> CovarianceFactors:
    positions = fitted.part.positions
    low = whitener.low[:, positions] if whitener.low.any() else None
    return CovarianceFactors(whitener.high[:, positions], np.array(covariance.noise), low, covariance.root)
