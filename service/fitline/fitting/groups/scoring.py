"""The pass that scores each row by its own group's fit, or by the pooled fit where the group has none."""

from functools import cached_property

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.fitting.estimators import Estimate
from fitline.fitting.groups.fits import GroupFits
from fitline.fitting.groups.rows import GroupedRows, GroupTile
from fitline.fitting.split import FoldIds
from fitline.prediction.groups.factors import averaged_by_group, break_relations
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import TARGET, Relations, by_slot

CAVEATS = ("unseen_levels", "not_estimable")


class GroupScorer:
    """Scores rows by the fits of one training part. Its sums are (groups, N_SCORE_SUMS), as in `GroupTable`."""

    def __init__(self, rows: GroupedRows, fits: GroupFits, pooled: Estimate) -> None:
        data = rows.passes.data
        is_pooled = fits.is_pooled[:, None]
        self._rows = rows
        self._fits = fits
        self._pooled = pooled
        self._design = data.design
        self._shifts = np.where(is_pooled, rows.passes.shift, fits.moments.shifts)
        residual = by_slot(pooled.residual, pooled.part.slots, data.design.width)
        self._factors = np.where(is_pooled, np.stack([residual.high, residual.low])[:, None], fits.solutions.residuals)
        self._counts = {
            name: np.where(is_pooled, counts, fits.level_counts[name])
            for name, counts in data.stats.level_counts(pooled.part.fold_ids).items()
        }

    def training(self) -> tuple[Floats, Floats, Floats]:
        """The training rows' sums, each group's sum of w·r·x in float64, and its `Internals.smearing`."""
        function = self._design.target.function
        unit = self._design.units[TARGET]
        sums = np.zeros((len(self._shifts), group_kernels.N_ERROR_SUMS))
        gradients = np.zeros(self._shifts.shape)
        smearing = np.zeros(len(sums))
        for each in self._rows.tiles(self._pooled.part.fold_ids):
            residuals = self._add(each, self._factors, sums, gradients)
            if function:
                undone = (residuals * unit) ** 2 if function == "sqrt" else np.exp(residuals * unit)
                np.add.at(smearing, each.groups, each.weights * undone)
        return _as_error_sums(sums), gradients, smearing / sums[:, group_kernels.WEIGHT]

    def held_out(self, fold_ids: FoldIds) -> tuple[Floats, Floats]:
        """Other rows' sums, and how many of each group's have each of the CAVEATS."""
        sums = np.zeros((len(self._shifts), group_kernels.N_ERROR_SUMS))
        caveats = np.zeros((len(self._shifts), len(CAVEATS)))
        unused = np.zeros(self._shifts.shape)
        for each in self._rows.tiles(fold_ids):
            self._add(each, self._averaged_factors, sums, unused)
            for counts, rows in zip(caveats.T, self._caveats(each), strict=True):
                np.add.at(counts, each.groups[rows], 1.0)
        return _as_error_sums(sums), caveats

    def _add(self, each: GroupTile, factors: Floats, sums: Floats, gradients: Floats) -> Floats:
        """Returns the residuals."""
        tile = each.tile
        if tile.low is None:
            residuals = group_kernels.subtract_fits(
                tile.values, tile.slots, each.weights, each.groups, self._shifts, factors[0], gradients
            )
        else:
            residuals = each.times(self._shifts, factors[..., None]).ravel()
        design = self._design
        target = tile.values[TARGET]
        if design.offset:
            target = target + tile.values[design.offset_slot] * design.offset_factor
        group_kernels.add_errors(target, residuals, each.weights, each.groups, sums)
        return residuals

    def _caveats(self, each: GroupTile) -> tuple[Flags, Flags]:
        is_unseen = self._fits.n[each.groups] == 0
        for name, counts in self._counts.items():
            is_unseen |= counts[each.groups, each.codes(name)] == 0
        own, pooled = self._relations
        sizes = self._fits.relations[1]
        broken = break_relations(each.tile, each.groups, own, sizes) if sizes.size else np.zeros_like(is_unseen)
        if len(pooled.sizes):
            broken |= self._fits.is_pooled[each.groups] & pooled.broken(each.tile)
        return is_unseen, broken

    @cached_property
    def _averaged_factors(self) -> Floats:
        return np.stack([averaged_by_group(self._design, half, self._counts) for half in self._factors])

    @cached_property
    def _relations(self) -> tuple[Floats, Relations]:
        """The groups' own, and the pooled fit's."""
        part = self._pooled.part
        factors = by_slot(DoubleDouble.of(self._pooled.relations.factors), part.slots, self._design.width).high
        counts = {name: rows[None] for name, rows in self._rows.passes.data.stats.level_counts(part.fold_ids).items()}
        pooled = averaged_by_group(self._design, factors[None], counts)[0] if factors.size else factors
        own = self._fits.relations[0]
        own = averaged_by_group(self._design, own, self._counts) if own.size else own
        return own, Relations(pooled, self._pooled.relations.sizes)


def _as_error_sums(sums: Floats) -> Floats:
    """From the target's distances and their squares to its mean and its variation."""
    distances = sums[:, group_kernels.DISTANCE]
    mean = np.nan_to_num(distances / sums[:, group_kernels.WEIGHT])
    variation = np.maximum(sums[:, group_kernels.SQUARED_DISTANCE] - mean * distances, 0)
    return np.column_stack([sums[:, : group_kernels.DISTANCE], mean, variation])


def merged(sums: Floats) -> Floats:
    """Sums (parts, ..., N_SCORE_SUMS) added up over their first axis, as `ErrorSums` add."""
    rows, weights, squared, absolute, origins, means, variations = np.moveaxis(sums, -1, 0)
    origin = np.take_along_axis(origins, weights.argmax(axis=0, keepdims=True), axis=0)[0]
    means = (origins - origin) + means
    mean = np.nan_to_num((weights * means).sum(axis=0) / weights.sum(axis=0))
    variation = (variations + weights * (means - mean) ** 2).sum(axis=0)
    totals = (each.sum(axis=0) for each in (rows, weights, squared, absolute))
    return np.stack([*totals, origin, mean, variation], axis=-1)
