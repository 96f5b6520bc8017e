"""Quantile regression's linear program, by Mehrotra's predictor-corrector method: Koenker's Frisch-Newton.

Each residual is `above` - `below`, both positive, and the loss is Σw·(τ·above + (1 - τ)·below). In the dual program
each row has a `rank` in (0, 1), which ends at 1 above the plane and at 0 below it, and Xᵀ·w·(rank - (1 - τ)) = 0. The
barrier is weighted too, so a row of weight 2 takes the very steps that two rows would.
"""

from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats
from fitline.regression.linalg.rows import RowMatrix, cholesky_solver
from fitline.regression.robust_losses import pinball_losses
from fitline.regression.solvers.convergence import NotConvergedError, OnIteration

_MOST_ITERATIONS = 1000
# The share of the way to the nearest bound that a step may go.
_STEP_SHARE = 0.9995
# Both as shares of a typical target: the mean gap at which to stop, and below which residuals are only updated.
_TOLERANCE = 1e-15
_NEAR = 1e-6


class _Step(NamedTuple):
    """A direction, and how far along it the primal and the dual variables stay positive."""

    coefficients: Floats
    above: Floats
    below: Floats
    rank: Floats
    primal: float
    dual: float


def interior_point(rows: RowMatrix, quantiles: Floats, start: Floats, size: float, on_iteration: OnIteration) -> Floats:
    """The coefficients (k,) of least pinball loss. Each row has its own quantile; `size` is a typical target's."""
    point = _Point(rows, quantiles, start, size)
    for _ in range(_MOST_ITERATIONS):
        gap = point.gap()
        if gap < _TOLERANCE * size:
            return point.coefficients
        # Far from the optimum, steps may be large enough to leave their rounding in the residuals.
        point.advance(gap, refresh=gap > _NEAR * size)
        on_iteration(point.loss())
    raise NotConvergedError


class _Point:
    """Strictly inside the bounds. `slack` is 1 - `rank`, kept apart so that it has all its digits near 0."""

    def __init__(self, rows: RowMatrix, quantiles: Floats, start: Floats, size: float) -> None:
        self.rows = rows
        self.quantiles = quantiles
        self.weights = rows.weights / rows.weights.sum()
        self.coefficients = start
        # Of a row's gap. With even halves the path would lead far off the data, and take an extreme quantile five
        # times the iterations.
        self.share_above = 1 / (1 + (1 / quantiles.mean() - 1) ** 0.75)
        self.rank = 1 - quantiles
        self.slack = quantiles.copy()
        residuals = rows.residuals(start)
        margin = max(self.weights.dot(pinball_losses(residuals, quantiles)), _NEAR * size)
        self.above = np.maximum(residuals, 0) + margin
        self.below = np.maximum(-residuals, 0) + margin

    def gap(self) -> float:
        return float(self.weights.dot(self.above * self.slack + self.below * self.rank))

    def loss(self) -> float:
        return float(self.weights.dot(pinball_losses(self.above - self.below, self.quantiles)))

    def advance(self, gap: float, refresh: bool) -> None:
        residuals = self.rows.residuals(self.coefficients) if refresh else self.above - self.below
        stiffness = np.reciprocal(self.above / self.slack + self.below / self.rank)
        imbalance = self.quantiles - self.slack

        def pull(wanted: Floats) -> Floats:
            pulls: Floats = self.weights * (stiffness * wanted + imbalance)
            return pulls

        products, sums = self.rows.normal_equations(self.weights * stiffness, pull(residuals))
        solve = cholesky_solver(products)
        aim_above, aim_below = self._aims(self._step(solve(sums), residuals, stiffness, 0.0, 0.0), gap)
        wanted = residuals - aim_above + aim_below
        step = self._step(solve(self.rows.sums(pull(wanted))), wanted, stiffness, aim_above, aim_below)
        self.coefficients = self.coefficients + step.primal * step.coefficients
        self.above += step.primal * step.above
        self.below += step.primal * step.below
        self.rank += step.dual * step.rank
        self.slack -= step.dual * step.rank

    def _aims(self, trial: _Step, gap: float) -> tuple[Floats, Floats]:
        """What `above` and `below` should become if the ranks stood still, given a trial step toward a gap of 0."""
        reached = self.weights.dot(
            (self.above + trial.primal * trial.above) * (self.slack - trial.dual * trial.rank)
            + (self.below + trial.primal * trial.below) * (self.rank + trial.dual * trial.rank)
        )
        centre = (reached / gap) ** 3 * gap
        return (
            (centre * self.share_above + trial.above * trial.rank) / self.slack,
            (centre * (1 - self.share_above) - trial.below * trial.rank) / self.rank,
        )

    def _step(
        self, change: Floats, wanted: Floats, stiffness: Floats, aim_above: Floats | float, aim_below: Floats | float
    ) -> _Step:
        rank = stiffness * (wanted - self.rows.times(change))
        of_slack = rank / self.slack
        of_rank = rank / self.rank
        above = aim_above + self.above * (of_slack - 1)
        below = aim_below - self.below * (of_rank + 1)
        primal = -min((above / self.above).min(), (below / self.below).min())
        dual = max(of_slack.max(), -of_rank.min())
        return _Step(change, above, below, rank, *(_STEP_SHARE / max(fall, _STEP_SHARE) for fall in (primal, dual)))
