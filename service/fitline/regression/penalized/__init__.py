"""Ridge, lasso and elastic net, and the choice of their alpha, from moments alone."""

from collections.abc import Callable, Iterable

import numpy as np

from fitline.regression.penalized.active_set import minimise
from fitline.regression.penalized.objective import ElasticNet, Quadratic, mean_squared_errors
from fitline.regression.penalized.path import Path
from fitline.regression.spread import Line, Spread

__all__ = ["ElasticNet", "choose_alpha", "solve_penalized"]


def solve_penalized(spread: Spread, intercept: bool, penalty: ElasticNet, tick: Callable[[], None]) -> Line:
    """The minimiser, with exact zeros. `tick` is called between steps, and may raise to stop the work."""
    quadratic = Quadratic.of(spread, intercept, penalty.standardize)
    objective = quadratic.penalised(penalty.alpha, penalty.l1_ratio)
    point = np.zeros(len(quadratic.columns))
    if penalty.l1_ratio:
        point = minimise(objective, point, tick, precise=False)
    intercepts, slopes = quadratic.lines(minimise(objective, point, tick, precise=True)[None])
    return Line(float(intercepts[0]), slopes[0])


def choose_alpha(
    whole: Spread,
    folds: Iterable[tuple[Spread, Spread]],
    intercept: bool,
    l1_ratio: float,
    standardize: bool,
    tick: Callable[[], None],
) -> float:
    """The alpha on the path of `whole` with the least pooled error over the (training, held-out) pairs.

    All the spreads share their working units.
    """
    path = Path.of(Quadratic.of(whole, intercept, standardize), l1_ratio)
    errors = np.zeros(len(path.alphas))
    for training, held_out in folds:
        quadratic = Quadratic.of(training, intercept, standardize)
        lines = quadratic.lines(path.minimisers(quadratic, tick))
        errors += held_out.weight / whole.weight * mean_squared_errors(held_out, *lines)
    return float(path.alphas[errors.argmin()])
