"""Turns a fitted part into a Model: back to the data's units, with inference and warnings."""

from typing import Any

import numpy as np

from fitline.modeling.design import out_of_range
from fitline.modeling.estimate import Estimate
from fitline.modeling.infer import infer
from fitline.modeling.levels import Levels
from fitline.modeling.model import (
    Coefficient,
    Collinearity,
    Details,
    Input,
    Internals,
    Metrics,
    Model,
    Statistics,
    Training,
    finite,
)
from fitline.modeling.scoring import Scored
from fitline.modeling.spec import FitSpec
from fitline.modeling.study import Study
from fitline.modeling.warnings import fit_warnings
from fitline.modeling.weights import scores
from fitline.regression.doubled import Doubled, Floats
from fitline.regression.tile import TARGET


def describe(study: Study, fitted: Estimate, scored: Scored) -> tuple[Model, Details]:
    spec, unit = study.plan.spec, float(study.design.units[TARGET])
    slopes = -fitted.moments.unshifted(fitted.residual)
    estimates = _in_data_units(fitted, slopes.high, unit / study.design.units[fitted.slots])
    inferred = infer(study, fitted, scored, estimates)
    metrics = Metrics(
        train=scores(scored.train, unit, spec.weights),
        validation=scores(scored.validation, unit, spec.weights) if scored.validation.rows else None,
        statistics=Statistics.model_validate({name: finite(value) for name, value in inferred.statistics.items()}),
    )
    levels = _training_levels(study, fitted)
    model = Model(
        spec=_filled_spec(spec, fitted),
        inputs=[_input(study, fitted, levels, name) for name in study.plan.inputs],
        n_rows=study.survey.n_rows(fitted.cells),
        rows_dropped=study.rows_dropped,
        coefficients=_coefficients(fitted, {"estimate": estimates, **inferred.columns}),
        training=_training(study, fitted),
        warnings=[*study.plan.warnings, *fit_warnings(study, fitted, scored), *inferred.warnings],
        metrics=metrics,
        internals=_internals(study, fitted, levels, slopes, inferred.df),
    )
    return model, Details(inferred.factors | (fitted.descended.curves if fitted.descended else {}))


def _in_data_units(fitted: Estimate, slopes: Floats, factors: Floats) -> Floats:
    estimates = np.where(slopes == 0, 0.0, slopes * factors)
    # A coefficient that underflows is as lost as one that overflows, unless it was rounding all along.
    lost = ~np.isfinite(estimates) | ((np.abs(estimates) < 1e-305) & (np.abs(slopes) > 1e-17))
    for regressor, is_lost in zip(fitted.regressors, lost[fitted.positions], strict=True):
        if is_lost:
            raise out_of_range(regressor.name)
    return estimates


def _coefficients(fitted: Estimate, columns: dict[str, Floats]) -> list[Coefficient]:
    table = np.where(fitted.kept, list(columns.values()), np.nan)[:, fitted.positions].T.tolist()
    return [
        Coefficient(term=regressor.name, **dict(zip(columns, map(finite, row), strict=True)))
        for regressor, row in zip(fitted.regressors, table, strict=True)
    ]


def _training_levels(study: Study, fitted: Estimate) -> dict[str, Levels]:
    return {name: study.levels[name].among(present) for name, present in study.survey.present(fitted.cells).items()}


def _input(study: Study, fitted: Estimate, levels: dict[str, Levels], name: str) -> Input:
    least, greatest = study.ranges.get(name, (None, None))
    labels = levels[name].labels if name in levels else None
    column, fill = study.plan.columns[name], fitted.fills.get(name)
    return Input(name=name, type=column.type, min=least, max=greatest, fill=fill, levels=labels, format=column.format)


def _filled_spec(spec: FitSpec, fitted: Estimate) -> FitSpec:
    filled: dict[str, Any] = {"missing": spec.missing or "drop"}
    if fitted.descended:
        chosen = {"learning_rate": fitted.descended.learning_rate, "tolerance": fitted.descended.tolerance}
        filled["solver"] = spec.solver.model_copy(update=chosen)
    return spec.model_copy(update=filled)


def _training(study: Study, fitted: Estimate) -> Training:
    spec, descended = study.plan.spec, fitted.descended
    return Training(
        method=spec.solver.method,
        epochs=descended.epochs if descended else None,
        converged=descended.converged if descended else True,
        alpha=fitted.penalty.alpha if fitted.penalty else 0.0 if spec.penalty else None,
        precision="double-double" if study.precise else "float64",
    )


def _internals(study: Study, fitted: Estimate, levels: dict[str, Levels], slopes: Doubled, df: int | None) -> Internals:
    means, relations = fitted.moments.means(), fitted.relations
    factors = relations.factors[fitted.positions]
    return Internals(
        target=_input(study, fitted, levels, study.plan.target.column),
        weights=_input(study, fitted, levels, weights.column) if (weights := study.plan.spec.weights) else None,
        level_values={name: list(found.values) for name, found in levels.items()},
        level_counts={name: rows[rows > 0].tolist() for name, rows in study.survey.level_counts(fitted.cells).items()},
        corrections=slopes.low[fitted.positions].tolist(),
        means=list(zip(means.high[fitted.positions].tolist(), means.low[fitted.positions].tolist(), strict=True)),
        collinearities=[
            Collinearity(factors=[(int(at), column[at]) for at in np.flatnonzero(column)], size=size)
            for column, size in zip(factors.T, relations.sizes, strict=True)
        ],
        df=df,
    )
