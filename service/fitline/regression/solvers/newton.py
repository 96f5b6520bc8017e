"""Newton's method on half a deviance plus a penalty, with few evaluations, since each is a pass over the rows.

A Hessian costs more than a gradient, so one serves for as long as its steps shrink quickly. A step that does not
descend is shortened. Sizes are changes in the rows' linear predictors, so no tolerance depends on the columns' units.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fitline.arrays import Floats
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import Moments
from fitline.regression.solvers.penalized.active_set import minimise
from fitline.regression.solvers.penalized.objective import Objective, power_of_two

# A Hessian serves again within this distance of its point, while each step is at most this share of the one before.
_NEAR = 0.15
_CONTRACTION = 0.15
# A sample's Hessian serves while each step is at most this share of the one before.
_SAMPLE_CONTRACTION = 0.3
# No row's curvature changes by more than this share across a step that moves none by more. Such a step descends.
_SHORT = 0.01
# At the end, the next step moves no row by more than this. Standard errors would change by half of it at most.
_SETTLED = 4e-6
_MOST_TRIALS = 40


@dataclass(frozen=True)
class Derivatives:
    """Half the deviance at a point, and its negative gradient (k,) and Hessian over the k free columns.

    moments: of all columns, weighted by the rows' curvatures, where they were asked for. `hessian` is part of them.
    moved: the greatest change in any row's linear predictor over the step that led here, if that was given.
    """

    value: float
    descent: DoubleDouble
    moved: float
    moments: Moments | None = None
    hessian: DoubleDouble | None = None


class Loss(Protocol):
    def __call__(self, point: DoubleDouble, step: Floats | None, with_hessian: bool) -> Derivatives: ...


@dataclass(frozen=True)
class ColumnPenalties:
    """Σ l1·|b| + Σ l2·b²/2, with factors (k,) in the units of the loss."""

    l1: Floats
    l2: Floats

    @classmethod
    def none(cls, k: int) -> "ColumnPenalties":
        return cls(np.zeros(k), np.zeros(k))

    def at(self, point: DoubleDouble) -> float:
        return float(self.l1 @ np.abs(point.high) + (self.l2 * point.high) @ point.high / 2)


class Newton:
    """A descent that can be taken up again under another penalty.

    point, at: the latest point where the loss was evaluated, and its derivatives. proposal: where Newton's step leads.
    size: of that step, as the root mean square change of the linear predictors, weighted by their curvatures.
    """

    def __init__(
        self, loss: Loss, point: DoubleDouble, at: Derivatives, tick: Callable[[], None], precise: bool
    ) -> None:
        """`at` has a Hessian. With `precise`, steps are solved in double-double."""
        self._loss = loss
        self._tick = tick
        self._precise = precise
        self._curved = at
        # The sum of the steps' sizes since that Hessian, and the greatest move of a row that the next step may make.
        self._distance = 0.0
        self._next_move = math.inf
        self.point = self.proposal = point
        self.at = at
        self.size = math.inf
        self.converged = False

    def approach(self, penalty: ColumnPenalties, tolerance: float, sizes: Floats) -> Iterator[None]:
        """Steps by the first Hessian alone, which may be a sample's, while they shrink quickly. Yields after each.

        The proposal is then within about the tolerance of the minimum, or else it is the best point so far.
        `sizes` are the columns' greatest. They show a rare level that lags behind, which `size` hardly feels.
        """
        self._propose(penalty)
        shrinkage = _CONTRACTION
        while shrinkage < _SAMPLE_CONTRACTION and self.size < 1:
            if self.size * shrinkage <= tolerance:
                return
            size = self.size
            move = self._greatest_move(sizes)
            at = self._loss(self.proposal, None, with_hessian=False)
            if not at.value + penalty.at(self.proposal) <= self.at.value + penalty.at(self.point):
                break
            self._learn_curvature(at)
            self.point = self.proposal
            self.at = at
            yield
            self._propose(penalty)
            shrinkage = self.size / size
            if self._greatest_move(sizes) > _SAMPLE_CONTRACTION * move:
                break
        self.proposal = self.point

    def steps(self, penalty: ColumnPenalties, tolerance: float, sizes: Floats | None = None) -> Iterator[None]:
        """Yields after each step, and ends once the next is below the tolerance, or no step descends.

        Given the columns' greatest `sizes`, it ends only on a new Hessian, and once all rows have stopped moving. Where
        no minimum exists, the loss and the size fade too, but some rows' linear predictors grow by 1 with each step.
        """
        self.converged = False
        previous = math.inf
        while True:
            self._propose(penalty)
            if self.size <= tolerance and (sizes is None or self._has_settled(sizes)):
                self.converged = True
                return
            # A Hessian's error is what its steps shrink by, and only a new one can show that the end is reached.
            shrinkage = self.size / previous if previous else math.inf
            is_last = sizes is not None and self.size * (shrinkage or self.size) <= tolerance
            serves_again = self._distance + self.size < _NEAR and shrinkage < _CONTRACTION and not is_last
            if not self._advance(penalty, with_hessian=not serves_again):
                return
            previous = self.size
            yield

    def _learn_curvature(self, at: Derivatives) -> None:
        """The BFGS update: the Hessian then gives the change in the gradient that the step to the proposal met."""
        assert self._curved.hessian
        hessian = self._curved.hessian.high
        step = (self.proposal - self.point).high
        met = (self.at.descent - at.descent).high
        expected = hessian @ step
        if min(met @ step, expected @ step) > 0:
            hessian = hessian + np.outer(met, met / (met @ step)) - np.outer(expected, expected / (expected @ step))
            self._curved = replace(self._curved, hessian=DoubleDouble.of(hessian))

    def _has_settled(self, sizes: Floats) -> bool:
        return self.at is self._curved and min(self._next_move, self._greatest_move(sizes)) <= _SETTLED

    def _greatest_move(self, sizes: Floats) -> float:
        """That the proposal gives a row through any one column. Nearly collinear columns cancel most of theirs."""
        return float((np.abs((self.proposal - self.point).high) * sizes).max(initial=0.0))

    def _propose(self, penalty: ColumnPenalties) -> None:
        """Minimise the quadratic model, over columns scaled to a curvature near 1."""
        assert self._curved.hessian
        assert self._curved.moments
        scales = power_of_two(np.sqrt(self._curved.hessian.high.diagonal() + penalty.l2))
        gram = self._curved.hessian.scaled(1 / scales).scaled(1 / scales[:, None])
        descent = self.at.descent.scaled(1 / scales)
        point = self.point.scaled(scales)
        l1, l2 = penalty.l1 / scales, penalty.l2 / scales / scales
        if l1.any():
            objective = Objective(gram, descent + gram @ point, l1, l2)
            reached = DoubleDouble.of(minimise(objective, point.high, self._tick, self._precise))
            step = (reached - point).high
        else:
            objective = Objective(gram, descent - point * l2, l1, l2)
            step = minimise(objective, np.zeros(len(scales)), self._tick, self._precise)
            reached = point + step
        self.proposal = reached.scaled(1 / scales)
        curvature = ((gram @ step).high if self._precise else gram.high @ step) @ step
        self.size = math.sqrt(abs(curvature) / self._curved.moments.weight)

    def _advance(self, penalty: ColumnPenalties, with_hessian: bool) -> bool:
        """Move towards the proposal. Says whether any share of the step lowers the objective."""
        found = self._search(penalty, with_hessian)
        if found is None:
            return False
        # Only a whole step by its own point's Hessian leaves just its square to go.
        is_quadratic = self.at is self._curved and found[0] is self.proposal
        self.point, self.at = found
        self._next_move = self.at.moved * self.at.moved if is_quadratic else self.at.moved
        self._distance = 0.0 if with_hessian else self._distance + self.size
        self._curved = self.at if with_hessian else self._curved
        return True

    def _search(self, penalty: ColumnPenalties, with_hessian: bool) -> tuple[DoubleDouble, Derivatives] | None:
        """The proposal if it descends, or else a share of the way that does, and over half of one that does not."""
        step = (self.proposal - self.point).high
        least = self.at.value + penalty.at(self.point)
        found = None
        short, long = 0.0, 1.0
        share = 1.0
        for _ in range(_MOST_TRIALS):
            trial = self.proposal if share == 1 else self.point + share * step
            at = self._loss(trial, share * step, with_hessian)
            value = at.value + penalty.at(trial)
            # The loss cannot confirm a gain that is below its own rounding.
            if value <= least * (1 + 1e-13) or at.moved <= _SHORT:
                found = trial, at
                least = value
                short = share
            else:
                long = share
            if long <= 2 * short:
                break
            if found:
                # A far row that is fitted all but perfectly has no curvature, and may go a long way at no cost.
                share = math.sqrt(short) * math.sqrt(long)
            else:
                # Where a mean is far too small, the step is as large as the ratio that its logarithm should have been.
                share *= min(0.5, math.log1p(at.moved) / at.moved if 0 < at.moved < math.inf else 1e-10)
        return found
