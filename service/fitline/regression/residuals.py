"""Sums over residuals that merge across blocks, and the tests drawn from them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.arrays import Floats


@dataclass(frozen=True)
class ResidualSteps:
    """Of residuals in their rows' order: the sum of squared steps from each to the next, and the two ends."""

    squares: float = 0.0
    ends: tuple[float, ...] = ()

    @classmethod
    def of(cls, residuals: Floats) -> "ResidualSteps":
        if not len(residuals):
            return cls()
        first, last = float(residuals[0]), float(residuals[-1])
        # Every fit sums these, and two dot products cost less than an array of steps.
        products = float(residuals.dot(residuals) - residuals[1:].dot(residuals[:-1]))
        return cls(2 * products - first * first - last * last, (first, last))

    def __add__(self, later: "ResidualSteps") -> "ResidualSteps":
        if not (self.ends and later.ends):
            return self if self.ends else later
        step = later.ends[0] - self.ends[1]
        return ResidualSteps(self.squares + later.squares + step * step, (self.ends[0], later.ends[1]))


@dataclass(frozen=True)
class ResidualMoments:
    """Of residuals in their rows' order: the sums of powers 0 to 4, and their steps."""

    powers: Floats
    steps: ResidualSteps = ResidualSteps()

    @classmethod
    def of(cls, residuals: Floats, repeats: Floats) -> "ResidualMoments":
        squares = residuals * residuals
        weighted = residuals * repeats
        powers = [repeats.sum(), weighted.sum(), squares @ repeats, squares @ weighted, (squares * squares) @ repeats]
        return cls(np.array(powers), ResidualSteps.of(residuals))

    def __add__(self, later: "ResidualMoments") -> "ResidualMoments":
        return ResidualMoments(self.powers + later.powers, self.steps + later.steps)

    @property
    def durbin_watson(self) -> float:
        return float(self.steps.squares / self.powers[2])

    def jarque_bera(self) -> tuple[float, float, float]:
        """The statistic, the skewness and the kurtosis, which is 3 for a normal distribution."""
        _, mean, m2, m3, m4 = self.powers / self.powers[0]
        variance = m2 - mean**2
        skewness = (m3 - 3 * mean * m2 + 2 * mean**3) / variance**1.5
        kurtosis = (m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4) / variance**2
        return self.powers[0] / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), skewness, kurtosis


def chi_squared_tail(statistic: float, df: int) -> float:
    return float(special.chdtrc(df, statistic)) if df else math.nan
