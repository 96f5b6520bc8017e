"""The fit with only the intercept and the offset, which Newton's method falls back on and deviances are compared to."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.deviance import Rows
from fitline.fitting.offsets import used_rows
from fitline.regression.families.exponential import ExponentialFamily
from fitline.regression.scores import weighted_sum

_MOST_STEPS = 100


class NullModel(NamedTuple):
    """`value` is on the scale of `Deviance`. `curvature` is the rows' total."""

    intercept: float
    deviance: float
    value: float
    curvature: float


def fit_null(rows: Rows, family: ExponentialFamily, bounds: tuple[float, float]) -> NullModel:
    """The intercept lies within `bounds`. Newton's steps find it, or bisection where they would leave them or crawl."""
    low, high = bounds
    intercept = (low + high) / 2
    step = math.inf
    for _ in range(_MOST_STEPS):
        with rows.passes.data.progress.paused():
            sums = rows.passes.run(partial(_sum_null, family, intercept), [rows.fold_ids], rows.fills)
        deviance, loss, descent, curvature = sums
        low, high = (intercept, high) if descent > 0 else (low, intercept)
        newton = descent / curvature
        if high - low < 1e-12 or abs(newton) < 1e-6:
            break
        is_sound = low <= intercept + newton <= high and abs(newton) < abs(step) / 2
        step = newton if is_sound else (low + high) / 2 - intercept
        intercept += step
    gain = descent * newton if abs(newton) < 1e-6 and low < high else 0.0
    return NullModel(intercept, max(deviance - gain, 0.0), loss * family.deviance_per_loss / 2, curvature)


def _sum_null(family: ExponentialFamily, intercept: float, tiler: Tiler, blocks: Iterable[RowBlock]) -> Floats:
    sums = np.zeros(4)
    for block in blocks:
        for target, offset, weights in used_rows(tiler, block):
            rows = family.fitted_rows(target, offset + intercept, weights)
            losses = family.losses(rows)
            loss = weighted_sum(losses, weights)
            curvature = np.broadcast_to(family.curvatures(rows), target.shape).sum()
            sums += family.deviance_from(loss, rows), loss, family.gradients(rows).sum(), curvature
    return sums
