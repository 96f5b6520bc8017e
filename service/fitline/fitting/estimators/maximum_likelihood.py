"""Generalised linear models, by Newton's method."""

from dataclasses import replace

import numpy as np

from fitline.arrays import Floats
from fitline.fitting.deviance import with_target
from fitline.fitting.estimators.base import Estimate, Estimator, TrainingPart
from fitline.fitting.estimators.least_squares import LeastSquares, check_rows, relations_of
from fitline.fitting.estimators.likelihood_problem import LikelihoodProblem
from fitline.fitting.passes import PassRunner
from fitline.fitting.separation import SeparationSearch, combination, separation
from fitline.fitting.split import FoldIds
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES
from fitline.regression.solvers.least_squares import Solution, solve
from fitline.regression.solvers.newton import ColumnPenalties, Newton
from fitline.schemas.results import Training


class MaximumLikelihood(Estimator):
    """Each iteration is a pass. The first Hessian shows the collinear columns, and the last gives the covariance."""

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        check_rows(passes.data, fold_ids)
        problem = LikelihoodProblem.of(passes, fold_ids)
        point, at, totals = problem.start(ColumnPenalties.none(len(problem.deviance.free)))
        assert at.moments
        first = with_target(at.moments)
        rank = _factorise(passes, first)
        if not rank.kept[problem.deviance.free].all():
            # Rows that are fitted all but perfectly have no weight in a Hessian, and yet they tell columns apart.
            first = with_target(TrainingPart.of(passes, fold_ids).moments)
            rank = _factorise(passes, first)
        # What the start gave to collinear columns goes to those that determine them.
        residual = problem.residual(point)
        dropped = np.setdiff1d(problem.deviance.free, np.flatnonzero(rank.kept))
        residual = residual - residual[dropped] @ rank.relations if len(dropped) else residual
        problem = replace(problem, deviance=replace(problem.deviance, free=np.flatnonzero(rank.kept)))
        deviance = problem.deviance
        relations = relations_of(rank, first)
        kept = rank.kept
        del first, rank

        newton = Newton(deviance, -residual[kept], deviance.over(at), passes.data.progress.advance, passes.precise)
        search = SeparationSearch(deviance, problem.regressors) if np.isfinite(deviance.family.limits[0]) else None
        curves = problem.descend(newton, ColumnPenalties.none(len(deviance.free)), search)
        assert newton.at.moments
        is_canonical = deviance.family.has_canonical_link
        moments = with_target(newton.at.moments if is_canonical else TrainingPart.of(passes, fold_ids).moments)
        residual = problem.residual(newton.proposal)
        return Estimate(
            problem.part(moments),
            residual,
            kept,
            relations,
            Training(
                method="newton",
                epochs=int(curves["epoch"][-1]),
                alpha=0.0 if passes.data.plan.spec.penalty else None,
                precision=passes.precision,
            ),
            rank=len(deviance.free),
            factorisation=_at_maximum(problem, moments).at(residual, moments),
            curves=curves,
            statistics={"null_deviance": problem.null.deviance},
            means=DoubleDouble.of(totals / totals[ONES]) + moments.shift,
        )

    def refined(self, estimate: Estimate, gradient: Floats) -> Estimate:
        """The scoring pass gives one more step for nothing."""
        return LeastSquares().refined(estimate, gradient)


def _factorise(passes: PassRunner, moments: Moments) -> Solution:
    return solve(moments, passes.data.plan.spec.intercept, rounded_columns=passes.data.design.rounds_values)


def _at_maximum(problem: LikelihoodProblem, moments: Moments) -> Solution:
    """The factorisation of the free columns. One that it loses has only rows whose weights have all but vanished."""
    deviance = problem.deviance
    is_free = np.isin(np.arange(len(deviance.slots)), [ONES, *deviance.free, len(deviance.slots) - 1])
    products = moments.products if is_free.all() else moments.products.scaled(np.outer(is_free, is_free).astype(float))
    # Without the shift, a column that barely passed for more than its rounding is not judged by that again.
    solution = _factorise(deviance.rows.passes, replace(moments, products=products, shift=0 * moments.shift))
    lost = deviance.slots[deviance.free[~solution.kept[deviance.free]]]
    if names := [regressor.name for regressor in problem.regressors if regressor.slot in lost]:
        cause = f"with the features before it, {combination(names)} predicts the target all but perfectly in some rows"
        raise separation(deviance.rows, cause)
    return solution
