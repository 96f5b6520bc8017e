"""The Basis seam: how one variable becomes columns of the design."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

from fitline.arrays import Floats
from fitline.errors import quoted
from fitline.expressions import Expression
from fitline.regression.linalg.double_double import Array, DoubleDouble
from fitline.terms.elementwise import Values
from fitline.terms.sample import ValueSample
from fitline.terms.variable import Variable

Arguments = Sequence[float | str]
Keywords = Mapping[str, float | str]
NO_KEYWORDS: Keywords = MappingProxyType({})
# Of a spline's columns or a period's harmonics. An export of a spline grows with the square of this.
MAX_COUNT = 200


class Seen(NamedTuple):
    """What the training rows show of a column. There is a sample only where a basis needs one."""

    least: float
    greatest: float
    sample: ValueSample | None = None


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
    def from_call(cls, variable: Variable, arguments: Arguments, keywords: Keywords = NO_KEYWORDS) -> Self:
        """From the values that follow the variable in a term. Raises ValueError with the cause if they do not suit."""

    @property
    def needs_sample(self) -> bool:
        """Whether it has yet to learn from more than its column's range."""
        return False

    def learned(self, seen: Seen) -> Self:
        """With what it takes from its column in the training rows. All folds share that, so it uses no target."""
        return self


@dataclass(frozen=True, slots=True)
class NumericBasis(Basis):
    """Expands a number into `width` columns, which are numbered from 0.

    Columns come in working units: each is divided by a power of two, which rounds nothing, so that it lies near ±1.
    """

    # A periodic basis has no training range to leave.
    is_periodic: ClassVar[bool] = False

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
        """All its columns, each (rows,), from the input column (rows,). `ones` (rows,) has the precision wanted.

        For a single prediction, the column and `ones` are floats, and so are the results.
        """

    @abstractmethod
    def expression(self, index: int, column: Expression) -> Expression:
        """One of `values`, for the exports."""

    def is_plain(self, index: int) -> bool:
        """Whether a column is the input just as it is stored, so that it need not be computed."""
        return False

    def is_rounded(self, index: int) -> bool:
        """Whether a column has digits that double-double holds and float64 does not, as a square has."""
        return False


@dataclass(frozen=True, slots=True)
class RoundedBasis(NumericBasis):
    """Its columns lie near ±1 whatever the data's units, and are defined as float64 rounds them."""

    @abstractmethod
    def columns(self, x: Values) -> list[Values]:
        """From the variable's values."""

    def unit_exponent(self, index: int) -> int:
        return 0

    def values(self, column: Floats, ones: Array) -> list[Array]:
        columns: list[Any] = self.columns(self.variable.values(column))
        return list(map(DoubleDouble.of, columns)) if isinstance(ones, DoubleDouble) else columns


def bound(basis: type[Basis], names: Sequence[str], arguments: Arguments, keywords: Keywords) -> Keywords:
    """A call's values by the names of the parameters, whether they were given in order or by name."""
    given = dict(zip(names, arguments, strict=False))
    if len(arguments) > len(names):
        raise ValueError(f"{basis.keyword} has too many arguments; write it as in {basis.example}")
    for name in keywords:
        if name in given or name not in names:
            cause = f"has {name} twice" if name in given else f"takes {' and '.join(names)}, and no {quoted(name)}"
            raise ValueError(f"{basis.keyword} {cause}")
    return given | dict(keywords)


def whole(value: float | str | None) -> int:
    """A count that was given as a number, or as digits in format 1. Anything else is 0."""
    if isinstance(value, str):
        return int(value) if value.isascii() and value.isdigit() and len(value) <= 18 else 0
    return int(value) if value and 0 < value < 1e18 and value == int(value) else 0


def count(value: float | str | None, needs: str) -> int:
    if not 1 <= whole(value) <= MAX_COUNT:
        raise ValueError(f"{needs} a whole number from 1 to {MAX_COUNT}")
    return whole(value)
