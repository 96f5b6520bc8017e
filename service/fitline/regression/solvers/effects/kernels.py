"""The compiled loops over the rows of a fit with absorbed effects. Empty weights stand for ones."""

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.compiling import compiled
from fitline.regression.solvers.effects.lanes import load, plus, store, zeros


@compiled
def sum_fitted(
    ends: Integers, others: tuple[Integers, ...], weights: Floats, effects: Floats, own: Floats, sums: Floats
) -> None:
    """Adds each row's weighted sum of effects to `sums`, at its level in each of the `others`. Tables are of lanes.

    The rows from `ends[g]` to `ends[g + 1]` share a level of the eliminated set. That level's effect is `own[g]`, less
    the mean of its rows' other effects, and replaces `own[g]`. An empty `own` counts as zeros.
    `others` is a tuple so that the loops over it are unrolled, which halves the time.
    """
    for g in range(len(ends) - 1):
        # Unsigned indices need no check for wrapping around.
        rows = range(np.uint64(ends[g]), np.uint64(ends[g + 1]))
        total = 0.0
        effect = zeros()
        for row in rows:
            weight = weights[row] if len(weights) else 1.0
            total += weight
            for k in range(len(others)):
                effect = plus(effect, -weight, load(effects, others[k][row]))
        effect = plus(load(own, g) if len(own) else zeros(), 1 / total if total else 0.0, effect)
        if len(own):
            store(own, g, effect)
        for row in rows:
            weight = weights[row] if len(weights) else 1.0
            fitted = effect
            for k in range(len(others)):
                fitted = plus(fitted, 1.0, load(effects, others[k][row]))
            for k in range(len(others)):
                store(sums, others[k][row], plus(load(sums, others[k][row]), weight, fitted))


@compiled
def sort_by_level(levels: Integers, free: Integers, values: Integers | Floats, result: Integers | Floats) -> None:
    """A stable sort of the rows' `values`. `free` starts as each level's first place in the result."""
    for row in range(len(values)):
        level = np.uint64(levels[row])
        result[np.uint64(free[level])] = values[row]
        free[level] += 1


@compiled
def add_by_level(values: Floats, weights: Floats, levels: Integers, sums: Floats, batch: Floats) -> None:
    """Adds each row of `values` (up to LANES, rows), weighted, to the table `sums` at its `levels` (sets, rows).

    `batch` is a short table of zeros, through which the values are transposed.
    """
    for start in range(0, values.shape[1], len(batch)):
        count = min(len(batch), values.shape[1] - start)
        _transpose(values[:, start : start + count], batch)
        for k in range(len(levels)):
            for row, level in enumerate(levels[k, start : start + count]):
                weight = weights[start + row] if len(weights) else 1.0
                store(sums, level, plus(load(sums, level), weight, load(batch, row)))


@compiled
def subtract_effects(values: Floats, levels: Integers, effects: Floats, batch: Floats) -> None:
    """Takes the `effects` of each row's `levels` from its `values`. The shapes are as in `add_by_level`."""
    for start in range(0, values.shape[1], len(batch)):
        count = min(len(batch), values.shape[1] - start)
        _transpose(values[:, start : start + count], batch)
        for k in range(len(levels)):
            for row, level in enumerate(levels[k, start : start + count]):
                store(batch, row, plus(load(batch, row), -1.0, load(effects, level)))
        for j in range(len(values)):
            column = values[j, start : start + count]
            for row in range(count):
                column[row] = batch[row, j]


@compiled
def _transpose(values: Floats, batch: Floats) -> None:
    for j in range(len(values)):
        for row in range(values.shape[1]):
            batch[row, j] = values[j, row]
