"""The optimizer that picks its own steps.

It starts with cheap first-order ones, which are enough for well-conditioned columns. If those have not arrived after a
few dozen epochs, it goes on with steps preconditioned by the curvature, on gradients taken in double-double.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.regression.linalg.conditioning import largest_eigenvalue
from fitline.regression.solvers.descent import kernels
from fitline.regression.solvers.descent.batches import MiniBatches, wants_mini_batches
from fitline.regression.solvers.descent.monitor import Monitor
from fitline.regression.solvers.descent.problem import DescentProblem, DescentResult, DescentSettings
from fitline.regression.solvers.descent.standardization import Standardization
from fitline.regression.solvers.penalized.active_set import ActiveSet
from fitline.regression.solvers.penalized.objective import Objective, Quadratic

_FIRST_ORDER_EPOCHS = 30
_RESTING_NUMBERS = 1 << 18


def descend_automatically(problem: DescentProblem, settings: DescentSettings, monitor: Monitor) -> DescentResult:
    standardization = Standardization.of(problem, settings.standardize)
    monitor.record(*standardization.coefficients_of(standardization.start(settings)[None]))
    at_rest = False
    for point in _steps(problem, settings, standardization.quadratic, monitor):
        monitor.record(*standardization.quadratic.coefficients_of(point[None]))
        if monitor.finished:
            break
    else:
        at_rest = True
        if settings.epochs and not monitor.tolerance:
            _rest(monitor)
    converged = monitor.converged(at_rest)
    if not (converged or monitor.has_converged or settings.epochs):
        cause = "the columns are too close to collinear" if at_rest else "that is the limit (FITLINE_MAX_EPOCHS)"
        raise InvalidError(
            "not_converged",
            f"Gradient descent stopped short of the minimum after {monitor.epoch:,} epochs: {cause}. Use the closed "
            "form, or centre the columns before taking their powers.",
        )
    return monitor.result(converged, None)


def _steps(
    problem: DescentProblem, settings: DescentSettings, quadratic: Quadratic, monitor: Monitor
) -> Iterator[Floats]:
    """The point after each epoch, until no step can improve it."""
    penalty = problem.penalty
    objective = quadratic.penalised(penalty.alpha, penalty.l1_ratio) if penalty else quadratic.penalised(0.0, 0.0)
    start = monitor.coefficients.slopes[quadratic.columns] * quadratic.scales[:-1] / quadratic.scales[-1]
    point = _drawn_in(objective, start)
    if wants_mini_batches(problem, settings):
        first_order = _variance_reduced(objective, point, _batches(problem, settings, quadratic, monitor), quadratic)
    else:
        first_order = (_proximal if objective.l1.any() else _conjugate)(objective, point)
    for point in islice(first_order, _FIRST_ORDER_EPOCHS):
        yield point
    yield from ActiveSet(objective, point, monitor.pulse, precise=True).steps()


def _drawn_in(objective: Objective, start: Floats) -> Floats:
    """The best point between 0 and the start, which in the data's own units may be astronomically far out."""
    size = np.abs(start).max(initial=0.0)
    direction = start / size
    slope = objective.cross.high @ direction
    curvature = slope - objective.negative_gradient(direction) @ direction
    return direction * min(slope / curvature, size) if slope > 0 and curvature > 0 else np.zeros(len(start))


def _conjugate(objective: Objective, point: Floats) -> Iterator[Floats]:
    """Conjugate gradients (Hestenes and Stiefel, 1952), for as long as float64 resolves the curvature."""
    diagonal = objective.gram.high.diagonal() + objective.l2
    negative_gradient = objective.negative_gradient(point)
    direction = negative_gradient / diagonal
    steepness = negative_gradient @ direction
    for _ in range(2 * len(point)):
        bend = objective.gram.high @ direction + objective.l2 * direction
        if not (curvature := direction @ bend) > 1e-12 * (diagonal @ direction**2):
            return
        point = point + steepness / curvature * direction
        negative_gradient = negative_gradient - steepness / curvature * bend
        yield point
        previous = steepness
        steepness = negative_gradient @ (negative_gradient / diagonal)
        direction = negative_gradient / diagonal + steepness / previous * direction


def _proximal(objective: Objective, point: Floats) -> Iterator[Floats]:
    """Gradient steps, each followed by the shrinkage that the L1 penalty asks."""
    rates = 1 / (largest_eigenvalue(objective.gram.high) + objective.l2)
    while True:
        point = point + rates * objective.negative_gradient(point)
        point = point - np.clip(point, -rates * objective.l1, rates * objective.l1)
        yield point


def _batches(problem: DescentProblem, settings: DescentSettings, quadratic: Quadratic, monitor: Monitor) -> MiniBatches:
    """The rows in the coordinates of `quadratic`. Differences between gradients need no target."""
    mean = problem.training.mean.high
    factor = np.zeros(len(mean))
    factor[quadratic.columns] = 1 / quadratic.scales[:-1]
    shift = np.zeros(len(mean)) if problem.intercept else mean
    return MiniBatches(problem, settings, shift, factor, False, monitor.pulse)


def _variance_reduced(
    objective: Objective, point: Floats, batches: MiniBatches, quadratic: Quadratic
) -> Iterator[Floats]:
    """Proximal SVRG (Xiao and Zhang, 2014): a batch only corrects the epoch's full gradient, so its noise dies away."""
    columns = quadratic.columns
    state = np.zeros((kernels.STATE_ROWS, len(quadratic.stats.units)))
    # The kernel descends on the mean squared error, which is twice the objective's loss.
    state[kernels.RIDGE, columns] = 2 * objective.l2
    state[kernels.LASSO, columns] = 2 * objective.l1
    curvature = 2 * (largest_eigenvalue(objective.gram.high) + objective.l2.max(initial=0.0))
    rule = kernels.Rule(kernels.PROXIMAL, float(0.5 / batches.steepest(curvature or 1.0)))
    for epoch in range(_FIRST_ORDER_EPOCHS):
        state[kernels.THETA] = 0
        state[kernels.ANCHOR, columns] = point
        state[kernels.PULL, columns] = -2 * objective.negative_gradient(point)
        point = point + batches.run(state, rule, epoch, 1)[0, columns]
        yield point


def _rest(monitor: Monitor) -> None:
    """Spend the remaining epochs at the point that no step leaves."""
    coefficients = monitor.coefficients
    while not monitor.finished:
        epochs = min(monitor.budget - monitor.epoch, _RESTING_NUMBERS // (len(coefficients.slopes) + 1))
        monitor.record(np.full(epochs, coefficients.intercept), np.tile(coefficients.slopes, (epochs, 1)))
