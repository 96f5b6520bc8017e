"""A model as a sum of products, which each format then writes in its own language."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.errors import InvalidError
from fitline.modeling.design import Product, check_averages, transformed
from fitline.modeling.formula import Formula
from fitline.modeling.levels import MISSING_LEVEL, Levels
from fitline.modeling.model import Details, Input, Model
from fitline.modeling.screen import imputes_average
from fitline.modeling.terms import Transform, Variable
from fitline.regression.doubled import Doubled, Floats
from fitline.regression.tile import ONES, TARGET
from fitline.tables.cells import COMMON_BLANKS
from fitline.tables.trained import marker_values

# Terms that cancel can be far larger than the target, so a target near the end of float64 is summed in a larger unit.
_LARGEST_PLAIN_UNIT = 2.0**800


class Number(NamedTuple):
    """An input as a number. `markers` are the values that stood for a missing one in training, such as -999."""

    column: Input
    markers: list[float]


class Category(NamedTuple):
    """An input as a category: the code of each value, of a missing value, and of any other. None is no prediction."""

    input: Number
    codes: Mapping[str | float, int]
    missing_texts: list[str]
    missing: int | None
    unseen: int | None


class Multiplier(NamedTuple):
    """(transform(column) × scale) ^ power. The scale is a power of two that keeps a product from overflowing."""

    input: Number
    transform: Transform
    scale: float
    power: int


class Summand(NamedTuple):
    """The multipliers' product, times the coefficient that the row's levels pick.

    `coefficients` has an axis for each category. It holds 0 for reference levels and dropped columns, so that a row
    has a value only if all its inputs do.
    """

    coefficients: Floats
    categories: tuple[Category, ...]
    multipliers: tuple[Multiplier, ...]


@dataclass(frozen=True)
class Equation:
    """prediction = unit × (intercept + Σ summands)"""

    inputs: list[Input]
    unit: float
    intercept: float
    summands: list[Summand]

    @classmethod
    def of(cls, model: Model) -> "Equation":
        formula = _formula(model)
        design, unit = formula.design, max(formula.unit / _LARGEST_PLAIN_UNIT, 1.0)
        by_slot = _by_slot(formula, np.array([row.estimate or 0.0 for row in model.coefficients]) / unit)

        inputs = {column.name: Number(column, _markers(column)) for column in model.inputs}
        as_category = {name: _category(model, inputs[name], levels) for name, levels in design.levels.items()}
        summands, start = [], TARGET + 1
        for product in design.products:
            shape = design.shape(product.categories)
            slots = slice(start, start := start + math.prod(shape))
            multipliers = tuple(_multipliers(product, inputs))
            exponent = sum((1 - math.frexp(each.scale)[1]) * each.power for each in multipliers)
            coefficients = np.ldexp(by_slot[slots], exponent).reshape(shape)
            categories = tuple(as_category[name] for name in product.categories)
            summands.append((product.feature, Summand(coefficients, categories, multipliers)))
        summands.sort(key=lambda pair: pair[0])
        return cls(model.inputs, unit, float(by_slot[ONES]), [summand for _, summand in summands])


def _formula(model: Model) -> Formula:
    """With an average level for each category that can be asked for it."""
    formula = Formula(model, lambda: Details({}))
    levels = formula.design.levels
    names = [
        name
        for name in levels
        if model.spec.unseen == "average" or (imputes_average(model) and None not in levels[name].values)
    ]
    try:
        check_averages(formula.design.terms, levels, names)
    except InvalidError as error:
        raise InvalidError("not_exportable", error.detail) from None
    return Formula(model, lambda: Details({}), names) if names else formula


def _by_slot(formula: Formula, estimates: Floats) -> Floats:
    """Double-double products overflow sooner than float64, so the averages are taken in each slot's own scale."""
    scale = np.frexp(formula.design.units)[1] - np.frexp(formula.unit)[1]
    slots = [regressor.slot for regressor in formula.regressors]
    by_slot: Floats = np.ldexp(formula.by_slot(Doubled.of(np.ldexp(estimates, scale[slots]))).high, -scale)
    by_slot[slots] = estimates
    return by_slot


def _markers(column: Input) -> list[float]:
    return marker_values(column.type, column.format.missing) if column.format and column.type != "category" else []


def _category(model: Model, number: Number, levels: Levels) -> Category:
    codes = {value: code for code, value in enumerate(levels.values)}
    missing = codes.pop(None, len(levels) if imputes_average(model) else None)
    unseen = len(levels) if model.spec.unseen == "average" else None
    texts = [""] + [MISSING_LEVEL] * (None in levels.values)
    if number.column.format:
        texts += [*COMMON_BLANKS, "NA", *number.column.format.missing]
    known = {value: code for value, code in codes.items() if value is not None}
    return Category(number, known, [text for text in dict.fromkeys(texts) if text not in known], missing, unseen)


def _multipliers(product: Product, inputs: Mapping[str, Number]) -> Iterator[Multiplier]:
    degree = sum(power for _, power in product.powers)
    for variable, power in product.powers:
        number = inputs[variable.column]
        yield Multiplier(number, variable.transform, _scale(variable, number.column) if degree > 1 else 1.0, power)


def _scale(variable: Variable, column: Input) -> float:
    """Brings the training range within ±1."""
    largest = np.abs(transformed(variable, np.array([column.min, column.max]))).max()
    return 2.0 ** -min(max(math.frexp(largest)[1], -1000), 1000)
