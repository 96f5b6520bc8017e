"""Coefficients from one training part, by whichever solver the request names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fitline.errors import InvalidError
from fitline.modeling.blocks import Block, Tiler
from fitline.modeling.design import Regressor
from fitline.modeling.engine import Threads
from fitline.modeling.model import finite
from fitline.modeling.scoring import Judge, held_out_moments
from fitline.modeling.spec import GradientDescent, Penalty
from fitline.modeling.split import Cells
from fitline.modeling.study import Fills, Study
from fitline.modeling.terms import listed
from fitline.regression import descent, least_squares
from fitline.regression.doubled import Doubled, Flags, Floats, Integers
from fitline.regression.moments import RANK_TOLERANCE, Moments
from fitline.regression.penalized import ElasticNet, choose_alpha, solve_penalized
from fitline.regression.spread import Line, Rows, Spread
from fitline.regression.tile import ONES, TARGET, Relations, by_slot

# As a share of a column's mean square. Double-double leaves about seven digits of what such a ridge decides.
_LIGHTEST_RIDGE = 1e-23


@dataclass(frozen=True)
class Estimate:
    """A fitted part. Arrays run over the columns of its moments: [ones, regressors but the intercept, target].

    residual: the factors of the shifted columns that give a row's residual.
    solution: least squares, absent where there is a penalty.
    """

    cells: Cells
    fills: Fills
    regressors: list[Regressor]
    slots: Integers
    moments: Moments
    residual: Doubled
    solution: least_squares.Solution | None = None
    penalty: ElasticNet | None = None
    descended: descent.Descended | None = None

    @property
    def positions(self) -> slice:
        """Where the regressors are among the columns."""
        return slice(len(self.slots) - 1 - len(self.regressors), -1)

    @property
    def kept(self) -> Flags:
        return self.solution.kept if self.solution else np.ones(len(self.slots), dtype=np.bool_)

    @property
    def has_inference(self) -> bool:
        return self.solution is not None and (self.descended is None or self.descended.converged)

    @cached_property
    def relations(self) -> Relations:
        """The collinearities of the unshifted columns, without the terms that are mere rounding."""
        if self.solution is None or not len(self.solution.relations.high):
            return Relations(np.zeros((len(self.slots), 0)), np.zeros(0))
        factors = self.moments.unshifted(self.solution.relations).high.T
        terms = np.abs(factors) * (self.moments.norms() / self.moments.weight**0.5)[:, None]
        sizes = terms.sum(axis=0)
        return Relations(np.where(terms < RANK_TOLERANCE * sizes, 0, factors), sizes)

    def judge(self, study: Study) -> Judge:
        counts, relations = study.survey.level_counts(self.cells), None

        def for_tiles(factor: Doubled) -> Doubled:
            return study.design.averaged(by_slot(factor, self.slots, study.design.width), counts)

        if len(self.relations.sizes):
            shifted = self.moments.shifted(Doubled.of(self.relations.factors.T)).transpose()
            relations = Relations(for_tiles(shifted).high, self.relations.sizes)
        unseen = {name: rows == 0 for name, rows in counts.items() if not rows.all()}
        return Judge(for_tiles(self.residual), unseen, relations)


def estimate(study: Study, cells: Cells) -> Estimate:
    """Everything is learned from these cells alone: levels, fills, scales and alpha."""
    plan, spec = study.plan, study.plan.spec
    regressors = study.design.regressors(study.survey.present(cells))
    _check_rows(study, cells, len(regressors))
    slots = np.array([ONES, *(regressor.slot for regressor in regressors[spec.intercept :]), TARGET])
    fills = study.fills(cells)
    moments = study.moments(cells, slots, fills)
    fitted = Estimate(cells, fills, regressors, slots, moments, Doubled.of(0.0))
    if spec.penalty and plan.is_penalized:
        fitted = _penalize(study, fitted, spec.penalty)
    else:
        solution = least_squares.solve(moments, spec.intercept, rounded_columns=study.design.rounds_values)
        fitted = replace(fitted, residual=solution.residual, solution=solution)
    return _descend(study, fitted, spec.solver) if isinstance(spec.solver, GradientDescent) else fitted


def _check_rows(study: Study, cells: Cells, n_coefficients: int) -> None:
    n = study.count(cells)
    if not n:
        raise InvalidError("invalid_validation", "All usable rows are in one fold, which leaves none to train on.")
    if n_coefficients > n and not study.plan.is_penalized:
        part = "training rows" if cells == study.split.training else "rows of a fold's training part"
        raise InvalidError(
            "too_few_rows",
            f"{n:,} {part} cannot determine {n_coefficients:,} coefficients. "
            'Use fewer features or more rows, or add a penalty, such as {"alpha": "cv"}.',
        )


def _penalize(study: Study, fitted: Estimate, request: Penalty) -> Estimate:
    intercept, units, tick = study.plan.spec.intercept, study.design.units[fitted.slots[1:]], study.meter.advance
    spread = fitted.moments.spread(units)
    alpha = request.alpha
    if alpha == "cv":
        # The path runs down to all but no penalty.
        _check_digits(study, spread, np.flatnonzero(spread.covariance.high.diagonal()[:-1]), ridge=0.0)
        folds = _alpha_folds(study, fitted, units)
        alpha = choose_alpha(spread, folds, intercept, request.l1_ratio, request.standardize, tick)
    penalty = ElasticNet(alpha, request.l1_ratio, request.standardize)
    line = solve_penalized(spread, intercept, penalty, tick)
    scales = spread.covariance.high.diagonal() if penalty.standardize else np.minimum(units**-2.0, 1e300)
    ridge = np.minimum(alpha * (1 - penalty.l1_ratio) * scales[:-1], 1e100)
    active = np.flatnonzero(line.slopes)
    _check_digits(study, spread, active, ridge[active])
    if study.precise and penalty.l1_ratio < 1:
        _check_ridge_decides(fitted, intercept, spread, ridge)
    return replace(fitted, residual=_residual(fitted.moments, line, balanced=intercept), penalty=penalty)


def _check_digits(study: Study, spread: Spread, columns: Integers, ridge: Floats | float) -> None:
    """A light penalty leaves the system of these columns as ill-conditioned as the data."""
    if not study.precise:
        system, mean = spread.covariance.high[np.ix_(columns, columns)], spread.mean.high[columns]
        system[np.diag_indices(len(columns))] += ridge
        least_squares.check_conditioning(system if study.plan.spec.intercept else system + np.outer(mean, mean))


def _check_ridge_decides(fitted: Estimate, intercept: bool, spread: Spread, ridge: Floats) -> None:
    """The ridge alone shares an effect among collinear columns, so it must stand clear of their moments' rounding."""
    varying = np.flatnonzero(spread.covariance.high.diagonal()[:-1])
    columns = np.concatenate([[ONES], varying + 1, [-1]])
    moments = fitted.moments.of_columns(columns)
    added = np.concatenate([[0], ridge[varying] * moments.weight, [0]])
    if (added >= _LIGHTEST_RIDGE * moments.products.high.diagonal())[1:-1].all():
        return
    penalised = replace(moments, products=moments.products + np.diag(added))
    solution = least_squares.solve(penalised, intercept)
    is_lost = ~solution.kept | (solution.inflation(penalised) * _LIGHTEST_RIDGE > 1)
    is_collinear = ~least_squares.solve(moments, intercept).kept
    lost = fitted.slots[columns[1:-1][(is_lost & is_collinear)[1:-1]]]
    if names := [regressor.name for regressor in fitted.regressors if regressor.slot in lost]:
        raise InvalidError(
            "penalty_too_light",
            f"Earlier columns determine {listed(names, 5)}, and the penalty is too light, for columns of their size, "
            "to share the effect among them. Raise alpha, set standardize to true, or leave such columns out.",
        )


def _alpha_folds(study: Study, fitted: Estimate, units: Floats) -> Iterator[tuple[Spread, Spread]]:
    for training, held_out in study.split.folds(fitted.cells):
        if not study.survey.n_rows(training):
            raise InvalidError("too_few_rows", "There are too few rows to choose alpha by folds. Give it as a number.")
        if study.survey.n_rows(held_out):
            fills = study.fills(training)
            yield (
                study.moments(training, fitted.slots, fills).spread(units),
                study.moments(held_out, fitted.slots, fills).spread(units, for_scoring=True),
            )


def _residual(moments: Moments, line: Line, balanced: bool) -> Doubled:
    """Where residuals are known to sum to 0, that gives the intercept more digits than the line holds."""
    residual = Doubled.of(np.concatenate([[-line.intercept], -line.slopes, [1.0]]))
    if not balanced:
        return moments.shifted(residual)
    residual[ONES] = -(moments.products[ONES, 1:] @ residual[1:]) / moments.products[ONES, ONES]
    return residual


def _descend(study: Study, exact: Estimate, solver: GradientDescent) -> Estimate:
    """Descend on the columns that the closed form keeps. Its answer serves only to judge convergence."""
    spec, is_final = study.plan.spec, exact.cells == study.split.training
    columns = np.flatnonzero(exact.kept | (exact.slots <= TARGET))
    moments, slots = exact.moments.of_columns(columns), exact.slots[columns]
    units, validation = study.design.units[slots[1:]], None
    if is_final and (held_out := held_out_moments(study, slots, exact.fills)):
        validation = held_out.spread(units, for_scoring=True)
    spread, best = moments.spread(units), -moments.unshifted(exact.residual[columns]).high
    problem = descent.Problem(
        training=spread,
        intercept=spec.intercept,
        penalty=exact.penalty,
        minimiser=Line(float(best[ONES]), best[1:-1]),
        validation=validation,
        rows=partial(_rows, study, exact, slots[1:]),
        n_rows=study.survey.n_rows(exact.cells),
        max_epochs=study.plan.limits.max_epochs,
    )

    def report(share: float, epoch: int, train: float, loss: float, r2: float) -> None:
        losses = {"train_loss": finite(train), "validation_loss": finite(loss), "validation_r2": finite(r2)}
        study.meter.advance(share, epoch=epoch, **losses)

    if is_final:
        study.meter.stage(0.5 if study.split.has_folds else 0.95)
    settings: dict[str, Any] = solver.model_dump(exclude={"method"}) | {"betas": solver.betas and tuple(solver.betas)}
    descended = descent.descend(problem, descent.Settings(**settings, seed=spec.seed), report)
    residual = _residual(moments, descended.line, balanced=spec.intercept and descended.converged)
    return replace(exact, residual=by_slot(residual, columns, len(exact.slots)), descended=descended)


def _rows(study: Study, fitted: Estimate, slots: Integers) -> Rows:
    """The training rows, centred. Only mini-batch descent needs them at hand."""
    n = study.survey.n_rows(fitted.cells)
    study.plan.check_mini_batches(n, len(slots))
    moments = fitted.moments
    centre = by_slot(moments.products[ONES] / moments.products[ONES, ONES], fitted.slots, study.design.width).high
    values, weights, filled = np.empty((n, len(slots))), np.empty(n) if study.plan.spec.weights else None, 0
    with study.meter.paused():
        for tiles in study.results(partial(_expand, slots, centre[slots]), [fitted.cells], fitted.fills, Threads()):
            for rows, row_weights in tiles:
                values[filled : filled + len(rows)] = rows
                if weights is not None:
                    weights[filled : filled + len(rows)] = row_weights
                filled += len(rows)
    return Rows(values, weights)


def _expand(
    slots: Integers, centre: Floats, tiler: Tiler, blocks: Iterable[Block]
) -> list[tuple[Floats, Floats | None]]:
    return [
        (tile.expanded(tiler.design.width).take(slots, axis=1) - centre, block.weights_of(rows))
        for block in blocks
        for _, rows, tile in tiler.tiles(block)
    ]
