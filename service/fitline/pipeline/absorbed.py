"""Adds to a described model its absorbed effects, for the levels that training rows had, and their statistics."""

import math
from dataclasses import replace

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.fitting.absorbing.levels import AbsorbedLevels
from fitline.fitting.estimators.absorbing import AbsorbedEstimate
from fitline.fitting.scoring import FitScores
from fitline.pipeline.describe import describe
from fitline.prediction.effect_tables import EffectSet, EffectTables
from fitline.prediction.model import Absorption, Details, FittedModel
from fitline.regression.linalg.moments import RANK_TOLERANCE
from fitline.regression.linalg.tile import TARGET, by_slot
from fitline.schemas.results import finite
from fitline.terms.crossing import CrossedLevels
from fitline.terms.design import out_of_range


def describe_absorbed(fitted: AbsorbedEstimate, scored: FitScores) -> tuple[FittedModel, Details]:
    passes = fitted.passes
    data = passes.data
    assert data.absorbed
    scored = _without_solver_error(fitted, scored)
    model, details = describe(passes, fitted, scored)

    # The effects are those of shifted columns, and a model multiplies the columns themselves.
    unit = float(data.design.units[TARGET])
    of_shift = float((by_slot(fitted.residual, fitted.part.slots, data.design.width) @ passes.shift).high)
    effects, constant = _normalised(data.absorbed, passes.totals, fitted.effects * unit, of_shift * unit)
    if not np.isfinite(effects).all():
        raise out_of_range(data.plan.spec.absorb[0])
    null = None
    if fitted.null:
        null, _ = _normalised(
            data.absorbed, passes.totals, fitted.null.effects, -float(fitted.null.factors @ passes.shift)
        )
    tables = _tables(fitted, data.absorbed, effects, null)

    details = replace(details, tables=tables.stored())
    absorption = Absorption(
        n_levels=[len(each.rows) for each in tables.sets],
        constant=constant,
        null_vector=fitted.null.factors[fitted.part.slots[fitted.part.positions]].tolist() if fitted.null else None,
    )
    internals = {"absorption": absorption, "table_bytes": details.table_bytes}
    statistics = model.metrics.statistics.model_copy(update=_statistics(fitted, scored, unit))
    changes = {
        "internals": model.internals.model_copy(update=internals),
        "metrics": model.metrics.model_copy(update={"statistics": statistics}),
    }
    return model.model_copy(update=changes), details


def _without_solver_error(fitted: AbsorbedEstimate, scored: FitScores) -> FitScores:
    """An exact fit is left with residuals of the solver's tolerance, which are no noise to test against."""
    error = RANK_TOLERANCE * float(np.abs(fitted.residual.high) @ fitted.part.moments.norms())
    if scored.train.squared_error > error**2:
        return scored
    return replace(scored, train=replace(scored.train, squared_error=0.0, absolute_error=0.0))


def _normalised(levels: AbsorbedLevels, weights: Floats, effects: Floats, offset: float) -> tuple[Floats, float]:
    """The effects with a mean of 0 in each set but the first, which takes up the `offset` too; and that one's mean."""
    means = [float(np.average(effects[each], weights=weights[each])) for each in levels.sets]
    moved = effects - np.repeat(means, [each.stop - each.start for each in levels.sets])
    constant = math.fsum([*means, offset]) if np.isfinite([*means, offset]).all() else math.nan
    moved[levels.sets[0]] += constant
    return moved, constant


def _tables(fitted: AbsorbedEstimate, levels: AbsorbedLevels, effects: Floats, null: Floats | None) -> EffectTables:
    terms = fitted.passes.data.terms
    trained = [np.flatnonzero(fitted.rows[each]) for each in levels.sets]
    columns = [
        dict(zip(term.categories, crossing.decode(codes), strict=True))
        for term, crossing, codes in zip(terms.absorbed, levels.crossings, trained, strict=True)
    ]
    is_kept: dict[str, Flags] = {
        name: np.zeros(len(levels.indexes[name]), np.bool_) for name in terms.absorbed_variables
    }
    for by_name in columns:
        for name, codes in by_name.items():
            is_kept[name][codes] = True
    indexes = {name: levels.indexes[name].among(flags) for name, flags in is_kept.items()}

    sets = []
    for term, run, codes, by_name in zip(terms.absorbed, levels.sets, trained, columns, strict=True):
        renumbered = [(np.cumsum(is_kept[name]) - 1)[own] for name, own in by_name.items()]
        crossing, _ = CrossedLevels.of([len(indexes[name]) for name in by_name], renumbered)
        rows = fitted.rows[run][codes]
        own_null = None if null is None else _with_average(null[run][codes], rows)
        sets.append(EffectSet(term, crossing, _with_average(effects[run][codes], rows), rows, own_null))
    return EffectTables(indexes, sets)


def _with_average(effects: Floats, rows: Floats) -> Floats:
    return np.append(effects, effects.dot(rows / rows.sum()))


def _statistics(fitted: AbsorbedEstimate, scored: FitScores, unit: float) -> dict[str, float | None]:
    train = scored.train
    is_explained = fitted.passes.explains_target
    within = math.nan if is_explained else 1 - train.squared_error / fitted.part.moments.products.high[-1, -1]
    statistics = {"r2_within": finite(within), "r2_uncentered": None}
    if fitted.rank is not None:
        n = fitted.passes.data.count(fitted.part.fold_ids)
        statistics["df_residual"] = df = max(n - fitted.rank - fitted.n_absorbed, 0)
        if df:
            statistics["adjusted_r2"] = finite(1 - (1 - train.r2) * (n - 1) / df)
            statistics["residual_std_error"] = finite(math.sqrt(train.squared_error / df) * unit)
    return statistics
