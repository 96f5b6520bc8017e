"""The pass that scores training rows, held-out rows and folds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fitline.modeling.blocks import Block, Tiler
from fitline.modeling.split import Cells
from fitline.modeling.study import Fills, Study
from fitline.regression.doubled import Doubled, Flags, Floats, Integers
from fitline.regression.moments import Moments
from fitline.regression.scores import Tally
from fitline.regression.tile import TARGET, Relations, Tile, by_slot


@dataclass(frozen=True)
class Judge:
    """What scoring needs of a fitted part. Factors are by slot, for shifted tiles.

    unseen: by category, the levels that the training part lacks. The factors take them at the average level.
    """

    residual: Doubled
    unseen: Mapping[str, Flags]
    relations: Relations | None

    def doubts(self, block: Block, rows: Integers, tile: Tile) -> Counter[str]:
        """How many of these rows have an unseen level, and how many break a collinearity of the training part."""
        is_unseen = np.zeros(len(rows), dtype=np.bool_)
        for name, unseen in self.unseen.items():
            is_unseen |= unseen[block.codes[name][rows]]
        n_broken = np.count_nonzero(self.relations.broken(tile)) if self.relations else 0
        return Counter(unseen_levels=int(np.count_nonzero(is_unseen)), not_estimable=int(n_broken))


@dataclass(frozen=True)
class Group:
    """Cells, and who scores them: the model that they trained, or one that never saw them, or both."""

    cells: Cells
    trained: Judge | None = None
    blind: Judge | None = None


@dataclass
class Scored:
    """Tallies in working units. `gradient` is the training rows' sum of w·r·x, by slot.

    `doubts` counts validation rows by the code of their warning.
    """

    gradient: Floats
    train: Tally = field(default_factory=Tally)
    validation: Tally = field(default_factory=Tally)
    doubts: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(
            self.gradient + other.gradient,
            self.train + other.train,
            self.validation + other.validation,
            self.doubts + other.doubts,
        )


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
                scored.validation += Tally.of(target, tile.times(group.blind.residual), weights)
                if group.blind.unseen or group.blind.relations:
                    scored.doubts += group.blind.doubts(block, rows, tile)
    return scored


def held_out_moments(study: Study, slots: Integers, fills: Fills) -> Moments | None:
    """The moments of the held-out rows, from which descent draws its validation curve."""
    if not study.split.held_out:
        return None
    with study.meter.paused():
        products = study.products(study.split.held_out, fills)
    counts, width = study.survey.level_counts(study.split.training), study.design.width
    if all(rows.all() for rows in counts.values()):
        moments = study.select(products, slots)
    else:
        # A row with an unseen level has each level's share in that level's column.
        columns = study.design.averaged(by_slot(Doubled.of(np.eye(len(slots))), slots, width), counts)
        crossed = columns.transpose() @ (products.total([0], np.arange(width)) @ columns)
        moments = Moments(crossed, study.shift[slots], study.precise)
    return moments if moments.weight > 0 else None
