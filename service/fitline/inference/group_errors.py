"""Each group's robust covariance, from one more pass. The corrections are those of a separate fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.fitting.groups.fits import GroupFits
from fitline.fitting.groups.rows import GroupedRows, GroupTile
from fitline.fitting.split import FoldIds
from fitline.inference.clusters import without_negative_variances
from fitline.inference.robust import LEVERAGE_POWER
from fitline.regression.covariance import FULL_LEVERAGE
from fitline.regression.linalg import group_kernels, kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import squared_norms
from fitline.regression.newey_west import LaggedProducts, default_lags
from fitline.regression.solvers.grouped import unshifted
from fitline.terms.weights import are_frequencies

# The rows' scores, a sorted or summed copy of them, and their keys.
_COPIES_OF_SCORES = 3


class GroupMeats(NamedTuple):
    """meats: (groups, k, k), whitened. df: 0 where a group's errors are undefined. lacks_digits: as in `GroupFits`."""

    meats: Floats
    df: Integers
    lacks_digits: Flags


def group_meats(rows: GroupedRows, fits: GroupFits, fold_ids: FoldIds) -> GroupMeats:
    covariance = rows.passes.data.plan.spec.covariance
    df = fits.n - np.count_nonzero(fits.solutions.kept, axis=1)
    if covariance.clusters:
        return _clustered(rows, fits, fold_ids, df)
    if covariance.type == "HAC":
        return _newey_west(rows, fits, fold_ids, df)
    return _squared_scores(rows, fits, fold_ids, df)


def _whitened(rows: GroupedRows, fits: GroupFits, fold_ids: FoldIds) -> Iterator[tuple[GroupTile, Floats, Floats]]:
    """Each tile with its whitened rows (rows, k) and its residuals."""
    whiteners = fits.solutions.whiteners
    factors = np.concatenate([whiteners, fits.solutions.residuals[: len(whiteners), :, :, None]], axis=-1)
    for each in rows.tiles(fold_ids):
        products = each.times(fits.moments.shifts, factors)
        yield each, products[:, :-1], products[:, -1]


class _Products:
    """Each group's weighted sum of u·uᵀ over some rows u."""

    def __init__(self, n_groups: int, k: int) -> None:
        self._sums = np.zeros((n_groups, k * (k + 1) // 2))
        self._no_shifts = np.zeros((n_groups, k))

    def add(self, rows: Floats, weights: Floats, groups: Integers) -> None:
        no_slots = np.empty((0, len(rows)), dtype=np.int64)
        group_kernels.add_products(np.ascontiguousarray(rows.T), no_slots, weights, groups, self._no_shifts, self._sums)

    def total(self) -> Floats:
        places = np.arange(self._no_shifts.shape[1])
        later = np.maximum.outer(places, places)
        total: Floats = self._sums.take(later * (later + 1) // 2 + np.minimum.outer(places, places), axis=1)
        return total


def _squared_scores(rows: GroupedRows, fits: GroupFits, fold_ids: FoldIds, df: Integers) -> GroupMeats:
    spec = rows.passes.data.plan.spec
    kind = spec.covariance.type
    products = _Products(*fits.columns.shape)
    greatest = np.zeros(len(df))
    for each, whitened, residuals in _whitened(rows, fits, fold_ids):
        # A row that stands for several copies has the leverage of one of them.
        precisions = 1.0 if are_frequencies(spec.weights) else each.weights
        squares = each.weights * precisions * residuals**2
        if kind in LEVERAGE_POWER:
            leverage = precisions * squared_norms(whitened)
            np.maximum.at(greatest, each.groups, leverage)
            squares /= (1 - leverage) ** LEVERAGE_POWER[kind]
        products.add(whitened, squares, each.groups)
    meats = products.total() * (fits.n / df)[:, None, None] if kind == "HC1" else products.total()
    # Near 1, what matters of a leverage is its distance from 1, of which float64 moments leave few digits.
    return GroupMeats(meats, np.where(greatest > FULL_LEVERAGE, 0, df), (greatest > 0.99) & (not rows.precise))


def _scores(rows: GroupedRows, fits: GroupFits, fold_ids: FoldIds) -> tuple[Floats, Integers, list[Integers]]:
    """Every row's whitened w·r·x, its group, and its cluster in each way."""
    plan = rows.passes.data.plan
    n = int(fits.moments.rows.sum())
    k = fits.columns.shape[1]
    plan.check_memory(_COPIES_OF_SCORES * 8 * n * (k + 2), "The groups' robust errors", "Use HC1, or fewer rows.")
    scores = np.empty((n, k))
    keys = np.empty((1 + len(plan.spec.covariance.clusters), n), dtype=np.int64)
    end = 0
    for each, whitened, residuals in _whitened(rows, fits, fold_ids):
        places = slice(end, end + len(residuals))
        np.multiply(whitened, (each.weights * residuals)[:, None], out=scores[places])
        keys[:, places] = each.groups, *map(each.codes, plan.spec.covariance.clusters)
        end = places.stop
    return scores, keys[0], list(keys[1:])


def _clustered(rows: GroupedRows, fits: GroupFits, fold_ids: FoldIds, df: Integers) -> GroupMeats:
    scores, groups, ways = _scores(rows, fits, fold_ids)
    products = _Products(*fits.columns.shape)

    def add(outer: Integers, inner: Integers, sign: float) -> tuple[Integers, Integers]:
        """Adds the cells that cross `outer`, which tells groups apart, with `inner`. Their rows, and each's group."""
        keys = outer * (inner.max(initial=0) + 1) + inner
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.zeros((len(firsts), scores.shape[1]))
        kernels.add_by_group(scores.T, np.empty((0, len(cells)), np.int64), np.ones(len(cells)), cells, sums)
        products.add(sums, np.full(len(sums), sign), groups[firsts])
        return cells, groups[firsts]

    crossed = [add(groups, clusters, 1.0) for clusters in ways]
    n_clusters = np.min([np.bincount(owners, minlength=len(df)) for _, owners in crossed], axis=0)
    if len(ways) == 2:
        add(crossed[0][0], ways[1], -1.0)
    meats = products.total() * (n_clusters / (n_clusters - 1) * (fits.n - 1) / df)[:, None, None]
    if len(ways) == 2:
        for group in np.flatnonzero((n_clusters > 1) & ~fits.is_pooled & ~fits.lacks_digits):
            _lift_negative_variances(meats[group], rows, fits, int(group))
    return GroupMeats(meats, np.maximum(n_clusters - 1, 0), np.zeros(len(df), dtype=np.bool_))


def _lift_negative_variances(meat: Floats, rows: GroupedRows, fits: GroupFits, group: int) -> None:
    kept = np.flatnonzero(fits.solutions.kept[group])
    block = np.ix_(kept, kept)
    if len(kept) and np.linalg.eigvalsh(meat[block])[0] < 0:
        slots = fits.columns[group, kept]
        whitener = DoubleDouble.of(fits.solutions.whiteners[0, [group]])
        by_slot = unshifted(whitener, fits.moments.shifts[[group]]).high[0]
        in_data_units = by_slot[np.ix_(slots, kept)].T / rows.passes.data.design.units[slots]
        meat[block] = without_negative_variances(meat[block], in_data_units)[0]


def _newey_west(rows: GroupedRows, fits: GroupFits, fold_ids: FoldIds, df: Integers) -> GroupMeats:
    """Each group is a series of its own, in the dataset's order."""
    asked = rows.passes.data.plan.spec.covariance.lags
    scores, groups, _ = _scores(rows, fits, fold_ids)
    series = np.split(np.argsort(groups, kind="stable"), np.cumsum(fits.n)[:-1])
    has_errors = ~fits.is_pooled & (fits.n > (asked or 0))
    meats = np.zeros((*fits.columns.shape, scores.shape[1]))
    for group in np.flatnonzero(has_errors):
        n = len(series[group])
        lags = default_lags(n) if asked is None else asked
        meats[group] = LaggedProducts.of(scores[series[group]], lags).total * (n / df[group])
    return GroupMeats(meats, df * has_errors, np.zeros(len(df), dtype=np.bool_))
