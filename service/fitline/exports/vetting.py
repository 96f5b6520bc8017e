"""Checks that a model from elsewhere holds together as a fitted one does, and is within this service's limits."""

from collections.abc import Mapping

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, quoted
from fitline.exports.vetting_effects import check_effects
from fitline.exports.vetting_groups import check_groups
from fitline.exports.vetting_tables import LAST_DAY, UnvettedTables, require, unsound
from fitline.fitting.plan import Plan
from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import CURVES, EPOCH_CURVES, PATH_CURVES, Details, FittedModel, split_tables
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Input
from fitline.tables.parsing.labels import label
from fitline.tables.schema import Column, Summary
from fitline.terms.bases import Category
from fitline.terms.bases.polynomial import LARGEST_EXPONENT
from fitline.terms.computations import YesOrNo
from fitline.terms.levels import MISSING_LEVEL, OTHER_LEVEL, Levels
from fitline.terms.term import ModelTerms

_LONGEST_HISTORY = 100_000
# In working units, where columns lie within ±1 or, at the ends of float64, ±2^24. Their products must stay finite.
_LARGEST_MEAN = 2.0**64
_LARGEST_SLOPE = 2.0**900


@np.errstate(all="ignore")
def check_model(model: FittedModel, arrays: Mapping[str, Floats], limits: Limits) -> None:
    """Refuses a model that some use would trip over. `arrays` are its `Details`, by their stored names."""
    tables, arrays = split_tables(arrays)
    require(all(array.dtype == np.float64 for array in arrays.values()), "its covariance or history is not float64")
    _check_uses(model, checked_plan(model, limits))
    _check_training(model)
    _check_coefficients(model)
    _check_covariance(model, {name: array for name, array in arrays.items() if name not in CURVES})
    _check_history({name: array for name, array in arrays.items() if name in EPOCH_CURVES})
    _check_path({name: array for name, array in arrays.items() if name in PATH_CURVES})
    _check_tables(model, UnvettedTables(tables))


def _check_tables(model: FittedModel, tables: UnvettedTables) -> None:
    size = sum(table.nbytes for table in tables.remaining.values())
    require(size == model.internals.table_bytes, "its tables are not of the size that it states")
    if model.spec.group_by is not None:
        check_groups(model, tables)
    check_effects(model, tables)
    require(not tables.remaining, "it has tables that nothing in its spec calls for")


def checked_plan(model: FittedModel, limits: Limits) -> Plan:
    """The checks that come before a model's design is laid out, since they bound its size."""
    _check_counts(model, limits)
    pooled = {name for name, each in _stored_terms(model).categories.items() if each.least_rows}
    for column in (model.internals.target, *model.internals.target_sources, *model.columns):
        _check_column(column, model.internals.level_values.get(column.name), column.name in pooled)
    for column in _read_columns(model):
        require(label(column.name) == column.name != "", f"no table can have a column named {quoted(column.name)}")
    plan = _plan(model, limits)
    computed = [name for name in plan.computed if name != plan.target.column]
    require([column.name for column in model.internals.computed] == computed, "it does not list its computed columns")
    _check_name_lengths(model, plan)
    return plan


def _check_training(model: FittedModel) -> None:
    """A model tells all of its training or, if it came as plain coefficients, nothing."""
    spec = model.spec
    internals = model.internals
    told = (model.n_rows, model.rows_dropped, model.metrics.train)
    require(all((part is None) == model.is_plain for part in told), "it tells of its training only in part")
    if model.is_plain:
        learned = (spec.weights, spec.validation, model.metrics.validation, internals.level_counts, internals.df)
        is_bare = all(part is None for part in learned) and spec.unseen == "error" and not internals.collinearities
        require(is_bare, "it had no training, but has what only training gives")


def _check_counts(model: FittedModel, limits: Limits) -> None:
    features = model.spec.features
    metrics = model.metrics
    require(features is not None and len(set(features)) == len(features), "its features are not listed once each")
    if max(len(features or ()), len(model.coefficients) - model.spec.intercept) > limits.max_coefficients:
        detail = f"The model has more coefficients than {limits.describe('max_coefficients')}."
        raise InvalidError("too_many_coefficients", detail)
    if len(model.inputs) > limits.max_columns:
        raise InvalidError("limit_exceeded", f"The model has more inputs than {limits.describe('max_columns')}.")
    profile = model.internals.profile
    require(not profile or len(profile.columns) == len(model.inputs) + 1, "its profile is not of its inputs")
    require(len(model.warnings) <= limits.max_columns + 100, "it has more warnings than a fit can give")
    counts = {
        "n_rows": model.n_rows,
        "rows_dropped": model.rows_dropped,
        "epochs": model.training and model.training.epochs,
        "train.n": metrics.train and metrics.train.n,
        "validation.n": metrics.validation and metrics.validation.n,
        "df_residual": metrics.statistics.df_residual,
        "df": model.internals.df,
    }
    for name, count in counts.items():
        require(not isinstance(count, int) or 0 <= count < 2**63, f"{name} is no count")


def _check_column(column: Input, values: list[str | float | None] | None, is_pooled: bool) -> None:
    name = quoted(column.name)
    is_text = column.type == "category"
    numbers = [number for number in (column.min, column.max) if number is not None]
    require(len(numbers) != 1 and numbers == sorted(numbers), f"the range of {name} is no range")
    require(numbers or column.fill is None, f"{name} has a fill but no range")
    known = [value for value in values or () if value is not None and not (is_pooled and value == OTHER_LEVEL)]
    require(all(isinstance(value, str) == is_text for value in known), f"the levels of {name} are of another type")
    numbers += [value for value in known if isinstance(value, float)]
    if column.type == "boolean":
        require(set(numbers) <= {0, 1}, f"{name} is a boolean, but has values other than 0 and 1")
    elif column.type == "date":
        require(all(abs(day) < LAST_DAY for day in numbers), f"{name} has values beyond any date")
    if values is not None:
        keys = {MISSING_LEVEL if value is None else value for value in values}
        require(0 < len(values) == len(keys) and "" not in keys, f"the levels of {name} are empty or repeated")
    labels = None if values is None else Levels(column.type, values).labels
    require(column.levels == labels, f"the levels of {name} are not those in level_values")


def _read_columns(model: FittedModel) -> list[Input]:
    """A column that both the target and a feature are computed from is listed with each."""
    shared = {column.name: column for column in model.internals.target_sources}
    return [*model.target_columns, *(column for column in model.inputs if shared.get(column.name) != column)]


def _stored_terms(model: FittedModel) -> ModelTerms:
    try:
        return model.terms()
    except ValueError as error:
        raise unsound(f"its terms do not suit its inputs ({error})") from None


def _terms(model: FittedModel) -> ModelTerms:
    terms = _stored_terms(model)
    require([term.text for term in terms.features] == model.spec.features, "its terms are not its features")
    require((terms.offset is None) == (model.spec.offset is None), "its terms and its spec differ in the offset")
    require(terms.offset is None or (terms.offset.degree == 1 and not model.is_plain), "its offset is of no known form")
    is_coded = any(isinstance(basis.variable.computation, YesOrNo) for basis in terms.input_bases)
    require(not is_coded, "a feature is coded as only a target is")
    require([term.text for term in terms.absorbed] == model.spec.absorb, "its absorbed terms are not its spec's")
    require(all(term.factors and not term.numeric for term in terms.absorbed), "it absorbs what is no category")
    require(terms.target.degree == 1 and all(term.factors for term in terms.features), "a term is of no known form")
    types = {column.name: column.type for column in _read_columns(model)}
    for basis in terms.bases:
        require(not basis.needs_sample, "a spline has no knots")
    require(terms.in_zone(model.spec.timezone) == terms, "it names two time zones")
    for factors in ((terms.target,), *(term.factors for term in (*terms.summands, *terms.absorbed))):
        require(len({(each.variable, each.kind) for each in factors}) == len(factors), "a term repeats a factor")
        for factor in factors:
            column = factor.variable.column
            suits = column in types and (types[column] != "category" or isinstance(factor, Category))
            if computation := factor.variable.computation:
                suits = computation.suits(types)
            require(suits, f"its terms do not suit its inputs (see {quoted(column)})")
    return terms


def _plan(model: FittedModel, limits: Limits) -> Plan:
    """Holds the terms to all that a request to fit them would be held to."""

    def as_column(column: Input) -> Column:
        # A plan refuses a least value outside a function's domain. Where that is unknown, 1 is inside every domain.
        least = 1.0 if model.is_plain else column.min
        distinct = len(column.levels or ())
        return Column(name=column.name, type=column.type, missing=0, min=least, max=column.max, distinct=distinct)

    columns = list(map(as_column, _read_columns(model)))
    require(len({column.name for column in columns}) == len(columns), "a column is listed twice")
    terms = _terms(model)
    require(model.internals.family == model.spec.family, "it names two families")
    spec = FitSpec(
        dataset="", **model.spec.model_dump(include={"target", "features", "intercept", "absorb", "family", "group_by"})
    )
    try:
        return plan_fit(spec, Summary(n_rows=1, columns=columns), None, limits, terms)
    except InvalidError as error:
        if error.code in ("too_many_coefficients", "degree_too_high"):
            raise
        raise unsound(f"its terms do not suit its inputs ({error.detail})") from None


def _check_uses(model: FittedModel, plan: Plan) -> None:
    internals = model.internals
    sources = plan.target.sources if plan.target.computation else []
    columns = [internals.target, *internals.target_sources, *model.columns]
    for listed, used in (
        ([internals.target], [plan.target.column]),
        (internals.target_sources, sources),
        (model.inputs, plan.inputs),
    ):
        require([column.name for column in listed] == used, "its target and inputs are not the columns of its terms")
    require(all(column.type == plan.column(column.name).type for column in columns), "a column is of another type")
    ranged = {column.name for column in columns if column.min is not None}
    expected = set() if model.is_plain else set(plan.numeric)
    require(ranged == expected, "the inputs with a range are not those used as numbers")
    bases = (plan.terms.target, *(basis for term in plan.terms.summands for basis in term.numeric))
    require(all(abs(basis.unit_exponent(0)) <= LARGEST_EXPONENT for basis in bases), "a term's unit is beyond float64")
    require(plan.terms == plan.learned_terms(model.ranges()), "its terms were not learned from its inputs' ranges")
    require(model.internals.level_values.keys() == set(plan.categories), "level_values does not list the categories")
    if (counts := model.internals.level_counts) is not None:
        lengths = {name: len(values) for name, values in model.internals.level_values.items()}
        require({name: len(rows) for name, rows in counts.items()} == lengths, "level_counts does not count the levels")
        require(all(1 <= n < 2**100 for rows in counts.values() for n in rows), "a level has no training rows")
    if model.spec.weights:
        types = [column.type for column in columns if column.name == model.spec.weights.column]
        require(set(types) <= {"number", "boolean"}, "its weights are not numbers")
    if weights := model.internals.weights:
        require(model.spec.weights and model.spec.weights.column == weights.name, "its weights are another column's")


def _check_name_lengths(model: FittedModel, plan: Plan) -> None:
    """A product repeats each name and level in many coefficients, so a small document could spell out gigabytes."""
    levels = {column.name: column.levels or [""] for column in model.columns}
    mean_lengths = {name: len(name) + sum(map(len, labels)) / len(labels) for name, labels in levels.items()}
    total = 0.0
    for term in plan.features:
        total += term.width({name: len(levels[name]) for name in term.categories}) * sum(
            mean_lengths[each.variable.column] for each in term.factors
        )
    if total > plan.limits.max_document_bytes:
        detail = f"The coefficients' names have more bytes than {plan.limits.describe('max_document_bytes')}."
        raise InvalidError("limit_exceeded", detail)


def _check_coefficients(model: FittedModel) -> None:
    internals = model.internals
    n = len(model.coefficients)
    lengths = (len(internals.corrections), len(internals.means))
    require(lengths == (n, 0 if model.is_plain else n), "corrections and means are not one a coefficient")
    try:
        slopes = LinearPredictor(model, Details).slopes
    except ValueError as error:
        raise unsound(str(error)) from None
    sizes = np.abs(slopes.high)
    require((sizes < _LARGEST_SLOPE).all(), "an estimate is too large for its column")
    require((np.abs(slopes.low) <= 1e-15 * sizes + 1e-30).all(), "a correction is larger than its estimate's rounding")
    require((np.abs(internals.means) < _LARGEST_MEAN).all(), "a mean lies outside its column's range")
    require(len(internals.collinearities) <= n, "it has more collinearities than coefficients")
    for collinearity in internals.collinearities:
        places = [at for at, _ in collinearity.factors]
        is_sound = len(set(places)) == len(places) and all(0 <= at < n for at in places) and collinearity.size >= 0
        require(is_sound, "a collinearity does not relate its coefficients")


def _check_covariance(model: FittedModel, arrays: dict[str, Floats]) -> None:
    df = model.internals.df
    n = len(model.coefficients)
    if df is None:
        require(not arrays, "it has a covariance or other arrays, but no degrees of freedom")
        return
    require(df > 0 and {"whitener", "noise"} <= arrays.keys(), "its intervals lack a covariance or degrees of freedom")
    rank = sum(row.estimate is not None for row in model.coefficients)
    shapes = {"whitener": (rank, n), "whitener_low": (rank, n), "sandwich_root": (rank, rank), "noise": ()}
    for name, array in arrays.items():
        require(array.shape == shapes.get(name), f"array {quoted(name)} does not suit its coefficients")
        require(np.isfinite(array).all(), f"array {quoted(name)} is not finite")
    require(rank and arrays["noise"] >= 0, "its noise is no variance")
    is_robust = model.spec.covariance.type != "classical" or model.spec.family == "quantile"
    require(("sandwich_root" in arrays) == is_robust, "its covariance is not of the type in its spec")


def _check_path(curves: dict[str, Floats]) -> None:
    if not curves:
        return
    require(len(curves) == len(PATH_CURVES), "its path lacks a curve")
    alphas, losses, counts = (curves[name] for name in PATH_CURVES)
    require(alphas.ndim == 1 and alphas.shape == losses.shape == counts.shape, "its path's curves differ in length")
    require(len(alphas) <= _LONGEST_HISTORY and np.isfinite(alphas).all(), "its alphas are too many, or not finite")
    require(((counts >= 0) & (counts < 2**53) & (counts == counts.round())).all(), "its path's counts are no counts")


def _check_history(curves: dict[str, Floats]) -> None:
    if not curves:
        return
    epochs = curves.get("epoch", np.empty(()))
    require(epochs.ndim == 1 and len(epochs) <= _LONGEST_HISTORY, "its history has no epochs, or too many")
    require(((epochs >= 0) & (epochs < 2**53) & (epochs == epochs.round())).all(), "its epochs are not whole numbers")
    require(all(curve.shape == epochs.shape for curve in curves.values()), "its curves differ in length")
