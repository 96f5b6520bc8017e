"""Where Newton's method starts: a first pass checks the targets and draws a sample, which is then fitted in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Self

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.fitting.blocks import UNUSED, RowBlock, Tiler
from fitline.fitting.deviance import Deviance, Rows, WeightedTile, weighted_tiles
from fitline.fitting.null_model import NullModel, used_rows
from fitline.prediction.target_range import range_errors
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, Tile
from fitline.regression.scores import weighted_sum
from fitline.regression.solvers.newton import ColumnPenalties, Newton

_ROWS_PER_COLUMN = 300
_FEWEST_ROWS = 2**14
_MOST_VALUES = 2**22
# Rows are drawn in runs, which are fetched from memory as quickly as single rows.
_RUN = 16
_TILE_VALUES = 2**17
# The prior on each coefficient, in rows of its column's greatest size. Without one, rare levels would separate.
_PRIOR_ROWS = 0.1
_TOLERANCE = 0.02
_MOST_STEPS = 12


@dataclass
class TargetSurvey:
    """The training rows' total weight and weighted target, the range of their offsets, and a sample of them."""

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
        self.sample += other.sample
        return self


def survey(rows: Rows) -> TargetSurvey:
    """Refuses a target outside the family's range, in held-out rows too."""
    data = rows.passes.data
    wanted = min(max(_ROWS_PER_COLUMN * data.design.width, _FEWEST_ROWS), _MOST_VALUES // data.design.n_values)
    share = wanted / data.stats.n_rows(rows.fold_ids)
    validation = data.plan.spec.validation
    where = " of the validation dataset" if validation and validation.dataset else ""
    with data.progress.paused():
        return rows.passes.run(partial(_survey, share, where), [rows.fold_ids, data.split.held_out], rows.fills)


def sample_fit(
    deviance: Deviance, found: TargetSurvey, null: NullModel, start: DoubleDouble, penalty: ColumnPenalties
) -> DoubleDouble:
    """Near the best coefficients for the sample, and finite whether or not there are best ones."""
    if not found.sample:
        return start
    data = deviance.rows.passes.data
    sample = list(_joined(found.sample))
    sizes = np.zeros(data.design.width)
    for tile, _ in sample:
        greatest = np.maximum(tile.values.max(axis=1), -tile.values.min(axis=1))
        np.maximum(sizes[: tile.n_dense], greatest[: tile.n_dense], out=sizes[: tile.n_dense])
        # A level that the sample lacks keeps a size of 0, and so its coefficient of 0.
        for size, slots in zip(greatest[tile.n_dense :], tile.slots, strict=True):
            sizes[slots] = np.maximum(sizes[slots], size)
    sizes = np.where(sizes > 0, sizes, 1.0)[deviance.slots[deviance.free]]
    prior = _PRIOR_ROWS * null.curvature / data.stats.n_rows(deviance.rows.fold_ids) * sizes**2
    # The intercept's prior only keeps it finite in a sample without a single event.
    prior[deviance.free == ONES] *= 1e-3
    in_memory = replace(deviance, rows=replace(deviance.rows, sample=sample))
    at, totals = in_memory.first(start)
    if not 0 < at.value + prior.sum() < np.inf or not prior.all():
        return start
    newton = Newton(in_memory, start, at, data.progress.advance, precise=False)
    share = totals[ONES] / found.weight
    list(
        islice(
            newton.steps(ColumnPenalties(share * penalty.l1, share * penalty.l2 + prior), _TOLERANCE, certain=False),
            _MOST_STEPS,
        )
    )
    return newton.proposal if newton.converged else newton.point


def _survey(share: float, where: str, tiler: Tiler, blocks: Iterable[RowBlock]) -> TargetSurvey:
    found = TargetSurvey()
    for block in blocks:
        _check_targets(tiler, block, where)
        for target, offset, weights in used_rows(tiler, block):
            weight = len(target) if weights is None else float(weights.sum())
            found += TargetSurvey(weight, weighted_sum(target, weights), offset.min(), offset.max())
        drawn = np.random.default_rng(block.offset).random(-(-len(block) // _RUN)) < share
        is_sampled = drawn.repeat(_RUN)[: len(block)] & (tiler.groups.take(block.fold_ids) == 0)
        sampled = replace(block, fold_ids=np.where(is_sampled, block.fold_ids, np.int16(UNUSED)))
        found.sample += weighted_tiles(replace(tiler, precise=False), [sampled])
    return found


def _check_targets(tiler: Tiler, block: RowBlock, where: str) -> None:
    def place(row: int) -> str:
        return f"row {block.offset + row}{where if tiler.groups[block.fold_ids[row]] else ''}"

    for error in range_errors(tiler.family, tiler.design.target.label, tiler.target(block), place):
        if (wrong := error.rows & (tiler.groups.take(block.fold_ids) != UNUSED)).any():
            raise error._replace(rows=wrong).error(" Correct or leave out such rows, or choose another family.")


def _joined(tiles: list[WeightedTile]) -> Iterable[WeightedTile]:
    """Small tiles joined into ones of a useful size."""
    numbers = np.cumsum([tile.values.size for tile, _ in tiles]) // _TILE_VALUES
    for number in np.unique(numbers):
        run = [tiles[at] for at in np.flatnonzero(numbers == number)]
        if len(run) == 1:
            yield run[0]
            continue
        values: Floats = np.hstack([tile.values for tile, _ in run])
        slots: Integers = np.hstack([tile.slots for tile, _ in run])
        weights = [weights for _, weights in run if weights is not None]
        yield WeightedTile(Tile(values, slots), np.concatenate(weights) if weights else None)
