"""Passes over the training data: each maps a task over the partitions' tiles, and adds up the results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Engine, Threads, blas_threads
from fitline.fitting.blocks import UNUSED, RowBlock, Tiler
from fitline.fitting.memory import check_fit_memory, most_threads
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills, TrainingData, total, visit
from fitline.machine import cores
from fitline.regression.linalg.moments import GramAccumulator, Moments, TooFewDigitsError
from fitline.regression.linalg.tile import TARGET
from fitline.schemas.results import Precision

T = TypeVar("T")
Task = Callable[[Tiler, Iterable[RowBlock]], T]
# Up to this many products, double-double takes milliseconds, so every digit is had for nothing.
_SMALL_PROBLEM = 10**7
# Below this many columns, BLAS's threads save little, and cost much on a busy machine.
_WIDE = 1500


class PassRunner:
    """Runs passes in one precision, and keeps the cross-products of the first for all that can use them.

    shift: (width,), a typical row of the design, which tiles come less of. See `Moments`.
    """

    def __init__(self, data: TrainingData, engine: Engine, precise: bool) -> None:
        self.data = data
        self.engine = engine
        self.precise = precise
        self.shift = np.zeros(data.design.width)
        self._by_fold: GramAccumulator | None = None
        if data.plan.spec.intercept or data.absorbed:
            self.shift[TARGET : data.design.n_dense] = self._typical_row()[TARGET : data.design.n_dense]
        if data.family.has_link:
            self.shift[TARGET] = 0

    @property
    def precision(self) -> Precision:
        return "double-double" if self.precise else "float64"

    def moments(self, fold_ids: FoldIds, slots: Integers, fills: Fills) -> Moments:
        """The moments of some folds over these slots. One pass serves all training folds, unless their fills differ."""
        if self.data.imputes_training_rows or fold_ids == self.data.split.held_out:
            return self.select(self.products(fold_ids, fills), slots)
        if self._by_fold is None:
            training = self.data.split.training
            self._by_fold = self.run(partial(_sum_products, len(training)), [(fold_id,) for fold_id in training], fills)
        return self.select(self._by_fold, slots, fold_ids)

    def products(self, fold_ids: FoldIds, fills: Fills) -> GramAccumulator:
        """The cross-products of these folds together, from a pass of their own."""
        return self.run(partial(_sum_products, 1), [fold_ids], fills)

    def select(self, products: GramAccumulator, slots: Integers, groups: FoldIds = (0,)) -> Moments:
        """The moments of these slots and groups, from a pass's cross-products."""
        return Moments(products.total(groups, slots), self.shift[slots], self.precise)

    def run(self, task: Task[T], groups: Sequence[FoldIds], fills: Fills) -> T:
        """The sum of a task's results over the rows of these groups of folds. Its tiles say which they are from."""
        return total(self.results(task, groups, fills, self.engine))

    def results(self, task: Task[T], groups: Sequence[FoldIds], fills: Fills, engine: Engine) -> Iterator[T]:
        """As `run`, but each partition's result on its own, in the order of the rows."""
        on_blocks = partial(task, self._tiler(groups))
        wanted = {fold_id for fold_ids in groups for fold_id in fold_ids}
        split = self.data.split
        holdings = [split.training, split.held_out] if len(self.data.scans) > 1 else [tuple(range(split.n_fold_ids))]
        for dataset, held in zip(self.data.scans, holdings, strict=True):
            if wanted.intersection(held):
                scan = replace(dataset.scan, fills=fills, n_derived=len(self.data.design.derived))
                yield from self.data.map(partial(visit, scan, on_blocks), dataset.partitions, engine)

    def _tiler(self, groups: Sequence[FoldIds]) -> Tiler:
        lookup = np.full(self.data.split.n_fold_ids + 1, UNUSED, dtype=np.int16)
        for group, fold_ids in enumerate(groups):
            lookup[list(fold_ids)] = group
        shift = np.zeros(self.data.design.n_values)
        shift[: self.data.design.n_dense] = self.shift[: self.data.design.n_dense]
        return Tiler(self.data.design, shift, self.precise, lookup, self.data.family)

    def _typical_row(self) -> Floats:
        """The medians of a few training rows from the first partition that has any."""
        training = self.data.split.training
        dataset = self.data.scans[0]
        scan = replace(dataset.scan, fills=self.data.fills(training), n_derived=len(self.data.design.derived))
        task = partial(visit, scan, partial(_medians, self._tiler([training])))
        rows = (row for partition in dataset.partitions for row in list(self.engine.map(task, [partition])))
        return next(row for row in rows if row is not None)


def with_enough_digits(data: TrainingData, bytes_per_pair: int, work: Callable[[PassRunner], T]) -> T:
    """The work's result in float64 or, where that turns out not to be enough, in double-double.

    `bytes_per_pair` is the memory that the work takes, as in `Estimator`. Passes get the threads that fit beside it.
    """
    check_fit_memory(data.plan, data.design.width, data.split, bytes_per_pair)
    threads = most_threads(data.plan, data.design.width, data.split)
    engine = Threads(min(data.engine.count, threads)) if isinstance(data.engine, Threads) else data.engine
    with blas_threads(cores() if data.design.width > _WIDE else 1):
        if data.plan.n_rows * data.design.n_values**2 > _SMALL_PROBLEM:
            with suppress(TooFewDigitsError):
                return work(PassRunner(data, engine, precise=False))
        return work(PassRunner(data, engine, precise=True))


def _sum_products(n_groups: int, tiler: Tiler, blocks: Iterable[RowBlock]) -> GramAccumulator:
    products = GramAccumulator(n_groups, tiler.design.width)
    for block in blocks:
        for group, rows, tile in tiler.tiles(block):
            products.add(group, tile, block.weights_of(rows))
    return products


def _medians(tiler: Tiler, blocks: Iterable[RowBlock]) -> Floats | None:
    for block in blocks:
        used = np.flatnonzero(tiler.groups.take(block.fold_ids) != UNUSED)
        if len(used):
            fold_ids = np.full_like(block.fold_ids, UNUSED)
            sample = used[:: -(-len(used) // 31)]
            fold_ids[sample] = block.fold_ids[sample]
            _, _, tile = next(tiler.tiles(replace(block, fold_ids=fold_ids)))
            medians: Floats = np.sort(tile.values)[:, len(sample) // 2]
            return medians
    return None
