"""The algebra of formulas: what their operators make of lists of terms, in R's order and in bounded time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from fitline.errors import InvalidError
from fitline.limits import Limits
from fitline.terms.bases import AnyBasis
from fitline.terms.parser import Factor

# Enough for every product of 12 factors, which is as many as the default limit on coefficients allows.
MAX_STEPS = 1_000_000
# Of all terms together, written out. Plain columns need no parsing, and do not count.
MAX_TOTAL_CHARACTERS = 500_000


class Dot:
    """The default features."""


@dataclass(frozen=True)
class Sum:
    """Each item is added where its flag is true, and otherwise taken out of those before it."""

    items: list[tuple[bool, "Node"]]


@dataclass(frozen=True)
class Crossing:
    """From left to right, each operand with its operator.

    `:` gives the products of a term from each side, and `*` keeps both sides too. `/` keeps the left side, and
    multiplies the right by all its factors at once.
    """

    first: "Node"
    others: list[tuple[str, "Node"]]


@dataclass(frozen=True)
class Power:
    """The products of up to `order` of its terms."""

    base: "Node"
    order: int


Node = Factor | Dot | Sum | Crossing | Power
# An ordered set of terms. A term is the set of its factors, with a bit for each in the order of their first mention.
_Terms = dict[int, None]


class Expansion:
    """Expands the parts of one request, which share its limits. `not_removed` has the terms that `-` did not find."""

    def __init__(self, dot: Sequence[Factor], limits: Limits) -> None:
        self._dot = dot
        self._limits = limits
        self._bits: dict[AnyBasis, int] = {}
        self._factors: list[Factor] = []
        self._dot_terms: _Terms = {}
        self._n_terms = 0
        self._n_characters = 0
        self.n_steps = 0
        self.not_removed: list[list[Factor]] = []

    def products(self, node: Node) -> list[list[Factor]]:
        """Its terms: single factors first, then pairs and so on."""
        self._bits = {}
        self._factors = []
        self._dot_terms = {}
        terms = self._terms(node)
        self._check_count(len(terms))
        products = [self._factors_of(term) for term in sorted(terms, key=int.bit_count)]
        self.count(len(terms), sum(len(factor.text) for factors in products if factors[1:] for factor in factors))
        return products

    def count(self, n_terms: int, n_characters: int) -> None:
        """Adds to the request's totals, and refuses it once they are over the limits."""
        self._n_terms += n_terms
        self._n_characters += n_characters
        self._check_count(self._n_terms)
        if self._n_characters > MAX_TOTAL_CHARACTERS:
            detail = f"Written out, the features are over the limit of {MAX_TOTAL_CHARACTERS:,} characters in all."
            raise InvalidError("invalid_term", detail)

    def _terms(self, node: Node) -> _Terms:
        match node:
            case Factor():
                return {self._bit(node): None}
            case Dot():
                self._spend(len(self._dot))
                self._dot_terms = self._dot_terms or dict.fromkeys(map(self._bit, self._dot))
                return self._dot_terms
            case Sum(items):
                return self._sum(items)
            case Crossing(first, others):
                terms = self._terms(first)
                for operator, operand in others:
                    terms = self._joined(terms, operator, self._terms(operand))
                return terms
            case Power(base, order):
                terms = single = self._terms(base)
                for _ in range(min(order, len(single)) - 1):
                    terms = self._crossed(single, terms)
                return terms

    def _sum(self, items: list[tuple[bool, Node]]) -> _Terms:
        terms: _Terms = {}
        for is_added, item in items:
            others = self._terms(item)
            self._spend(len(others))
            if is_added:
                terms |= others
                continue
            if terms.keys().isdisjoint(others):
                self.not_removed += map(self._factors_of, list(others)[:1])
            for term in others:
                terms.pop(term, None)
        return terms

    def _joined(self, left: _Terms, operator: str, right: _Terms) -> _Terms:
        if operator == "/":
            self._spend(len(left))
            return left | self._crossed({reduce(or_, left): None} if left else {}, right)
        crossed = self._crossed(left, right)
        return left | right | crossed if operator == "*" else crossed

    def _crossed(self, left: _Terms, right: _Terms) -> _Terms:
        terms: _Terms = {}
        for a in left:
            self._spend(len(right) + 1)
            terms |= dict.fromkeys(a | b for b in right)
            self._check_count(len(terms))
        return terms

    def _bit(self, factor: Factor) -> int:
        if factor.basis not in self._bits:
            self._bits[factor.basis] = 1 << len(self._factors)
            self._factors.append(factor)
        return self._bits[factor.basis]

    def _factors_of(self, term: int) -> list[Factor]:
        if term.bit_count() > self._limits.max_degree:
            raise InvalidError(
                "degree_too_high", f"A product has more factors than {self._limits.describe('max_degree')}."
            )
        factors = []
        while term:
            factors.append(self._factors[term.bit_length() - 1])
            term ^= 1 << term.bit_length() - 1
        return factors[::-1]

    def _check_count(self, n_terms: int) -> None:
        if n_terms > self._limits.max_coefficients:
            detail = f"The features expand to more terms than {self._limits.describe('max_coefficients')}."
            raise InvalidError("too_many_coefficients", f"{detail} Leave some out.")

    def _spend(self, n_steps: int) -> None:
        self.n_steps += n_steps
        if self.n_steps > MAX_STEPS:
            detail = f"Expanding the features would go over the limit of {MAX_STEPS:,} products. Cross fewer of them."
            raise InvalidError("too_many_coefficients", detail)
