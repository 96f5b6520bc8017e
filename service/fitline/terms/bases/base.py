"""The Basis seam: how one variable becomes columns of the design."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from fitline.arrays import Floats
from fitline.expressions import Expression
from fitline.regression.linalg.double_double import Array
from fitline.terms.variable import Variable


@dataclass(frozen=True, slots=True)
class Basis(ABC):
    """One factor of a term. It is plain data, and is stored with the model as it stands.

    A term writes it as `keyword(variable, arguments...)`, as in `example`.
    """

    variable: Variable
    keyword: ClassVar[str]
    example: ClassVar[str]

    @classmethod
    @abstractmethod
    def from_call(cls, variable: Variable, arguments: Sequence[str]) -> Self:
        """From the texts that follow the variable in a term. Raises ValueError with the cause if they do not suit."""

    def learned(self, least: float, greatest: float) -> Self:
        """With what it takes from the range of its column in the training rows."""
        return self


@dataclass(frozen=True, slots=True)
class NumericBasis(Basis):
    """Expands a number into `width` columns, which are numbered from 0.

    Columns come in working units: each is divided by a power of two, which rounds nothing, so that it lies near ±1.
    """

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """A column's name in the coefficients."""

    @abstractmethod
    def unit_exponent(self, index: int) -> int:
        """A column in the data's units is its value in working units, times 2 to this power."""

    @abstractmethod
    def values(self, column: Floats, ones: Array) -> list[Array]:
        """All its columns, each (rows,), from the input column (rows,). `ones` (rows,) has the precision wanted."""

    @abstractmethod
    def expression(self, index: int, column: Expression) -> Expression:
        """One of `values`, for the exports."""

    def is_plain(self, index: int) -> bool:
        """Whether a column is the input just as it is stored, so that it need not be computed."""
        return False

    def is_rounded(self, index: int) -> bool:
        """Whether a column has digits that double-double holds and float64 does not, as a square has."""
        return False
