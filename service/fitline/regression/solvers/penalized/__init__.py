"""Ridge, lasso and elastic net, and the choice of their alpha, from moments alone."""

from collections.abc import Callable, Iterable

import numpy as np

from fitline.regression.linalg.mean_covariance import Coefficients, MeanCovariance
from fitline.regression.solvers.penalized.active_set import minimise
from fitline.regression.solvers.penalized.objective import ElasticNet, Quadratic, mean_squared_errors
from fitline.regression.solvers.penalized.path import AlphaPath

__all__ = ["ElasticNet", "choose_alpha", "solve_penalized"]


def solve_penalized(
    stats: MeanCovariance, intercept: bool, penalty: ElasticNet, tick: Callable[[], None]
) -> Coefficients:
    """The minimiser, with exact zeros. `tick` is called between steps, and may raise to stop the work."""
    quadratic = Quadratic.of(stats, intercept, penalty.standardize)
    objective = quadratic.penalised(penalty.alpha, penalty.l1_ratio)
    point = np.zeros(len(quadratic.columns))
    if penalty.l1_ratio:
        point = minimise(objective, point, tick, precise=False)
    intercepts, slopes = quadratic.coefficients_of(minimise(objective, point, tick, precise=True)[None])
    return Coefficients(float(intercepts[0]), slopes[0])


def choose_alpha(
    whole: MeanCovariance,
    folds: Iterable[tuple[MeanCovariance, MeanCovariance]],
    intercept: bool,
    l1_ratio: float,
    standardize: bool,
    tick: Callable[[], None],
) -> float:
    """The alpha on the path of `whole` with the least pooled error over the (training, held-out) pairs.

    A pair shares its columns, which may be fewer than those of `whole`. All share the target's working unit.
    """
    path = AlphaPath.of(Quadratic.of(whole, intercept, standardize), l1_ratio)
    errors = np.zeros(len(path.alphas))
    for training, held_out in folds:
        quadratic = Quadratic.of(training, intercept, standardize)
        intercepts, slopes = quadratic.coefficients_of(path.minimisers(quadratic, tick))
        errors += held_out.weight / whole.weight * mean_squared_errors(held_out, intercepts, slopes)
    return float(path.alphas[errors.argmin()])
