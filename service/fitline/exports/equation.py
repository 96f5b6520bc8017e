"""A model as one expression over its inputs, which each export then renders in its own language."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.expressions import Expression, apply
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.validation import imputes_average
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES
from fitline.schemas.results import Input
from fitline.tables.parsing.cells import COMMON_BLANKS_AND_NA
from fitline.tables.parsing.parser import marker_values
from fitline.terms.average import check_averages
from fitline.terms.design import Product
from fitline.terms.levels import MISSING_LEVEL, Levels

# Terms that cancel can be far larger than the target, so a target near the end of float64 is summed in a larger unit.
_LARGEST_PLAIN_UNIT = 2.0**800


@dataclass(frozen=True)
class Number(Expression):
    """An input as a number, with its fill where it is missing.

    `markers` are the values that stood for a missing one in training, such as -999.
    """

    column: Input
    markers: list[float]


class Coding(NamedTuple):
    """An input as a category: the code of each value, of a missing value, and of any other. None is no prediction."""

    input: Number
    codes: Mapping[str | float, int]
    missing_texts: list[str]
    missing: int | None
    unseen: int | None


@dataclass(frozen=True, eq=False)
class Lookup(Expression):
    """The coefficient that a row's levels pick. `coefficients` has an axis for each category.

    It holds 0 for reference levels and dropped columns, so that a row has a value only if all its inputs do.
    """

    coefficients: Floats
    categories: tuple[Coding, ...]


def equation(model: FittedModel) -> Expression:
    """The prediction, which has no value for a row that the service would refuse."""
    linear = _linear_predictor(model)
    design = linear.design
    unit = max(linear.unit / _LARGEST_PLAIN_UNIT, 1.0)
    by_slot = _by_slot(linear, np.array([row.estimate or 0.0 for row in model.coefficients]) / unit)
    numbers = {column.name: Number(column, _markers(column)) for column in model.inputs}
    codings = {name: _coding(model, numbers[name], levels) for name, levels in design.levels.items()}

    def summand(product: Product) -> Expression:
        slots = design.slots_of(product)
        coefficients = by_slot[slots]
        if product.is_plain:
            return numbers[product.columns[0].basis.variable.column] * float(coefficients)
        # The bases' columns come in working units, in which their product cannot overflow.
        columns = [basis.expression(number, numbers[basis.variable.column]) for basis, number in product.columns]
        lookup = Lookup(coefficients * design.units[slots], tuple(codings[name] for name in product.categories))
        return apply("*", *columns, lookup) if columns else lookup

    summands = map(summand, sorted(design.products, key=lambda product: product.feature))
    return model.family.mean_expression(apply("+", by_slot[ONES], *summands) * unit)


def _linear_predictor(model: FittedModel) -> LinearPredictor:
    """With an average level for each category that can be asked for it."""
    linear = LinearPredictor(model, Details)
    levels = linear.design.levels
    names = [
        name
        for name in levels
        if model.spec.unseen == "average" or (imputes_average(model) and None not in levels[name].values)
    ]
    try:
        check_averages(linear.design.terms, levels, names)
    except InvalidError as error:
        raise InvalidError("not_exportable", error.detail, *error.remedies) from None
    return LinearPredictor(model, Details, names) if names else linear


def _by_slot(linear: LinearPredictor, estimates: Floats) -> Floats:
    """Double-double products overflow sooner than float64, so the averages are taken in each slot's own scale."""
    scale = np.frexp(linear.design.units)[1] - np.frexp(linear.unit)[1]
    slots = [regressor.slot for regressor in linear.regressors]
    by_slot: Floats = np.ldexp(linear.by_slot(DoubleDouble.of(np.ldexp(estimates, scale[slots]))).high, -scale)
    by_slot[slots] = estimates
    return by_slot


def _markers(column: Input) -> list[float]:
    return marker_values(column.type, column.format) if column.format and column.type != "category" else []


def _coding(model: FittedModel, number: Number, levels: Levels) -> Coding:
    codes = {value: code for code, value in enumerate(levels.values)}
    missing = codes.pop(None, len(levels) if imputes_average(model) else None)
    unseen = len(levels) if model.spec.unseen == "average" else None
    texts = [""] + [MISSING_LEVEL] * (None in levels.values)
    if number.column.format:
        texts += [*COMMON_BLANKS_AND_NA, *number.column.format.missing]
    known = {value: code for value, code in codes.items() if value is not None}
    if unseen is not None:
        # Where any text gets an answer, the usual other spellings of a level must not get the average's.
        others = [spell(text) for text in known if isinstance(text, str) for spell in (str.lower, str.upper, str.title)]
        known |= {text: code for text, code in zip(others, levels.encode(others).tolist(), strict=True) if code >= 0}
    return Coding(number, known, [text for text in dict.fromkeys(texts) if text not in known], missing, unseen)
