"""The rows of some groups, as tiles that say which group each row is in."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Engine, Threads
from fitline.fitting.blocks import UNUSED, RowBlock, Tiler
from fitline.fitting.labels import encode_rows, label_rows
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills, TrainingData
from fitline.machine import cores
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.tile import Tile
from fitline.tables.schema import Summary
from fitline.tables.source import Source
from fitline.terms.variable import Variable

T = TypeVar("T")

_NO_LOW = np.empty((0, 0))
# Every share reads and transforms all rows, so further threads do better to help the shares with that.
_MOST_SHARES = 4


class GroupTile(NamedTuple):
    """An unshifted tile of some `rows` of a block. `groups` and `weights` are (rows,)."""

    tile: Tile
    groups: Integers
    weights: Floats
    block: RowBlock
    rows: Integers

    def codes(self, column: str) -> Integers:
        return self.block.codes[column][self.rows]

    def times(self, shifts: Floats, factors: Floats) -> Floats:
        """(rows, q): each row, less its group's shift, times that group's factor in (halves, groups, width, q)."""
        tile = self.tile
        products = np.zeros((len(self.groups), factors.shape[-1]))
        low = _NO_LOW if tile.low is None else tile.low
        group_kernels.multiply(tile.values, low, tile.slots, self.groups, shifts, factors, products)
        return products


class Grouping:
    """Each row's group, in the training dataset and then in any validation dataset.

    There is one more group than there are labels. It takes the validation rows of any other, and has no training rows.
    """

    def __init__(self, data: TrainingData) -> None:
        column = data.plan.columns[str(data.plan.spec.group_by)]
        variable = Variable(column.name)
        summary = Summary(n_rows=data.plan.n_rows, columns=[column])
        self.labels, codes = label_rows(variable, column, Source(summary, data.scans[0].partitions), imputes=False)
        self.count = len(self.labels) + 1
        self.by_dataset = [codes]
        for dataset in data.scans[1:]:
            source = Source(summary, dataset.partitions)
            codes = encode_rows(variable, column, source, self.labels, dataset.scan.markers)
            self.by_dataset.append(np.where(codes < 0, len(self.labels), codes))


@dataclass(frozen=True)
class GroupedRows:
    """The rows of the groups with these `codes`, in one precision. Groups are numbered by their place among those.

    engine: cuts the tiles, which the caller sums, since sums for each partition would be as large as all the groups'.
    is_abandoned: set once the fit has failed or been cancelled in another thread.
    """

    passes: PassRunner
    grouping: Grouping
    codes: Integers
    precise: bool
    fills: Fills
    engine: Engine
    is_abandoned: Event = field(default_factory=Event)

    def in_shares(self, work: Callable[["GroupedRows"], T]) -> list[T]:
        """The work's results for consecutive shares of the groups, which threads take on at once.

        Each reads all rows for those of its own groups, so no sum depends on the number of threads.
        """
        threads = self.engine.count if isinstance(self.engine, Threads) else cores()
        count = min(threads, _MOST_SHARES, len(self.codes))
        engine = Threads(threads // count)
        first, *others = (replace(self, codes=codes, engine=engine) for codes in np.array_split(self.codes, count))
        with ThreadPoolExecutor(_MOST_SHARES) as pool:
            futures = [pool.submit(copy_context().run, work, share) for share in others]
            try:
                return [work(first), *(future.result() for future in futures)]
            except BaseException:
                self.is_abandoned.set()
                raise

    def tiles(self, fold_ids: FoldIds) -> Iterator[GroupTile]:
        """One pass, in the order of the rows."""
        places = np.full(self.grouping.count, UNUSED)
        places[self.codes] = np.arange(len(self.codes))
        codes = self.grouping.by_dataset[-1 if fold_ids == self.passes.data.split.held_out else 0]
        for tiles in self.passes.results(partial(self._cut, codes, places), [fold_ids], self.fills, self.engine):
            if self.is_abandoned.is_set():
                raise CancelledError
            yield from tiles

    def _cut(self, codes: Integers, places: Integers, tiler: Tiler, blocks: Iterable[RowBlock]) -> list[GroupTile]:
        tiler = replace(tiler, shift=np.zeros_like(tiler.shift), precise=self.precise)
        tiles = []
        for block in blocks:
            own = codes[block.offset : block.offset + len(block)]
            chosen, groups = group_kernels.choose_rows(own, places, block.fold_ids, tiler.groups)
            for _, rows, tile in tiler.tiles_of(block, chosen) if len(chosen) else ():
                weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
                tiles.append(GroupTile(tile, groups[: len(rows)], weights, block, rows))
                groups = groups[len(rows) :]
        return tiles
