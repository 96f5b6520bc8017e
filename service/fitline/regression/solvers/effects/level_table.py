"""Numbers by level and column, laid out for adding rows to and taking from rows."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.regression.solvers.effects import kernels
from fitline.regression.solvers.effects.lanes import LANES, lanes_table, padded

_BATCH_ROWS = 256


class LevelTable:
    """A number for each level and column, held in `parts` of LANES columns. It starts as zeros."""

    def __init__(self, n_levels: int, width: int) -> None:
        self.width = width
        self.parts = [lanes_table(n_levels) for _ in range(0, width, LANES)]

    def add_rows(self, values: Floats, weights: Floats | None, levels: Integers) -> None:
        """Adds rows of `values` (width, rows), weighted, at each of their `levels` (sets, rows)."""
        weights = np.empty(0) if weights is None else weights
        for columns, part in self.by_part(values):
            kernels.add_by_level(columns, weights, levels, part, lanes_table(_BATCH_ROWS))

    def subtract_from(self, values: Floats, levels: Integers) -> None:
        """Takes from `values` (width, rows), in place, the numbers at each of their `levels` (sets, rows)."""
        for columns, part in self.by_part(values):
            kernels.subtract_effects(columns, levels, part, lanes_table(_BATCH_ROWS))

    def rows(self, levels: Flags | slice) -> Floats:
        """(levels, width), for reading only."""
        parts = [part[levels] for part in self.parts]
        return (np.hstack(parts) if parts[1:] else parts[0])[:, : self.width]

    def times(self, factor: Floats) -> Floats:
        """(levels,): the product with a factor (width,)."""
        product: Floats = reduce(np.add, (part.dot(padded(each)) for each, part in self.by_part(factor)))
        return product

    def by_part(self, by_column: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Each part beside its columns' entries in an array."""
        return ((by_column[at * LANES : (at + 1) * LANES], part) for at, part in enumerate(self.parts))
