"""Double-double arithmetic on NumPy arrays: a number is the unevaluated sum of two float64, about 32 digits.

The error-free sum is Knuth's, the product Dekker's (1971), and the matrix product follows Ozaki, Ogita, Oishi and Rump
(2012). Nothing here is compiled, so the server can predict with it.
"""

from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from fitline.arrays import Floats

Array = TypeVar("Array", Floats, "DoubleDouble")
Real = TypeVar("Real", float, Floats)

_SPLITTER = 2.0**27 + 1


def two_sum(a: Real, b: Real) -> tuple[Real, Real]:
    """The rounded sum, and exactly what rounding lost."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The rounded product, and exactly what rounding lost. Factors must be below 1e300."""
    product = a * b
    a_big, b_big = a * _SPLITTER, b * _SPLITTER
    a_top, b_top = a_big - (a_big - a), b_big - (b_big - b)
    a_rest, b_rest = a - a_top, b - b_top
    return product, ((a_top * b_top - product) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest


@dataclass(frozen=True, slots=True)
class DoubleDouble:
    """An array of double-doubles. `high` is the nearest float64; operators broadcast as NumPy's do."""

    high: Floats
    low: Floats

    # Makes `array * double_double` an error instead of an array of objects.
    __array_ufunc__ = None

    @classmethod
    def of(cls, value: Self | Floats | float) -> Self:
        if isinstance(value, cls):
            return value
        high = np.asarray(value, dtype=np.float64)
        return cls(high, np.zeros(high.shape))

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: "DoubleDouble") -> None:
        self.high[index], self.low[index] = value.high, value.low

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.high, -self.low)

    def __add__(self, other: "DoubleDouble | Floats | float") -> "DoubleDouble":
        other = DoubleDouble.of(other)
        high, lost = two_sum(self.high, other.high)
        return DoubleDouble(*two_sum(high, lost + (self.low + other.low)))

    def __sub__(self, other: "DoubleDouble | Floats | float") -> "DoubleDouble":
        return self + -other

    def __mul__(self, other: "DoubleDouble | Floats | float") -> "DoubleDouble":
        other = DoubleDouble.of(other)
        high, lost = two_product(self.high, other.high)
        return DoubleDouble(*two_sum(high, lost + (self.high * other.low + self.low * other.high)))

    def __truediv__(self, other: "DoubleDouble | Floats | float") -> "DoubleDouble":
        other = DoubleDouble.of(other)
        guess = self.high / other.high
        return DoubleDouble(*two_sum(guess, (self - other * guess).high / other.high))

    def __matmul__(self, other: "DoubleDouble | Floats") -> "DoubleDouble":
        """A matrix or vector product by BLAS. Each term errs by under 1e-29 of (row's) × (column's largest entry)."""
        other = DoubleDouble.of(other)
        # Slices this narrow multiply and add up without any rounding.
        bits = (52 - self.high.shape[-1].bit_length()) // 2
        a1, a2, a3 = self._slices(bits, axis=-1)
        b1, b2, b3 = other._slices(bits, axis=0)
        rest = a1 @ b3 + a2 @ (b2 + b3) + a3 @ other.high
        return DoubleDouble(*two_sum(a1 @ b1, a1 @ b2 + a2 @ b1)) + rest

    def transpose(self) -> "DoubleDouble":
        return DoubleDouble(self.high.T, self.low.T)

    def scaled(self, powers_of_two: Floats | float) -> "DoubleDouble":
        return DoubleDouble(self.high * powers_of_two, self.low * powers_of_two)

    def _slices(self, bits: int, axis: int) -> tuple[Floats, Floats, Floats]:
        """Two slices of `bits` bits, on a grid shared along the axis, and what remains."""
        _, exponent = np.frexp(np.abs(self.high).max(axis=axis, keepdims=True, initial=0.0))
        rounder = np.ldexp(1.5, exponent + (52 - bits))
        first = (self.high + rounder) - rounder
        rest = self.high - first
        rounder *= 2.0**-bits
        second = (rest + rounder) - rounder
        return first, second, (rest - second) + self.low
