"""The pass behind average effects: mean predictions and mean slopes, each with its gradient by the coefficients."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.regression.families import Family
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES
from fitline.terms.bases import NumericBasis
from fitline.terms.computations import NamedColumns
from fitline.terms.derivatives import slope
from fitline.terms.design import BasisColumn
from fitline.terms.language.tree import ColumnValue
from fitline.terms.variable import Variable

# Floats or a DoubleDouble: (rows,), or (1,) for what is the same in every row.
Values = Any
# So many sums over the whole design share one matrix product.
_BATCHED = 64


class Setting(NamedTuple):
    """Asks for the mean prediction with a column at one value in every row. `code` is its level, in a category."""

    column: str
    value: str | float | None
    code: int | None = None


class Slope(NamedTuple):
    """Asks for the mean slope of the prediction along a column, for a step of 2 to the `exponent`."""

    column: str
    exponent: int


class _Summand(NamedTuple):
    """A product of numeric columns in the linear predictor. `slots` has an axis for each of its categories."""

    columns: tuple[BasisColumn, ...]
    categories: tuple[str, ...]
    slots: Integers


@dataclass
class EffectSums:
    """Weighted sums over rows, for each of q questions, in working units.

    values: (q,), needed only with a link, since they are otherwise linear in the coefficients.
    gradients: (q, width), by slot. fractional: the columns that were seen to hold something other than 0 and 1.
    """

    weight: float
    values: Floats
    gradients: DoubleDouble
    fractional: set[str]

    def __add__(self, other: "EffectSums") -> "EffectSums":
        return EffectSums(
            self.weight + other.weight,
            self.values + other.values,
            self.gradients + other.gradients,
            self.fractional | other.fractional,
        )


class DesignRows:
    """Some rows of the design. A column of it is computed when it is first asked for."""

    def __init__(self, columns: NamedColumns, codes: Mapping[str, Integers], precise: bool) -> None:
        self.columns = columns
        self.codes = codes
        self._precise = precise
        self._one: Values = DoubleDouble.of(np.ones(1)) if precise else np.ones(1)
        self._expanded: dict[NumericBasis, list[Values]] = {}

    def changed(self, columns: NamedColumns, codes: Mapping[str, Integers]) -> "DesignRows":
        return DesignRows({**self.columns, **columns}, {**self.codes, **codes}, self._precise)

    def slots(self, summand: _Summand) -> Integers:
        return np.atleast_1d(summand.slots[tuple(self.codes[name] for name in summand.categories)])

    def product(self, columns: Sequence[BasisColumn]) -> Values:
        for basis, _ in columns:
            if basis not in self._expanded:
                self._expanded[basis] = basis.values(np.asarray(self.columns[basis.variable.column]), self._one)
        return reduce(operator.mul, [self._expanded[basis][number] for basis, number in columns] or [self._one])

    def product_slope(self, columns: Sequence[BasisColumn], slopes: Mapping[str, Floats]) -> Values:
        """By the product rule, given how fast the variables' columns change."""
        total = self._one * 0.0
        for at, (basis, number) in enumerate(columns):
            name = basis.variable.column
            tree = basis.expression(number, ColumnValue(name))
            if name in slopes and (own := slope(tree, self.columns, slopes, self._precise)) is not None:
                total = total + self.product([*columns[:at], *columns[at + 1 :]]) * own
        return total


class EffectPass:
    """Answers `questions` for one model. `computed` has its columns that follow from its inputs, by name."""

    def __init__(
        self,
        linear: LinearPredictor,
        family: Family,
        computed: Mapping[str, Variable],
        questions: Sequence[Setting | Slope],
    ) -> None:
        self.design = design = linear.design
        self.family = family
        self.coefficients = linear.slopes
        self.questions = questions
        self.summands = [_Summand(each.columns, each.categories, design.slots_of(each)) for each in design.products]
        self._computed = computed

    def empty(self) -> EffectSums:
        n = len(self.questions)
        return EffectSums(0.0, np.zeros(n), DoubleDouble.of(np.zeros((n, self.design.width))), set())

    def add(self, sums: EffectSums, rows: DesignRows, linear: Floats, weights: Floats) -> None:
        """Adds some training rows, whose linear predictor and weights are (rows,)."""
        sums.weight += float(weights.sum())
        others = _DesignSums(self.summands, rows, sums.gradients)
        first, second = weights * self.family.mean_derivatives(linear) if self.family.has_link else (weights, weights)
        for number, question in enumerate(self.questions):
            gradient = sums.gradients[number]
            moved = [self.summands[at] for at in self._moved_by[question.column]]
            is_slope = isinstance(question, Slope)
            parts = list(
                self._slopes(question, moved, rows) if isinstance(question, Slope) else self._set(question, moved, rows)
            )
            pulls = weights
            if self.family.has_link and is_slope:
                change = self._linear(parts)
                pulls = first
                sums.values[number] += (pulls * change).sum()
                others.add(number, second * change)
            elif self.family.has_link:
                as_they_are = [(rows.slots(each), -rows.product(each.columns)) for each in moved]
                changed = linear + self._linear(parts + as_they_are)
                pulls = weights * self.family.mean_derivatives(changed)[0]
                sums.values[number] += weights @ self.family.mean(changed)
                others.add(number, pulls, without=moved)
            for summand, (slots, values) in zip(moved, parts, strict=True):
                _add_by_slot(gradient, summand, slots, values, pulls)
        others.flush()

    def _slopes(self, question: Slope, moved: list[_Summand], rows: DesignRows) -> Iterator[tuple[Integers, Values]]:
        step = {question.column: np.ldexp(np.ones(1), question.exponent)}
        slopes = dict(step)
        for variable in self._readers[question.column]:
            if (found := computed_slope(variable, rows.columns, step)) is not None:
                slopes[variable.column] = found
        return ((rows.slots(each), rows.product_slope(each.columns, slopes)) for each in moved)

    def _set(self, setting: Setting, moved: list[_Summand], rows: DesignRows) -> Iterator[tuple[Integers, Values]]:
        column, value, code = setting
        levels = self.design.levels
        columns: dict[str, Any] = {}
        codes = {} if code is None else {column: np.array([code])}
        if column in levels and levels[column].type == "category":
            columns[column] = [value]
        elif isinstance(value, float):  # The missing and the pooled level leave a number as it is.
            columns[column] = np.array([value])
        sources = {**rows.columns, **columns}
        is_defined = True
        for variable in self._readers[column]:
            name = variable.column
            columns[name] = variable.column_from(sources)
            if name in levels:
                codes[name] = levels[name].encode(columns[name])
                is_defined &= bool((codes[name] >= 0).all())
                codes[name] = np.maximum(codes[name], 0)
        changed = rows.changed(columns, codes)
        for each in moved:
            yield changed.slots(each), changed.product(each.columns) * (1.0 if is_defined else np.nan)

    def _linear(self, parts: Iterable[tuple[Integers, Values]]) -> Floats:
        """What these values, at these slots, add to the linear predictor."""
        terms = [
            values * (self.coefficients[slots] if isinstance(values, DoubleDouble) else self.coefficients.high[slots])
            for slots, values in parts
        ]
        total = reduce(operator.add, terms)
        return np.asarray(total.high if isinstance(total, DoubleDouble) else total)

    @cached_property
    def _readers(self) -> Mapping[str, list[Variable]]:
        """By column, those that are computed from it."""
        readers = defaultdict(list)
        for variable in self._computed.values():
            for name in variable.sources:
                readers[name].append(variable)
        return readers

    @cached_property
    def _moved_by(self) -> Mapping[str, list[int]]:
        """By column, the numbers of the summands that depend on it."""
        moved = defaultdict(list)
        for number, summand in enumerate(self.summands):
            names = {*summand.categories, *(basis.variable.column for basis, _ in summand.columns)}
            sources = (self._computed[name].sources for name in names if name in self._computed)
            for name in names.union(*sources):
                moved[name].append(number)
        return moved


def computed_slope(variable: Variable, columns: NamedColumns, slopes: Mapping[str, Floats]) -> Floats | None:
    """The slope of a computed column, or None where it only jumps."""
    if variable.computation is None or variable.computation.is_bounded:
        return None
    found = slope(variable.computation.expression(lambda leaf: leaf), columns, slopes)
    return None if found is None else np.asarray(found)


class _DesignSums:
    """Adds designᵀ·weights to gradients. With a link, an effect depends on every coefficient, and not just its own."""

    def __init__(self, summands: Sequence[_Summand], rows: DesignRows, gradients: DoubleDouble) -> None:
        self._summands = [_Summand((), (), np.array(ONES)), *summands]
        self._rows = rows
        self._gradients = gradients
        self._waiting: list[tuple[int, Floats, Sequence[_Summand]]] = []

    def add(self, number: int, weights: Floats, without: Sequence[_Summand] = ()) -> None:
        self._waiting.append((number, weights, without))
        if len(self._waiting) == _BATCHED:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        numbers, weights, left_out = zip(*self._waiting, strict=True)
        self._waiting = []
        dense_slots, matrix, others = self._layout
        sums = DoubleDouble.of(np.zeros((len(numbers), self._gradients.high.shape[1])))
        sums.high[:, dense_slots] = np.array(weights) @ matrix.T if dense_slots else 0
        for at, own in enumerate(weights):
            for summand, slots, values in others:
                _add_by_slot(sums[at], summand, slots, values, own)
            for summand in left_out[at]:
                sums[at, summand.slots] = DoubleDouble.of(0.0)
        self._gradients[list(numbers)] += sums

    @cached_property
    def _layout(self) -> tuple[list[int], Floats, list[tuple[_Summand, Integers, Values]]]:
        """The slots and the matrix (columns, rows) of the summands that BLAS can sum, and then the others."""
        dense = {}
        others = []
        for summand in self._summands:
            values = self._rows.product(summand.columns)
            if summand.columns and not summand.categories and not isinstance(values, DoubleDouble):
                dense[int(summand.slots)] = values
            else:
                others.append((summand, self._rows.slots(summand), values))
        return list(dense), np.array(list(dense.values())), others


def _add_by_slot(sums: DoubleDouble, summand: _Summand, slots: Integers, values: Values, weights: Floats) -> None:
    """Adds each row's value × weight to `sums`, (width,), at the row's slot."""
    first = int(slots[0] if len(slots) == 1 else summand.slots.flat[0])
    size = 1 if len(slots) == 1 else summand.slots.size

    def by_slot(terms: Floats) -> Floats:
        return np.asarray(terms.sum(keepdims=True) if size == 1 else np.bincount(slots - first, terms, size))

    if isinstance(values, DoubleDouble):
        # Terms that are rounded to one grid of 26 bits add up exactly, and what is left of them is that much smaller.
        terms = values * weights
        rounder = np.ldexp(1.5, np.frexp(np.abs(terms.high).max())[1] + 26)
        coarse = (terms.high + rounder) - rounder
        sums[first : first + size] += DoubleDouble.of(by_slot(coarse)) + by_slot((terms.high - coarse) + terms.low)
    else:
        is_constant = len(values) == len(slots) == 1
        sums.high[first : first + size] += values * weights.sum() if is_constant else by_slot(values * weights)
