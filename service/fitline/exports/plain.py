"""A model from elsewhere, given as plain coefficients. Nothing is known of its training rows, or made up."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import msgspec

from fitline.errors import InvalidError, quoted
from fitline.exports.vetting import checked_plan
from fitline.limits import Limits
from fitline.prediction.model import FittedModel, Internals
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Coefficient, Input, Metrics, Statistics
from fitline.tables.parsing.labels import label
from fitline.tables.schema import ColumnFormat
from fitline.terms.bases import AnyBasis, Category, Polynomial
from fitline.terms.design import INTERCEPT, BasisColumn, Design, Level
from fitline.terms.functions import FUNCTIONS
from fitline.terms.levels import MISSING_LEVEL, Levels
from fitline.terms.parser import as_name
from fitline.terms.term import ModelTerms, Term
from fitline.terms.variable import Variable

_COLUMN = r"`(?:[^`]|``)++`|(?!\s)[^`()\[\]:^]++(?<!\s)"
_FACTOR = re.compile(
    rf"(?:(?P<function>{'|'.join(FUNCTIONS)})\((?P<argument>{_COLUMN})\)|(?P<column>{_COLUMN}))"
    r"(?:\^(?P<power>[1-9][0-9]{0,8})|(?<!\))\[(?P<level>.+?)\])?(?::(?!\Z)|\Z)"
)
# Evaluation squares the target in its working unit, so one odd coefficient must not set that unit far off.
_LARGEST_EXPONENT = 100


class PlainCoefficients(msgspec.Struct, forbid_unknown_fields=True):
    """`types` names the columns that count as numbers but are booleans (0 and 1) or dates (days since 1970)."""

    intercept: float
    coefficients: dict[str, float]
    target: str | None = None
    types: dict[str, Literal["number", "boolean", "date"]] = {}


class _Factor(NamedTuple):
    """One factor of a coefficient's name: a power of a variable, or a level of a category."""

    variable: Variable
    power: int = 1
    level: str | None = None


def from_coefficients(given: PlainCoefficients, limits: Limits) -> FittedModel:
    """Coefficients are named as a fit names them: `area`, `log(lot)`, `age^2`, `city[Oslo]`, `area:city[Oslo]`."""
    if len(given.coefficients) > limits.max_coefficients:
        detail = f"The model has more coefficients than {limits.describe('max_coefficients')}."
        raise InvalidError("too_many_coefficients", detail)
    if INTERCEPT in given.coefficients:
        raise _invalid(f"{quoted(INTERCEPT)} is no column. Give its value as intercept")
    factors = {name: _factors(name) for name in given.coefficients}
    levels = _levels(factors, given.coefficients)
    model = _without_coefficients(given, factors, levels)
    checked_plan(model, limits)

    names: dict[frozenset[_Factor], str] = {}
    for name, product in factors.items():
        if (first := names.setdefault(frozenset(product), name)) != name:
            raise _invalid(f"{quoted(first)} and {quoted(name)} are the same term. Give it once")
    intercept, *others = Design(model.terms(), True, levels).regressors()
    coefficients = [Coefficient(term=intercept.name, estimate=given.intercept)]
    for regressor in others:
        key = frozenset(_as_factor(part, levels) for part in regressor.parts)
        estimate = given.coefficients[names.pop(key)] if key in names else 0.0
        coefficients.append(Coefficient(term=regressor.name, estimate=estimate))
    # A level that is not listed could be the reference or a misspelling, and only the user knows which.
    if left_over := [name for name in names.values() if given.coefficients[name]]:
        raise _invalid(
            f"the category in {quoted(left_over[0])} has no reference level. List that too, with a coefficient of 0. "
            "If every level has a coefficient, subtract one of them from all, and add it to the intercept"
        )
    internals = model.internals.model_copy(update={"corrections": [0.0] * len(coefficients)})
    return model.model_copy(update={"coefficients": coefficients, "internals": internals})


def _factors(name: str) -> list[_Factor]:
    """A name that is not written as a term, such as `weight (kg)`, is a column's."""
    factors, position = [], 0
    while found := _FACTOR.match(name, position):
        column = found["column"] or found["argument"]
        column = column[1:-1].replace("``", "`") if column.startswith("`") else column
        level = found["level"] and label(found["level"])
        factors.append(_Factor(Variable(label(column), found["function"]), int(found["power"] or 1), level))
        position = found.end()
    if not name or position < len(name):
        factors = [_Factor(Variable(label(name)))]
    if any("" in (factor.variable.column, factor.level) for factor in factors):
        raise _invalid(f"{quoted(name)} names no column or level")
    if len({factor.variable for factor in factors}) < len(factors):
        raise _invalid(f"{quoted(name)} has a factor twice. Write a power as x^2")
    return factors


def _levels(factors: Mapping[str, list[_Factor]], estimates: Mapping[str, float]) -> dict[str, Levels]:
    """Each category's levels. The first is the reference, so it is one with the fewest coefficients other than 0."""
    counts: dict[str, dict[str, int]] = {}
    numeric = set()
    for name, product in factors.items():
        for variable, _, level in product:
            if level is None:
                numeric.add(variable.column)
            else:
                by_level = counts.setdefault(variable.column, {})
                by_level[level] = by_level.get(level, 0) + (estimates[name] != 0)
    if both := numeric & counts.keys():
        raise _invalid(f"column {quoted(min(both))} is used both as a number and as a category")
    levels = {}
    for column, by_level in counts.items():
        reference = min(by_level, key=by_level.__getitem__)
        ordered = [reference, *sorted(by_level.keys() - {reference})]
        levels[column] = Levels("category", [None if level == MISSING_LEVEL else level for level in ordered])
    return levels


def _without_coefficients(
    given: PlainCoefficients, factors: Mapping[str, list[_Factor]], levels: Mapping[str, Levels]
) -> FittedModel:
    def as_input(name: str) -> Input:
        if name in levels:
            return Input(name=name, type="category", levels=levels[name].labels, format=ColumnFormat())
        return Input(name=name, type=given.types.get(name, "number"), format=ColumnFormat())

    features = _features(factors.values())
    inputs = list(dict.fromkeys(basis.variable.column for term in features for basis in term.factors))
    text, target = _target(given, inputs)
    if unused := given.types.keys() - ({target.variable.column, *inputs} - levels.keys()):
        raise _invalid(f"types names {quoted(min(unused))}, which no coefficient takes as a number")
    internals = Internals(
        terms=ModelTerms(target, features),
        target=as_input(target.variable.column),
        level_values={name: list(each.values) for name, each in levels.items()},
        corrections=[],
        means=[],
        collinearities=[],
        df=None,
    )
    return FittedModel(
        spec=FitSpec(dataset="", target=text, features=[term.text for term in features]),
        inputs=list(map(as_input, inputs)),
        n_rows=None,
        rows_dropped=None,
        coefficients=[],
        training=None,
        warnings=[],
        metrics=Metrics(train=None, validation=None, statistics=Statistics()),
        internals=internals,
    )


def _features(products: Iterable[list[_Factor]]) -> tuple[Term, ...]:
    """One term for all the coefficients that multiply the same variables, with each at its highest power."""
    groups: dict[frozenset[Variable], dict[Variable, _Factor]] = {}
    for product in products:
        highest = groups.setdefault(frozenset(factor.variable for factor in product), {})
        for factor in product:
            highest[factor.variable] = max(highest.get(factor.variable, factor), factor, key=lambda each: each.power)
    return tuple(_term(list(highest.values())) for highest in groups.values())


def _term(factors: list[_Factor]) -> Term:
    texts: list[str] = []
    bases: list[AnyBasis] = []
    for variable, power, level in factors:
        text = replace(variable, column=as_name(variable.column)).label
        texts.append(f"poly({text}, {power})" if power > 1 else text)
        bases.append(Category(variable) if level else Polynomial(variable, power))
    return Term(":".join(texts), tuple(bases))


def _target(given: PlainCoefficients, inputs: list[str]) -> tuple[str, Polynomial]:
    text = given.target or ("target" if "y" in inputs else "y")
    first, *others = _factors(text)
    if others or first.power > 1 or first.level:
        raise _invalid(f"the target {quoted(text)} is not a column, or {' or '.join(FUNCTIONS)} of one")
    if first.variable.column in inputs:
        raise _invalid(f"the target's column {quoted(first.variable.column)} has a coefficient. Give another target")
    # The working unit only keeps sums on the quick path, which is for coefficients of about the target's size.
    exponent = math.frexp(max(map(abs, (given.intercept, *given.coefficients.values()))))[1]
    return text, Polynomial(first.variable, exponent=min(max(exponent, 0), _LARGEST_EXPONENT))


def _as_factor(part: BasisColumn | Level, levels: Mapping[str, Levels]) -> _Factor:
    if isinstance(part, Level):
        return _Factor(Variable(part.column), level=levels[part.column].labels[part.code])
    return _Factor(part.basis.variable, part.number + 1)


def _invalid(cause: str) -> InvalidError:
    return InvalidError("invalid_model", f"The coefficients make no model: {cause}.")
