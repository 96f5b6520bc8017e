"""A request's `absorb` as terms."""

from collections.abc import Sequence

from fitline.errors import InvalidError, quoted
from fitline.terms.bases import AnyBasis, Category, Polynomial
from fitline.terms.computations import Arithmetic
from fitline.terms.language.scanner import Scope
from fitline.terms.parser import parse_term
from fitline.terms.term import Term


def parse_absorbed(texts: Sequence[str], scope: Scope) -> tuple[Term, ...]:
    """Every factor is a category, whatever its column's type. A set that is named twice counts once."""
    terms: dict[frozenset[AnyBasis], Term] = {}
    for text in texts:
        factors = tuple(dict.fromkeys(_as_category(text, factor) for factor in parse_term(text, scope).factors))
        terms.setdefault(frozenset(factors), Term(text, factors))
    return tuple(terms.values())


def _as_category(text: str, factor: AnyBasis) -> Category:
    variable = factor.variable
    is_column = not (variable.function or isinstance(variable.computation, Arithmetic))
    if not is_column or factor not in (Category(variable), Polynomial(variable)):
        raise InvalidError(
            "invalid_term",
            f"Cannot absorb {quoted(text)}: absorb takes categories without options, such as store or month(day), "
            "and products of them, such as store:week.",
        )
    return Category(variable)
