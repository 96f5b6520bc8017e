"""Exact quantile regression, after Portnoy and Koenker (1997).

A fit to a sample says which rows lie clearly above or below the plane. Those count only by their sums, so the linear
program is solved on the band of rows between them. If the others then keep their sides, that is the optimum.
"""

import math

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.regression.linalg.rows import RowMatrix
from fitline.regression.robust_losses import ON_PLANE
from fitline.regression.solvers.convergence import OnIteration
from fitline.regression.solvers.quantile.interior_point import interior_point
from fitline.regression.solvers.quantile.vertex import best_vertex, on_vertex, ties_prove_best

# Up to this many rows, sampling saves nothing.
_FEW_ROWS = 5000
# The band reaches this many standard errors of the sample's plane to either side.
_REACH = 4
# The sample and the band are held in memory up to this many numbers, or 8 for each row of the whole.
_HELD_VALUES = 2**24
_TILT = 1e-5
# Not a small one, with which a simulated target may have been drawn: the sample would then follow the target.
_SEED = 0x51A7E5EED


def fit_quantile(
    rows: RowMatrix, whitener: Floats, quantile: float, repeats: bool, size: float, on_iteration: OnIteration
) -> Floats:
    """The coefficients (k,) of least pinball loss.

    `whitener` (k, k) makes the weighted columns orthonormal. `repeats` says that the weights are frequencies.
    `size` is that of a typical target.
    """
    by_slot = rows.by_slot(whitener.T)
    variances = rows.by_row(lambda tile: tile.squared_norms(by_slot))
    quantiles = _tilted(rows, whitener, quantile, variances if repeats else variances * rows.weights)

    def solve(some: RowMatrix, own_quantiles: Floats, start: Floats) -> Floats:
        return interior_point(some, own_quantiles, start, size, on_iteration)

    n, k = len(rows), len(whitener)
    most_values = max(_HELD_VALUES, 8 * n)
    coefficients = np.zeros(k)
    spread = 2 * _REACH * math.sqrt(quantile * (1 - quantile) * k)
    n_sampled = max((n * spread / 2) ** (2 / 3), 20 * k)
    n_near = n * (spread / math.sqrt(n_sampled) + 10 * k / n_sampled)
    if n > _FEW_ROWS and n_sampled + n_near < n / 2:
        chosen, weights = _sample(rows.weights, variances, n_sampled)
        sample = rows.subset(chosen, weights, most_values)
        coefficients = on_vertex(sample, solve(sample, np.full(len(chosen), quantile), coefficients), size)
        del sample
        residuals = rows.residuals(coefficients)
        band = np.abs(residuals) < ON_PLANE * size
        if np.count_nonzero(band) > n_near and ties_prove_best(rows, whitener, quantile, residuals, band):
            return coefficients
        distances = np.divide(residuals, np.sqrt(variances), out=variances)
        # A row of zeros is at no distance that the coefficients could change.
        distances[np.isnan(distances)] = np.inf
        distances[band] = 0
        for attempt in range(n):
            band |= _nearest(distances, int(n_near / 2))
            if np.count_nonzero(band) > n / 2:
                break
            reduced, own_quantiles = _reduced(rows, quantiles, band, distances > 0, most_values)
            candidate = on_vertex(reduced, solve(reduced, own_quantiles, coefficients), size)
            residuals = rows.residuals(candidate)
            wrong = ~band & (residuals * np.sign(distances) < -ON_PLANE * size)
            if not wrong.any():
                return best_vertex(rows, quantile, candidate, residuals, size)
            # Where many rows changed sides, the band was too narrow to hold the plane, which then says little.
            if is_far := np.count_nonzero(wrong) > n_near / 4:
                n_near *= 3
            else:
                band |= wrong
            if attempt > 1 and not is_far:
                n_near *= 2
    coefficients = on_vertex(rows, solve(rows, quantiles, coefficients), size)
    return best_vertex(rows, quantile, coefficients, rows.residuals(coefficients), size)


def _tilted(rows: RowMatrix, whitener: Floats, quantile: float, leverages: Floats) -> Floats:
    """Each row's quantile, lowered by a trace that depends on its columns alone.

    Several planes are often equally good, as for the median of an even number. The trace picks one of them that passes
    through k rows, whatever the rows' order or units. Over all rows it adds up to a minute share of one row's pull.
    """
    irregular = np.sqrt(np.arange(len(whitener)) + 2.0) % 1 + 0.5
    waves = np.sin(rows.times(irregular @ whitener * math.sqrt(rows.weights.sum())), dtype=np.float32)
    tilted: Floats = quantile - (waves + 2) * leverages * min(_TILT, quantile / 6)
    return tilted


def _sample(weights: Floats, variances: Floats, size: float) -> tuple[Integers, Floats]:
    """Rows drawn by weight and by leverage, so that no rare level is missed, and weights that make up for the draw."""
    leverages = weights * variances
    chances = np.minimum(size / 2 * (weights / weights.sum() + leverages / leverages.sum()), 1)
    chosen = np.flatnonzero(np.random.default_rng(_SEED).random(len(weights)) < chances)
    return chosen, weights[chosen] / chances[chosen]


def _nearest(distances: Floats, count: int) -> Flags:
    """So many rows on each side of the plane, and those on it."""
    ranks = np.count_nonzero(distances < 0) - count, np.count_nonzero(distances <= 0) + count
    least, greatest = (np.partition(distances, at)[at] for at in np.clip(ranks, 0, len(distances) - 1))
    is_near: Flags = (distances >= least) & (distances <= greatest)
    return is_near


def _reduced(
    rows: RowMatrix, quantiles: Floats, band: Flags, is_above: Flags, most_values: int
) -> tuple[RowMatrix, Floats]:
    """The band and the rows' quantiles, with one more row for each side that pulls as all the others there do."""
    chosen = np.flatnonzero(band)
    reduced = rows.subset(chosen, rows.weights[chosen], most_values)
    own_quantiles = quantiles[chosen]
    for above in (True, False):
        side = ~band & (is_above == above)
        if side.any():
            pulls = rows.weights * (quantiles if above else 1 - quantiles) * side
            total = pulls.sum()
            weight = rows.weights.dot(side)
            reduced = reduced.with_row(rows.sums(pulls) / total, pulls.dot(rows.target) / total, weight)
            own_quantiles = np.append(own_quantiles, total / weight if above else 1 - total / weight)
    return reduced, own_quantiles
