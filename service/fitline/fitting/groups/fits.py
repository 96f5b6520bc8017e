"""Each group's coefficients, from one pass's moments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.fitting.estimators import Estimate, TrainingPart
from fitline.fitting.estimators.base import residual_factor
from fitline.fitting.estimators.penalized import check_ridge_decides, ridge_of
from fitline.fitting.groups.rows import GroupedRows
from fitline.fitting.training_data import TrainingData
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import RANK_TOLERANCE
from fitline.regression.linalg.tile import ONES, TARGET
from fitline.regression.solvers.grouped import GroupMoments, GroupSolutions, lack_digits, solve_each, unshifted
from fitline.regression.solvers.penalized import ElasticNet, solve_penalized
from fitline.terms.design import Design
from fitline.terms.weights import are_frequencies


@dataclass(frozen=True)
class GroupFits:
    """The fits of one training part, with a row for each group. A group that `is_pooled` has none.

    n: its observations, as `TrainingData.count`. level_counts: by category, (groups, levels).
    columns: (groups, k), the slots of its regressors, which -1 pads. lacks_digits: it needs double-double.
    """

    moments: GroupMoments
    solutions: GroupSolutions
    n: Integers
    level_counts: Mapping[str, Floats]
    log_weights: Floats
    columns: Integers
    is_pooled: Flags
    lacks_digits: Flags

    @cached_property
    def is_dropped(self) -> Flags:
        """(groups, k): the collinear regressors."""
        return (self.columns >= 0) & ~self.solutions.kept & ~self.is_pooled[:, None]

    @cached_property
    def relations(self) -> tuple[Floats, Floats]:
        """Each group's `Relations` among unshifted columns: factors (groups, width, r) and sizes (groups, r)."""
        groups, columns = self.is_dropped.nonzero()
        places = self.is_dropped.cumsum(axis=1)[groups, columns] - 1
        halves = self.solutions.relations[groups, columns]
        found = unshifted(DoubleDouble(halves[:, 0], halves[:, 1]), self.moments.shifts[groups]).high
        terms = np.abs(found) * self.moments.norms[groups] / np.sqrt(self.moments.weights[groups, None])
        factors = np.zeros((*self.moments.shifts.shape, places.max(initial=-1) + 1))
        sizes = np.zeros(factors.shape[::2])
        sizes[groups, places] = totals = terms.sum(axis=1)
        factors[groups, :, places] = np.where(terms < RANK_TOLERANCE * totals[:, None], 0, found)
        return factors, sizes


def fit_groups(rows: GroupedRows, pooled: Estimate) -> GroupFits:
    """`pooled` is the fit of all groups together, on the same training part."""
    data = rows.passes.data
    spec = data.plan.spec
    n_groups = len(rows.codes)
    repeats = are_frequencies(spec.weights)
    moments = GroupMoments(n_groups, data.design.width, rows.precise, shifted=spec.intercept)
    counts = {name: np.zeros((n_groups, len(data.levels[name]))) for name in data.plan.categories}
    log_weights = np.zeros(n_groups)
    for each in rows.tiles(pooled.part.fold_ids):
        moments.add(each.tile, each.weights, each.groups)
        for name, by_level in counts.items():
            places = each.groups * by_level.shape[1] + each.codes(name)
            np.add.at(by_level.ravel(), places, each.weights if repeats else 1.0)
        if spec.weights and not repeats:
            np.add.at(log_weights, each.groups, np.log(each.weights))

    n = moments.weights.round().astype(np.int64) if repeats else moments.rows
    columns = _columns(data.design, counts, n > 1, len(pooled.part.regressors))
    # Least squares needs a row to spare, or it would follow the noise exactly and give no errors. A penalty needs none.
    is_pooled = n <= (1 if data.plan.is_penalized else np.count_nonzero(columns >= 0, axis=1).clip(1))
    own = np.flatnonzero(~is_pooled)
    doubts = np.zeros(n_groups, dtype=np.bool_)
    if data.plan.is_penalized:
        solutions = _penalized(data, pooled.part, moments, own, columns)
    else:
        solutions = solve_each(moments, own, columns, rows.engine)
        if not rows.precise:
            doubts = lack_digits(moments, solutions, columns, data.design.rounds_values) & ~is_pooled
    return GroupFits(moments, solutions, n, counts, log_weights, columns, is_pooled, doubts)


def _columns(design: Design, counts: Mapping[str, Floats], wanted: Flags, k: int) -> Integers:
    """Each wanted group's regressors, as a separate fit would choose them from the levels that it has."""
    columns = np.full((len(wanted), k), -1)
    groups = np.flatnonzero(wanted)
    present = np.hstack([np.ones((len(groups), 1), np.bool_), *(rows[groups] > 0 for rows in counts.values())])
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    _, firsts, patterns = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True)
    by_pattern = np.full((len(firsts), k), -1)
    for slots, group in zip(by_pattern, groups[firsts], strict=True):
        regressors = design.regressors({name: rows[group] > 0 for name, rows in counts.items()})
        slots[: len(regressors)] = [regressor.slot for regressor in regressors]
    columns[groups] = by_pattern[patterns.ravel()]
    return columns


def _penalized(
    data: TrainingData, part: TrainingPart, moments: GroupMoments, groups: Integers, columns: Integers
) -> GroupSolutions:
    spec = data.plan.spec
    assert spec.penalty
    penalty = ElasticNet(float(spec.penalty.alpha), spec.penalty.l1_ratio, spec.penalty.standardize)
    solutions = GroupSolutions.zeros(moments, columns.shape[1])
    solutions.kept[:] = columns >= 0
    # A group's regressors are among the pooled fit's, since its levels are.
    for group in groups:
        slots = np.array([ONES, *columns[group, spec.intercept : np.count_nonzero(columns[group] >= 0)], TARGET])
        own = moments.of_group(group, slots)
        stats = own.mean_covariance(data.design.units[slots[1:]])
        if penalty.l1_ratio < 1:
            check_ridge_decides(
                replace(part, slots=slots, moments=own), spec.intercept, stats, ridge_of(penalty, stats)
            )
        coefficients = solve_penalized(stats, spec.intercept, penalty, data.progress.advance)
        residual = residual_factor(own, coefficients, balanced=spec.intercept)
        solutions.residuals[:, group, slots] = residual.high, residual.low
        data.progress.advance()
    return solutions
