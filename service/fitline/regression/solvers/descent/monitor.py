"""Watches a run: keeps its curves, reports its progress, and tests whether it has converged."""

import time

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Floats
from fitline.regression.linalg.mean_covariance import Coefficients
from fitline.regression.solvers.descent.problem import DescentProblem, DescentResult, DescentSettings, Report
from fitline.regression.solvers.penalized.objective import column_sizes, mean_squared_errors

DEFAULT_TOLERANCE = 1e-8
_MOST_POINTS = 10_000
_REPORT_SECONDS = 0.05
_ROUNDING = 16 * np.finfo(np.float64).eps


class Monitor:
    """Takes the coefficients after each epoch, and says when the run is over."""

    def __init__(self, problem: DescentProblem, settings: DescentSettings, report: Report) -> None:
        self._problem = problem
        self._report = report
        self._open_ended = settings.epochs is None
        self.budget = settings.epochs or problem.max_epochs
        self.tolerance = DEFAULT_TOLERANCE if settings.tolerance is None else settings.tolerance
        self.epoch = -1
        self.has_converged = False
        self.coefficients = Coefficients(0.0, np.empty(0))
        self._test = ConvergenceTest(problem)
        # Rows of epoch, training loss and validation loss, in working units.
        self._points = np.empty((0, 3))
        self._stride = 1
        self._report_at = 0.0

    @property
    def finished(self) -> bool:
        return self.has_converged or self.epoch >= self.budget

    @property
    def train_losses(self) -> Floats:
        """In working units, from the start to the latest epoch."""
        return self._points[:, 1]

    def record(self, intercepts: Floats, slopes: Floats) -> None:
        """Take the coefficients at the next epochs' ends, up to the first converged. The very first is the start."""
        if self.tolerance and self.epoch >= 0:
            arrivals = np.flatnonzero(self._test.within(self.tolerance, intercepts, slopes))
            if len(arrivals):
                self.has_converged = True
                intercepts, slopes = intercepts[: arrivals[0] + 1], slopes[: arrivals[0] + 1]
        epochs = self.epoch + 1 + np.arange(len(intercepts))
        self.epoch = int(epochs[-1])
        self.coefficients = Coefficients(float(intercepts[-1]), slopes[-1].copy())
        while self.epoch > self._stride * _MOST_POINTS:
            self._stride *= 2
        kept = (epochs % self._stride == 0) | (epochs == self.epoch)
        points = np.full((np.count_nonzero(kept), 3), np.nan)
        points[:, 0] = epochs[kept]
        for column, stats in enumerate([self._problem.training, self._problem.validation], start=1):
            if stats is not None:
                points[:, column] = mean_squared_errors(stats, intercepts[kept], slopes[kept])
        self._points = np.concatenate([self._points[self._points[:, 0] % self._stride == 0], points])
        self.pulse()

    def pulse(self, into_epoch: float = 0.0) -> None:
        """Report progress, if that is due."""
        if (now := time.monotonic()) < self._report_at:
            return
        self._report_at = now + _REPORT_SECONDS
        done = self.epoch + into_epoch
        # With no set number of epochs, `auto` needs a few dozen at most.
        fraction = done / (done + 10) if self._open_ended else done / self.budget
        _, loss, validation_loss, r2 = (float(curve[0]) for curve in self._curves(self._points[-1:]).values())
        self._report(fraction, self.epoch, loss, validation_loss, r2)

    def converged(self, at_rest: bool = False) -> bool:
        """Whether the latest coefficients are the minimiser. `at_rest` says that exact steps no longer move them."""
        coefficients = np.array([self.coefficients.intercept]), self.coefficients.slopes[None]
        if self._test.within(DEFAULT_TOLERANCE, *coefficients)[0]:
            return True
        if not (at_rest and self._test.fits_within(DEFAULT_TOLERANCE, *coefficients)[0]):
            return False
        # The lasso can have many minimisers, which share only their predictions.
        penalty = self._problem.penalty
        return (penalty is not None and penalty.l1_ratio == 1) or self._test.is_as_good(self.coefficients.slopes)

    def result(self, converged: bool, learning_rate: float | None) -> DescentResult:
        return DescentResult(
            self.coefficients, self.epoch, converged, learning_rate, self.tolerance, self._curves(self._points)
        )

    def _curves(self, points: Floats) -> dict[str, Floats]:
        validation = self._problem.validation
        unit = self._problem.training.units[-1]
        variance = validation.covariance.high[-1, -1] if validation else 0.0
        curves = {
            "epoch": points[:, 0],
            "train_loss": points[:, 1] * unit * unit,
            "validation_loss": points[:, 2] * unit * unit,
            "validation_r2": 1 - points[:, 2] / (variance or np.nan),
        }
        return {name: np.where(np.isfinite(curve), curve, np.nan) for name, curve in curves.items()}


class ConvergenceTest:
    """Measures coefficients against the minimiser, free of units.

    A small gradient or change in loss proves nothing on correlated columns, where both vanish far from the minimiser.
    """

    def __init__(self, problem: DescentProblem) -> None:
        self._stats = problem.training
        self._best = problem.minimiser
        sizes = column_sizes(self._stats, problem.intercept)
        uncentred = column_sizes(self._stats, centred=False)
        self._target = column_sizes(self._stats, centred=True)[-1] or uncentred[-1] or 1.0
        # A coefficient near 0 is measured against one that moves predictions by a tenth of the noise, so that its
        # t value holds too. A perfect fit has none, and must not ask for more digits than float64 has.
        noise = np.sqrt(mean_squared_errors(self._stats, np.array([self._best.intercept]), self._best.slopes[None])[0])
        slight = 0.1 * max(noise, 1e-3 * self._target)
        self._sizes = np.where(sizes[:-1] > 0, sizes[:-1], 1)
        self._slopes = np.maximum(np.abs(self._best.slopes), slight / self._sizes)
        self._intercept = max(abs(self._best.intercept), slight)
        # How far predictions move when the coefficients are rounded to float64.
        self._rounding = _ROUNDING * (abs(self._best.intercept) + np.abs(self._best.slopes) @ uncentred[:-1])

    def within(self, tolerance: float, intercepts: Floats, slopes: Floats) -> NDArray[np.bool_]:
        """Which rows of coefficients match in every entry, and in their predictions too."""
        close = np.abs(intercepts - self._best.intercept) <= tolerance * self._intercept + self._rounding
        close &= (np.abs(slopes - self._best.slopes) <= tolerance * self._slopes).all(axis=1)
        if close.any():
            close[close] = self.fits_within(tolerance, intercepts[close], slopes[close])
        return close

    def fits_within(self, tolerance: float, intercepts: Floats, slopes: Floats) -> NDArray[np.bool_]:
        gaps = mean_squared_errors(self._stats, intercepts - self._best.intercept, slopes - self._best.slopes, 0.0)
        return np.sqrt(gaps) <= tolerance * self._target + self._rounding

    def is_as_good(self, slopes: Floats) -> bool:
        """Whether slopes are within the minimiser's own error, which may be 1e-10 of its largest term."""
        allowed = DEFAULT_TOLERANCE * np.maximum(100 * self._slopes, self._target / self._sizes)
        return bool((np.abs(slopes - self._best.slopes) <= allowed).all())
