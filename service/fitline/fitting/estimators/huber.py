"""Huber regression, with the standard errors of R's summary.rlm."""

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, Notice
from fitline.fitting.estimators.m_estimation import MEstimator, RowProblem, RowSolution
from fitline.regression.covariance import CoefficientCovariance
from fitline.regression.robust_losses import THRESHOLD
from fitline.regression.solvers.huber import fit_huber

_ZERO_SCALE = Notice(
    code="zero_scale",
    message="The fit passes through half of the rows or more, so the residuals have a scale of 0, every other row is "
    "an outlier, and there are no standard errors. If the target is mostly 0, family poisson may suit it.",
)


class HuberRegression(MEstimator):
    method = "irls"
    numbers_per_row = 10

    def solve(self, problem: RowProblem, needs_errors: bool) -> RowSolution:
        fit = fit_huber(problem.rows, problem.least_squares, problem.repeats, problem.on_iteration)
        if not needs_errors:
            return RowSolution(fit.coefficients, fit.scale)
        statistics = {"residual_std_error": fit.scale * problem.unit}
        if not fit.scale:
            return RowSolution(fit.coefficients, 0.0, statistics=statistics, warnings=[_ZERO_SCALE])
        pulls = fit.residuals.clip(-THRESHOLD * fit.scale, THRESHOLD * fit.scale)
        is_inlier = pulls == fit.residuals
        covariance = CoefficientCovariance(_noise(problem, pulls, is_inlier), problem.df)
        bread = None if problem.data.plan.spec.covariance.type == "classical" else _bread(problem, is_inlier)
        return RowSolution(fit.coefficients, fit.scale, covariance, bread, statistics)


def _noise(problem: RowProblem, pulls: Floats, is_inlier: Flags) -> float:
    """What stands for the noise's variance, with Huber's correction for few rows."""
    counts = problem.rows.weights if problem.repeats else None
    share = np.average(is_inlier, weights=counts)
    correction = 1 + len(problem.whitener) * (1 - share) / (share * (problem.n - 1))
    return float(np.average(pulls * pulls, weights=counts) * problem.n / problem.df * (correction / share) ** 2)


def _bread(problem: RowProblem, is_inlier: Flags) -> Floats:
    curvature = problem.whitened_products(problem.rows.weights * is_inlier)
    if np.linalg.eigvalsh(curvature)[0] < 1e-8:
        raise InvalidError(
            "degenerate_errors",
            "Some coefficient rests on outliers alone, as that of a rare level may, so robust errors are undefined. "
            "Pool the rare levels, or use classical errors.",
        )
    return np.linalg.inv(curvature).astype(np.float64, copy=False)
