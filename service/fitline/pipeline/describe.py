"""Turns a fitted part into a model: back to the data's units, with inference and warnings."""

import numpy as np

from fitline.arrays import Floats
from fitline.fitting.estimators import Estimate
from fitline.fitting.offsets import mean_offset
from fitline.fitting.passes import PassRunner
from fitline.fitting.scoring import FitScores
from fitline.fitting.training_data import TrainingData
from fitline.inference.tests import infer
from fitline.pipeline.warnings import fit_warnings
from fitline.prediction.model import Collinearity, Details, FittedModel, Internals
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import TARGET
from fitline.regression.newey_west import default_lags
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Coefficient, Input, Metrics, Statistics, finite
from fitline.terms.design import out_of_range
from fitline.terms.levels import Levels
from fitline.terms.weights import scores


def describe(passes: PassRunner, fitted: Estimate, scored: FitScores) -> tuple[FittedModel, Details]:
    data = passes.data
    spec = data.plan.spec
    unit = float(data.design.units[TARGET])
    slopes = -fitted.part.moments.unshifted(fitted.residual)
    estimates = _in_data_units(fitted, slopes.high, unit / data.design.units[fitted.part.slots])
    inference = infer(passes, fitted, scored, estimates)
    metrics = Metrics(
        train=scores(scored.train, unit, spec.weights, data.family),
        validation=scores(scored.validation, unit, spec.weights, data.family) if scored.validation.rows else None,
        statistics=Statistics.model_validate({name: finite(value) for name, value in inference.statistics.items()}),
    )
    levels = _training_levels(data, fitted)
    model = FittedModel(
        spec=_filled_spec(data, fitted),
        inputs=[_input(data, fitted, levels, name) for name in data.plan.inputs],
        n_rows=data.stats.n_rows(fitted.part.fold_ids),
        rows_dropped=data.rows_dropped,
        coefficients=_coefficients(fitted, {"estimate": estimates, **inference.columns}),
        training=fitted.training,
        warnings=[*data.plan.warnings, *fit_warnings(data, fitted, scored), *fitted.warnings, *inference.warnings],
        metrics=metrics,
        internals=_internals(passes, fitted, levels, slopes, inference.df, _smearing(data, scored, metrics)),
    )
    return model, Details(inference.factors, fitted.curves)


def _in_data_units(fitted: Estimate, slopes: Floats, factors: Floats) -> Floats:
    estimates = np.where(slopes == 0, 0.0, slopes * factors)
    # A coefficient that underflows is as lost as one that overflows, unless it was rounding all along.
    lost = ~np.isfinite(estimates) | ((np.abs(estimates) < 1e-305) & (np.abs(slopes) > 1e-17))
    for regressor, is_lost in zip(fitted.part.regressors, lost[fitted.part.positions], strict=True):
        if is_lost:
            raise out_of_range(regressor.name)
    return estimates


def _coefficients(fitted: Estimate, columns: dict[str, Floats]) -> list[Coefficient]:
    table = np.where(fitted.kept, list(columns.values()), np.nan)[:, fitted.part.positions].T.tolist()
    return [
        Coefficient(term=regressor.name, **dict(zip(columns, map(finite, row), strict=True)))
        for regressor, row in zip(fitted.part.regressors, table, strict=True)
    ]


def _training_levels(data: TrainingData, fitted: Estimate) -> dict[str, Levels]:
    return {
        name: data.levels[name].among(present) for name, present in data.stats.present(fitted.part.fold_ids).items()
    }


def _input(data: TrainingData, fitted: Estimate, levels: dict[str, Levels], name: str) -> Input:
    least, greatest = data.ranges.get(name, (None, None))
    labels = levels[name].labels if name in levels else None
    column = data.plan.column(name)
    fill = fitted.part.fills.get(name)
    return Input(name=name, type=column.type, min=least, max=greatest, fill=fill, levels=labels, format=column.format)


def _filled_spec(data: TrainingData, fitted: Estimate) -> FitSpec:
    spec = data.plan.spec
    filled: dict[str, object] = {
        "missing": spec.missing or "drop",
        "solver": spec.solver.model_copy(update=fitted.solver),
    }
    if spec.covariance.type == "HAC" and spec.covariance.lags is None:
        lags = default_lags(data.count(fitted.part.fold_ids))
        filled["covariance"] = spec.covariance.model_copy(update={"lags": lags})
    return spec.model_copy(update=filled)


def _smearing(data: TrainingData, scored: FitScores, metrics: Metrics) -> float | None:
    if data.plan.target.function == "sqrt":
        return metrics.train.mse if metrics.train else None
    return finite(scored.exponentials / scored.train.weight) if data.plan.target.function else None


def _internals(
    passes: PassRunner,
    fitted: Estimate,
    levels: dict[str, Levels],
    slopes: DoubleDouble,
    df: int | None,
    smearing: float | None,
) -> Internals:
    data = passes.data
    means = fitted.part.moments.means() if fitted.means is None else fitted.means
    target = data.plan.target
    relations = fitted.relations
    factors = relations.factors[fitted.part.positions]
    return Internals(
        family=data.plan.spec.family,
        scale=fitted.scale,
        offset_mean=mean_offset(passes, fitted.part.fold_ids, fitted.part.fills),
        smearing=smearing,
        terms=data.terms,
        target=_input(data, fitted, levels, target.column),
        literal_texts=data.literal_texts,
        target_sources=[_input(data, fitted, levels, name) for name in target.sources if target.computation],
        computed=[_input(data, fitted, levels, name) for name in data.plan.computed if name != target.column],
        weights=_input(data, fitted, levels, weights.column) if (weights := data.plan.spec.weights) else None,
        level_values={name: list(found.values) for name, found in levels.items()},
        level_counts={
            name: rows[rows > 0].tolist() for name, rows in data.stats.level_counts(fitted.part.fold_ids).items()
        },
        corrections=slopes.low[fitted.part.positions].tolist(),
        means=list(
            zip(means.high[fitted.part.positions].tolist(), means.low[fitted.part.positions].tolist(), strict=True)
        ),
        collinearities=[
            Collinearity(factors=[(int(at), column[at]) for at in np.flatnonzero(column)], size=size)
            for column, size in zip(factors.T, relations.sizes, strict=True)
        ],
        df=df,
    )
