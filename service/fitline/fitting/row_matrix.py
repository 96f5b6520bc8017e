"""A training part's rows as a `RowMatrix`, whose products are passes over the tiles."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Threads
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.passes import PassRunner, Task
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.rows import RowMatrix, Run
from fitline.regression.linalg.tile import TARGET, Tile

T = TypeVar("T")
# Up to this many numbers, the rows are read once and kept.
_HELD_VALUES = 2**21


def row_matrix(passes: PassRunner, fold_ids: FoldIds, fills: Fills, columns: Integers | DoubleDouble) -> RowMatrix:
    """The rows of these folds. Its `columns` are some slots (k,), or combinations of them in a factor (width, k)."""
    design = passes.data.design
    n = passes.data.stats.n_rows(fold_ids)
    target = np.empty(n)
    weights = np.ones(n)
    source = _Tiles(passes, fold_ids, fills, columns if isinstance(columns, DoubleDouble) else None, {})
    filled = 0
    for tiles in source.results(_targets):
        for first_row, own_target, own_weights in tiles:
            rows = source.places[first_row] = slice(filled, filled := filled + len(own_target))
            target[rows] = own_target
            if own_weights is not None:
                weights[rows] = own_weights
    width, n_values = design.width, design.n_values
    if isinstance(columns, DoubleDouble):
        width = n_values = columns.high.shape[1]
        columns = np.arange(width)
    return RowMatrix(source, columns, width, n_values, target, weights, passes.data.progress.advance).held(_HELD_VALUES)


@dataclass(frozen=True)
class _Tiles:
    """A `TileSource`. Every pass cuts the same tiles, and `places` has each one's, by the number of its first row."""

    passes: PassRunner
    fold_ids: FoldIds
    fills: Fills
    factor: DoubleDouble | None
    places: dict[int, slice]

    def __call__(self, task: Callable[[Run], T]) -> Iterator[T]:
        return self.results(partial(self._visit, task))

    def results(self, task: Task[T]) -> Iterator[T]:
        # Tasks share the numbers that are kept for each row, so they run in this process even where there is a cluster.
        engine = self.passes.engine if isinstance(self.passes.engine, Threads) else Threads()
        with self.passes.data.progress.paused():
            yield from self.passes.results(task, [self.fold_ids], self.fills, engine)

    def _visit(self, task: Callable[[Run], T], tiler: Tiler, blocks: Iterable[RowBlock]) -> T:
        return task(
            (self.places[block.offset + rows[0]], self._columns(tile))
            for block in blocks
            for _, rows, tile in tiler.tiles(block)
        )

    def _columns(self, tile: Tile) -> Tile:
        return Tile(tile.values, tile.slots) if self.factor is None else Tile.of_rows(tile.times(self.factor))


def _targets(tiler: Tiler, blocks: Iterable[RowBlock]) -> list[tuple[int, Floats, Floats | None]]:
    return [
        (block.offset + rows[0], tile.values[TARGET].copy(), block.weights_of(rows))
        for block in blocks
        for _, rows, tile in tiler.tiles(block)
    ]
