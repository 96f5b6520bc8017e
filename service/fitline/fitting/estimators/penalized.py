"""Ridge, lasso and elastic net."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError, Notice, listed
from fitline.fitting.estimators.base import Estimate, Estimator, TrainingPart, residual_factor
from fitline.fitting.memory import check_fit_memory
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import TrainingData
from fitline.regression.linalg.mean_covariance import MeanCovariance
from fitline.regression.linalg.tile import ONES, Relations
from fitline.regression.solvers import least_squares
from fitline.regression.solvers.penalized import ElasticNet, ValidatedAlphas, choose_alpha, solve_penalized
from fitline.schemas.fit import Penalty
from fitline.schemas.results import Training

# As a share of a column's mean square. Double-double leaves about seven digits of what such a ridge decides.
_LIGHTEST_RIDGE = 1e-23
# As `bytes_per_pair`, to choose alpha or to resolve ill-conditioned columns in double-double.
MOST_BYTES_PER_PAIR = 304


class Penalized(Estimator):
    """The exact minimiser of a penalised loss. Scales and alpha are learned from the training part alone."""

    def __init__(self, request: Penalty) -> None:
        self._request = request
        if request.alpha == "cv":
            self.bytes_per_pair = MOST_BYTES_PER_PAIR

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        if passes.precise:
            check_fit_memory(passes.data.plan, passes.data.design.width, passes.data.split, MOST_BYTES_PER_PAIR)
        part = TrainingPart.of(passes, fold_ids)
        intercept = passes.data.plan.spec.intercept
        tick = passes.data.progress.advance
        units = passes.data.design.units[part.slots[1:]]
        stats = part.moments.mean_covariance(units)
        path = self._validated_alphas(passes, part, stats) if self._request.alpha == "cv" else None
        alpha = path.best if path else float(self._request.alpha)
        penalty = ElasticNet(alpha, self._request.l1_ratio, self._request.standardize)
        coefficients = solve_penalized(stats, intercept, penalty, tick)

        ridge = ridge_of(penalty, stats)
        active = np.flatnonzero(coefficients.slopes)
        _check_digits(passes, stats, active, ridge[active])
        if passes.precise and penalty.l1_ratio < 1:
            check_ridge_decides(part, intercept, stats, ridge)
        return Estimate(
            part,
            residual_factor(part.moments, coefficients, balanced=intercept),
            kept=np.ones(len(part.slots), dtype=np.bool_),
            relations=Relations.none(len(part.slots)),
            training=Training(method="closed_form", alpha=penalty.alpha, precision=passes.precision),
            curves=path.curves(coefficients.slopes, passes.data.family.loss_unit(units[-1])) if path else {},
            warnings=unused_covariance(passes.data),
        )

    def _validated_alphas(self, passes: PassRunner, part: TrainingPart, stats: MeanCovariance) -> ValidatedAlphas:
        request = self._request
        data = passes.data
        # The path runs down to all but no penalty.
        _check_digits(passes, stats, np.flatnonzero(stats.covariance.high.diagonal()[:-1]), ridge=0.0)
        folds = (
            _alpha_fold(passes, TrainingPart.of(passes, training), held_out)
            for training, held_out in alpha_folds(data, part.fold_ids)
        )
        intercept = data.plan.spec.intercept
        return choose_alpha(stats, folds, intercept, request.l1_ratio, request.standardize, data.progress.advance)


def ridge_of(penalty: ElasticNet, stats: MeanCovariance) -> Floats:
    """What the penalty adds to each column's variance."""
    scales = stats.covariance.high.diagonal() if penalty.standardize else np.minimum(stats.units**-2.0, 1e300)
    return np.minimum(penalty.alpha * (1 - penalty.l1_ratio) * scales[:-1], 1e100)


def unused_covariance(data: TrainingData) -> list[Notice]:
    unused = Notice(code="covariance_unused", message="A penalised fit has no standard errors, robust or not.")
    return [] if data.plan.spec.covariance.type == "classical" else [unused]


def _check_digits(passes: PassRunner, stats: MeanCovariance, columns: Integers, ridge: Floats | float) -> None:
    """A light penalty leaves the system of these columns as ill-conditioned as the data."""
    if not passes.precise:
        system = stats.covariance.high[np.ix_(columns, columns)]
        mean = stats.mean.high[columns]
        system[np.diag_indices(len(columns))] += ridge
        least_squares.check_conditioning(system if passes.data.plan.spec.intercept else system + np.outer(mean, mean))


def check_ridge_decides(part: TrainingPart, intercept: bool, stats: MeanCovariance, ridge: Floats) -> None:
    """The ridge alone shares an effect among collinear columns, so it must stand clear of their moments' rounding."""
    varying = np.flatnonzero(stats.covariance.high.diagonal()[:-1])
    columns = np.concatenate([[ONES], varying + 1, [-1]])
    moments = part.moments.of_columns(columns)
    added = np.concatenate([[0], ridge[varying] * moments.weight, [0]])
    if (added >= _LIGHTEST_RIDGE * moments.products.high.diagonal())[1:-1].all():
        return
    penalised = replace(moments, products=moments.products + np.diag(added))
    solution = least_squares.solve(penalised, intercept)
    is_lost = ~solution.kept | (solution.inflation(penalised) * _LIGHTEST_RIDGE > 1)
    is_collinear = ~least_squares.solve(moments, intercept).kept
    lost = part.slots[columns[1:-1][(is_lost & is_collinear)[1:-1]]]
    if names := [regressor.name for regressor in part.regressors if regressor.slot in lost]:
        raise InvalidError(
            "penalty_too_light",
            f"Earlier columns determine {listed(names, 5)}, and the penalty is too light, for columns of their size, "
            "to share the effect among them. Raise alpha, set standardize to true, or leave such columns out.",
        )


def alpha_folds(data: TrainingData, fold_ids: FoldIds) -> Iterator[tuple[FoldIds, FoldIds]]:
    """(training, held out) for each fold that alpha is chosen by."""
    for training, held_out in data.split.folds(fold_ids):
        if not data.stats.n_rows(training):
            raise InvalidError("too_few_rows", "There are too few rows to choose alpha by folds. Give it as a number.")
        if data.stats.n_rows(held_out):
            yield training, held_out


def _alpha_fold(passes: PassRunner, part: TrainingPart, held_out: FoldIds) -> tuple[MeanCovariance, MeanCovariance]:
    """Both sides over the part's columns. The moments are freed on return, before the path is solved."""
    units = passes.data.design.units[part.slots[1:]]
    scored = part.held_out_moments(passes, held_out).mean_covariance(units, for_scoring=True)
    return part.moments.mean_covariance(units), scored
