"""Estimates, errors and Wald tests for linear combinations of a stored model's coefficients.

They go through the covariance's factors and never through the matrix, which would square the design's condition number.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError
from fitline.prediction.kinds import linear_predictor_for
from fitline.prediction.model import Details, FittedModel
from fitline.regression.covariance import NO_ERROR, CoefficientCovariance
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.restrictions import chi_squared, well_conditioned, without_rounding
from fitline.schemas.questions import WaldTest
from fitline.schemas.results import Coefficient, finite

# Up to this many combinations, double-double takes no time to speak of.
_FEW = 64


class Combinations(NamedTuple):
    """q weighted sums of the coefficients at some m positions. `weights` is (q, m), for working units."""

    positions: Integers
    weights: DoubleDouble


class StoredEstimates:
    """A model's p coefficients and their covariance, in working units.

    exponents: (p,). Times 2 to this power, a coefficient is in the data's units.
    """

    def __init__(self, model: FittedModel, details: Details) -> None:
        self.model = model
        self._details = details
        self.linear = linear_predictor_for(model, lambda: details)
        self.slots = np.array([regressor.slot for regressor in self.linear.regressors], dtype=np.int64)
        self.slopes = self.linear.slopes[self.slots]
        self.exponents: Integers = np.frexp(self.linear.unit)[1] - np.frexp(self.linear.design.units[self.slots])[1]
        self.is_estimated = np.array([row.estimate is not None for row in model.coefficients], dtype=np.bool_)

    def check_covariance(self, lacking: str) -> None:
        """`lacking` is what the model would have none of, such as `tests`."""
        if self.model.internals.df is None:
            raise InvalidError("no_covariance", f"This model has no {lacking}, because {self.model.why_no_covariance}.")

    @property
    def covariance(self) -> CoefficientCovariance:
        return self.linear.covariance

    @property
    def df_denominator(self) -> int | None:
        return None if math.isinf(self.covariance.df) else int(self.covariance.df)

    @property
    def _least_error(self) -> float:
        """A robust error can be 0, as those of the clusters' own effects are, and then comes out below this."""
        return NO_ERROR * math.sqrt(self.covariance.noise) * (self.model.spec.covariance.type != "classical")

    @cached_property
    def whitener(self) -> DoubleDouble:
        """(p, k): each coefficient in the basis of `covariance`."""
        factors = self._details.covariance
        assert factors, "only a model with degrees of freedom is asked for errors"
        if factors.whitener_low is None:
            return DoubleDouble.of(factors.whitener.T)
        return DoubleDouble(factors.whitener.T, factors.whitener_low.T)

    @cached_property
    def collinearities(self) -> Floats:
        """(p, r): changes to the coefficients that no training row's prediction would show."""
        internals = self.model.internals
        factors = internals.collinearity_factors()
        if not factors.size or internals.df is None:
            return factors
        sizes = np.array([each.size for each in internals.collinearities])
        return without_rounding(factors, sizes, self.whitener.high)

    def values(self, combinations: Combinations) -> DoubleDouble:
        return combinations.weights @ self.slopes[combinations.positions]

    def whitened(self, combinations: Combinations) -> DoubleDouble:
        whitener = self.whitener[combinations.positions]
        if len(combinations.weights.high) <= _FEW or whitener.low.any():
            return combinations.weights @ whitener
        return DoubleDouble.of(combinations.weights.high @ whitener.high)

    def as_coefficients(
        self, names: Sequence[str], estimates: Floats, gradients: Combinations, exponents: Integers
    ) -> list[Coefficient]:
        """Estimates with delta-method errors, where the model has any. `exponents` take them to the data's units."""
        estimates = np.ldexp(estimates, exponents)
        columns = {"estimate": estimates}
        if self.model.internals.df is not None:
            whitened = self.whitened(gradients).high
            errors = self.covariance.errors(whitened)
            errors[np.isnan(estimates) | (errors < self._least_error * np.linalg.norm(whitened, axis=1))] = np.nan
            columns |= self.covariance.tests(estimates, np.ldexp(errors, exponents))
        return [
            Coefficient(term=name, **dict(zip(columns, map(finite, row), strict=True)))
            for name, row in zip(names, np.array(list(columns.values())).T.tolist(), strict=True)
        ]

    def wald_test(self, combinations: Combinations, values: DoubleDouble, given: int = 0) -> WaldTest:
        """The test that independent combinations, estimated at `values`, are 0. The first `given` are assumed to be."""
        df = len(values.high) - given
        if not df:
            return WaldTest(df=0, statistic=None, p_value=None)
        rows = self.whitened(combinations)
        if len(values.high) > 1 and rows.low.any():
            rows, values = well_conditioned(rows, values)
        statistic = chi_squared(self.covariance, rows.high, values.high, given, self._least_error)
        p_value = self.covariance.joint_p_value(statistic / df, df)
        statistic /= 1 if self.df_denominator is None else df
        return WaldTest(df=df, statistic=finite(statistic), p_value=finite(p_value))

    def matrix(self) -> Floats:
        """The covariance (p, p) in the data's units, with NaN for a coefficient that has no estimate."""
        self.check_covariance("covariance")
        covariance = self.covariance
        whitener = self.whitener.high
        root = whitener * math.sqrt(covariance.noise) if covariance.root is None else whitener @ covariance.root.T
        root = np.where(self.is_estimated[:, None], np.ldexp(root, self.exponents[:, None]), np.nan)
        matrix: Floats = root @ root.T
        return matrix
