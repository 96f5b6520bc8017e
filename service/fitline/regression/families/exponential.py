"""What the generalised linear models share: a link, and a variance that depends on the mean."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from fitline.arrays import Floats
from fitline.expressions import Expression, apply
from fitline.regression.families.base import Family, FittedRows, Working
from fitline.regression.scores import ErrorSums, weighted_sum


class ExponentialFamily(Family):
    """The defaults are those of a canonical link, whose slope is the variance, and of a dispersion of 1."""

    has_link = True
    has_z_tests = True
    takes_penalty = True
    has_canonical_link: ClassVar[bool] = True
    deviance_per_loss: ClassVar[float] = 1.0
    # The targets that a mean can approach but never reach: from above, and from below.
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @abstractmethod
    def link(self, mean: float) -> float:
        """The inverse of `mean`."""

    def working(self, rows: FittedRows) -> Working:
        return Working(weighted(rows.slopes, rows.weights), rows.residuals / rows.slopes)

    def gradients(self, rows: FittedRows) -> Floats:
        """Each row's derivative of its weighted log-likelihood by its linear predictor, at a dispersion of 1."""
        return weighted(rows.residuals, rows.weights)

    def curvatures(self, rows: FittedRows) -> Floats:
        """The negated derivatives of `gradients`."""
        return weighted(rows.slopes, rows.weights)

    def pearson_squares(self, rows: FittedRows) -> Floats:
        """Each squared residual over its variance, before its weight."""
        return rows.residuals * (rows.residuals / rows.slopes)

    @abstractmethod
    def target_terms(self, rows: FittedRows) -> float:
        """The sum over these rows that `likelihood` needs beside the deviance. It depends on no fit."""

    def deviance_from(self, loss: float, rows: FittedRows) -> float:
        """These rows' deviance, given their summed loss."""
        return loss

    def error_sums(self, rows: FittedRows) -> ErrorSums:
        sums = super().error_sums(rows)
        pearson = weighted_sum(self.pearson_squares(rows), rows.weights)
        deviance = self.deviance_from(sums.loss, rows)
        return replace(sums, deviance=deviance, pearson=pearson, target_terms=self.target_terms(rows))

    def deviance(self, sums: ErrorSums) -> float:
        return max(sums.deviance, 0.0)

    def dispersion(self, sums: ErrorSums, df: int) -> float:
        return 1.0


class LogLink(ExponentialFamily):
    def link(self, mean: float) -> float:
        return float(np.log(mean))

    def mean(self, linear: Floats) -> Floats:
        return np.exp(linear)

    def mean_derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(linear)
        return mean, mean

    def mean_expression(self, linear: Expression) -> Expression:
        return apply("exp", linear)

    def fitted_rows(self, target: Floats, linear: Floats, weights: Floats | None) -> FittedRows:
        # Never 0, since residuals are divided by it.
        mean = np.exp(np.maximum(linear, -700.0))
        return FittedRows(target, 0.0, target - mean, weights, linear, mean)


def weighted(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights
