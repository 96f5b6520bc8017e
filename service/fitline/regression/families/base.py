"""The Family seam: the distribution of the target, and its link to the linear predictor."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from fitline.arrays import Floats
from fitline.expressions import Expression
from fitline.regression.scores import ErrorSums


class FittedRows(NamedTuple):
    """Some rows beside a fit of them. Arrays are (rows,), in working units.

    The target comes less a `shift`, and the linear predictor as its distance from the target, since those keep the
    digits that a large offset would cost.
    """

    shifted_target: Floats
    shift: float
    residuals: Floats
    weights: Floats | None


class Working(NamedTuple):
    """The weights and residuals (rows,) of a Newton step. No weights means that all are 1."""

    weights: Floats | None
    residuals: Floats

    @property
    def scores(self) -> Floats:
        """What each row's columns are multiplied by in the gradient of the log-likelihood."""
        return self.residuals if self.weights is None else self.residuals * self.weights


class Family(ABC):
    """All that fitting, inference, prediction and the exports know of the target's distribution."""

    @abstractmethod
    def mean(self, linear: Floats) -> Floats:
        """The inverse link: predictions on the target's scale, from the linear predictor in the data's units."""

    @abstractmethod
    def mean_expression(self, linear: Expression) -> Expression:
        """`mean`, for the exports."""

    @abstractmethod
    def working(self, rows: FittedRows) -> Working: ...

    @abstractmethod
    def error_sums(self, rows: FittedRows) -> ErrorSums:
        """What these rows add to the scores."""

    @abstractmethod
    def deviance(self, sums: ErrorSums) -> float:
        """The loss that a fit minimises, summed over rows, in working units."""

    @abstractmethod
    def dispersion(self, deviance: float, df: int) -> float:
        """What the inverse of the weighted cross-products is multiplied by in the classical covariance."""

    @abstractmethod
    def likelihood(self, deviance: float, unit: float, n: int, log_weights: float) -> "Likelihood":
        """At the fit. `unit` is the target's working unit, and `log_weights` the sum over precision weights."""


class Likelihood(NamedTuple):
    """A maximised log-likelihood, NaN where undefined, and the family's own parameters at that maximum, by name."""

    value: float
    parameters: dict[str, float]
