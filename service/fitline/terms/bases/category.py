"""A column as a category."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from fitline.arrays import Floats
from fitline.errors import InvalidError, listed, quoted
from fitline.terms.bases.base import NO_KEYWORDS, Arguments, Basis, Keywords, bound, whole
from fitline.terms.levels import Levels
from fitline.terms.variable import Variable


@dataclass(frozen=True, slots=True)
class Category(Basis):
    """An indicator for each level. Every term of a column shares its `Levels`, and rows carry a level's code.

    reference: the level that comes first. least_rows: levels with fewer training rows are pooled into one.
    """

    reference: str | float | None = None
    least_rows: int | None = None
    kind: Literal["category"] = "category"
    keyword: ClassVar[str] = "C"
    example: ClassVar[str] = "C(x)"

    def __post_init__(self) -> None:
        if self.variable.function:
            raise ValueError(f"C takes a column, and no function such as {self.variable.function}")
        if self.least_rows is not None and self.least_rows < 1:
            raise ValueError("min needs a whole number of rows, as in C(x, min=10)")

    @classmethod
    def from_call(cls, variable: Variable, arguments: Arguments, keywords: Keywords = NO_KEYWORDS) -> Self:
        if arguments:
            raise ValueError("C takes its options by name, as in C(x, ref='a', min=10)")
        given = bound(cls, ["ref", "min"], arguments, keywords)
        return cls(variable, given.get("ref"), whole(given["min"]) if "min" in given else None)

    def ordered(self, levels: Levels) -> Levels:
        """With the reference first, if it is among them."""
        code = None if self.reference is None else levels.find(self.reference)
        return levels.starting_with(code) if code else levels

    def pooled(self, levels: Levels, rows: Floats) -> Levels:
        """`rows` has each level's number of training rows."""
        return self.ordered(levels.pooling(rows < self.least_rows)) if self.least_rows else levels

    def check_reference(self, trained: Levels) -> None:
        """`trained` has the levels that training rows have, in their final order."""
        if self.reference is not None and trained.find(self.reference) != 0:
            enough = f" with {self.least_rows:,} training rows or more" if self.least_rows else " in the training rows"
            named = f"{quoted(self.variable.label)} has no level {quoted(trained.label_of(self.reference))}{enough}"
            raise InvalidError("invalid_term", f"{named}. For ref, choose among {listed(trained.labels, 10)}.")
