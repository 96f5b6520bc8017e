"""Which of a term's categories leave out their reference level, as in R's model.matrix under treatment contrasts."""

from collections.abc import Sequence

from fitline.terms.bases import Category
from fitline.terms.term import Term


def contrasted_categories(terms: Sequence[Term], intercept: bool) -> set[tuple[int, str]]:
    """The (feature, category) pairs that leave out their reference level.

    R's rule: with terms ordered by their number of factors, a category does so where the rest of its term is empty or
    lies within an earlier term. Without an intercept, the first term with categories keeps all the levels of one of
    them: that which the request names first.
    """
    if not (named := [factor for term in terms for factor in term.factors if isinstance(factor, Category)]):
        return set()
    places = {factor: at for at, factor in enumerate(dict.fromkeys(named))}
    earlier: list[frozenset[object]] = [frozenset()]
    found = set()
    needs_all_levels = not intercept
    for feature, term in sorted(enumerate(terms), key=lambda pair: len(pair[1].factors)):
        factors = frozenset(term.factors)
        for factor in sorted((factor for factor in factors if isinstance(factor, Category)), key=places.__getitem__):
            if not needs_all_levels and any(map((factors - {factor}).issubset, earlier)):
                found.add((feature, factor.variable.column))
            needs_all_levels = False
        earlier.append(factors)
    return found
