"""Makes terms that were parsed one by one agree, wherever they speak of the same variable."""

from dataclasses import replace

from fitline.errors import InvalidError, quoted
from fitline.terms.bases import Basis, Category
from fitline.terms.term import ModelTerms
from fitline.terms.timezones import fixed_hours
from fitline.terms.variable import Variable


def settled(terms: ModelTerms, timezone: str | None) -> ModelTerms:
    """With one spelling of each expression, the options of a category in all its terms, and the fit's time zone."""
    if timezone is not None:
        terms = _in_zone(terms, timezone)
    if not terms.computed and not terms.categories:
        return terms
    spellings: dict[Variable, Variable] = {}
    categories: dict[Variable, Category] = {}
    for basis in terms.bases:
        spellings.setdefault(basis.variable, basis.variable)
        if isinstance(basis, Category):
            categories[basis.variable] = _merged(categories.get(basis.variable, basis), basis)

    def settle(basis: Basis) -> Basis:
        with_options = categories[basis.variable] if isinstance(basis, Category) else basis
        return replace(with_options, variable=spellings[basis.variable])

    return terms.changed(settle)


def _in_zone(terms: ModelTerms, timezone: str) -> ModelTerms:
    try:
        fixed_hours(timezone)
    except ValueError as error:
        raise InvalidError("invalid_request", f"timezone: {error}.") from None
    if (moved := terms.in_zone(timezone)) == terms:
        detail = "timezone applies to quarter, month, weekday and hour, and the model has none. Leave it out."
        raise InvalidError("invalid_request", detail)
    return moved


def _merged(first: Category, later: Category) -> Category:
    for option, given in (("ref", {first.reference, later.reference}), ("min", {first.least_rows, later.least_rows})):
        if len(given - {None}) > 1:
            detail = f"The terms of {quoted(first.variable.label)} differ in {option}. Give it once: it holds for all."
            raise InvalidError("invalid_term", detail)
    reference = later.reference if first.reference is None else first.reference
    return replace(first, reference=reference, least_rows=first.least_rows or later.least_rows)
