"""Quantile regression, with Powell's kernel standard errors as in R's summary.rq(se = "ker")."""

import math
from statistics import NormalDist

import numpy as np

from fitline.arrays import Floats
from fitline.errors import Notice
from fitline.fitting.estimators.m_estimation import MEstimator, RowProblem, RowSolution
from fitline.regression.covariance import CoefficientCovariance, square_root
from fitline.regression.order_statistics import quantiles, typical_size
from fitline.regression.robust_losses import ON_PLANE
from fitline.regression.solvers.quantile import fit_quantile

_NORMAL = NormalDist()
_ZERO_SCALE = Notice(code="zero_scale", message="The fit passes through every row, so there are no standard errors.")


class QuantileRegression(MEstimator):
    method = "interior_point"
    numbers_per_row = 24

    def __init__(self, quantile: float) -> None:
        self._quantile = quantile

    def solve(self, problem: RowProblem, needs_errors: bool) -> RowSolution:
        rows = problem.rows
        quantile = self._quantile
        size = typical_size(rows.target)
        coefficients = fit_quantile(rows, problem.whitener, quantile, problem.repeats, size, problem.on_iteration)
        if not needs_errors:
            return RowSolution(coefficients, size)
        residuals = rows.residuals(coefficients)
        residuals[np.abs(residuals) < ON_PLANE * size] = 0
        if not residuals.any():
            return RowSolution(coefficients, size, warnings=[_ZERO_SCALE])

        # As in rq, a precision weight multiplies its whole row.
        counts = rows.weights if problem.repeats else None
        squares = rows.weights if problem.repeats else rows.weights**2
        if not problem.repeats:
            residuals *= rows.weights
        width = _bandwidth(quantile, problem.n) * _spread(residuals, counts, problem.n)
        densities = np.exp(-0.5 * (residuals / width) ** 2) / (width * math.sqrt(2 * math.pi))
        curvature = problem.whitened_products(squares * densities)
        bread = np.linalg.pinv(curvature, hermitian=True).astype(np.float64, copy=False)
        is_plain = problem.repeats or not problem.data.plan.spec.weights
        meat = np.eye(len(bread)) if is_plain else problem.whitened_products(squares)
        covariance = CoefficientCovariance(1.0, problem.df, square_root(quantile * (1 - quantile) * meat) @ bread)
        return RowSolution(coefficients, size, covariance, bread, warnings=self._too_extreme(problem))

    def _too_extreme(self, problem: RowProblem) -> list[Notice]:
        if problem.n * min(self._quantile, 1 - self._quantile) >= 1:
            return []
        message = (
            f"Of {problem.n:,} rows, not one is expected beyond quantile {self._quantile:g}. The fit is the edge of "
            "these rows, and new ones will pass it more often than that. Use more rows, or a quantile nearer 0.5."
        )
        return [Notice(code="extreme_quantile", message=message)]


def _bandwidth(quantile: float, n: int) -> float:
    """Hall and Sheather's, in standard deviations of a normal distribution."""
    tail = min(quantile, 1 - quantile)
    score = _NORMAL.inv_cdf(tail)
    half = (_NORMAL.inv_cdf(0.975) ** 2 * 1.5 * _NORMAL.pdf(score) ** 2 / (2 * score**2 + 1) / n) ** (1 / 3)
    while half >= tail:
        half /= 2
    return _NORMAL.inv_cdf(tail + half) - _NORMAL.inv_cdf(tail - half)


def _spread(residuals: Floats, counts: Floats | None, n: int) -> float:
    """Silverman's: the standard deviation, or less by the quartiles, unless ties make those equal."""
    variance = np.average((residuals - np.average(residuals, weights=counts)) ** 2, weights=counts) * n / (n - 1)
    lower, upper = quantiles(residuals.copy(), [0.25, 0.75], counts)
    return float(min(math.sqrt(variance), (upper - lower) / 1.34 or math.inf))
