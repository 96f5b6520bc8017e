"""From the fit of all rows together to a grouped model: every group's fit and scores, and the table that holds them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.arrays import Flags
from fitline.errors import Notice
from fitline.fitting.estimators import Estimate, Estimator
from fitline.fitting.groups.rows import Grouping
from fitline.fitting.groups.scoring import CAVEATS, merged
from fitline.fitting.passes import PassRunner
from fitline.fitting.training_data import TrainingData
from fitline.pipeline.group_results import (
    Results,
    fit_and_describe,
    fit_and_score,
    for_every_group,
    halves_of,
    padded,
    put,
)
from fitline.pipeline.warnings import EXACT_FIT
from fitline.prediction.caveats import caveat
from fitline.prediction.groups.factors import slots_with
from fitline.prediction.groups.table import GroupTable, error_sums
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import TARGET
from fitline.terms.design import out_of_range
from fitline.terms.weights import scores

# In bytes for each group and each pair of the design's columns, as measured with robust errors in double-double.
_BYTES_PER_PAIR = 96
_BYTES_PER_GROUP = 600
_BYTES_PER_ROW = 4
# Of the whole fit's progress.
POOLED_SHARE = 0.25
_SLOT_AXES = {"slopes": 2, "means": 2, "dropped": 1, "whiteners": 1, "whiteners_low": 1, "relations": 1}


def with_groups(
    passes: PassRunner, estimator: Estimator, pooled: Estimate, model: FittedModel, details: Details
) -> tuple[FittedModel, Details]:
    """`model` and `details` describe the `pooled` fit."""
    data = passes.data
    plan = data.plan
    grouping = Grouping(data)
    size = _BYTES_PER_ROW * plan.n_rows + grouping.count * (_BYTES_PER_GROUP + _BYTES_PER_PAIR * data.design.width**2)
    what = f"Fits of {data.design.width - 2:,} columns to each of {len(grouping.labels):,} groups"
    plan.check_memory(size, what, "Use fewer groups, features or levels.")

    folds = [
        fold for fold in data.split.folds(data.split.training) if data.split.has_folds and data.stats.n_rows(fold[1])
    ]
    data.progress.span = 1.0
    data.progress.stage(POOLED_SHARE + (1 - POOLED_SHARE) / (1 + len(folds)))
    results = for_every_group(passes, grouping, pooled, partial(fit_and_describe, pooled))
    for done, (training, held_out) in enumerate(folds, 2):
        data.progress.stage(POOLED_SHARE + (1 - POOLED_SHARE) * done / (1 + len(folds)))
        without = estimator.fit(passes, training)
        fold = for_every_group(passes, grouping, without, partial(fit_and_score, without, held_out))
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
        "warnings": [*warnings, *_warnings(table, model, train.r2)],
        "metrics": model.metrics.model_copy(update=metrics),
        "internals": model.internals.model_copy(update={"table_bytes": details.table_bytes, "smearing": smearing}),
    }
    return model.model_copy(update=changes), details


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
        put(results, key, is_pooled, np.asarray(row)[None])
    low = results["whiteners_low"][results["precise"] > 0]
    results["whiteners_low"] = padded([low, results["whiteners"]])[0]

    in_data_units = results["slopes"][:, 0] * (linear.unit / linear.design.units)
    for regressor in linear.regressors:
        if not np.isfinite(in_data_units[:, regressor.slot]).all():
            raise out_of_range(regressor.name)
    counts = {name: results["level_counts", name] for name in present}
    arrays = {name: array for name, array in results.items() if isinstance(name, str)}
    return GroupTable(grouping.labels.among(is_kept[:-1]), counts, **arrays)


def _pooled_fit(linear: LinearPredictor, model: FittedModel, details: Details) -> dict[str | tuple[str, str], Any]:
    """Its row of each array that predictions use."""
    row: dict[str | tuple[str, str], Any] = {
        "precise": linear.cancels,
        "smearing": model.internals.smearing or 0.0,
        "slopes": halves_of(linear.slopes),
        "means": halves_of(linear.means),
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


def _warnings(table: GroupTable, model: FittedModel, r2: float) -> Iterator[Notice]:
    def about(code: str, chosen: Flags, what: str) -> Iterator[Notice]:
        if count := np.count_nonzero(chosen[:-1]):
            names = table.labels.listed(np.flatnonzero(chosen[:-1]))
            yield Notice(code=code, message=f"{count:,} of {len(table.labels):,} groups {what}: {names}.")

    is_own = table.pooled == 0
    yield from about("groups_pooled", ~is_own, "have too few rows for a fit of their own, and take the pooled fit")
    yield from about("collinear", table.dropped.max(axis=1) > 0, "have collinear columns, which get no estimate there")
    if model.internals.df is not None:
        cause = "have no robust standard errors, for too few clusters or rows, or for a row of leverage 1"
        yield from about("degenerate_errors", is_own & (table.df == 0), cause)
    if 1 - r2 < EXACT_FIT and all(notice.code != "exact_fit" for notice in model.warnings):
        message = (
            "The groups' fits are exact: no residual is left. Look for a feature that the target is computed from."
        )
        yield Notice(code="exact_fit", message=message)
