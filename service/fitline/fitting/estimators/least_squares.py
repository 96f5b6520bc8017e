"""Least squares in closed form."""

from dataclasses import replace

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.fitting.estimators.base import Estimate, Estimator, TrainingPart
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import TrainingData
from fitline.regression.linalg.moments import RANK_TOLERANCE, Moments
from fitline.regression.linalg.tile import Relations
from fitline.regression.solvers.least_squares import Solution, solve
from fitline.schemas.fit import PENALTY_ADVICE
from fitline.schemas.results import Training


class LeastSquares(Estimator):
    """Ordinary or weighted least squares, from one factorisation of the moments."""

    bytes_per_pair = 128

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        spec = passes.data.plan.spec
        check_rows(passes.data, fold_ids)
        part = TrainingPart.of(passes, fold_ids)
        # Taking effects from the columns rounds them at any precision, which their moments' rank test allows for.
        is_rounded = passes.data.design.rounds_values and not spec.absorb
        solution = solve(part.moments, spec.intercept, rounded_columns=is_rounded)
        return Estimate(
            part,
            solution.residual,
            solution.kept,
            relations_of(solution, part.moments),
            Training(method="closed_form", alpha=0.0 if spec.penalty else None, precision=passes.precision),
            rank=len(solution.effects),
            factorisation=solution,
        )

    def refined(self, estimate: Estimate, gradient: Floats) -> Estimate:
        """One step of iterative refinement wins back the digits that float64 moments lose."""
        if estimate.part.moments.precise or estimate.factorisation is None:
            return estimate
        return replace(estimate, residual=estimate.factorisation.refined(gradient[estimate.part.slots]))


def check_rows(data: TrainingData, fold_ids: FoldIds) -> None:
    n = data.count(fold_ids)
    # The design's width bounds the coefficients, so that they need counting only in a short table.
    if 0 < n < data.design.width and n < (n_coefficients := len(data.design.regressors(data.stats.present(fold_ids)))):
        part = "training rows" if fold_ids == data.split.training else "rows of a fold's training part"
        raise InvalidError(
            "too_few_rows",
            f"{n:,} {part} cannot determine {n_coefficients:,} coefficients. "
            "Use fewer features or more rows, or add a penalty.",
            advice=PENALTY_ADVICE,
        )


def relations_of(solution: Solution, moments: Moments) -> Relations:
    """The collinearities of the unshifted columns, without the terms that are mere rounding."""
    if not len(solution.relations.high):
        return Relations.none(len(moments.shift))
    factors = moments.unshifted(solution.relations).high.T
    terms = np.abs(factors) * (moments.norms() / moments.weight**0.5)[:, None]
    sizes = terms.sum(axis=0)
    return Relations(np.where(terms < RANK_TOLERANCE * sizes, 0, factors), sizes)
