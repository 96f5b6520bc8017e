"""The rows of some groups, as tiles that say which group each row is in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.fitting.blocks import UNUSED, RowBlock, Tiler
from fitline.fitting.labels import encode_rows, label_rows
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills, TrainingData
from fitline.regression.linalg import group_kernels
from fitline.regression.linalg.tile import Tile
from fitline.tables.schema import Summary
from fitline.tables.source import Source
from fitline.terms.variable import Variable

_NO_LOW = np.empty((0, 0))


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
    """The rows of the groups with these `codes`, in one precision. Groups are numbered by their place among those."""

    passes: PassRunner
    grouping: Grouping
    codes: Integers
    precise: bool
    fills: Fills

    def tiles(self, fold_ids: FoldIds) -> Iterator[GroupTile]:
        """One pass, in the order of the rows.

        Threads cut the tiles and the caller sums them. Sums for each partition would be as large as all the groups'.
        """
        places = None
        if len(self.codes) < self.grouping.count:
            places = np.full(self.grouping.count, UNUSED)
            places[self.codes] = np.arange(len(self.codes))
        codes = self.grouping.by_dataset[-1 if fold_ids == self.passes.data.split.held_out else 0]
        for tiles in self.passes.results(partial(self._cut, codes, places), [fold_ids], self.fills, self.passes.engine):
            yield from tiles

    def _cut(
        self, codes: Integers, places: Integers | None, tiler: Tiler, blocks: Iterable[RowBlock]
    ) -> list[GroupTile]:
        tiler = replace(tiler, shift=np.zeros_like(tiler.shift), precise=self.precise)
        tiles = []
        for block in blocks:
            groups = codes[block.offset : block.offset + len(block)]
            chosen = block
            if places is not None:
                # A pass over a validation dataset also visits the training dataset, whose rows have other codes.
                if (tiler.groups.take(block.fold_ids) == UNUSED).all():
                    continue
                groups = places.take(groups)
                chosen = replace(block, fold_ids=np.where(groups == UNUSED, UNUSED, block.fold_ids))
            for _, rows, tile in tiler.tiles(chosen):
                weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
                tiles.append(GroupTile(tile, groups[rows].astype(np.int64, copy=False), weights, block, rows))
        return tiles
