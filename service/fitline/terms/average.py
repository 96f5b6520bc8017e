"""The average level, which stands in for a level that training never had."""

import math
from collections.abc import Collection, Mapping, Sequence

from fitline.errors import InvalidError
from fitline.terms.design import products
from fitline.terms.levels import Levels
from fitline.terms.term import Term


def check_averages(terms: Sequence[Term], levels: Mapping[str, Levels], with_average: Collection[str]) -> None:
    """An average level for each of k categories makes their product up to 2^k times as wide."""
    groups = [product.categories for product in products(terms)]
    width = sum(math.prod(len(levels[name]) for name in group) for group in groups)
    widened = sum(math.prod(len(levels[name]) + (name in with_average) for name in group) for group in groups)
    if widened > max(4 * width, 2_000):
        detail = "A product of this many categories cannot be averaged over unseen levels. Multiply fewer of them."
        raise InvalidError("too_many_coefficients", detail)
