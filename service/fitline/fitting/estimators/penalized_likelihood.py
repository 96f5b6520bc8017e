"""Generalised linear models with a ridge, lasso or elastic net penalty, by proximal Newton steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from fitline.arrays import Floats
from fitline.fitting.deviance import WeightedTile, with_target
from fitline.fitting.estimators.base import Estimate, Estimator, TrainingPart
from fitline.fitting.estimators.likelihood_problem import LikelihoodProblem
from fitline.fitting.estimators.penalized import MOST_BYTES_PER_PAIR, alpha_folds, unused_covariance
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.regression.families import Family
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES, TARGET, Relations
from fitline.regression.solvers.least_squares import check_conditioning
from fitline.regression.solvers.newton import ColumnPenalties, Derivatives, Newton
from fitline.regression.solvers.penalized import ValidatedAlphas
from fitline.regression.solvers.penalized.objective import Quadratic
from fitline.regression.solvers.penalized.path import AlphaPath
from fitline.schemas.fit import Penalty
from fitline.schemas.results import Training
from fitline.terms.average import averaged_factor

# Along a path, a step below this is taken on trust. It errs by a tenth of itself at most, which ranks the alphas.
_PATH_TOLERANCE = 1e-3
_MOST_STEPS_FOR_AN_ALPHA = 30
# With so little of the null deviance left, smaller alphas only follow a separation further, as glmnet has it too.
_SATURATED = 1e-3
_CRUSHING = 1e280


@dataclass(frozen=True)
class _PenalizedProblem:
    """`moments` have the request's weights, and `quadratic` the columns' scales that they give."""

    problem: LikelihoodProblem
    request: Penalty
    moments: Moments
    quadratic: Quadratic

    @classmethod
    def of(cls, passes: PassRunner, fold_ids: FoldIds, request: Penalty) -> "_PenalizedProblem":
        problem = LikelihoodProblem.of(passes, fold_ids)
        with passes.data.progress.paused():
            moments = with_target(TrainingPart.of(passes, fold_ids).moments)
        quadratic = _quadratic(problem, moments, request)
        free = np.concatenate([[ONES] * quadratic.intercept, quadratic.columns + 1]).astype(np.int64)
        return cls(replace(problem, deviance=replace(problem.deviance, free=free)), request, moments, quadratic)

    def penalties(self, alpha: float) -> ColumnPenalties:
        """Those of least squares, in working units, and for a sum over the rows instead of a mean."""
        objective = self.quadratic.penalised(alpha, self.request.l1_ratio)
        scales = self.quadratic.scales
        factors = np.array([objective.l1 * scales[-1], objective.l2 * scales[:-1]]) * scales[:-1] * self.moments.weight
        return ColumnPenalties(*np.pad(np.minimum(factors, _CRUSHING), ((0, 0), (int(self.quadratic.intercept), 0))))

    def alphas(self, at_null: Derivatives) -> Floats:
        """The path of the least squares problem that has the null model's gradient and mean curvature."""
        assert at_null.moments
        curvature = at_null.moments.weight / self.moments.weight
        cross = at_null.moments.products[-1] / curvature
        working = with_target(self.moments, cross, self.problem.null.deviance / curvature)
        return AlphaPath.of(_quadratic(self.problem, working, self.request), self.request.l1_ratio).alphas * curvature

    def path(self, alphas: Floats, at_null: Derivatives) -> Floats:
        """A point for each alpha, each found from the one before."""
        problem = self.problem
        rows = problem.deviance.rows
        # A path takes some seventy passes, and most of each would go to picking the folds' rows.
        deviance = replace(problem.deviance, rows=rows.held())
        newton = Newton(deviance, problem.null_point(), at_null, rows.passes.data.progress.advance, precise=False)
        points = np.empty((len(alphas), len(problem.deviance.free)))
        for number, alpha in enumerate(alphas):
            steps = newton.steps(self.penalties(alpha), _PATH_TOLERANCE)
            list(islice(steps, _MOST_STEPS_FOR_AN_ALPHA))
            points[number:] = (newton.proposal if newton.converged else newton.point).high
            left = problem.null.deviance - 2 * (problem.null.value - newton.at.value)
            is_saturated = left < _SATURATED * problem.null.deviance and deviance.family.limits[1] < np.inf
            if is_saturated or not newton.converged:
                break
        return points

    def at_null(self) -> Derivatives:
        return self.problem.deviance.first(self.problem.null_point())[0]

    def held_out_losses(self, points: Floats, held_out: FoldIds) -> Floats:
        """Each point's summed loss on other folds, and last their weight. Unseen levels are at the average."""
        deviance = self.problem.deviance
        data = deviance.rows.passes.data
        counts = data.stats.level_counts(deviance.rows.fold_ids)
        factors = averaged_factor(data.design, deviance.linear_factor(DoubleDouble.of(points.T)), counts).high
        return replace(deviance.rows, fold_ids=held_out).sum(partial(_sum_losses, deviance.family, factors))


class PenalizedLikelihood(Estimator):
    """The minimiser of half the mean deviance plus the penalty. Scales and alpha come from the training part alone."""

    bytes_per_pair = MOST_BYTES_PER_PAIR

    def __init__(self, request: Penalty) -> None:
        self._request = request

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        path = self._validated_alphas(passes, fold_ids) if self._request.alpha == "cv" else None
        alpha = path.best if path else float(self._request.alpha)
        penalized = _PenalizedProblem.of(passes, fold_ids, self._request)
        problem = penalized.problem
        penalties = penalized.penalties(alpha)
        point, at, _ = problem.start(penalties)
        newton = Newton(problem.deviance, point, at, passes.data.progress.advance, passes.precise)
        curves = problem.descend(newton, penalties, search=None)
        if not passes.precise:
            # A light penalty leaves the system as ill-conditioned as the data.
            assert newton.at.hessian
            active = np.flatnonzero(newton.proposal.high)
            check_conditioning((newton.at.hessian.high + np.diag(penalties.l2))[np.ix_(active, active)])
        residual = problem.residual(newton.proposal)
        n_columns = len(problem.deviance.slots)
        return Estimate(
            problem.part(penalized.moments),
            residual,
            kept=np.ones(n_columns, dtype=np.bool_),
            relations=Relations.none(n_columns),
            training=Training(
                method="newton", epochs=len(curves["epoch"]) - 1, alpha=alpha, precision=passes.precision
            ),
            curves=curves | (path.curves(residual.high[1:-1], 1.0) if path else {}),
            warnings=unused_covariance(passes.data),
            statistics={"null_deviance": problem.null.deviance},
        )

    def _validated_alphas(self, passes: PassRunner, fold_ids: FoldIds) -> ValidatedAlphas:
        def quick(training: FoldIds) -> _PenalizedProblem:
            """Scales and ranks may need double-double, but the path's passes do not."""
            penalized = _PenalizedProblem.of(passes, training, self._request)
            deviance = penalized.problem.deviance
            deviance = replace(deviance, rows=replace(deviance.rows, passes=in_float64))
            return replace(penalized, problem=replace(penalized.problem, deviance=deviance))

        in_float64 = PassRunner(passes.data, passes.engine, precise=False)
        whole = quick(fold_ids)
        at_null = whole.at_null()
        alphas = whole.alphas(at_null)
        # Ridge sets no coefficient to 0.
        points = (
            whole.path(alphas, at_null) if self._request.l1_ratio else np.ones((len(alphas), len(at_null.descent.high)))
        )
        n_nonzero = np.count_nonzero(points[:, whole.quadratic.intercept :], axis=1).astype(np.float64)
        sums = np.zeros(len(alphas) + 1)
        folds = list(alpha_folds(passes.data, fold_ids))
        for done, (training, held_out) in enumerate(folds, 1):
            passes.data.progress.advance(done / (len(folds) + 1))
            fold = quick(training)
            sums += fold.held_out_losses(fold.path(alphas, fold.at_null()), held_out)
        return ValidatedAlphas(alphas, np.where(np.isnan(sums), np.inf, sums)[:-1] / sums[-1], n_nonzero)


def _quadratic(problem: LikelihoodProblem, moments: Moments, request: Penalty) -> Quadratic:
    design = problem.deviance.rows.passes.data.design
    stats = moments.mean_covariance(design.units[problem.deviance.slots[1:]])
    return Quadratic.of(stats, design.intercept, request.standardize)


def _sum_losses(family: Family, factors: Floats, tiles: Iterable[WeightedTile]) -> Floats:
    sums = np.zeros(factors.shape[1] + 1)
    for tile, weights in tiles:
        weights = np.ones(tile.values.shape[1]) if weights is None else weights
        sums[-1] += weights.sum()
        for part in tile.parts(factors):
            own, weights = np.split(weights, [part.values.shape[1]])
            sums[:-1] += own @ family.losses(
                family.fitted_rows(part.values[TARGET, :, None], part.times(factors), None)
            )
    return sums
