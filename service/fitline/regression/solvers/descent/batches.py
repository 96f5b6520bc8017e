"""The two ways to run epochs: all rows at once, which needs only their moments, or a few at a time.

Work goes to the kernels in portions of a fixed size, never a timed one, so that every run of a request is the same.
"""

from collections.abc import Callable

import numpy as np

from fitline.arrays import Floats
from fitline.regression.solvers.descent.kernels import Rule, full_batch_epochs, mini_batch_rows
from fitline.regression.solvers.descent.problem import DescentProblem, DescentSettings

# The numbers that a kernel reads between two reports: some tens of milliseconds' worth.
_PORTION = 1 << 25
# What visiting a row costs beyond its numbers.
_ROW_OVERHEAD = 16
_BLOCK = 1 << 16


class FullBatch:
    """Epochs of one step each, on the Hessian (p + 1, p + 1) of all the rows."""

    def __init__(self, hessian: Floats) -> None:
        self._hessian = hessian
        self.steps_per_epoch = 1
        self.epochs_per_portion = max(_PORTION // (len(hessian) * (len(hessian) + 16 * _ROW_OVERHEAD)), 1)

    def steepest(self, curvature: float) -> float:
        return curvature

    def run(self, state: Floats, rule: Rule, done: int, epochs: int) -> Floats:
        """After `done` epochs, run `epochs` more. Gives the coefficients at the end of each."""
        ends = np.empty((epochs, state.shape[1]))
        full_batch_epochs(self._hessian, state, rule, done, ends)
        return ends


class MiniBatches:
    """The training rows as (value less its mean + shift)·factor, with an intercept or not."""

    def __init__(
        self,
        problem: DescentProblem,
        settings: DescentSettings,
        shift: Floats,
        factor: Floats,
        intercept: bool,
        pulse: Callable[[float], None],
    ) -> None:
        rows = problem.rows()
        n = problem.n_rows
        self._values = rows.values
        self._intercept = float(intercept)
        self._pulse = pulse
        # With weights that average 1, a batch's plain mean is an unbiased gradient.
        self._weights = np.empty(0) if rows.weights is None else rows.weights / rows.weights.mean()
        self._order = np.arange(n, dtype=np.uint32)
        self._size = settings.batch_size or n
        self._seed = int(np.random.default_rng([settings.seed, 1]).integers(1 << 62)) if settings.shuffle else -1
        self._portion = _PORTION // (len(factor) + _ROW_OVERHEAD)
        self.steps_per_epoch = -(-n // self._size)
        self.epochs_per_portion = max(self._portion // (n + 16 * _ROW_OVERHEAD), 1)
        self._steepest_row = self._transform(shift, factor)

    def _transform(self, shift: Floats, factor: Floats) -> float:
        """Shift and scale the rows in place. Gives the greatest curvature of any one row's loss."""
        steepest = 0.0
        length = max(_BLOCK // len(factor), 1)
        for start in range(0, len(self._values), length):
            self._pulse(0.0)
            block = self._values[start : start + length]
            block += shift
            block *= factor
            squares = np.einsum("ij,ij->i", block[:, :-1], block[:, :-1]) + self._intercept
            if len(self._weights):
                squares *= self._weights[start : start + length]
            steepest = max(steepest, 2 * float(squares.max()))
        return steepest

    def steepest(self, curvature: float) -> float:
        """The curvature to allow for, given that of all the rows: the shortest batch may hold the worst row."""
        return curvature + self._steepest_row / (len(self._values) % self._size or self._size)

    def forget_target(self) -> None:
        self._values[:, -1] = 0

    def run(self, state: Floats, rule: Rule, done: int, epochs: int) -> Floats:
        """After `done` epochs, run `epochs` more. Gives the coefficients at the end of each."""
        ends = np.empty((epochs, state.shape[1]))
        n = len(self._values)
        data = (self._values, self._weights, self._order, self._intercept, self._size, self._seed)
        for offset in range(0, epochs * n, self._portion):
            self._pulse(offset / n)
            count = min(self._portion, epochs * n - offset)
            mini_batch_rows(*data, state, rule, done * n + offset, count, ends[offset // n :])
        return ends


def wants_mini_batches(problem: DescentProblem, settings: DescentSettings) -> bool:
    return settings.batch_size is not None and settings.batch_size < problem.n_rows
