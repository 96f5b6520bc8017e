"""Factors with a row for each group, (groups, width, ...), and tiles whose rows each take their own group's."""

from collections.abc import Mapping

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.regression.linalg.tile import ONES, TARGET, Relations, Tile
from fitline.terms.design import Design


def with_own_slots(tile: Tile, groups: Integers, width: int) -> Tile:
    """The tile in a design that has `width` slots for each group, and so takes the factors that `stacked` gives."""
    dense = np.arange(tile.n_dense)[:, None].repeat(len(groups), axis=1)
    return Tile(tile.values, np.concatenate([dense, tile.slots]) + groups * width, tile.low)


def stacked(factors: Floats) -> Floats:
    """(groups × width, ...)."""
    return factors.reshape(len(factors) * factors.shape[1], *factors.shape[2:])


def break_relations(tile: Tile, groups: Integers, relations: Floats, sizes: Floats) -> Flags:
    """`Relations.broken`, with each row held to its own group's."""
    return Relations(stacked(relations), sizes[groups]).broken(with_own_slots(tile, groups, relations.shape[1]))


def averaged_by_group(design: Design, factors: Floats, counts: Mapping[str, Floats]) -> Floats:
    """As `averaged_factor`, by each group's own `counts` (groups, codes). A copy only if some group lacks a level."""
    result = factors
    for product in design.derived:
        for axis, name in enumerate(product.categories):
            groups = np.flatnonzero(~counts[name].all(axis=1))
            if len(groups):
                result = factors.copy() if result is factors else result
                slots = np.moveaxis(design.slots_of(product), axis, 0)
                places = np.ix_(groups, slots.ravel())
                by_level = result[places].reshape(len(groups), len(slots), -1)
                rows = counts[name][groups]
                average = np.vecmat(rows / rows.sum(axis=1, keepdims=True), by_level)
                filled = np.where(rows[:, :, None] > 0, by_level, average[:, None])
                result[places] = filled.reshape(len(groups), slots.size, *factors.shape[2:])
    return result


def slots_with(design: Design, codes: Mapping[str, Integers]) -> Integers:
    """Where a design that has just these levels finds its slots in this one."""
    chosen = (design.slots_of(each)[np.ix_(*(codes[name] for name in each.categories))] for each in design.products)
    return np.concatenate([[ONES, TARGET], *map(np.ravel, chosen)])
