"""The linear algebra of testing several restrictions on the coefficients at once."""

import math

import numpy as np

from fitline.arrays import Floats
from fitline.regression.covariance import NO_ERROR, CoefficientCovariance
from fitline.regression.linalg.double_double import DoubleDouble

# What is left of an entry is rounding if it is below this share of the terms that it was summed from.
_CANCELLED = 1e-10
# As a share of the size of a collinearity's terms.
_ROUNDING = 1e-15


def without_rounding(factors: Floats, sizes: Floats, whitener: Floats) -> Floats:
    """Collinearities (p, r) of these `sizes` (r,), with 0 for the columns that have no part in them.

    Each is a regression of rounded numbers, which gives every column a little weight. A column has a part in it only if
    what sets it apart from the other columns, times its factor, is more than that rounding. `whitener` is (p, k).
    """
    inflation = np.linalg.norm(whitener, axis=1) / np.linalg.norm(whitener[:, 0])
    return np.where(np.abs(factors) > _ROUNDING * np.outer(inflation, sizes), factors, 0.0)


def eliminated(rows: Floats) -> tuple[Floats, Floats]:
    """The rows (m, n) after Gaussian elimination, and the weights (m, m) by which each is a sum of those given.

    A row that those before it determine becomes 0. Each entry is judged by its own terms, so units do not matter.
    """
    rows = rows.copy()
    sizes = np.abs(rows)
    weights = np.eye(len(rows))
    for at, row in enumerate(rows):
        row[np.abs(row) <= _CANCELLED * sizes[at]] = 0
        if row.any():
            pivot = np.abs(row).argmax()
            later = at + 1 + np.flatnonzero(rows[at + 1 :, pivot])
            factors = rows[later, pivot, None] / row[pivot]
            rows[later] -= factors * row
            sizes[later] += np.abs(factors * row)
            weights[later] -= factors * weights[at]
    return rows, weights


def well_conditioned(rows: DoubleDouble, values: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
    """The equations rows·x = values, (q, k) and (q,), restated with rows that are all but orthonormal.

    Each new equation combines only the old one in its place and those before it. Where rows are nearly parallel, as
    for high powers, a float64 factorisation is only a first guess, so it is applied in double-double and repeated.
    """
    for _ in range(2):
        mixing = DoubleDouble.of(np.asarray(np.linalg.inv(_lower_factor(rows.high)), np.float64))
        rows, values = mixing @ rows, mixing @ values
    return rows, values


def chi_squared(
    covariance: CoefficientCovariance, rows: Floats, values: Floats, given: int, least_error: float
) -> float:
    """Wald's statistic for whitened combinations (q, k), estimated at `values`, where the first `given` are known.

    It is NaN where some combination of length 1 has no more than the `least_error`.
    """
    if not covariance.noise:
        return math.nan
    lower = _lower_factor(rows)
    distances = np.linalg.solve(lower, values)
    if covariance.root is None:
        return float(distances[given:] @ distances[given:]) / covariance.noise
    root = np.linalg.solve(lower, rows @ covariance.root.T)
    variances = root @ root.T
    spectrum = np.linalg.eigvalsh(variances)
    if spectrum[0] <= max(NO_ERROR**2 * spectrum[-1], least_error**2):
        return math.nan
    distances = np.linalg.solve(np.linalg.cholesky(variances), distances)[given:]
    return float(distances @ distances)


def _lower_factor(rows: Floats) -> Floats:
    """L with L·Lᵀ = rows·rowsᵀ, without forming that product."""
    return np.asarray(np.linalg.qr(rows.T, mode="r")).T
