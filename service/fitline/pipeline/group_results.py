"""Every group's estimates, covariance and scores on one training part, each in the precision that it needs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Flags, Floats, Integers
from fitline.fitting.estimators import Estimate
from fitline.fitting.groups.fits import GroupFits, fit_groups
from fitline.fitting.groups.rows import GroupedRows, Grouping
from fitline.fitting.groups.scoring import GroupScorer
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.inference.group_errors import group_meats
from fitline.inference.tests import INTERVAL_CANCELLATION
from fitline.prediction.linear_predictor import CANCELLATION
from fitline.regression.families.gaussian import ROUNDING
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, TARGET
from fitline.regression.solvers.grouped import unshifted
from fitline.terms.design import Design

# Named arrays with a row for each group: the fields of `GroupTable`, with each category's counts under its own key.
Results = dict[str | tuple[str, str], NDArray[Any]]


def for_every_group(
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
            put(results, name, again, array)
    del results["lacks_digits"]
    return results


def _joined(shares: list[Results]) -> Results:
    return {name: np.concatenate(padded([share.pop(name) for share in shares])) for name in list(shares[0])}


def put(results: Results, name: str | tuple[str, str], groups: Flags | Integers, rows: NDArray[Any]) -> None:
    """Replace some groups' rows."""
    results[name], rows = padded([results[name], rows])
    results[name][groups] = rows


def padded(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """With zeros up to one length of their last axis, since groups differ in their ranks and relations."""
    shape = max(array.shape[1:] for array in arrays)
    widths = [(0, 0)] * len(shape)
    return [
        array if array.shape[1:] == shape else np.pad(array, [*widths, (0, shape[-1] - array.shape[-1])])
        for array in arrays
    ]


def fit_and_score(pooled: Estimate, held_out: FoldIds, rows: GroupedRows) -> Results:
    fits = fit_groups(rows, pooled)
    sums, caveats = GroupScorer(rows, fits, pooled).held_out(held_out)
    return {"validation": sums, "caveats": caveats, "lacks_digits": fits.lacks_digits}


def fit_and_describe(pooled: Estimate, rows: GroupedRows) -> Results:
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
        "slopes": halves_of(slopes),
        "means": halves_of(moments.means()),
        "dropped": dropped,
        "relations": fits.relations[0],
        "relation_sizes": fits.relations[1],
        **{("level_counts", name): counts for name, counts in fits.level_counts.items()},
    }


def halves_of(values: DoubleDouble) -> Floats:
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
