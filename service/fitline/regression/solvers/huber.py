"""Huber's M-estimate, with the scale that its own residuals give: what R's MASS::rlm converges to.

For a given scale the loss is convex and piecewise quadratic, so Newton's method ends in a few steps. The scale is the
root of an equation in one unknown, found by secants. Reweighting, as rlm does it, would take ten times the passes.
"""

import math
from dataclasses import dataclass

import numpy as np

from fitline.arrays import Floats
from fitline.regression.linalg.rows import RowMatrix, cholesky_solver
from fitline.regression.order_statistics import quantiles, typical_size
from fitline.regression.robust_losses import THRESHOLD, huber_losses
from fitline.regression.solvers.convergence import NotConvergedError, OnIteration

# The median absolute value of a standard normal variable, as rlm rounds it.
_NORMAL_MEDIAN = 0.6745
_MOST_ITERATIONS = 1000
# As a share of the scale.
_TOLERANCE = 1e-10
# As shares of a typical target: the rounding of a residual, and the least scale that is more than that.
_ROUNDING = 1e-15
_LEAST_SCALE = 1e-12
# Outliers add no curvature. This share of their weight in reweighting keeps a level that has only outliers in reach.
_DAMPING = 1e-4
# Among so few observations several scales may each give themselves back, and rlm's own steps say which is meant.
_FEW_ROWS = 1000
_MOST_REWEIGHTINGS = 100


@dataclass(frozen=True)
class HuberFit:
    """coefficients: (k,). residuals: (n,), times the roots of any precision weights.

    scale: their median absolute value over 0.6745, which is 0 where most rows are fitted exactly.
    """

    coefficients: Floats
    residuals: Floats
    scale: float


def fit_huber(rows: RowMatrix, start: Floats, repeats: bool, on_iteration: OnIteration) -> HuberFit:
    """From the least squares fit. `repeats` says that the weights are frequencies, and not precisions."""
    newton = _Newton(rows, start, repeats)
    size = typical_size(newton.standardized(rows.target))
    if (rows.weights.sum() if repeats else len(rows)) <= _FEW_ROWS:
        _reweight(newton, _LEAST_SCALE * size, on_iteration)
    search = _ScaleSearch()
    scale = fresh_at = newton.scale()
    for _ in range(_MOST_ITERATIONS):
        if scale < _LEAST_SCALE * size:
            return HuberFit(newton.coefficients, newton.residuals, 0.0)
        if scale < fresh_at / 1000:
            # Updated residuals keep the rounding of the larger ones that they came from.
            newton.refresh()
            fresh_at = scale
        error = newton.step(THRESHOLD * scale)
        on_iteration(newton.loss(THRESHOLD * scale))
        gap = newton.scale() - scale
        tolerance = _TOLERANCE * scale + _ROUNDING * size
        if max(abs(gap), error) < tolerance:
            return HuberFit(newton.coefficients, newton.residuals, scale)
        if error < max(abs(gap) / 20, tolerance):
            scale = search.after(scale, gap)
    raise NotConvergedError


def _reweight(newton: "_Newton", least_scale: float, on_iteration: OnIteration) -> None:
    """Iteratively reweighted least squares, until it has all but settled."""
    for _ in range(_MOST_REWEIGHTINGS):
        if (scale := newton.scale()) < least_scale:
            return
        before = newton.residuals
        newton.reweight(THRESHOLD * scale)
        on_iteration(newton.loss(THRESHOLD * scale))
        if np.abs(newton.residuals - before).max() < scale / 1000:
            return


class _ScaleSearch:
    """Secants toward the scale at which the gap, the residuals' scale less the one that was assumed, is 0."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._too_small = 0.0
        self._too_large = math.inf

    def after(self, scale: float, gap: float) -> float:
        if gap > 0:
            self._too_small = scale
        else:
            self._too_large = scale
        if self._too_large - self._too_small < abs(gap) / 10:
            # Early gaps are approximate, so a bound that one of them set may be wrong.
            self._too_small, self._too_large = (scale, math.inf) if gap > 0 else (0.0, scale)
        slope = (gap - self._last[1]) / (scale - self._last[0]) if self._last and scale != self._last[0] else -1.0
        self._last = scale, gap
        # Where the gap does not fall as the scale grows, the root is far off.
        proposed = scale - gap / slope if slope < 0 else scale * 2.0 ** np.sign(gap)
        proposed = min(max(proposed, min(scale / 4, scale + gap)), max(scale * 4, scale + gap))
        is_inside = self._too_small <= proposed <= self._too_large
        return proposed if is_inside else (self._too_small + self._too_large) / 2


class _Newton:
    """The coefficients so far, and their residuals. A precision weight scales a row; a frequency weight repeats it."""

    def __init__(self, rows: RowMatrix, start: Floats, repeats: bool) -> None:
        is_weighted = bool((rows.weights != 1).any())
        self._rows = rows
        self._roots = np.sqrt(rows.weights) if is_weighted and not repeats else None
        self._repeats = rows.weights if is_weighted and repeats else None
        self._weight = float(rows.weights.sum())
        self.coefficients = start
        self.refresh()

    def refresh(self) -> None:
        self.residuals = self.standardized(self._rows.residuals(self.coefficients))

    def standardized(self, values: Floats) -> Floats:
        return values if self._roots is None else values * self._roots

    def scale(self) -> float:
        return float(quantiles(np.abs(self.residuals), [0.5], self._repeats)[0]) / _NORMAL_MEDIAN

    def loss(self, threshold: float) -> float:
        return float(self._repeated(huber_losses(self.residuals, threshold)).sum()) / self._weight

    def reweight(self, threshold: float) -> None:
        weights = self._rows.weights * np.minimum(threshold / np.abs(self.residuals), 1)
        products, sums = self._rows.normal_equations(weights, weights * self._rows.residuals(self.coefficients))
        self.coefficients = self.coefficients + cholesky_solver(products)(sums)
        self.refresh()

    def step(self, threshold: float) -> float:
        """Move toward the least loss. Returns how far from it the residuals may remain, as a root mean square."""
        pulls = self.residuals.clip(-threshold, threshold)
        curvature = np.where(pulls == self.residuals, 1.0, _DAMPING * threshold / np.abs(self.residuals))
        products, sums = self._rows.normal_equations(
            curvature * self._rows.weights, self._repeated(self.standardized(pulls))
        )
        change = cholesky_solver(products)(sums)
        fall = self.standardized(self._rows.times(change))
        length = self._length(fall, float(change @ sums), threshold)
        self.coefficients = self.coefficients + length * change
        self.residuals -= length * fall
        # What the pulls would now be if the step had been exact.
        pulls -= curvature * fall
        pulls -= self.residuals.clip(-threshold, threshold)
        return math.sqrt(pulls.dot(self._repeated(pulls)) / (len(pulls) if self._repeats is None else self._weight))

    def _length(self, fall: Floats, first_slope: float, threshold: float) -> float:
        """How far to go along a step: to where the loss has all but stopped falling."""
        repeated = self._repeated(fall)
        short, long = 0.0, math.inf
        length = 1.0
        for _ in range(100):
            slope = repeated.dot((self.residuals - length * fall).clip(-threshold, threshold))
            if not abs(slope) > first_slope / 10 > 0:
                break
            short, long = (length, long) if slope > 0 else (short, length)
            length = length * 4 if long == math.inf else (short + long) / 2 if short else long / 4
        return length

    def _repeated(self, values: Floats) -> Floats:
        return values if self._repeats is None else values * self._repeats
