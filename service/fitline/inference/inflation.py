"""Variance inflation factors."""

import numpy as np

from fitline.fitting.estimators import TrainingPart
from fitline.regression.linalg.tile import ONES
from fitline.regression.solvers.least_squares import Solution
from fitline.schemas.results import finite


def variance_inflation(part: TrainingPart, solution: Solution, intercept: bool) -> dict[str, float | None]:
    """By term: against each column's variance, or without an intercept against its mean square."""
    products = part.moments.products
    squares = products[np.diag_indices(len(part.slots))]
    sizes = squares - products[ONES] * products[ONES] / products[ONES, ONES] * intercept
    factors = np.where(solution.kept, solution.inflation(part.moments) * sizes.high / squares.high, np.nan)
    return {
        regressor.name: finite(value)
        for regressor, value in zip(part.regressors[intercept:], factors[1:-1], strict=True)
    }
