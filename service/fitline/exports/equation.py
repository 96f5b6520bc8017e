"""A model as one expression over its inputs, which each export then renders in its own language."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError
from fitline.exports.lookups import absorbed_levels, coefficients_by_group, effects_by_label, group_levels
from fitline.expressions import Expression, apply
from fitline.prediction.effect_tables import EffectTables
from fitline.prediction.groups.predictor import GroupedPredictor
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.scales import scale_of
from fitline.prediction.validation import imputes_average
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES
from fitline.schemas.predict import ScaleName
from fitline.schemas.results import Input
from fitline.tables.parsing.cells import COMMON_BLANKS_AND_NA
from fitline.tables.parsing.parser import marker_values
from fitline.terms.average import check_averages
from fitline.terms.design import Product
from fitline.terms.language.lowering import written_size
from fitline.terms.language.tree import Leaf, TextIn
from fitline.terms.levels import MISSING_LEVEL, UNSEEN, Levels

# Terms that cancel can be far larger than the target, so a target near the end of float64 is summed in a larger unit.
_LARGEST_PLAIN_UNIT = 2.0**800
_MAX_WRITTEN_NODES = 1_000_000


@dataclass(frozen=True)
class Number(Expression):
    """An input as a number, with its fill where it is missing.

    `markers` are the values that stood for a missing one in training, such as -999.
    """

    column: Input
    markers: list[float]


class ComputedValue(NamedTuple):
    """A computed category's value, which is missing where one of the numbers that it is computed from is."""

    value: Expression
    sources: list[Number]


class Coding(NamedTuple):
    """An input as a category: the code of each value, of a missing value, and of any other. None is no prediction."""

    input: Number | ComputedValue
    codes: Mapping[str | float, int]
    missing_texts: list[str]
    missing: int | None
    unseen: int | None


@dataclass(frozen=True, eq=False)
class Lookup(Expression):
    """The coefficient that a row's levels pick. `coefficients` has an axis for each category.

    It holds 0 for reference levels and dropped columns, so that a row has a value only if all its inputs do.
    NaN stands for levels that have no prediction together.
    """

    coefficients: Floats
    categories: tuple[Coding, ...]


def equation(
    model: FittedModel, scale: ScaleName | None = None, details: Details | None = None, most_entries: int = 0
) -> Expression:
    """The prediction, which has no value for a row that the service would refuse.

    A model with tables needs its `details`, and is refused if they would take over `most_entries` to write.
    """
    assert details or not model.internals.table_bytes
    linear = _linear_predictor(model, details)
    design = linear.design
    unit = max(linear.unit / _LARGEST_PLAIN_UNIT, 1.0)
    by_slot = _by_slot(linear, np.array([row.estimate or 0.0 for row in model.coefficients]) / unit)
    if design.offset:
        by_slot[design.offset_slot] = 1 / unit
    numbers, subjects = _columns(model)
    codings = {name: _coding(model, subjects[name], levels) for name, levels in design.levels.items()}
    to_scale = scale_of(model, scale)
    # A grouped model's coefficients have a first axis for the groups.
    groups: tuple[Coding, ...] = ()
    if isinstance(linear, GroupedPredictor):
        groups = (_coding(model, subjects[str(model.spec.group_by)], group_levels(linear, most_entries)),)
        by_slot = coefficients_by_group(linear) / unit
        to_scale = to_scale.by_group(linear.table.smearing, lambda table: Lookup(table, groups))

    def coefficient(slot: int | Integers) -> Lookup | float:
        return Lookup(by_slot[:, slot], groups) if groups else float(by_slot[slot])

    def summand(product: Product) -> Expression:
        slots = design.slots_of(product)
        if product.is_plain:
            return numbers[product.columns[0].basis.variable.column] * coefficient(slots)
        # The bases' columns come in working units, in which their product cannot overflow.
        columns = [basis.expression(number, numbers[basis.variable.column]) for basis, number in product.columns]
        categories = (*groups, *(codings[name] for name in product.categories))
        lookup = Lookup(by_slot[..., slots] * design.units[slots], categories)
        return apply("*", *columns, lookup) if columns else lookup

    summands = map(summand, sorted(design.products, key=lambda product: product.feature))
    total = apply("+", coefficient(ONES), *summands) * unit
    if model.internals.absorption:
        assert details
        total = apply("+", total, *_effects(model, details, subjects, most_entries))
    if model.internals.computed and written_size(total, {}) > _MAX_WRITTEN_NODES:
        detail = f"Its terms repeat expressions, which would take over {_MAX_WRITTEN_NODES:,} operations to write."
        raise InvalidError("not_exportable", f"{detail} Export the model as JSON.")
    return to_scale.expression(total)


def _effects(
    model: FittedModel, details: Details, subjects: Mapping[str, Number | ComputedValue], most_entries: int
) -> Iterator[Lookup]:
    tables = EffectTables.of(model, details.tables)
    levels = absorbed_levels(tables, most_entries)
    codings = {name: _coding(model, subjects[name], each) for name, each in levels.items()}
    for each in tables.sets:
        table = effects_by_label(each, model.spec.unseen == "average")
        yield Lookup(table, tuple(codings[name] for name in each.term.categories))


def _columns(model: FittedModel) -> tuple[dict[str, Expression], dict[str, Number | ComputedValue]]:
    """Each input and computed column as a number, and as what a category looks up, for which nothing is filled in."""
    inputs = {column.name: Number(column, _markers(column)) for column in model.inputs}
    unfilled = {
        name: Number(each.column.model_copy(update={"fill": None}), each.markers) for name, each in inputs.items()
    }
    numbers: dict[str, Expression] = dict(inputs)
    subjects: dict[str, Number | ComputedValue] = dict(inputs)
    variables = model.terms().computed
    for name in (column.name for column in model.internals.computed):
        computation = variables[name].computation
        assert computation
        numbers[name] = computation.expression(partial(_leaf, model, inputs))
        sources = [unfilled[each] for each in computation.sources if inputs[each].column.type != "category"]
        subjects[name] = ComputedValue(computation.expression(partial(_leaf, model, unfilled)), sources)
    return numbers, subjects


def _leaf(model: FittedModel, inputs: Mapping[str, Number], leaf: Leaf) -> Expression:
    if not isinstance(leaf, TextIn):
        return inputs[leaf.column]
    levels = Levels("category", leaf.texts, leaf.format)
    codes = dict.fromkeys(_with_spellings(levels, dict.fromkeys(leaf.texts, 0)), 0)
    literal = model.internals.literal_texts.get(leaf.column, [])
    texts = [text for text in _missing_texts(inputs[leaf.column].column, levels) if text not in (*codes, *literal)]
    coding = Coding(inputs[leaf.column], codes, texts, 1 if model.spec.missing == "impute" else None, 1)
    return Lookup(np.array([1.0, 0.0]), (coding,))


def _linear_predictor(model: FittedModel, details: Details | None) -> LinearPredictor:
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
    if details and model.spec.group_by is not None:
        return GroupedPredictor(model, lambda: details, names)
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


def _coding(model: FittedModel, subject: Number | ComputedValue, levels: Levels) -> Coding:
    codes = {value: code for code, value in enumerate(levels.values)}
    missing = codes.pop(None, len(levels) if imputes_average(model) else None)
    unseen = levels.unseen if levels.unseen != UNSEEN else len(levels) if model.spec.unseen == "average" else None
    known = {value: code for value, code in codes.items() if value is not None and code != levels.unseen}
    if unseen is not None:
        known = _with_spellings(levels, known)
    if isinstance(subject, Number) and levels.unseen != UNSEEN:
        known = dict.fromkeys(model.internals.literal_texts.get(subject.column.name, []), levels.unseen) | known
    texts = _missing_texts(subject.column, levels) if isinstance(subject, Number) else []
    return Coding(subject, known, [text for text in texts if text not in known], missing, unseen)


def _with_spellings(levels: Levels, codes: Mapping[str | float, int]) -> dict[str | float, int]:
    """Where any text gets an answer, the usual other spellings of a level must not get that of an unseen one."""
    others = [spell(text) for text in codes if isinstance(text, str) for spell in (str.lower, str.upper, str.title)]
    found = zip(others, levels.encode(others).tolist(), strict=True)
    return {**codes, **{text: code for text, code in found if code >= 0 and code != levels.unseen}}


def _missing_texts(column: Input, levels: Levels) -> list[str]:
    texts = [""] + [MISSING_LEVEL] * (None in levels.values)
    if column.format:
        texts += [*COMMON_BLANKS_AND_NA, *column.format.missing]
    return list(dict.fromkeys(texts))
