"""Standard errors, tests and likelihoods, by the conventions of R's lm and sandwich. Undefined values are NaN."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.arrays import Floats
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import Tile, squared_norms
from fitline.regression.special import special

# A robust error below this share of the classical one is the rounding of 0.
NO_ERROR = 1e-6
# Above this, a leverage is 1 but for rounding.
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class CoefficientCovariance:
    """The covariance of the effects (see `Solution`), and the degrees of freedom of its t distribution.

    It is noise·I, or rootᵀ·root where errors are robust. With infinite degrees of freedom, tests are z tests.
    """

    noise: float
    df: float
    root: Floats | None = None

    def errors(self, whitened: Floats) -> Floats:
        """The standard errors of some combinations of the coefficients, each given whitened as a row."""
        if self.root is None:
            return np.sqrt(squared_norms(whitened)) * math.sqrt(self.noise)
        return np.sqrt(squared_norms(whitened @ self.root.T))

    def errors_of_rows(self, tile: Tile, whitener: DoubleDouble | Floats) -> Floats:
        """The standard errors of these rows' predictions. The whitener is by slot."""
        return np.concatenate([self.errors(part.times(whitener)) for part in tile.parts(whitener)])

    def quantile(self, level: float) -> float:
        tail = (1 - level) / 2
        return -float(special().ndtri(tail) if math.isinf(self.df) else special().stdtrit(self.df, tail))

    def p_values(self, t_values: Floats) -> Floats:
        below = -np.abs(t_values)
        p_values: Floats = 2 * (special().ndtr(below) if math.isinf(self.df) else special().stdtr(self.df, below))
        return p_values

    def tests(self, estimates: Floats, errors: Floats) -> dict[str, Floats]:
        """The fields of `Coefficient` that follow from its standard error."""
        t_values = np.where(errors > 0, estimates / errors, np.nan)
        margins = self.quantile(0.95) * errors
        return {
            "std_error": errors,
            "t_value": t_values,
            "p_value": self.p_values(t_values),
            "ci_lower": estimates - margins,
            "ci_upper": estimates + margins,
        }

    def wald_test(self, effects: Floats, first: int) -> tuple[float, float]:
        """F and its p-value for the hypothesis that the coefficients from `first` on are all zero."""
        tested = effects[first:]
        if not len(tested) or not self.noise:
            return math.nan, math.nan
        if self.root is None:
            statistic = float(tested @ tested) / self.noise / len(tested)
        else:
            variances, directions = np.linalg.eigh(self.root[:, first:].T @ self.root[:, first:])
            if variances[0] <= 1e-12 * variances[-1]:
                # With fewer clusters than coefficients, some combination has no estimated variance.
                return math.nan, math.nan
            statistic = float(((tested @ directions) ** 2 / variances).mean())
        return statistic, self.joint_p_value(statistic, len(tested))

    def joint_p_value(self, f_statistic: float, n_tested: int) -> float:
        if math.isinf(self.df):
            return float(special().chdtrc(n_tested, f_statistic * n_tested))
        return float(special().fdtrc(n_tested, self.df, f_statistic))


def square_root(covariance: Floats) -> Floats:
    """R with RᵀR = covariance, which may be singular."""
    variances, directions = np.linalg.eigh(covariance)
    root: Floats = (directions * np.sqrt(np.maximum(variances, 0))).T
    return root
