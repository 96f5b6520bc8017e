"""Sums over residuals that merge across blocks, and the tests drawn from them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.arrays import Floats


@dataclass(frozen=True)
class ResidualMoments:
    """Of residuals in their rows' order: the sums of powers 0 to 4, the sum of squared steps, and the two ends."""

    powers: Floats
    steps: float = 0.0
    ends: tuple[float, ...] = ()

    @classmethod
    def of(cls, residuals: Floats, repeats: Floats) -> "ResidualMoments":
        squares = residuals * residuals
        weighted = residuals * repeats
        powers = [repeats.sum(), weighted.sum(), squares @ repeats, squares @ weighted, (squares * squares) @ repeats]
        return cls(np.array(powers), float((np.diff(residuals) ** 2).sum()), (*residuals[:1], *residuals[-1:]))

    def __add__(self, later: "ResidualMoments") -> "ResidualMoments":
        if not (self.ends and later.ends):
            return self if self.ends else later
        steps = self.steps + later.steps + (later.ends[0] - self.ends[1]) ** 2
        return ResidualMoments(self.powers + later.powers, steps, (self.ends[0], later.ends[1]))

    @property
    def durbin_watson(self) -> float:
        return float(self.steps / self.powers[2])

    def jarque_bera(self) -> tuple[float, float, float]:
        """The statistic, the skewness and the kurtosis, which is 3 for a normal distribution."""
        _, mean, m2, m3, m4 = self.powers / self.powers[0]
        variance = m2 - mean**2
        skewness = (m3 - 3 * mean * m2 + 2 * mean**3) / variance**1.5
        kurtosis = (m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4) / variance**2
        return self.powers[0] / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), skewness, kurtosis


def chi_squared_tail(statistic: float, df: int) -> float:
    return float(special.chdtrc(df, statistic)) if df else math.nan
