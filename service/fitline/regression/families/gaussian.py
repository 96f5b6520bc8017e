"""Gaussian noise and the identity link: least squares. Its weights never change, so one pass gives the fit."""

import math

from fitline.arrays import Floats
from fitline.regression.families.base import Family, FittedRows, Likelihood, Working
from fitline.regression.scores import ErrorSums

# Residuals this far below the target's size are the rounding of double-double itself.
ROUNDING = 1e-27


class Gaussian(Family):
    title = "Linear regression"
    is_least_squares = True
    takes_penalty = True
    intervals = ("confidence", "prediction")

    def working(self, rows: FittedRows) -> Working:
        return Working(rows.weights, rows.residuals)

    def losses(self, rows: FittedRows) -> Floats:
        return rows.residuals**2

    def error_sums(self, rows: FittedRows) -> ErrorSums:
        return ErrorSums.of(rows.shifted_target, rows.residuals, rows.weights)

    def deviance(self, sums: ErrorSums) -> float:
        return sums.squared_error if sums.squared_error > ROUNDING**2 * sums.weight else 0.0

    def likelihood(self, sums: ErrorSums, unit: float, n: int, log_weights: float) -> Likelihood:
        deviance = self.deviance(sums)
        parameters = {"sigma2_mle": deviance / n * unit * unit}
        if deviance <= 0:
            return Likelihood(math.nan, parameters)
        value = (log_weights - n * (math.log(2 * math.pi * deviance / n) + 2 * math.log(unit) + 1)) / 2
        return Likelihood(value, parameters)
