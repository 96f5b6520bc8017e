"""A model's terms as data. They are stored so, and a model never depends on how its text would be parsed today."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from fitline.terms.bases import AnyBasis, Basis, Category, NumericBasis, Polynomial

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
    """What a model predicts, as a polynomial of degree 1, and what from."""

    target: Polynomial
    features: tuple[Term, ...]

    def learned(self, ranges: Ranges) -> "ModelTerms":
        def learn(basis: B) -> B:
            column = basis.variable.column
            return basis.learned(*ranges[column]) if column in ranges else basis

        features = tuple(Term(term.text, tuple(map(learn, term.factors))) for term in self.features)
        return ModelTerms(learn(self.target), features)
