"""Positive amounts, whose spread is in proportion to their mean, with the log link."""

import math

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.regression.families.base import FittedRows, Likelihood, Working
from fitline.regression.families.exponential import LogLink, weighted
from fitline.regression.scores import ErrorSums, weighted_sum

# A mean squared relative residual below this is the rounding of exp.
_ROUNDING = 1e-27


class Gamma(LogLink):
    title = "Gamma regression"
    target_range = "a value above 0"
    has_z_tests = False
    has_canonical_link = False

    def outside_range(self, target: Floats) -> Flags:
        return target <= 0

    def working(self, rows: FittedRows) -> Working:
        return Working(rows.weights, rows.residuals / rows.slopes)

    def gradients(self, rows: FittedRows) -> Floats:
        return self.working(rows).scores

    def curvatures(self, rows: FittedRows) -> Floats:
        return weighted(rows.shifted_target / rows.slopes, rows.weights)

    def pearson_squares(self, rows: FittedRows) -> Floats:
        return (rows.residuals / rows.slopes) ** 2

    def losses(self, rows: FittedRows) -> Floats:
        ratios = rows.shifted_target / rows.slopes
        return 2 * ((ratios - 1) - np.log(ratios))

    def target_terms(self, rows: FittedRows) -> float:
        return weighted_sum(np.log(rows.shifted_target), rows.weights)

    def dispersion(self, sums: ErrorSums, df: int) -> float:
        return sums.pearson / df if sums.pearson > _ROUNDING * sums.weight else 0.0

    def likelihood(self, sums: ErrorSums, unit: float, n: int, log_weights: float) -> Likelihood:
        """As in R, at the dispersion that the mean deviance gives, which is near the most likely one."""
        if not (self.dispersion(sums, 1) and 0 < sums.deviance < math.inf):
            return Likelihood(math.nan, {"dispersion": 0.0})
        shape = sums.weight / sums.deviance
        # The terms of a large shape cancel, and Stirling's series gives what is left.
        stirling = math.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape)
        each = shape * (math.log(shape) - 1) - math.lgamma(shape) if shape < 1e4 else stirling
        return Likelihood(sums.weight * (each - 0.5) - sums.target_terms, {"dispersion": 1 / shape})
