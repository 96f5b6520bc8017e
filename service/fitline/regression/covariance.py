"""Standard errors, tests and likelihoods, by the conventions of R's lm and sandwich. Undefined values are NaN."""

import importlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.arrays import Floats
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import Tile, squared_norms


@dataclass(frozen=True)
class CoefficientCovariance:
    """The covariance of the effects (see `Solution`), and the degrees of freedom of its t distribution.

    It is noise·I, or rootᵀ·root where errors are robust.
    """

    noise: float
    df: int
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
        return -float(_special().stdtrit(self.df, (1 - level) / 2))

    def p_values(self, t_values: Floats) -> Floats:
        p_values: Floats = 2 * _special().stdtr(self.df, -np.abs(t_values))
        return p_values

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
        return statistic, float(_special().fdtrc(len(tested), self.df, statistic))


def _special() -> Any:
    """SciPy costs the server a tenth of a second and tens of megabytes, so it loads with the first interval."""
    return importlib.import_module("scipy.special")


def square_root(covariance: Floats) -> Floats:
    """R with RᵀR = covariance, which may be singular."""
    variances, directions = np.linalg.eigh(covariance)
    root: Floats = (directions * np.sqrt(np.maximum(variances, 0))).T
    return root
