"""Weighted cross-products of the design: all that a fit needs of the rows, and mergeable by addition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.arrays import Floats, Integers, aligned_empty
from fitline.regression.linalg import kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.mean_covariance import MeanCovariance
from fitline.regression.linalg.tile import ONES, Tile
from fitline.regression.linalg.weighted_gram import add_weighted_gram

# A column whose residual is below this share of its terms' magnitude is rounding in the data, not information.
RANK_TOLERANCE = 1e-14
_NO_LOW = np.empty((0, 0))


class TooFewDigitsError(ArithmeticError):
    """Fewer than about 10 digits survive in float64: do the work again in double-double."""


class Columns:
    """Float64 columns of one length, from which tiles are cut without a Python call for each column."""

    def __init__(self, columns: Sequence[Floats]) -> None:
        self._columns = [np.ascontiguousarray(column, dtype=np.float64) for column in columns]
        self.addresses = np.array(list(map(kernels.address_of, self._columns)), dtype=np.int64)

    def take(
        self, rows: Integers, scale: Floats, shift: Floats, precise: bool, columns: slice = slice(None)
    ) -> tuple[Floats, Floats | None]:
        """column × scale - shift at some ascending rows, as (columns, rows); if `precise`, its rounding error too."""
        addresses = self.addresses[columns]
        high = aligned_empty(len(addresses), len(rows))
        low = np.empty_like(high) if precise else _NO_LOW
        kernels.gather(addresses, rows, scale[columns], shift[columns], high, low)
        return high, low if precise else None


class GramAccumulator:
    """Running sums of w·xᵢ·xⱼ over every pair of slots, kept apart for each of some groups of rows."""

    def __init__(self, groups: int, width: int) -> None:
        self._sums = np.zeros((groups, 2, width, width))

    def add(self, group: int, tile: Tile, weights: Floats | None) -> None:
        sums = self._sums[group]
        d = tile.n_dense
        if tile.low is None:
            add_weighted_gram(tile.values[:d], weights, sums[0, :d, :d])
        if tile.low is not None or len(tile.slots):
            n_values, n_rows = tile.values.shape
            low, first = (_NO_LOW, d) if tile.low is None else (tile.low, 0)
            weights = np.ones(n_rows) if weights is None else weights
            kernels.add_products(tile.values, low, tile.slots, weights, first, sums, np.empty((2, n_values)))

    def __iadd__(self, other: Self) -> Self:
        for total, addend in zip(self._sums, other._sums, strict=True):
            kernels.add_into(total.reshape(2, -1), addend.reshape(2, -1))
        return self

    def total(self, groups: Sequence[int], slots: Integers) -> DoubleDouble:
        """The symmetric matrix of these slots over these groups."""
        total = self._sums[groups[0]].copy() if len(groups) > 1 else self._sums[groups[0]]
        for group in groups[1:]:
            kernels.add_into(total.reshape(2, -1), self._sums[group].reshape(2, -1))
        places = np.maximum.outer(slots, slots) * total.shape[1] + np.minimum.outer(slots, slots)
        return DoubleDouble(total[0].take(places), total[1].take(places))


@dataclass(frozen=True)
class Moments:
    """The cross-products of [1, p columns, target], each column less its `shift`.

    Shifting by a typical value keeps the digits that centring would, and unlike a mean it is known before the pass.
    Fits without an intercept are not shifted.
    """

    products: DoubleDouble  # (p + 2, p + 2)
    shift: Floats  # (p + 2,)
    precise: bool

    @property
    def weight(self) -> float:
        return float(self.products.high[ONES, ONES])

    def of_columns(self, columns: Integers) -> "Moments":
        return Moments(self.products[np.ix_(columns, columns)], self.shift[columns], self.precise)

    def means(self) -> DoubleDouble:
        return self.products[ONES] / self.products[ONES, ONES] + self.shift

    def norms(self) -> Floats:
        """Each column's length before it was shifted."""
        products = self.products.high
        squares = products.diagonal() + self.shift * (2 * products[ONES] + self.shift * self.weight)
        norms: Floats = np.sqrt(np.maximum(squares, 0))
        return norms

    def mean_covariance(self, units: Floats, *, for_scoring: bool = False) -> MeanCovariance:
        """The means and covariances of the columns and the target. Scores need fewer digits than a solver does."""
        if self.precise:
            scaled = self.products / self.products[ONES, ONES]
            covariance = scaled[1:, 1:] - scaled[1:, :1] * scaled[:1, 1:]
        else:
            rounded = self.products.high / self.weight
            covariance = DoubleDouble.of(rounded[1:, 1:] - rounded[1:, :1] * rounded[:1, 1:])
            if not for_scoring and (covariance.high.diagonal() < 1e-5 * rounded.diagonal()[1:]).any():
                raise TooFewDigitsError
        constant = covariance.high.diagonal() * self.weight <= (RANK_TOLERANCE * self.norms()[1:]) ** 2
        # The target is never dropped, so its variation counts down to the rounding of these sums.
        rounding = (1e-30 if self.precise else 1e-13) * self.products.high[-1, -1]
        constant[-1] = covariance.high[-1, -1] * self.weight <= rounding
        covariance[constant] = covariance[:, constant] = DoubleDouble.of(0.0)
        return MeanCovariance(self.weight, self.means()[1:], covariance, units)

    def unshifted(self, factors: DoubleDouble) -> DoubleDouble:
        """Factors (..., p + 2) of the shifted columns, as factors of the columns themselves."""
        moved = DoubleDouble(factors.high.copy(), factors.low.copy())
        moved[..., ONES] = factors[..., ONES] - factors @ self.shift
        return moved

    def shifted(self, factors: DoubleDouble) -> DoubleDouble:
        return Moments(self.products, -self.shift, self.precise).unshifted(factors)
