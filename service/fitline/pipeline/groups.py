"""From the fit of all rows together to a grouped model: every group's fit and scores, and the table that holds them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import Notice
from fitline.fitting.estimators import Estimate, Estimator
from fitline.fitting.groups.fits import GroupFits, fit_groups
from fitline.fitting.groups.rows import GroupedRows, Grouping
from fitline.fitting.groups.scoring import CAVEATS, GroupScorer, merged
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import TrainingData
from fitline.inference.group_errors import group_meats
from fitline.inference.tests import INTERVAL_CANCELLATION
from fitline.prediction.caveats import caveat
from fitline.prediction.groups.factors import slots_with
from fitline.prediction.groups.table import GroupTable, error_sums
from fitline.prediction.linear_predictor import CANCELLATION, LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.regression.families.gaussian import ROUNDING
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, TARGET
from fitline.regression.solvers.grouped import unshifted
from fitline.terms.design import Design, out_of_range
from fitline.terms.weights import scores

# Named arrays with a row for each group: the fields of `GroupTable`, with each category's counts under its own key.
Results = dict[str | tuple[str, str], NDArray[Any]]

# In bytes for each group and each pair of the design's columns, as measured with robust errors in double-double.
_BYTES_PER_PAIR = 96
_BYTES_PER_GROUP = 600
# Of the whole fit's progress.
POOLED_SHARE = 0.25


def with_groups(
    passes: PassRunner, estimator: Estimator, pooled: Estimate, model: FittedModel, details: Details
) -> tuple[FittedModel, Details]:
    """`model` and `details` describe the `pooled` fit."""
    data = passes.data
    plan = data.plan
    grouping = Grouping(data)
    size = grouping.count * (_BYTES_PER_GROUP + _BYTES_PER_PAIR * data.design.width**2)
    what = f"Fits of {data.design.width - 2:,} columns to each of {len(grouping.labels):,} groups"
    plan.check_memory(size, what, "Use fewer groups, features or levels.")

    folds = [
        fold for fold in data.split.folds(data.split.training) if data.split.has_folds and data.stats.n_rows(fold[1])
    ]
    data.progress.span = 1.0
    data.progress.stage(POOLED_SHARE + (1 - POOLED_SHARE) / (1 + len(folds)))
    results = _for_every_group(passes, grouping, pooled, partial(_fit_and_describe, pooled))
    for done, (training, held_out) in enumerate(folds, 2):
        data.progress.stage(POOLED_SHARE + (1 - POOLED_SHARE) * done / (1 + len(folds)))
        without = estimator.fit(passes, training)
        fold = _for_every_group(passes, grouping, without, partial(_fit_and_score, without, held_out))
        results["validation"] = merged(np.stack([results["validation"], fold["validation"]]))
        results["caveats"] += fold["caveats"]

    unit = float(data.design.units[TARGET])
    train, validation = (error_sums(merged(results[part])) for part in ("train", "validation"))
    metrics = {
        "train": scores(train, unit, plan.spec.weights, data.family),
        "validation": scores(validation, unit, plan.spec.weights, data.family) if validation.rows else None,
    }
    warnings = [notice for notice in model.warnings if notice.code not in CAVEATS]
    for code, count in zip(CAVEATS, results.pop("caveats").sum(axis=0), strict=True):
        warnings += [caveat(code, int(count), validation.rows, "They count in the validation scores.")] * bool(count)

    table = _table(data, grouping, results, LinearPredictor(model, lambda: details), model, details)
    # A mean that has overflowed leaves the whole model without the original scale.
    smearing = model.internals.smearing if np.isfinite(table.smearing).all() else None
    np.nan_to_num(table.smearing, copy=False)
    details = replace(details, tables=table.as_tables(model))
    changes = {
        # Unless they were given, each group has lags of its own.
        "spec": model.spec.model_copy(update={"covariance": plan.spec.covariance}),
        "warnings": [*warnings, *_warnings(table, model)],
        "metrics": model.metrics.model_copy(update=metrics),
        "internals": model.internals.model_copy(update={"table_bytes": details.table_bytes, "smearing": smearing}),
    }
    return model.model_copy(update=changes), details


def _for_every_group(
    passes: PassRunner, grouping: Grouping, pooled: Estimate, work: Callable[[GroupedRows], Results]
) -> Results:
    """The work's results in float64, and again in double-double for the groups that it flags in `lacks_digits`."""
    # Penalties are solved a group at a time, beside which precise moments cost little.
    precise = passes.precise or passes.data.plan.is_penalized
    rows = GroupedRows(passes, grouping, np.arange(grouping.count), precise, pooled.part.fills, passes.engine)
    results = _joined(rows.in_shares(work))
    again = np.flatnonzero(results["lacks_digits"])
    if len(again):
        for name, array in _joined(replace(rows, codes=again, precise=True).in_shares(work)).items():
            _put(results, name, again, array)
    del results["lacks_digits"]
    return results


def _joined(shares: list[Results]) -> Results:
    return {name: np.concatenate(_padded([share.pop(name) for share in shares])) for name in list(shares[0])}


def _put(results: Results, name: str | tuple[str, str], groups: Flags | Integers, rows: NDArray[Any]) -> None:
    results[name], rows = _padded([results[name], rows])
    results[name][groups] = rows


def _padded(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """With zeros up to one length of their last axis, since groups differ in their ranks and relations."""
    shape = max(array.shape[1:] for array in arrays)
    widths = [(0, 0)] * len(shape)
    return [
        array if array.shape[1:] == shape else np.pad(array, [*widths, (0, shape[-1] - array.shape[-1])])
        for array in arrays
    ]


def _fit_and_score(pooled: Estimate, held_out: FoldIds, rows: GroupedRows) -> Results:
    fits = fit_groups(rows, pooled)
    sums, caveats = GroupScorer(rows, fits, pooled).held_out(held_out)
    return {"validation": sums, "caveats": caveats, "lacks_digits": fits.lacks_digits}


def _fit_and_describe(pooled: Estimate, rows: GroupedRows) -> Results:
    data = rows.passes.data
    fits = fit_groups(rows, pooled)
    scorer = GroupScorer(rows, fits, pooled)
    train, gradients, smearing = scorer.training()
    validation, caveats = scorer.held_out(data.split.held_out)
    results: Results = {"train": train, "validation": validation, "caveats": caveats, "smearing": smearing}
    results |= _estimates(data.design, fits, gradients)

    k = 0 if data.plan.is_penalized else fits.columns.shape[1]
    squared_errors, weights = train[:, group_kernels.SQUARED_ERROR], fits.moments.weights
    df = np.where(fits.is_pooled, 0, fits.n - np.count_nonzero(fits.solutions.kept, axis=1)) * bool(k)
    noise = np.where((df > 0) & (squared_errors > ROUNDING**2 * weights), squared_errors / df, 0.0)
    meats = np.zeros((len(df), 0, 0))
    lack_digits = fits.lacks_digits
    if k and data.plan.spec.covariance.type != "classical":
        meats, robust_df, near_full_leverage = group_meats(rows, fits, pooled.part.fold_ids)
        df = np.where(df > 0, robust_df, 0)
        # An exact fit's residuals are rounding, which is no ground for a test.
        meats[(df == 0) | (noise == 0)] = 0
        lack_digits = lack_digits | near_full_leverage
    results |= {"df": df, "noise": noise, "meats": meats, "effects": fits.solutions.effects[:, :k]}
    return results | _whiteners(fits, k, results["slopes"][:, 0]) | {"lacks_digits": lack_digits}


def _estimates(design: Design, fits: GroupFits, gradients: Floats) -> Results:
    moments = fits.moments
    solutions = fits.solutions
    residuals = DoubleDouble(*solutions.residuals) if moments.precise else solutions.refined(gradients)
    slopes = -unshifted(residuals, moments.shifts)
    slopes[:, TARGET] = DoubleDouble.of(0.0)
    design.with_offset(slopes.transpose())
    dropped = np.zeros(moments.shifts.shape, dtype=np.uint8)
    groups, columns = fits.is_dropped.nonzero()
    dropped[groups, fits.columns[groups, columns]] = 1
    return {
        "pooled": fits.is_pooled.astype(np.uint8),
        "log_weights": fits.log_weights,
        "squares": moments.norms[:, TARGET] ** 2,
        "slopes": _halves(slopes),
        "means": _halves(moments.means()),
        "dropped": dropped,
        "relations": fits.relations[0],
        "relation_sizes": fits.relations[1],
        **{("level_counts", name): counts for name, counts in fits.level_counts.items()},
    }


def _halves(values: DoubleDouble) -> Floats:
    return np.stack([values.high, values.low], axis=-2)


def _whiteners(fits: GroupFits, k: int, slopes: Floats) -> Results:
    """Unshifted, in place. Low halves cost a double-double product, so only groups whose terms cancel have them."""
    moments = fits.moments
    shifted = fits.solutions.whiteners[..., :k]
    high = shifted[0]
    ones = high[:, ONES] - np.vecmat(moments.shifts, high)
    lengths = np.vecdot(high, high)
    lengths[:, ONES] = np.vecdot(ones, ones)
    squares = moments.norms**2
    is_precise = np.vecdot(lengths, squares) > INTERVAL_CANCELLATION**2
    is_precise |= np.vecdot(slopes**2, squares) > CANCELLATION**2 * squares[:, TARGET]
    halves = shifted[:, is_precise]
    exact = unshifted(
        DoubleDouble(*halves) if moments.precise else DoubleDouble.of(halves[0]), moments.shifts[is_precise]
    )
    high[:, ONES] = ones
    high[is_precise] = exact.high
    low = np.zeros((*high.shape[:2], k * is_precise.any()))
    low[is_precise] = exact.low[..., : low.shape[2]]
    return {"precise": is_precise.astype(np.uint8), "whiteners": high, "whiteners_low": low}


def _table(
    data: TrainingData,
    grouping: Grouping,
    results: Results,
    linear: LinearPredictor,
    model: FittedModel,
    details: Details,
) -> GroupTable:
    """Of the groups and levels that have training rows."""
    present = {name: np.flatnonzero(has) for name, has in data.stats.present(data.split.training).items()}
    slots = slots_with(data.design, present)
    if len(slots) < data.design.width:
        for name, axis in _SLOT_AXES.items():
            results[name] = results[name].take(slots, axis)
        for name, codes in present.items():
            results["level_counts", name] = results["level_counts", name][:, codes]
    is_kept = results["train"][:, group_kernels.ROWS] > 0
    is_kept[-1] = True
    if not is_kept.all():
        results = {name: array[is_kept] for name, array in results.items()}
    is_pooled = results["pooled"] > 0
    for key, row in _pooled_fit(linear, model, details).items():
        _put(results, key, is_pooled, np.asarray(row)[None])
    low = results["whiteners_low"][results["precise"] > 0]
    results["whiteners_low"] = _padded([low, results["whiteners"]])[0]

    in_data_units = results["slopes"][:, 0] * (linear.unit / linear.design.units)
    for regressor in linear.regressors:
        if not np.isfinite(in_data_units[:, regressor.slot]).all():
            raise out_of_range(regressor.name)
    counts = {name: results["level_counts", name] for name in present}
    arrays = {name: array for name, array in results.items() if isinstance(name, str)}
    return GroupTable(grouping.labels.among(is_kept[:-1]), counts, **arrays)


_SLOT_AXES = {"slopes": 2, "means": 2, "dropped": 1, "whiteners": 1, "whiteners_low": 1, "relations": 1}


def _pooled_fit(linear: LinearPredictor, model: FittedModel, details: Details) -> dict[str | tuple[str, str], Any]:
    """Its row of each array that predictions use."""
    row: dict[str | tuple[str, str], Any] = {
        "precise": linear.cancels,
        "smearing": model.internals.smearing or 0.0,
        "slopes": _halves(linear.slopes),
        "means": _halves(linear.means),
        "relations": linear.relations.factors,
        "relation_sizes": linear.relations.sizes,
        **{("level_counts", name): counts for name, counts in (model.internals.level_counts or {}).items()},
    }
    if factors := details.covariance:
        low = np.zeros_like(factors.whitener) if factors.whitener_low is None else factors.whitener_low
        whitener = linear.by_slot(DoubleDouble(factors.whitener.T, low.T))
        row |= {"whiteners": whitener.high, "noise": factors.noise}
        row |= {"whiteners_low": whitener.low} if low.any() else {}
        row |= {"df": model.internals.df, "precise": linear.cancels or low.any()}
        if (root := factors.sandwich_root) is not None:
            row["meats"] = np.pad(root.T @ root, (0, len(model.coefficients) - len(root)))
    return row


def _warnings(table: GroupTable, model: FittedModel) -> Iterator[Notice]:
    def about(code: str, chosen: Flags, what: str) -> Iterator[Notice]:
        if count := np.count_nonzero(chosen[:-1]):
            names = table.labels.listed(np.flatnonzero(chosen[:-1]))
            yield Notice(code=code, message=f"{count:,} of {len(table.labels):,} groups {what}: {names}.")

    is_own = table.pooled == 0
    yield from about("groups_pooled", ~is_own, "have too few rows for a fit of their own, and take the pooled fit")
    yield from about("collinear", table.dropped.any(axis=1), "have collinear columns, which get no estimate there")
    if model.internals.df is not None:
        cause = "have no robust standard errors, for too few clusters or rows, or for a row of leverage 1"
        yield from about("degenerate_errors", is_own & (table.df == 0), cause)
