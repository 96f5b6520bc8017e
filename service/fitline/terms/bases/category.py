"""A column as a category."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from fitline.terms.bases.base import Basis
from fitline.terms.variable import Variable


@dataclass(frozen=True, slots=True)
class Category(Basis):
    """An indicator for each level. Every term of a column shares its `Levels`, and rows carry a level's code."""

    kind: Literal["category"] = "category"
    keyword: ClassVar[str] = "C"
    example: ClassVar[str] = "C(x)"

    def __post_init__(self) -> None:
        if self.variable.function:
            raise ValueError(f"C takes a column, and no function such as {self.variable.function}")

    @classmethod
    def from_call(cls, variable: Variable, arguments: Sequence[str]) -> Self:
        if arguments:
            raise ValueError("C takes a column, and nothing more")
        return cls(variable)
