"""Sums of errors that merge across blocks of rows."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.arrays import Floats
from fitline.regression.ranking import Ranking


def weighted_sum(values: Floats, weights: Floats | None) -> float:
    return float(values.sum() if weights is None else values.dot(weights))


@dataclass(frozen=True)
class ErrorSums:
    """Weighted sums over scored rows. The target's mean is `origin` + `mean`, so that an offset costs no digits.

    loss: the family's, which is the squared error unless it says otherwise.
    deviance, pearson, target_terms: of a family with a link; see `ExponentialFamily`. ranking: of yeses and noes.
    """

    rows: int = 0
    weight: float = 0.0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    origin: float = 0.0
    mean: float = 0.0
    variation: float = 0.0
    loss: float = 0.0
    deviance: float = 0.0
    pearson: float = 0.0
    target_terms: float = 0.0
    ranking: Ranking | None = None

    @classmethod
    def of(cls, target: Floats, residuals: Floats, weights: Floats | None) -> "ErrorSums":
        if not len(target):
            return cls()

        def squares(values: Floats) -> float:
            return float(values.dot(values if weights is None else values * weights))

        weight = float(len(target) if weights is None else weights.sum())
        # A value of the target itself, so that a constant one varies by exactly 0.
        origin = float(target[0])
        deviations = target - origin
        mean = weighted_sum(deviations, weights) / weight
        deviations -= mean
        squared = squares(residuals)
        absolute = weighted_sum(np.abs(residuals), weights)
        return cls(len(target), weight, squared, absolute, origin, mean, squares(deviations), loss=squared)

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        if not (self.rows and other.rows):
            return self if self.rows else other
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.mean - self.mean)
        return ErrorSums(
            self.rows + other.rows,
            weight,
            self.squared_error + other.squared_error,
            self.absolute_error + other.absolute_error,
            self.origin,
            self.mean + gap * (other.weight / weight),
            self.variation + other.variation + gap * gap * self.weight * (other.weight / weight),
            self.loss + other.loss,
            self.deviance + other.deviance,
            self.pearson + other.pearson,
            self.target_terms + other.target_terms,
            self.ranking + other.ranking if self.ranking and other.ranking else None,
        )

    @property
    def r2(self) -> float:
        return 1 - self.squared_error / self.variation if self.variation > 0 else math.nan
