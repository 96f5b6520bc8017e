"""The Family seam: the distribution of the target, and its link to the linear predictor."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.expressions import Expression
from fitline.regression.scores import ErrorSums, weighted_sum

_NONE = np.empty(0)


class FittedRows(NamedTuple):
    """Some rows beside a fit of them. Arrays are (rows,), in working units.

    The target comes less a `shift`, which keeps the digits that a large mean would cost, and `residuals` is the target
    less its prediction. With a link, `linear` is the linear predictor, and `slopes` the prediction's derivative by it.
    """

    shifted_target: Floats
    shift: float
    residuals: Floats
    weights: Floats | None
    linear: Floats = _NONE
    slopes: Floats = _NONE


class Working(NamedTuple):
    """The weights and residuals (rows,) of a step of reweighted least squares. No weights means that all are 1."""

    weights: Floats | None
    residuals: Floats

    @property
    def scores(self) -> Floats:
        """What each row's columns are multiplied by in the gradient of the log-likelihood."""
        return self.residuals if self.weights is None else self.residuals * self.weights


class Likelihood(NamedTuple):
    """A maximised log-likelihood, NaN where undefined, and the family's own parameters at that maximum, by name."""

    value: float
    parameters: dict[str, float]

    def statistics(self, n: int, rank: int | None) -> dict[str, float]:
        """As fields of `Statistics`. The criteria need the number of free coefficients."""
        statistics = {**self.parameters, "log_likelihood": self.value}
        if rank is not None:
            count = rank + len(self.parameters)
            statistics |= {"aic": 2 * count - 2 * self.value, "bic": math.log(n) * count - 2 * self.value}
        return statistics


class Family(ABC):
    """All that fitting, inference, prediction and the exports know of the target's distribution.

    The defaults are those of the identity link, for a target of any value.
    """

    title: ClassVar[str]
    # With a link, the target has no working unit and no shift, since the linear predictor is on another scale.
    has_link: ClassVar[bool] = False
    is_least_squares: ClassVar[bool] = False
    has_z_tests: ClassVar[bool] = False
    takes_penalty: ClassVar[bool] = False
    intervals: ClassVar[tuple[str, ...]] = ("confidence",)
    # What a target must be, in words that follow "needs".
    target_range: ClassVar[str] = "a number"

    def configured(self, quantile: float | None, scale: float | None, repeats: bool) -> Self:
        """With what its loss depends on: the quantile, a fit's scale in working units, and if weights repeat rows."""
        return self

    def outside_range(self, target: Floats) -> Flags:
        """A missing value is not outside."""
        return np.zeros(target.shape, dtype=np.bool_)

    def mean(self, linear: Floats) -> Floats:
        """The inverse link: predictions on the target's scale, from the linear predictor in the data's units."""
        return linear

    def mean_derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of `mean`."""
        return np.ones_like(linear), np.zeros_like(linear)

    def mean_expression(self, linear: Expression) -> Expression:
        """`mean`, for the exports."""
        return linear

    def fitted_rows(self, target: Floats, linear: Floats, weights: Floats | None) -> FittedRows:
        """From the target and the linear predictor, both in working units."""
        return FittedRows(target, 0.0, target - linear, weights)

    @abstractmethod
    def working(self, rows: FittedRows) -> Working: ...

    @abstractmethod
    def losses(self, rows: FittedRows) -> Floats:
        """Each row's loss before its weight, in multiples of `loss_unit`. Their mean is the score `loss`."""

    def loss_unit(self, unit: float) -> float:
        """From the target's working unit."""
        return unit * unit

    def deviances(self, rows: FittedRows) -> Floats:
        """What each row, before its weight, adds to `deviance`."""
        return self.losses(rows)

    def error_sums(self, rows: FittedRows) -> ErrorSums:
        """What these rows add to the scores."""
        sums = ErrorSums.of(rows.shifted_target, rows.residuals, rows.weights)
        return replace(sums, loss=weighted_sum(self.losses(rows), rows.weights))

    def marked_rows(self, rows: FittedRows) -> dict[str, Flags]:
        """Kinds of row whose shares diagnostics give, by the field's name."""
        return {}

    def deviance(self, sums: ErrorSums) -> float:
        """What a fit minimises, summed over rows, in working units."""
        return sums.loss

    def dispersion(self, sums: ErrorSums, df: int) -> float:
        """What the inverse of the weighted cross-products is multiplied by in the classical covariance."""
        return self.deviance(sums) / df

    def test_df(self, df: int) -> float:
        """The degrees of freedom of the t distribution in tests and intervals, which are infinite for z tests."""
        return math.inf if self.has_z_tests else df

    def likelihood(self, sums: ErrorSums, unit: float, n: int, log_weights: float) -> Likelihood:
        """At the fit. `unit` is the target's working unit, and `log_weights` the sum over precision weights."""
        return Likelihood(math.nan, {})
