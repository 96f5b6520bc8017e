"""A model's terms as data. They are stored so, and a model never depends on how its text would be parsed today."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, TypeVar

from fitline.terms.bases import AnyBasis, Basis, Category, NumericBasis, Polynomial
from fitline.terms.bases.base import Seen
from fitline.terms.language.tree import StoredExpression, in_zone
from fitline.terms.sample import ValueSample
from fitline.terms.variable import Variable

B = TypeVar("B", bound=Basis)
# By column, its least and greatest value in the training rows.
Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, slots=True)
class Term:
    """One feature: the product of its factors. `text` is what the request wrote, and serves only to name it."""

    text: str
    factors: tuple[AnyBasis, ...]

    @property
    def numeric(self) -> list[NumericBasis]:
        return [factor for factor in self.factors if isinstance(factor, NumericBasis)]

    @property
    def categories(self) -> list[str]:
        return [factor.variable.column for factor in self.factors if isinstance(factor, Category)]

    def width(self, n_levels: Mapping[str, int]) -> int:
        """Its number of columns, with one for every level. A category that `n_levels` lacks counts as one."""
        widths = [factor.width for factor in self.numeric]
        return math.prod(widths + [n_levels.get(name, 1) for name in self.categories])


@dataclass(frozen=True, slots=True)
class ModelTerms:
    """What a model predicts, as a polynomial of degree 1, and what from. `where` is true for the rows that it fits.

    offset: a number that is added to the linear predictor as it stands.
    absorbed: products of categories. Their effects are no columns of the design.
    """

    target: Polynomial
    features: tuple[Term, ...]
    where: StoredExpression | None = None
    offset: Polynomial | None = None
    absorbed: tuple[Term, ...] = ()

    @property
    def summands(self) -> tuple[Term, ...]:
        """The features, and last any offset."""
        if self.offset is None:
            return self.features
        return (*self.features, Term(f"offset({self.offset.variable.label})", (self.offset,)))

    @property
    def input_bases(self) -> Iterator[AnyBasis]:
        """Those whose columns a prediction reads."""
        return (factor for term in (*self.summands, *self.absorbed) for factor in term.factors)

    @property
    def absorbed_variables(self) -> dict[str, Variable]:
        """By column."""
        return {factor.variable.column: factor.variable for term in self.absorbed for factor in term.factors}

    @property
    def bases(self) -> list[AnyBasis]:
        return [self.target, *self.input_bases]

    @property
    def computed(self) -> dict[str, Variable]:
        """By name, the columns that are not the dataset's own."""
        return {basis.variable.column: basis.variable for basis in self.bases if basis.variable.computation}

    @property
    def categories(self) -> dict[str, Category]:
        """The features' own, by column. All terms of a column have the same options."""
        factors = (factor for term in self.features for factor in term.factors)
        return {basis.variable.column: basis for basis in factors if isinstance(basis, Category)}

    def changed(self, change: Callable[[B], B]) -> "ModelTerms":
        """With each basis replaced by one of its own kind."""
        apply: Callable[[Any], Any] = change

        def each(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(Term(term.text, tuple(map(apply, term.factors))) for term in terms)

        return replace(
            self,
            target=apply(self.target),
            features=each(self.features),
            absorbed=each(self.absorbed),
            offset=self.offset and apply(self.offset),
        )

    def in_zone(self, timezone: str | None) -> "ModelTerms":
        """With all parts of dates read on that zone's clocks."""

        def move(basis: Basis) -> Basis:
            if not (computation := basis.variable.computation):
                return basis
            return replace(basis, variable=replace(basis.variable, computation=computation.in_zone(timezone)))

        return replace(self.changed(move), where=self.where and in_zone(self.where, timezone))

    def learned(self, ranges: Ranges, samples: Mapping[str, ValueSample] = MappingProxyType({})) -> "ModelTerms":
        def learn(basis: Basis) -> Basis:
            column = basis.variable.column
            return basis.learned(Seen(*ranges[column], samples.get(column))) if column in ranges else basis

        return self.changed(learn)
