"""The objective that the penalised solvers and descent minimise, and the loss of any coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.mean_covariance import MeanCovariance

# A penalty beyond this holds its coefficient at 0, and would overflow double-double products.
_CRUSHING = 1e280


@dataclass(frozen=True)
class ElasticNet:
    """The penalty alpha·(l1_ratio·‖b‖₁ + (1 - l1_ratio)·‖b‖²/2), with a positive alpha in the data's units."""

    alpha: float
    l1_ratio: float
    standardize: bool


@dataclass(frozen=True)
class Quadratic:
    """Half the mean squared error, b·gram·b/2 - cross·b + a constant, with the intercept at its best for every b.

    A point b holds the slopes of `columns`, with these and the target divided by powers of two near their sizes.
    """

    stats: MeanCovariance
    intercept: bool
    columns: Integers  # (k,), those that can have a slope
    scales: Floats  # (k + 1,), in working units; the target's is last
    gram: DoubleDouble  # (k, k)
    cross: DoubleDouble  # (k,)
    total: float  # the mean squared error at b = 0
    # The penalty acts on b·reach·2^exponent. Kept apart, since squares of the data's units can overflow.
    reach: Floats  # (k,)
    exponent: Integers  # (k,)

    @classmethod
    def of(cls, stats: MeanCovariance, intercept: bool, standardize: bool) -> Self:
        deviations = (column_sizes(stats, centred=True) if stats.deviations is None else stats.deviations)[:-1]
        sizes = column_sizes(stats, centred=intercept)
        usable = sizes[:-1] > 0
        if standardize:
            # A constant column has no deviation to be penalised by. It stands in for an intercept, and one will do.
            usable[np.flatnonzero(usable & (deviations == 0))[1:]] = False
        columns = np.flatnonzero(usable)
        kept = np.append(columns, len(usable))
        scales = power_of_two(sizes[kept])
        moments = stats.covariance if usable.all() else stats.covariance[np.ix_(kept, kept)]
        if not intercept:
            moments = moments + stats.mean[kept, None] * stats.mean[None, kept]
        moments = moments.scaled(1 / np.outer(scales, scales))
        if standardize:
            reach = deviations[columns] / scales[:-1]
            exponent = np.zeros_like(columns)
        else:
            reach = np.ones(len(columns))
            exponent = -_log2(scales[:-1]) - _log2(stats.units[columns])
        gram = DoubleDouble(moments.high[:-1, :-1].copy(), moments.low[:-1, :-1])
        total = float(moments.high[-1, -1])
        return cls(stats, intercept, columns, scales, gram, moments[-1, :-1], total, reach, exponent)

    @cached_property
    def target_exponent(self) -> int:
        """The target is divided by two to this power, from the data's units."""
        return int(_log2(self.scales[-1:])[0] + _log2(self.stats.units[-1:])[0])

    def penalised(self, alpha: float, l1_ratio: float) -> "Objective":
        mantissa, power = np.frexp(alpha)
        with np.errstate(over="ignore"):
            l1 = np.ldexp(mantissa * l1_ratio * self.reach, power + self.exponent - self.target_exponent)
            l2 = np.ldexp(mantissa * (1 - l1_ratio) * self.reach**2, power + 2 * self.exponent)
        l1[np.maximum(l1, l2) > _CRUSHING] = _CRUSHING
        if l1_ratio == 1:
            # The lasso is indifferent between duplicate columns. A few last bits make it prefer the earlier.
            l1 *= 1 + 2.0**-50 * np.arange(len(l1))
        return Objective(self.gram, self.cross, l1, np.minimum(l2, _CRUSHING))

    def coefficients_of(self, points: Floats) -> tuple[Floats, Floats]:
        """The intercepts (m,) and slopes (m, p), in working units, of points (m, k)."""
        slopes = np.zeros((len(points), len(self.stats.units) - 1))
        slopes[:, self.columns] = points * (self.scales[-1] / self.scales[:-1])
        return mean_residuals(self.stats, slopes).high if self.intercept else np.zeros(len(points)), slopes


@dataclass(frozen=True)
class Objective:
    """b·gram·b/2 - cross·b + Σ l1·|b| + Σ l2·b²/2."""

    gram: DoubleDouble
    cross: DoubleDouble
    l1: Floats
    l2: Floats

    def negative_gradient(self, point: Floats) -> Floats:
        """The negative gradient of all but the L1 term."""
        return self.cross.high - self.gram.high @ point - self.l2 * point

    def precise_negative_gradient(self, point: DoubleDouble) -> DoubleDouble:
        return self.cross - self.gram @ point - point * self.l2

    def hessian(self, face: Integers) -> Floats:
        """The second derivatives among the coordinates in `face`."""
        hessian = self.gram.high.take(face, axis=0).take(face, axis=1)
        hessian.flat[:: len(face) + 1] += self.l2[face]
        return hessian

    def precise_hessian(self, face: Integers) -> DoubleDouble:
        hessian = self.gram[np.ix_(face, face)]
        diagonal = np.diag_indices(len(face))
        hessian[diagonal] = hessian[diagonal] + self.l2[face]
        return hessian


def power_of_two(sizes: Floats) -> Floats:
    """The power of two just above each size, and 1 for 0: dividing by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _log2(powers_of_two: Floats) -> Integers:
    return np.frexp(powers_of_two)[1] - 1


def column_sizes(stats: MeanCovariance, centred: bool) -> Floats:
    """Each column's root mean square and, last, the target's: about its mean, or about 0."""
    deviations = np.sqrt(np.maximum(stats.covariance.high.diagonal(), 0))
    return deviations if centred else np.hypot(deviations, stats.mean.high)


def mean_residuals(stats: MeanCovariance, slopes: Floats, target: float = 1.0) -> DoubleDouble:
    """The mean of target·y - x·b, for each row b of `slopes`."""
    return stats.mean[-1:] * target - (stats.mean[None, :-1] * slopes) @ np.ones(slopes.shape[1])


def mean_squared_errors(stats: MeanCovariance, intercepts: Floats, slopes: Floats, target: float = 1.0) -> Floats:
    """The means (m,) of (target·y - intercept - x·b)², in working units; infinite where they overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        bias = (mean_residuals(stats, slopes, target) - intercepts).high
        factors = np.column_stack([slopes, np.full(len(slopes), -target)])
        errors: Floats = np.einsum("ij,ij->i", factors @ stats.covariance.high, factors) + bias**2
        deviations = column_sizes(stats, centred=True)
        # Close fits and ill-conditioned columns make the terms cancel, and float64 would keep under 11 digits.
        cancelled = errors < 1e-5 * ((factors * deviations) ** 2).sum(axis=1)
        if cancelled.any():
            scales = power_of_two(deviations)
            scaled = factors[cancelled] * np.where(deviations > 0, scales, 0)
            products = (DoubleDouble.of(scaled) @ stats.covariance.scaled(1 / np.outer(scales, scales))) * scaled
            errors[cancelled] = np.maximum((products @ np.ones(len(scales))).high, 0) + bias[cancelled] ** 2
    return np.where(np.isnan(errors), np.inf, errors)
