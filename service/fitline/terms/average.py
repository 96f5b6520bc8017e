"""The average level, which stands in for a level that training never had.

A row at the average level has each training level's share of the rows in that level's column. In what follows, `counts`
has each category's number of training rows by code, and a code without any stands for the average.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.terms.design import Design, products
from fitline.terms.levels import Levels
from fitline.terms.term import Term


def averaged_factor(design: Design, factor: DoubleDouble, counts: Mapping[str, Floats]) -> DoubleDouble:
    """A factor (width, ...) that takes each unseen level at the average.

    A prediction is linear in the factor, so the mean of a row's predictions is its prediction from the mean factor.
    """
    result = DoubleDouble(factor.high.copy(), factor.low.copy())
    for slots, rows in _with_unseen_levels(design, counts):
        result[slots[rows == 0]] = (result[slots].transpose() @ _shares(rows)).transpose()
    return result


def average_products(design: Design, gram: DoubleDouble, counts: Mapping[str, Floats]) -> None:
    """Change cross-products (width, width), in place, into those of the same rows with unseen levels at the average."""
    for side in (gram, gram.transpose()):
        for slots, rows in _with_unseen_levels(design, counts):
            unseen = slots[rows == 0]
            total = (side[unseen].transpose() @ np.ones(len(unseen))).transpose()
            side[unseen] = DoubleDouble.of(0.0)
            shares = _shares(rows)
            # A level at a time, so that no second matrix as large as `gram` is held.
            for code in np.flatnonzero(rows):
                side[slots[code]] += total * shares[code]


def _with_unseen_levels(design: Design, counts: Mapping[str, Floats]) -> Iterator[tuple[Integers, Floats]]:
    """For each such category in each product: the product's slots with that category's axis first, and its counts."""
    for product in design.derived:
        for axis, name in enumerate(product.categories):
            if not counts[name].all():
                yield np.moveaxis(design.slots_of(product), axis, 0), counts[name]


def _shares(rows: Floats) -> DoubleDouble:
    return DoubleDouble.of(rows) / float(rows.sum())


def check_averages(terms: Sequence[Term], levels: Mapping[str, Levels], with_average: Collection[str]) -> None:
    """An average level for each of k categories makes their product up to 2^k times as wide."""
    groups = [product.categories for product in products(terms)]
    width = sum(math.prod(len(levels[name]) for name in group) for group in groups)
    widened = sum(math.prod(len(levels[name]) + (name in with_average) for name in group) for group in groups)
    if widened > max(4 * width, 2_000):
        detail = "A product of this many categories cannot be averaged over unseen levels. Multiply fewer of them."
        raise InvalidError("too_many_coefficients", detail)
