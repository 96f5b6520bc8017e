"""A tile that is multiplied where its columns lie. Copying them would be half of a pass that needs no more."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.compiling import compiled
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.kernels import float_pointer, fma, helper
from fitline.regression.linalg.moments import Columns
from fitline.regression.linalg.tile import ONES, Tile

# A pointer to its values, its scale and its shift.
_Column = tuple[Any, float, float]


class TileView(Tile):
    """Consecutive `rows` in float64, as in `Columns.take`. `values` is a copy, made on first use, to be read only."""

    def __init__(self, columns: Columns, rows: Integers, scale: Floats, shift: Floats, slots: Integers) -> None:
        object.__setattr__(self, "slots", slots)
        self._take = partial(columns.take, rows, scale, shift, False)
        d = len(scale) - len(slots)
        self._dense = columns.addresses[:d] + rows[0] * 8, scale, shift
        self._categories = Tile(self._take(slice(d, None))[0], slots)

    @cached_property
    def values(self) -> Floats:
        return self._take()[0]

    @property
    def n_dense(self) -> int:
        return len(self._dense[0])

    def column(self, slot: int) -> Floats:
        return self._take(slice(slot, slot + 1))[0].ravel()

    def times(self, factor: DoubleDouble | Floats) -> Floats:
        factor = factor.high if isinstance(factor, DoubleDouble) else factor
        if factor.ndim > 1:
            return super().times(factor)
        product = self._categories.times(factor) if len(self.slots) else np.zeros(self.slots.shape[1])
        _add_product(*self._dense, np.append(factor[: self.n_dense], np.zeros(3)), product)
        return product

    def weighted_sums(self, weights: Floats, width: int) -> Floats:
        sums = self._categories.weighted_sums(weights, width)
        _sum_weighted(*self._dense, np.ascontiguousarray(weights), sums)
        return sums


@helper
def _four_columns(addresses: Integers, scale: Floats, shift: Floats, first: int) -> tuple[_Column, ...]:
    """Memory delivers four at a time much faster than one. Past the last column come zeros, made from the ones."""

    def column(j: int) -> _Column:
        if j < len(addresses):
            return float_pointer(addresses[j]), scale[j], shift[j]
        return float_pointer(addresses[ONES]), 0.0, 0.0

    return column(first), column(first + 1), column(first + 2), column(first + 3)


@helper
def _value(column: _Column, row: int) -> Any:
    """Fused, so that no reordering of a sum can part a value from its shift."""
    return fma(column[0][row], column[1], -column[2])


@partial(compiled, fastmath={"contract"})
def _add_product(addresses: Integers, scale: Floats, shift: Floats, factor: Floats, product: Floats) -> None:
    for j in range(0, len(addresses), 4):
        a, b, c, d = _four_columns(addresses, scale, shift, j)
        fa, fb, fc, fd = factor[j], factor[j + 1], factor[j + 2], factor[j + 3]
        for r in range(len(product)):
            product[r] += _value(a, r) * fa + _value(b, r) * fb + _value(c, r) * fc + _value(d, r) * fd


@partial(compiled, fastmath={"reassoc", "contract"})
def _sum_weighted(addresses: Integers, scale: Floats, shift: Floats, weights: Floats, sums: Floats) -> None:
    for j in range(0, len(addresses), 4):
        a, b, c, d = _four_columns(addresses, scale, shift, j)
        sa = sb = sc = sd = 0.0
        for r in range(len(weights)):
            w = weights[r]
            sa, sb, sc, sd = sa + _value(a, r) * w, sb + _value(b, r) * w, sc + _value(c, r) * w, sd + _value(d, r) * w
        for k in range(min(4, len(addresses) - j)):
            sums[j + k] = (sa, sb, sc, sd)[k]
