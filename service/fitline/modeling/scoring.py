"""The pass that scores training rows, held-out rows and folds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fitline.modeling.blocks import Block, Tiler
from fitline.modeling.split import Cells
from fitline.modeling.study import Fills, Study
from fitline.regression.doubled import Doubled, Flags, Floats, Integers
from fitline.regression.moments import Moments, Products
from fitline.regression.scores import Tally
from fitline.regression.tile import TARGET, Relations, Tile


@dataclass(frozen=True)
class Judge:
    """What scoring needs of a fitted part. Factors are by slot, for shifted tiles."""

    residual: Doubled
    present: Mapping[str, Flags]
    relations: Relations | None

    def determines(self, block: Block, rows: Integers, tile: Tile) -> Flags:
        """The rows that have only levels, and only combinations of columns, that the training part had."""
        determined = np.ones(len(rows), dtype=np.bool_)
        for name, present in self.present.items():
            determined &= present[block.codes[name][rows]]
        if self.relations:
            determined &= ~self.relations.broken(tile)
        return determined


@dataclass(frozen=True)
class Group:
    """Cells, and who scores them: the model that they trained, or one that never saw them, or both."""

    cells: Cells
    trained: Judge | None = None
    blind: Judge | None = None


@dataclass
class Scored:
    """Tallies in working units. `gradient` is the training rows' sum of w·r·x, by slot."""

    gradient: Floats
    train: Tally = field(default_factory=Tally)
    validation: Tally = field(default_factory=Tally)

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(self.gradient + other.gradient, self.train + other.train, self.validation + other.validation)


def score(study: Study, groups: Sequence[Group], fills: Fills) -> Scored:
    return study.run(partial(_score, groups), [group.cells for group in groups], fills)


def _score(groups: Sequence[Group], tiler: Tiler, blocks: Iterable[Block]) -> Scored:
    scored = Scored(np.zeros(tiler.design.width))
    for block in blocks:
        for number, rows, tile in tiler.tiles(block):
            group, target, weights = groups[number], tile.values[TARGET], block.weights_of(rows)
            if group.trained:
                errors = tile.times(group.trained.residual)
                scored.train += Tally.of(target, errors, weights)
                scored.gradient += tile.weighted_sums(
                    errors if weights is None else errors * weights, tiler.design.width
                )
            if group.blind:
                errors, kept = tile.times(group.blind.residual), group.blind.determines(block, rows, tile)
                scored.validation += Tally.of(target[kept], errors[kept], block.weights_of(rows[kept]))
    return scored


def held_out_moments(study: Study, judge: Judge, slots: Integers, fills: Fills) -> Moments | None:
    """The moments of the held-out rows that will be scored, from which descent draws its validation curve."""
    if not study.split.held_out:
        return None
    with study.meter.paused():
        moments = study.select(study.run(partial(_sum_determined, judge), [study.split.held_out], fills), slots)
    return moments if moments.weight > 0 else None


def _sum_determined(judge: Judge, tiler: Tiler, blocks: Iterable[Block]) -> Products:
    products = Products(1, tiler.design.width)
    for block in blocks:
        for _, rows, tile in tiler.tiles(block):
            determined = np.flatnonzero(judge.determines(block, rows, tile))
            products.add(0, tile.take(determined), block.weights_of(rows[determined]))
    return products
