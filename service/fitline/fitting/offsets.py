"""Passes that need only the target and the offset, and so cut no tiles."""

from collections.abc import Iterable, Iterator

import numpy as np

from fitline.arrays import Floats
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills
from fitline.regression.scores import weighted_sum

_RUN = 2**16


def used_rows(tiler: Tiler, block: RowBlock) -> Iterator[tuple[Floats, Floats, Floats | None]]:
    """The targets, offsets and weights of group 0, in runs that stay in the cache. Without an offset, it is one 0."""
    target = tiler.target(block)
    offset = tiler.offset(block)
    is_used = tiler.groups.take(block.fold_ids) == 0
    for run in (slice(start, start + _RUN) for start in range(0, len(block), _RUN)):
        rows = run if is_used[run].all() else np.flatnonzero(is_used[run]) + run.start
        if len(targets := target[rows]):
            yield targets, np.zeros(1) if offset is None else offset[rows], block.weights_of(rows)


def mean_offset(passes: PassRunner, fold_ids: FoldIds, fills: Fills) -> float:
    """In its working units, and 0 where there is none."""
    if passes.data.design.offset is None:
        return 0.0
    total, weight = passes.run(_sum_offsets, [fold_ids], fills)
    return float(total / weight)


def _sum_offsets(tiler: Tiler, blocks: Iterable[RowBlock]) -> Floats:
    sums = np.zeros(2)
    for block in blocks:
        for _, offset, weights in used_rows(tiler, block):
            scaled = offset / tiler.design.units[tiler.design.offset_slot]
            sums += weighted_sum(scaled, weights), len(offset) if weights is None else weights.sum()
    return sums
