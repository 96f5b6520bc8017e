"""Gradient descent, on the objective of another estimator."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Threads
from fitline.errors import Notice
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators.base import Estimate, Estimator, TrainingPart, residual_factor
from fitline.fitting.passes import PassRunner
from fitline.fitting.progress import ProgressTracker
from fitline.fitting.split import FoldIds
from fitline.regression.linalg.mean_covariance import CentredRows, Coefficients
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES, TARGET, by_slot
from fitline.regression.solvers import descent
from fitline.regression.solvers.penalized import ElasticNet
from fitline.schemas.fit import GradientDescent
from fitline.schemas.results import finite


class Descent(Estimator):
    """Descends on the columns that the `exact` estimator keeps, whose answer serves only to test convergence."""

    share_of_moments = 0.15

    def __init__(self, solver: GradientDescent, exact: Estimator) -> None:
        self._solver = solver
        self._exact = exact
        self.bytes_per_pair = max(self.bytes_per_pair, exact.bytes_per_pair)

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        data = passes.data
        exact = self._exact.fit(passes, fold_ids)
        columns = np.flatnonzero(exact.kept | (exact.part.slots <= TARGET))
        moments = exact.part.moments.of_columns(columns)
        problem = _problem(passes, exact, columns, moments)
        if fold_ids == data.split.training:
            data.progress.stage(0.5 if data.split.has_folds else 0.95)
        result = descent.descend(problem, self._settings(data.plan.spec.seed), partial(_report, data.progress))
        residual = residual_factor(moments, result.coefficients, balanced=problem.intercept and result.converged)
        ending = {"method": "gd", "epochs": result.epochs, "converged": result.converged}
        return replace(
            exact,
            residual=by_slot(residual, columns, len(exact.part.slots)),
            training=exact.training.model_copy(update=ending),
            factorisation=exact.factorisation if result.converged else None,
            curves={**exact.curves, **result.curves},
            solver={"learning_rate": result.learning_rate, "tolerance": result.tolerance},
            warnings=exact.warnings if result.converged else [_not_converged(result.epochs), *exact.warnings],
        )

    def _settings(self, seed: int) -> descent.DescentSettings:
        settings: dict[str, Any] = self._solver.model_dump(exclude={"method", "betas"})
        return descent.DescentSettings(**settings, betas=self._solver.betas and tuple(self._solver.betas), seed=seed)


def _problem(passes: PassRunner, exact: Estimate, columns: Integers, moments: Moments) -> descent.DescentProblem:
    """`moments` are those of the part's `columns`."""
    data = passes.data
    part = exact.part
    slots = part.slots[columns]
    units = data.design.units[slots[1:]]
    held_out = _held_out_moments(passes, part)
    best = -moments.unshifted(exact.residual[columns]).high
    request = data.plan.spec.penalty
    alpha = exact.training.alpha
    return descent.DescentProblem(
        training=moments.mean_covariance(units),
        intercept=data.plan.spec.intercept,
        penalty=ElasticNet(alpha, request.l1_ratio, request.standardize) if request and alpha else None,
        minimiser=Coefficients(float(best[ONES]), best[1:-1]),
        validation=held_out.of_columns(columns).mean_covariance(units, for_scoring=True) if held_out else None,
        rows=partial(_rows, passes, part, slots[1:]),
        n_rows=data.stats.n_rows(part.fold_ids),
        max_epochs=data.plan.limits.max_epochs,
    )


def _held_out_moments(passes: PassRunner, part: TrainingPart) -> Moments | None:
    """What the validation curve is drawn from, where rows are held out."""
    held_out = passes.data.split.held_out
    if not passes.data.stats.n_rows(held_out):
        return None
    with passes.data.progress.paused():
        return part.held_out_moments(passes, held_out)


def _report(progress: ProgressTracker, share: float, epoch: int, train: float, validation: float, r2: float) -> None:
    progress.advance(
        share, epoch=epoch, train_loss=finite(train), validation_loss=finite(validation), validation_r2=finite(r2)
    )


def _not_converged(epochs: int) -> Notice:
    cause = f"Descent stopped after {epochs:,} epochs, short of the minimum, so there are no standard errors."
    return Notice.of("not_converged", cause, advice='Give it more epochs, or use optimizer "auto" or the closed form.')


def _rows(passes: PassRunner, part: TrainingPart, slots: Integers) -> CentredRows:
    """The training rows, centred. Only mini-batch descent needs them at hand."""
    n = passes.data.stats.n_rows(part.fold_ids)
    passes.data.plan.check_mini_batches(n, len(slots))
    moments = part.moments
    centre = by_slot(moments.products[ONES] / moments.products[ONES, ONES], part.slots, passes.data.design.width).high
    values = np.empty((n, len(slots)))
    weights = np.empty(n) if passes.data.plan.spec.weights else None
    filled = 0
    with passes.data.progress.paused():
        for tiles in passes.results(partial(_expand, slots, centre[slots]), [part.fold_ids], part.fills, Threads()):
            for rows, row_weights in tiles:
                values[filled : filled + len(rows)] = rows
                if weights is not None:
                    weights[filled : filled + len(rows)] = row_weights
                filled += len(rows)
    return CentredRows(values, weights)


def _expand(
    slots: Integers, centre: Floats, tiler: Tiler, blocks: Iterable[RowBlock]
) -> list[tuple[Floats, Floats | None]]:
    return [
        (tile.expanded(tiler.design.width).take(slots, axis=1) - centre, block.weights_of(rows))
        for block in blocks
        for _, rows, tile in tiler.tiles(block)
    ]
