"""Problems for the iterative and penalised solvers, with moments and answers from exact arithmetic."""

from fractions import Fraction

import mpmath
import numpy as np

from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.mean_covariance import CentredRows, Coefficients, MeanCovariance

exactly = np.vectorize(Fraction, otypes=[object])


def _double_double(fractions):
    high = fractions.astype(float)
    return DoubleDouble(high, (fractions - exactly(high)).astype(float))


def _whole_numbers(values):
    """Python integers, and the power of two that they are to be divided by."""
    fractions = exactly(values)
    denominator = max(value.denominator for value in fractions.flat)
    return np.vectorize(int, otypes=[object])(fractions * denominator), denominator


class Sample:
    """Columns `x` (floats or fractions), a target `y` and optional weights."""

    def __init__(self, x, y, weights=None, units=None):
        self.x, self.y, self.weights = x.astype(float), y, weights
        table = exactly(np.column_stack([x, y]))
        self.units = np.ldexp(1.0, np.frexp(np.abs(table.astype(float)).max(axis=0))[1]) if units is None else units
        self._working = table / exactly(self.units)
        values, denominator = _whole_numbers(self._working)
        counts, _ = _whole_numbers(np.ones(len(y)) if weights is None else weights)
        self._mean = counts @ values / Fraction(counts.sum() * denominator)
        self._squares = (values.T * counts) @ values / Fraction(counts.sum() * denominator**2)
        self._covariance = self._squares - np.outer(self._mean, self._mean)
        weight = float(len(y) if weights is None else weights.sum())
        self.stats = MeanCovariance(weight, _double_double(self._mean), _double_double(self._covariance), self.units)

    def part(self, rows):
        return Sample(self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows], self.units)

    def rows(self):
        return CentredRows(np.ascontiguousarray((self._working - self._mean).astype(float)), self.weights)

    def coefficients(self, fitted):
        """The intercept and slopes, in the data's units."""
        return np.append(fitted.intercept, fitted.slopes / self.units[:-1]) * self.units[-1]

    def minimiser(self, intercept=True, penalty=None, signs=None):
        """Solved to 100 digits. An L1 penalty needs the slopes' signs, and they are proved optimal."""
        with mpmath.workdps(100):
            precisely = np.vectorize(lambda value: mpmath.mpf(value.numerator) / value.denominator, otypes=[object])
            moments = precisely(self._covariance if intercept else self._squares)
            units, mean = precisely(exactly(self.units)), precisely(self._mean)
            p = len(units) - 1
            l1 = l2 = signed = slopes = np.zeros(p, dtype=object)
            if penalty:
                reach = precisely(self._covariance).diagonal() ** 0.5 if penalty.standardize else 1 / units
                l1 = reach[:-1] * penalty.alpha * penalty.l1_ratio / units[-1]
                l2 = reach[:-1] ** 2 * penalty.alpha * (1 - penalty.l1_ratio)
            free = moments.diagonal()[:-1] != 0
            if penalty and penalty.l1_ratio:
                free, signed = signs != 0, l1 * signs
            hessian, slopes = moments[:-1, :-1] + np.diag(l2), slopes.copy()
            if free.any():
                scales = hessian.diagonal()[free] ** -0.5
                system = mpmath.matrix((hessian[np.ix_(free, free)] * np.outer(scales, scales)).tolist())
                slopes[free] = list(mpmath.lu_solve(system, list((moments[-1, :-1] - signed)[free] * scales))) * scales
            assert all(slopes * signed >= 0), "a slope has the wrong sign"
            assert all((abs(moments[-1, :-1] - hessian @ slopes) <= l1 * (1 + 1e-11))[~free]), "a zero is not optimal"
            return Coefficients(float(mean[-1] - mean[:-1] @ slopes) if intercept else 0.0, slopes.astype(float))


def correlated(seed, n=60, p=5, correlation=0.8, noise=1.0, weighted=False, units=1.0, target_unit=1.0):
    rng = np.random.default_rng(seed)
    x = np.sqrt(correlation) * rng.normal(size=(n, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    y = 3 + x @ (rng.normal(size=p) * (np.arange(p) % 3 != 2)) + noise * rng.normal(size=n)
    weights = rng.uniform(0.1, 3, n) if weighted else None
    return Sample((x + rng.normal(size=p)) * units, y * target_unit, weights)


def polynomial(low, high, degree, noise=0.1, n=61):
    """Raw powers of an evenly spaced column, and a wave to fit with them."""
    x = np.linspace(low, high, n)
    y = np.sin(np.linspace(0, 7, n)) + noise * np.random.default_rng(degree).normal(size=n)
    return Sample(exactly(x)[:, None] ** np.arange(1, degree + 1).astype(object), y)
