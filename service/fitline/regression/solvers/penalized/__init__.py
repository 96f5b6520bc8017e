"""Ridge, lasso and elastic net, and the choice of their alpha, from moments alone."""

from collections.abc import Callable, Iterable

import numpy as np

from fitline.regression.linalg.mean_covariance import Coefficients, MeanCovariance
from fitline.regression.solvers.penalized.active_set import minimise
from fitline.regression.solvers.penalized.objective import ElasticNet, Quadratic, mean_squared_errors
from fitline.regression.solvers.penalized.path import AlphaPath, ValidatedAlphas

__all__ = ["ElasticNet", "ValidatedAlphas", "choose_alpha", "solve_penalized"]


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
) -> ValidatedAlphas:
    """The path of `whole`, with each alpha's mean squared error over the (training, held-out) pairs, in working units.

    A pair shares its columns, which may be fewer than those of `whole`. All share the target's working unit.
    """
    quadratic = Quadratic.of(whole, intercept, standardize)
    path = AlphaPath.of(quadratic, l1_ratio)
    # Ridge sets no coefficient to 0.
    points = path.minimisers(quadratic, tick) if l1_ratio else np.ones((len(path.alphas), len(quadratic.columns)))
    errors = np.zeros(len(path.alphas))
    for training, held_out in folds:
        quadratic = Quadratic.of(training, intercept, standardize)
        intercepts, slopes = quadratic.coefficients_of(path.minimisers(quadratic, tick))
        errors += held_out.weight / whole.weight * mean_squared_errors(held_out, intercepts, slopes)
    return ValidatedAlphas(path.alphas, errors, np.count_nonzero(points, axis=1).astype(np.float64))
