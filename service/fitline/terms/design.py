"""From terms to the design's columns. Fitting and predicting both go through here."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import InvalidError, quoted
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, TARGET
from fitline.terms.bases import Category, NumericBasis
from fitline.terms.bases.polynomial import LARGEST_EXPONENT
from fitline.terms.contrasts import contrasted_categories
from fitline.terms.levels import Levels
from fitline.terms.term import ModelTerms, Term

INTERCEPT = "(Intercept)"
Derived = TypeVar("Derived", bound=Floats | DoubleDouble | float)
Code = TypeVar("Code", Integers, int)


class BasisColumn(NamedTuple):
    """One of the columns that a numeric basis expands its variable into."""

    basis: NumericBasis
    number: int


class Level(NamedTuple):
    """The indicator of one level of a category."""

    column: str
    code: int


class DesignColumn(NamedTuple):
    """The column behind a coefficient: the product of its parts, from the feature with this number."""

    name: str
    slot: int
    feature: int
    parts: tuple[BasisColumn | Level, ...]


class Product(NamedTuple):
    """One of a tile's values: a product of numeric columns, with a slot for each combination of levels."""

    feature: int
    columns: tuple[BasisColumn, ...]
    categories: tuple[str, ...]

    @property
    def key(self) -> tuple[int, ...]:
        """The numbers of its feature and its columns, which tell it from a design's other products."""
        return (self.feature, *[column.number for column in self.columns])

    @property
    def is_plain(self) -> bool:
        """A column just as it is stored."""
        return not self.categories and len(self.columns) == 1 and self.columns[0].basis.is_plain(self.columns[0].number)


def products(terms: Sequence[Term]) -> Iterator[Product]:
    for feature, term in enumerate(terms):
        for columns in itertools.product(*map(_columns, term.numeric)):
            yield Product(feature, columns, tuple(term.categories))


def _columns(basis: NumericBasis) -> list[BasisColumn]:
    return [BasisColumn(basis, number) for number in range(basis.width)]


class Design:
    """The layout of the design matrix, whose columns are numbered by slot.

    Every level has a slot, and a training part picks its regressors among them. Values are in the bases' working
    units, which keeps powers and squares from overflowing. A tile's values are the ones, the target, the plain columns,
    and then the derived ones.

    An offset is the last dense value. It has a slot and no regressor, and its coefficient there is `offset_factor`.
    Each category in `with_average` has one more code, after those of its levels, for the average level.
    """

    def __init__(
        self,
        terms: ModelTerms,
        intercept: bool,
        levels: Mapping[str, Levels],
        with_average: Collection[str] = (),
    ) -> None:
        self.target = terms.target.variable
        self.terms = terms.features
        self.summands = terms.summands
        self.offset = None if terms.offset is None else terms.offset.variable
        self.intercept = intercept
        self._has_constant = intercept or bool(terms.absorbed)
        self.levels = levels
        self.n_codes = {name: len(each) + (name in with_average) for name, each in levels.items()}

        plain: list[Product] = []
        derived: list[Product] = []
        for product in products(self.summands):
            (plain if product.is_plain and product.feature < len(self.terms) else derived).append(product)
        self.derived = sorted(derived, key=lambda product: bool(product.categories))
        self.products = [*plain, *self.derived]
        self.plain_columns = [product.columns[0].basis.variable.column for product in plain]
        # Each basis is expanded once for all the products that use it, which find it by its position.
        self.bases = list(dict.fromkeys(basis for product in self.derived for basis, _ in product.columns))
        position = {basis: at for at, basis in enumerate(self.bases)}
        self._factors = [[(position[basis], number) for basis, number in each.columns] for each in self.derived]
        self.n_values = TARGET + 1 + len(self.products)

        widths = [1, 1, *(math.prod(self._shape(product.categories)) for product in self.products)]
        first_slots = list(itertools.accumulate(widths))[TARGET:]
        self._first_slots = dict(zip((product.key for product in self.products), first_slots, strict=False))
        self._grouped = [(self._first_slots[each.key], each.categories) for each in self.derived if each.categories]
        self.width = sum(widths)
        self.n_dense = self.n_values - len(self._grouped)
        units = [1.0, 2.0 ** terms.target.unit_exponent(0), *map(self._unit, self.products)]
        self.units: Floats = np.repeat(units, widths)
        # What each of a tile's values is still to be multiplied by; `derive` has already scaled its own.
        self.scales: Floats = 1 / np.array(units)
        self.scales[self.n_values - len(self.derived) :] = 1
        self.offset_slot = self.n_dense - 1
        self.offset_factor = units[self.offset_slot] / units[TARGET]

    def with_offset(self, coefficients: DoubleDouble, shift: Floats | None = None) -> DoubleDouble:
        """Adds any offset, in place, to coefficients (width, ...) of tiles that come less this `shift`."""
        if self.offset:
            coefficients.high[self.offset_slot] = self.offset_factor
            if shift is not None:
                coefficients[ONES] += shift[self.offset_slot] * self.offset_factor
        return coefficients

    @property
    def rounds_values(self) -> bool:
        """Some values are products, which only double-double holds exactly."""
        return any(
            len(product.columns) > 1 or any(basis.is_rounded(number) for basis, number in product.columns)
            for product in self.derived
        )

    def derive(self, numbers: Mapping[str, Any], ones: Derived) -> list[Derived]:
        """The derived values, in working units and at the precision of `ones`. A single row may come as floats."""
        precision: Any = ones
        expanded = [basis.values(numbers[basis.variable.column], precision) for basis in self.bases]
        values = []
        for factors in self._factors:
            value = ones
            for basis, number in factors:
                value = expanded[basis][number] if value is ones else value * expanded[basis][number]
            values.append(value)
        return values

    def slots(self, codes: Mapping[str, Integers], n_rows: int) -> Integers:
        """`Tile.slots` for rows with these level codes."""
        slots = np.empty((len(self._grouped), n_rows), dtype=np.int64)
        for group, (first, categories) in enumerate(self._grouped):
            np.add(self._combined(codes, categories), first, out=slots[group])
        return slots

    def row_slots(self, codes: Mapping[str, int]) -> list[int]:
        """The slot of each derived value, for a single row."""
        grouped = [first + self._combined(codes, categories) for first, categories in self._grouped]
        return [*range(self.n_values - len(self.derived), self.n_dense), *grouped]

    def _combined(self, codes: Mapping[str, Code], categories: Sequence[str]) -> Code:
        combined = codes[categories[0]]
        for name in categories[1:]:
            combined = combined * self.n_codes[name] + codes[name]
        return combined

    def _shape(self, categories: Sequence[str]) -> list[int]:
        return [self.n_codes[name] for name in categories]

    def slots_of(self, product: Product) -> Integers:
        """A product's slots, with an axis for each of its categories."""
        first = self._first_slots[product.key]
        shape = self._shape(product.categories)
        return np.arange(first, first + math.prod(shape)).reshape(shape)

    def regressors(self, present: Mapping[str, Flags] | None = None) -> list[DesignColumn]:
        """The columns of R's model.matrix under treatment contrasts, given the levels that training rows have."""
        regressors = [DesignColumn(INTERCEPT, ONES, -1, ())] * self.intercept
        contrasted = contrasted_categories(self.terms, self._has_constant)
        for feature, term in enumerate(self.terms):
            choices: list[Sequence[BasisColumn | Level]] = []
            for factor in term.factors:
                column = factor.variable.column
                if isinstance(factor, Category):
                    codes = np.flatnonzero(present[column]).tolist() if present else range(len(self.levels[column]))
                    choices.append([Level(column, code) for code in codes[(feature, column) in contrasted :]])
                else:
                    choices.append(_columns(factor))
            # As in R, the first factor varies fastest.
            regressors += [self._regressor(feature, parts[::-1]) for parts in itertools.product(*choices[::-1])]
        return regressors

    def _regressor(self, feature: int, parts: tuple[BasisColumn | Level, ...]) -> DesignColumn:
        names = []
        key = [feature]
        combined = 0
        for part in parts:
            if isinstance(part, Level):
                names.append(f"{part.column}[{self.levels[part.column].labels[part.code]}]")
                combined = combined * self.n_codes[part.column] + part.code
            else:
                names.append(part.basis.name(part.number))
                key.append(part.number)
        return DesignColumn(":".join(names), self._first_slots[tuple(key)] + combined, feature, parts)

    def _unit(self, product: Product) -> float:
        exponent = sum(basis.unit_exponent(number) for basis, number in product.columns)
        if abs(exponent) > LARGEST_EXPONENT:
            raise out_of_range(self.summands[product.feature].text)
        return 2.0**exponent


def out_of_range(term: str) -> InvalidError:
    detail = f"The values or the coefficient of {quoted(term)} lie beyond the range of float64. Rescale its column."
    return InvalidError("overflow", detail)
