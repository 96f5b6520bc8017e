"""What a fit says beyond its estimates: likelihoods, standard errors and tests."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from fitline.errors import InvalidError, Notice, quoted
from fitline.modeling.estimate import Estimate
from fitline.modeling.robust import robust_uncertainty
from fitline.modeling.scoring import Scored
from fitline.modeling.study import Study
from fitline.modeling.terms import listed
from fitline.modeling.weights import are_frequencies
from fitline.regression.conditioning import condition_number
from fitline.regression.doubled import Doubled, Flags, Floats
from fitline.regression.inference import Uncertainty, log_likelihood
from fitline.regression.least_squares import Solution
from fitline.regression.tile import ONES, TARGET

# Residuals this far below the target's size are the rounding of double-double itself.
_EXACT_FIT = 1e-27
# Where an interval's terms are this many times larger than their sum, it is computed in double-double.
_CANCELLATION = 1e5


@dataclass
class Inferred:
    """NaN stands for undefined. `columns` are the coefficients' fields, and `factors` give intervals later."""

    statistics: dict[str, float]
    columns: dict[str, Floats] = field(default_factory=dict)
    factors: dict[str, Floats] = field(default_factory=dict)
    df: int | None = None
    warnings: list[Notice] = field(default_factory=list)


def infer(study: Study, fitted: Estimate, scored: Scored, estimates: Floats) -> Inferred:
    spec, solution, unit = study.plan.spec, fitted.solution, float(study.design.units[TARGET])
    rss = scored.train.squared_error * (scored.train.squared_error > _EXACT_FIT**2 * scored.train.weight)
    statistics = _likelihood(study, fitted, rss)
    if not spec.intercept:
        statistics["r2_uncentered"] = 1 - rss / fitted.moments.products.high[-1, -1]
    if not (solution and fitted.has_inference and len(solution.effects)):
        return Inferred(statistics)
    whitener = _unshifted_whitener(fitted, solution)
    statistics |= _goodness(study, fitted, solution, scored, whitener.high)
    if not (df := study.count(fitted.cells) - len(solution.effects)):
        if spec.covariance.type in ("HC2", "HC3"):
            raise InvalidError(
                "full_leverage",
                f"With as many coefficients as rows, every row has leverage 1, so {spec.covariance.type} errors are "
                "undefined. Use fewer features or more rows, or leave covariance out.",
            )
        return Inferred(statistics)

    uncertainty, warnings = Uncertainty(rss / df, df), []
    errors = uncertainty.errors(whitener.high.T)
    if spec.covariance.type != "classical":
        uncertainty = robust_uncertainty(study, fitted, solution, uncertainty.noise)
        classical, errors = errors, uncertainty.errors(whitener.high.T)
        if (vanishing := errors < 1e-6 * classical).any():
            warnings.append(_degenerate(study, fitted, vanishing))
            errors[vanishing] = np.nan
    statistics["residual_std_error"] = math.sqrt(uncertainty.noise) * unit
    statistics["f_statistic"], statistics["f_p_value"] = uncertainty.wald_test(solution.effects, first=spec.intercept)
    columns = _tests(uncertainty, estimates, errors * (unit / study.design.units[fitted.slots]))
    return Inferred(statistics, columns, _covariance_factors(fitted, whitener, uncertainty), uncertainty.df, warnings)


def _degenerate(study: Study, fitted: Estimate, vanishing: Flags) -> Notice:
    """A robust error of 0 would give p = 0. Fixed effects have those as a rule, beside terms with sound errors."""
    names = [regressor.name for regressor in itertools.compress(fitted.regressors, vanishing[fitted.positions])]
    column = study.plan.spec.covariance.column
    cause = f"the clusters of {quoted(column)} cancel out" if column else "the rows behind them are fitted exactly"
    message = f"There are no robust standard errors for {listed(names, 5)}, because {cause}."
    if not (fitted.kept & ~vanishing)[ONES + 1 :].any():
        raise InvalidError("degenerate_errors", f"{message} Use other features or clusters, or classical errors.")
    return Notice(code="degenerate_errors", message=message)


def _likelihood(study: Study, fitted: Estimate, rss: float) -> dict[str, float]:
    n, unit = study.count(fitted.cells), float(study.design.units[TARGET])
    repeats = are_frequencies(study.plan.spec.weights)
    likelihood = log_likelihood(rss, unit, n, 0.0 if repeats else study.survey.log_weight[list(fitted.cells)].sum())
    statistics = {"sigma2_mle": rss / n * unit * unit, "log_likelihood": likelihood}
    if fitted.solution:
        # The noise variance is a parameter too. A penalised fit has no whole number of them.
        parameters = len(fitted.solution.effects) + 1
        statistics |= {"aic": 2 * parameters - 2 * likelihood, "bic": math.log(n) * parameters - 2 * likelihood}
    return statistics


def _goodness(study: Study, fitted: Estimate, solution: Solution, scored: Scored, whitener: Floats) -> dict[str, float]:
    n, kept, train = study.count(fitted.cells), np.flatnonzero(solution.kept), scored.train
    units = study.design.units[fitted.slots[kept]]
    statistics = {
        "df_residual": n - len(kept),
        "condition_number": condition_number(fitted.moments, kept, whitener.take(kept, axis=1), units),
    }
    if study.plan.spec.intercept and n > len(kept):
        statistics["adjusted_r2"] = 1 - (1 - train.r2) * (n - 1) / (n - len(kept))
    return statistics


def _unshifted_whitener(fitted: Estimate, solution: Solution) -> Doubled:
    """Its second halves are kept, and cost a double-double product, only where terms would cancel without them."""
    high = solution.whitener.high.copy()
    high[:, ONES] -= high @ fitted.moments.shift
    if np.linalg.norm(high) * math.sqrt(fitted.moments.weight) < _CANCELLATION:
        return Doubled.of(high)
    return fitted.moments.unshifted(solution.whitener)


def _tests(uncertainty: Uncertainty, estimates: Floats, errors: Floats) -> dict[str, Floats]:
    t_values, margins = np.where(errors > 0, estimates / errors, np.nan), uncertainty.quantile(0.95) * errors
    return {
        "std_error": errors,
        "t_value": t_values,
        "p_value": uncertainty.p_values(t_values),
        "ci_lower": estimates - margins,
        "ci_upper": estimates + margins,
    }


def _covariance_factors(fitted: Estimate, whitener: Doubled, uncertainty: Uncertainty) -> dict[str, Floats]:
    arrays = {"whitener": whitener.high[:, fitted.positions], "noise": np.array(uncertainty.noise)}
    if whitener.low.any():
        arrays["whitener_low"] = whitener.low[:, fitted.positions]
    if uncertainty.root is not None:
        arrays["sandwich_root"] = uncertainty.root
    return arrays
