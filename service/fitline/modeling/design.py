"""From terms to the design's columns. Fitting and predicting both go through here."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.errors import InvalidError, quoted
from fitline.modeling.levels import Levels
from fitline.modeling.terms import Term, Variable
from fitline.regression.doubled import Array, Doubled, Flags, Floats, Integers
from fitline.regression.tile import ONES, TARGET

INTERCEPT = "(Intercept)"
Powers = tuple[tuple[Variable, int], ...]
Ranges = Mapping[str, tuple[float, float]]
# Past 2^±1000, a unit's reciprocal or a coefficient in it is no longer a normal float64.
_LARGEST_EXPONENT = 1000


class Power(NamedTuple):
    variable: Variable
    power: int


class Level(NamedTuple):
    column: str
    code: int


class Regressor(NamedTuple):
    """The column behind a coefficient: the product of its parts, from the feature with this number."""

    name: str
    slot: int
    feature: int
    parts: tuple[Power | Level, ...]


@dataclass(frozen=True)
class Product:
    """One of a tile's values: a product of powers, with a slot for each combination of the categories' levels."""

    feature: int
    powers: Powers
    categories: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        """A column just as it is stored."""
        return not self.categories and self.powers == ((Variable(self.powers[0][0].column), 1),)


def products(terms: Sequence[Term]) -> Iterator[Product]:
    for feature, term in enumerate(terms):
        categories = tuple(factor.variable.column for factor in term.factors if factor.categorical)
        numeric = [factor for factor in term.factors if not factor.categorical]
        choices = [[(factor.variable, power + 1) for power in range(factor.degree)] for factor in numeric]
        for powers in itertools.product(*choices):
            yield Product(feature, powers, categories)


def transformed(variable: Variable, values: Floats) -> Floats:
    if variable.transform is None:
        return values
    return np.log(values) if variable.transform == "log" else np.sqrt(values)


def outside_domain(variable: Variable, values: Floats) -> Flags:
    """Where a transformed variable has no value."""
    return values <= 0 if variable.transform == "log" else values < 0


def domain_fault(variable: Variable, value: float) -> str:
    needed = "above 0" if variable.transform == "log" else "of 0 or more"
    return f"{variable.transform} needs values {needed}, and column {quoted(variable.column)} has {value:g}"


class Design:
    """Lays terms out in slots, with one for every level; a training part then picks its regressors among them.

    Values are in working units: each variable is divided by the power of two that brings its training range within
    ±1, which rounds nothing and keeps powers and squares from overflowing. A tile's values are the ones, the target,
    the plain columns, and then the derived ones.

    Each category in `with_average` has one more code, after those of its levels, for the average level.
    """

    def __init__(
        self,
        target: Variable,
        terms: Sequence[Term],
        intercept: bool,
        ranges: Ranges,
        levels: Mapping[str, Levels],
        with_average: Collection[str] = (),
    ) -> None:
        self.target, self.terms, self.intercept, self.levels = target, terms, intercept, levels
        self.n_codes = {name: len(each) + (name in with_average) for name, each in levels.items()}
        variables = {target, *(factor.variable for term in terms for factor in term.factors if not factor.categorical)}
        self._exponents = {variable: _exponent(variable, ranges[variable.column]) for variable in variables}

        plain: list[Product] = []
        derived: list[Product] = []
        for product in products(terms):
            (plain if product.is_plain else derived).append(product)
        self.derived = sorted(derived, key=lambda product: bool(product.categories))
        self.products = [*plain, *self.derived]
        self.plain_columns = [product.powers[0][0].column for product in plain]
        self.n_values = TARGET + 1 + len(self.products)

        widths = [1, 1, *(math.prod(self.shape(product.categories)) for product in self.products)]
        self._first_slots = dict(zip(self.products, list(itertools.accumulate(widths))[TARGET:], strict=False))
        self._grouped = [(self._first_slots[p], p.categories) for p in self.derived if p.categories]
        self.width = sum(widths)
        self.n_dense = self.n_values - len(self._grouped)
        units = [1.0, 2.0 ** self._exponents[target], *map(self._unit, self.products)]
        self.units: Floats = np.repeat(units, widths)
        # What each of a tile's values is still to be multiplied by; `derive` has already scaled its own.
        self.scales: Floats = 1 / np.array(units)
        self.scales[self.n_values - len(self.derived) :] = 1

    @property
    def rounds_values(self) -> bool:
        """Some values are products, which only double-double holds exactly."""
        return any(sum(power for _, power in product.powers) > 1 for product in self.derived)

    def derive(self, numbers: Mapping[str, Floats], ones: Array) -> list[Array]:
        """The derived values, in working units and at the precision of `ones`."""
        known: dict[Variable, list[Array]] = {}

        def power_of(variable: Variable, power: int) -> Array:
            if variable not in known:
                scaled = transformed(variable, numbers[variable.column]) * 2.0 ** -self._exponents[variable]
                known[variable] = [Doubled.of(scaled) if isinstance(ones, Doubled) else scaled]
            powers = known[variable]
            while len(powers) < power:
                powers.append(powers[-1] * powers[0])
            return powers[power - 1]

        values = []
        for product in self.derived:
            value = power_of(*product.powers[0]) if product.powers else ones
            for factor in product.powers[1:]:
                value = value * power_of(*factor)
            values.append(value)
        return values

    def slots(self, codes: Mapping[str, Integers], n_rows: int) -> Integers:
        """`Tile.slots` for rows with these level codes."""
        slots = np.empty((len(self._grouped), n_rows), dtype=np.int64)
        for group, (first, categories) in enumerate(self._grouped):
            combined = codes[categories[0]]
            for name in categories[1:]:
                combined = combined * self.n_codes[name] + codes[name]
            np.add(combined, first, out=slots[group])
        return slots

    def shape(self, categories: Sequence[str]) -> list[int]:
        """The slots of a product of these categories, as an array with an axis for each."""
        return [self.n_codes[name] for name in categories]

    def averaged(self, factor: Doubled, counts: Mapping[str, Floats]) -> Doubled:
        """A factor (width, ...) in which each code without training rows stands for the average level.

        `counts` has each category's number of training rows by code. A prediction is linear in the factor, so the mean
        of a row's predictions over the levels is its prediction from the mean of their factors.
        """
        result = Doubled(factor.high.copy(), factor.low.copy())
        for first, categories in self._grouped:
            shape = self.shape(categories)
            slots = np.arange(first, first + math.prod(shape)).reshape(shape)
            for axis, rows in enumerate(counts[name] for name in categories):
                if not rows.all():
                    by_level = np.moveaxis(slots, axis, 0)
                    mean = (result[by_level].transpose() @ (Doubled.of(rows) / rows.sum())).transpose()
                    result[by_level[rows == 0]] = mean
        return result

    def regressors(self, present: Mapping[str, Flags] | None = None) -> list[Regressor]:
        """The columns of R's model.matrix under treatment contrasts, given the levels that training rows have."""
        regressors = [Regressor(INTERCEPT, ONES, -1, ())] * self.intercept
        contrasted = _contrasted(self.terms, self.intercept)
        for feature, term in enumerate(self.terms):
            choices: list[Sequence[Power | Level]] = []
            for factor in term.factors:
                column = factor.variable.column
                if factor.categorical:
                    codes = np.flatnonzero(present[column]).tolist() if present else range(len(self.levels[column]))
                    choices.append([Level(column, code) for code in codes[(feature, column) in contrasted :]])
                else:
                    choices.append([Power(factor.variable, power + 1) for power in range(factor.degree)])
            # As in R, the first factor varies fastest.
            regressors += [self._regressor(feature, parts[::-1]) for parts in itertools.product(*choices[::-1])]
        return regressors

    def _regressor(self, feature: int, parts: tuple[Power | Level, ...]) -> Regressor:
        names, powers, categories, combined = [], [], [], 0
        for part in parts:
            if isinstance(part, Level):
                names.append(f"{part.column}[{self.levels[part.column].labels[part.code]}]")
                categories.append(part.column)
                combined = combined * self.n_codes[part.column] + part.code
            else:
                names.append(part.variable.label + (f"^{part.power}" if part.power > 1 else ""))
                powers.append(part)
        first = self._first_slots[Product(feature, tuple(powers), tuple(categories))]
        return Regressor(":".join(names), first + combined, feature, parts)

    def _unit(self, product: Product) -> float:
        exponent = sum(self._exponents[variable] * power for variable, power in product.powers)
        if abs(exponent) > _LARGEST_EXPONENT:
            raise out_of_range(self.terms[product.feature].text)
        return 2.0**exponent


def check_averages(terms: Sequence[Term], levels: Mapping[str, Levels], with_average: Collection[str]) -> None:
    """An average level for each of k categories makes their product up to 2^k times as wide."""
    groups = [product.categories for product in products(terms)]
    width = sum(math.prod(len(levels[name]) for name in group) for group in groups)
    widened = sum(math.prod(len(levels[name]) + (name in with_average) for name in group) for group in groups)
    if widened > max(4 * width, 2_000):
        detail = "A product of this many categories cannot be averaged over unseen levels. Multiply fewer of them."
        raise InvalidError("too_many_coefficients", detail)


def out_of_range(term: str) -> InvalidError:
    detail = f"The values or the coefficient of {quoted(term)} lie beyond the range of float64. Rescale its column."
    return InvalidError("overflow", detail)


def _exponent(variable: Variable, limits: tuple[float, float]) -> int:
    low, high = transformed(variable, np.array(limits)) if variable.transform else limits
    return min(max(math.frexp(max(abs(low), abs(high)))[1], -_LARGEST_EXPONENT), _LARGEST_EXPONENT)


def _contrasted(terms: Sequence[Term], intercept: bool) -> set[tuple[int, str]]:
    """The (feature, category) pairs that leave out their reference level.

    R's rule: with terms ordered by their number of factors, a category does so where the rest of its term is empty or
    lies within an earlier term. Without an intercept, the first term with categories keeps all the levels of one of
    them: that which the request names first.
    """
    earlier: list[frozenset[object]] = [frozenset()]
    named = [factor for term in terms for factor in term.factors if factor.categorical]
    found, needs_all_levels = set(), not intercept
    for feature, term in sorted(enumerate(terms), key=lambda pair: len(pair[1].factors)):
        factors = frozenset(term.factors)
        for factor in sorted((factor for factor in factors if factor.categorical), key=named.index):
            if not needs_all_levels and any(map((factors - {factor}).issubset, earlier)):
                found.add((feature, factor.variable.column))
            needs_all_levels = False
        earlier.append(factors)
    return found
