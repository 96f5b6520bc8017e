"""Where Newton's method starts: a first pass checks the targets and draws a sample, which is then fitted in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.fitting.blocks import UNUSED, RowBlock, Tiler
from fitline.fitting.deviance import HELD_VALUES, Deviance, Rows, WeightedTile, joined, weighted_tiles
from fitline.fitting.null_model import NullModel
from fitline.fitting.offsets import used_rows
from fitline.prediction.target_range import range_errors
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES, TARGET
from fitline.regression.scores import weighted_sum
from fitline.regression.solvers.newton import ColumnPenalties, Newton

_ROWS_PER_COLUMN = 400
_FEWEST_ROWS = 2**15
# Rows are drawn in runs, which are fetched from memory as quickly as single rows.
_RUN = 16
# The prior on each coefficient, in rows of its column's greatest size. Without one, rare levels would separate.
_PRIOR_ROWS = 0.1
_TOLERANCE = 0.02
_MOST_STEPS = 12
# Up to this share of the rows, the sample's Hessian is worth having in place of theirs.
_SMALL_SHARE = 0.3


class SampleFit(NamedTuple):
    """`moments` stand in for those of all the rows at this point, where the sample is much the smaller."""

    point: DoubleDouble
    moments: Moments | None


@dataclass
class TargetSurvey:
    """The training rows' total weight and weighted target, the range of their offsets, and a sample of them.

    greatest: (width,), each slot's greatest size in the sample.
    """

    greatest: Floats
    weight: float = 0.0
    total: float = 0.0
    least_offset: float = np.inf
    greatest_offset: float = -np.inf
    sample: list[WeightedTile] = field(default_factory=list)

    def __iadd__(self, other: Self) -> Self:
        self.weight += other.weight
        self.total += other.total
        self.least_offset = min(self.least_offset, other.least_offset)
        self.greatest_offset = max(self.greatest_offset, other.greatest_offset)
        self.greatest = np.maximum(self.greatest, other.greatest)
        self.sample += other.sample
        return self

    def sampled_sizes(self, deviance: Deviance) -> Floats:
        """Each free column's greatest size in the sample. In working units, 1 serves for those that it lacks."""
        return np.where(self.greatest > 0, self.greatest, 1.0)[deviance.slots[deviance.free]]


def greatest_sizes(deviance: Deviance) -> Floats:
    """About the greatest size of each free column in any row: by its range if it is plain, or else its working unit."""
    passes = deviance.rows.passes
    design = passes.data.design
    sizes = np.ones(design.width)
    for slot, name in enumerate(design.plain_columns, TARGET + 1):
        sizes[slot] = np.abs(np.divide(passes.data.ranges[name], design.units[slot]) - passes.shift[slot]).max()
    return sizes[deviance.slots[deviance.free]]


def survey(rows: Rows) -> TargetSurvey:
    """Refuses a target outside the family's range, in held-out rows too."""
    data = rows.passes.data
    wanted = min(max(_ROWS_PER_COLUMN * data.design.width, _FEWEST_ROWS), HELD_VALUES // data.design.n_values)
    share = wanted / data.stats.n_rows(rows.fold_ids)
    validation = data.plan.spec.validation
    where = " of the validation dataset" if validation and validation.dataset else ""
    with data.progress.paused():
        found = rows.passes.run(partial(_survey, share, where), [rows.fold_ids, data.split.held_out], rows.fills)
    return replace(found, sample=joined(found.sample))


def sample_fit(
    deviance: Deviance, found: TargetSurvey, null: NullModel, start: DoubleDouble, penalty: ColumnPenalties
) -> SampleFit:
    """Near the best coefficients for the sample, and finite whether or not there are best ones."""
    data = deviance.rows.passes.data
    in_memory = replace(deviance, rows=replace(deviance.rows, in_memory=found.sample))
    sizes = found.sampled_sizes(deviance)
    prior = _PRIOR_ROWS * null.curvature / data.stats.n_rows(deviance.rows.fold_ids) * sizes**2
    # The intercept's prior only keeps it finite in a sample without a single event.
    prior[deviance.free == ONES] *= 1e-3
    at, totals = in_memory.first(start)
    if not (found.sample and prior.all() and np.isfinite(at.value + prior.sum())):
        return SampleFit(start, None)
    share = totals[ONES] / found.weight
    newton = Newton(in_memory, start, at, data.progress.advance, precise=False)
    list(islice(newton.steps(ColumnPenalties(share * penalty.l1, share * penalty.l2 + prior), _TOLERANCE), _MOST_STEPS))
    if not newton.converged or share > _SMALL_SHARE:
        return SampleFit(newton.proposal if newton.converged else newton.point, None)
    moments = in_memory(newton.proposal, None, with_hessian=True).moments
    assert moments
    # A level that the sample lacks is taken to have had one row in it.
    products = moments.products.high / share
    products[deviance.free, deviance.free] += prior / _PRIOR_ROWS / share
    return SampleFit(newton.proposal, replace(moments, products=DoubleDouble.of(products)))


def _survey(share: float, where: str, tiler: Tiler, blocks: Iterable[RowBlock]) -> TargetSurvey:
    found = TargetSurvey(np.zeros(tiler.design.width))
    for block in blocks:
        _check_targets(tiler, block, where)
        for target, offset, weights in used_rows(tiler, block):
            # Summed as the targets are, so that their mean is exactly 1 if each of them is.
            weight = weighted_sum(np.ones(len(target)), weights)
            found += TargetSurvey(found.greatest, weight, weighted_sum(target, weights), offset.min(), offset.max())
        drawn = np.random.default_rng(block.offset).random(-(-len(block) // _RUN)) < share
        is_sampled = drawn.repeat(_RUN)[: len(block)] & (tiler.groups.take(block.fold_ids) == 0)
        sampled = replace(block, fold_ids=np.where(is_sampled, block.fold_ids, np.int16(UNUSED)))
        found.sample += weighted_tiles(replace(tiler, precise=False), [sampled])
    for tile, _ in found.sample:
        sizes = np.maximum(tile.values.max(axis=1), -tile.values.min(axis=1))
        np.maximum.at(found.greatest, np.arange(tile.n_dense), sizes[: tile.n_dense])
        np.maximum.at(found.greatest, tile.slots, np.abs(tile.values[tile.n_dense :]))
    return found


def _check_targets(tiler: Tiler, block: RowBlock, where: str) -> None:
    def place(row: int) -> str:
        return f"row {block.dataset_row(row)}{where if tiler.groups[block.fold_ids[row]] else ''}"

    for error in range_errors(tiler.family, tiler.design.target.label, tiler.target(block), place):
        if (wrong := error.rows & (tiler.groups.take(block.fold_ids) != UNUSED)).any():
            found = error._replace(rows=wrong).error()
            raise InvalidError(found.code, f"{found} Correct or leave out such rows, or choose another family.")
