"""From an interior point near the optimum onto the vertex itself: a plane through as many rows as it has columns."""

import math

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.regression.linalg.rows import RowMatrix, cholesky_solver
from fitline.regression.robust_losses import ON_PLANE

# An edge along which the loss falls by less than this share of one row's pull is level, but for rounding.
_LEVEL = 1e-8
_MOST_PIVOTS = 20
_MOST_BALANCING_STEPS = 10
# With more rows on the plane than this for each column, they are taken to be ties, and not repeats of a few rows.
_MOST_REPEATS = 20


def on_vertex(rows: RowMatrix, coefficients: Floats, size: float) -> Floats:
    """An interior point stops just short of the rows that the plane passes through. This takes it onto them."""
    residuals = rows.residuals(coefficients)
    on_plane = np.abs(residuals) < 100 * ON_PLANE * size
    if not on_plane.any():
        return coefficients
    products, sums = rows.normal_equations(on_plane.astype(float), residuals * on_plane)
    moved = coefficients + cholesky_solver(products)(sums)
    # A row that merely lies close would keep the others from being met.
    is_met = np.abs(rows.residuals(moved)[on_plane]).max() < np.abs(residuals[on_plane]).max() / 10
    return moved if is_met else coefficients


def best_vertex(rows: RowMatrix, quantile: float, coefficients: Floats, residuals: Floats, size: float) -> Floats:
    """Simplex steps from a vertex with these residuals, for as long as an edge leads down.

    The tilt that breaks ties can also outweigh the slope of an edge that is all but level, and this undoes that.
    """
    k = len(coefficients)
    for _ in range(_MOST_PIVOTS):
        met = np.flatnonzero(np.abs(residuals) < ON_PLANE * size)
        if not k <= len(met) <= _MOST_REPEATS * k:
            break
        basis, copies = np.unique(rows.dense(met), axis=0, return_inverse=True)
        if len(basis) != k:
            break
        pulls = rows.weights * (quantile - (residuals < 0))
        pulls[met] = 0
        try:
            inverse = np.linalg.inv(basis)
        except np.linalg.LinAlgError:
            break
        # What each row on the plane must pull to balance the others. It can give from quantile - 1 to quantile.
        needed = -rows.sums(pulls) @ inverse / np.bincount(copies.ravel(), rows.weights[met])
        excess = np.maximum(needed - quantile, quantile - 1 - needed)
        leaving = excess.argmax()
        if not excess[leaving] > _LEVEL:
            break
        edge = -np.sign(needed[leaving]) * inverse[:, leaving]
        # The plane turns until it meets another row.
        rates = rows.times(edge) / residuals
        rates[met] = 0
        if not rates.max() > 0:
            break
        coefficients = coefficients + edge / rates.max()
        residuals = rows.residuals(coefficients)
    return coefficients


def ties_prove_best(rows: RowMatrix, whitener: Floats, quantile: float, residuals: Floats, is_tied: Flags) -> bool:
    """Whether the many rows on a plane can balance all others, which makes it the one best plane.

    Each may pull by its rank less 1 - quantile, for any rank in (0, 1). Newton's method looks for ranks that are a
    logistic function of the columns.
    """
    pulls = quantile - (residuals < 0)
    log_odds = np.full(len(rows), math.log((1 - quantile) / quantile))
    for _ in range(_MOST_BALANCING_STEPS):
        ranks = np.reciprocal(1 + np.exp(-log_odds))
        np.subtract(ranks, 1 - quantile, out=pulls, where=is_tied)
        products, sums = rows.normal_equations(rows.weights * ranks * (1 - ranks) * is_tied, rows.weights * pulls)
        if not (np.isfinite(products).all() and np.linalg.eigvalsh(whitener @ products @ whitener.T)[0] > 1e-9):
            return False
        step = rows.times(cholesky_solver(products)(sums)) * is_tied
        # Along their tangents the ranks then balance exactly, and a step below 1 takes none out of bounds.
        if np.abs(step).max() < 1:
            return True
        log_odds -= step
    return False
