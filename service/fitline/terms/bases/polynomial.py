"""Raw powers of a number. A plain number is its polynomial of degree 1."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from fitline.arrays import Floats
from fitline.expressions import Expression
from fitline.regression.linalg.double_double import Array, DoubleDouble
from fitline.terms.bases.base import NO_KEYWORDS, Arguments, Keywords, NumericBasis, Seen, bound, whole
from fitline.terms.variable import Variable

# Past 2^±1000, a unit's reciprocal or a coefficient in it is no longer a normal float64.
LARGEST_EXPONENT = 1000


@dataclass(frozen=True, slots=True)
class Polynomial(NumericBasis):
    """The powers 1 to `degree`. Divided by 2 to the `exponent`, the variable's training values lie within ±1."""

    degree: int = 1
    exponent: int = 0
    kind: Literal["polynomial"] = "polynomial"
    keyword: ClassVar[str] = "poly"
    example: ClassVar[str] = "poly(x, 3)"

    def __post_init__(self) -> None:
        if self.degree < 1:
            raise ValueError("poly needs a whole degree of 1 or more")

    @classmethod
    def from_call(cls, variable: Variable, arguments: Arguments, keywords: Keywords = NO_KEYWORDS) -> Self:
        given = bound(cls, ["degree", "raw"], arguments, keywords)
        if given.get("raw", 1) != 1 or arguments[1:]:
            raise ValueError("poly takes one degree, and always gives raw powers")
        return cls(variable, whole(given.get("degree")))

    def learned(self, seen: Seen) -> Self:
        least, greatest, _ = seen
        low, high = self.variable.values(np.array([least, greatest])) if self.variable.function else (least, greatest)
        exponent = math.frexp(max(abs(low), abs(high)))[1]
        return type(self)(self.variable, self.degree, min(max(exponent, -LARGEST_EXPONENT), LARGEST_EXPONENT))

    @property
    def width(self) -> int:
        return self.degree

    def name(self, index: int) -> str:
        return f"{self.variable.label}^{index + 1}" if index else self.variable.label

    def unit_exponent(self, index: int) -> int:
        return self.exponent * (index + 1)

    def values(self, column: Floats, ones: Array) -> list[Array]:
        scaled = self.variable.values(column) * 2.0**-self.exponent
        powers: list[Array] = [DoubleDouble.of(scaled) if isinstance(ones, DoubleDouble) else scaled]
        while len(powers) < self.degree:
            powers.append(powers[-1] * powers[0])
        return powers

    def expression(self, index: int, column: Expression) -> Expression:
        return (self.variable.expression(column) * 2.0**-self.exponent) ** (index + 1)

    def is_plain(self, index: int) -> bool:
        return index == 0 and self.variable.function is None

    def is_rounded(self, index: int) -> bool:
        return index > 0
