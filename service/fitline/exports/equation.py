"""A model as a sum of products, which each format then writes in its own language."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.modeling.design import Product, transformed
from fitline.modeling.formula import Formula
from fitline.modeling.levels import Levels
from fitline.modeling.model import Details, Input, Model
from fitline.modeling.terms import Transform, Variable
from fitline.regression.doubled import Floats
from fitline.regression.tile import ONES, TARGET

# Terms that cancel can be far larger than the target, so a target near the end of float64 is summed in a larger unit.
_LARGEST_PLAIN_UNIT = 2.0**800


class Multiplier(NamedTuple):
    """(transform(column) × scale) ^ power. The scale is a power of two that keeps a product from overflowing."""

    column: Input
    transform: Transform
    scale: float
    power: int


class Summand(NamedTuple):
    """The multipliers' product, times the coefficient that the row's levels pick.

    `coefficients` has an axis for each category. It holds 0 for reference levels and dropped columns, so that a row
    has a value only if all its inputs do.
    """

    coefficients: Floats
    categories: tuple[Input, ...]
    multipliers: tuple[Multiplier, ...]


@dataclass(frozen=True)
class Equation:
    """prediction = unit × (intercept + Σ summands)"""

    inputs: list[Input]
    levels: Mapping[str, Levels]
    unit: float
    intercept: float
    summands: list[Summand]

    @classmethod
    def of(cls, model: Model) -> "Equation":
        formula = Formula(model, lambda: Details({}))
        design, unit = formula.design, max(formula.unit / _LARGEST_PLAIN_UNIT, 1.0)
        by_slot = np.zeros(design.width)
        by_slot[[regressor.slot for regressor in formula.regressors]] = [c.estimate or 0.0 for c in model.coefficients]
        by_slot /= unit

        inputs = {column.name: column for column in model.inputs}
        summands, start = [], TARGET + 1
        for product in design.products:
            shape = [len(design.levels[name]) for name in product.categories]
            slots = slice(start, start := start + math.prod(shape))
            multipliers = tuple(_multipliers(product, inputs))
            exponent = sum((1 - math.frexp(each.scale)[1]) * each.power for each in multipliers)
            coefficients = np.ldexp(by_slot[slots], exponent).reshape(shape)
            categories = tuple(inputs[name] for name in product.categories)
            summands.append((product.feature, Summand(coefficients, categories, multipliers)))
        summands.sort(key=lambda pair: pair[0])
        return cls(model.inputs, design.levels, unit, float(by_slot[ONES]), [summand for _, summand in summands])


def _multipliers(product: Product, inputs: Mapping[str, Input]) -> Iterator[Multiplier]:
    degree = sum(power for _, power in product.powers)
    for variable, power in product.powers:
        column = inputs[variable.column]
        yield Multiplier(column, variable.transform, _scale(variable, column) if degree > 1 else 1.0, power)


def _scale(variable: Variable, column: Input) -> float:
    """Brings the training range within ±1."""
    largest = np.abs(transformed(variable, np.array([column.min, column.max]))).max()
    return 2.0 ** -min(max(math.frexp(largest)[1], -1000), 1000)
