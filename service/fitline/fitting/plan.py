"""Checks a request against a dataset's schema, and fills in its defaults. Reads no rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.errors import InvalidError, Notice, listed, quoted
from fitline.fitting.columns import check_readable, roles
from fitline.fitting.default_features import default_features
from fitline.fitting.split import Split
from fitline.limits import Limits
from fitline.regression.families import FamilyName
from fitline.schemas.fit import FitSpec, GradientDescent
from fitline.tables.schema import Column, ColumnType, Summary, check_format
from fitline.terms.bases import Category, Polynomial
from fitline.terms.design import products
from fitline.terms.functions import FUNCTIONS
from fitline.terms.parser import parse_term, unknown_column
from fitline.terms.term import ModelTerms, Term
from fitline.terms.variable import Variable

# Weights are squared for robust errors, and must stay far inside the range of float64.
_LARGEST_WEIGHT = 1e100


@dataclass(frozen=True)
class Plan:
    """A request that the schema has no objection to. `columns` holds those that the fit reads."""

    spec: FitSpec
    terms: ModelTerms
    columns: dict[str, Column]
    n_rows: int
    warnings: list[Notice]
    limits: Limits
    family: FamilyName = "gaussian"

    @property
    def target(self) -> Variable:
        return self.terms.target.variable

    @property
    def features(self) -> tuple[Term, ...]:
        return self.terms.features

    @cached_property
    def variables(self) -> list[Variable]:
        """What is used as a number, the target first."""
        factors = (factor for term in self.features for factor in term.numeric)
        return list(dict.fromkeys([self.target, *(factor.variable for factor in factors)]))

    @cached_property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys(variable.column for variable in self.variables))

    @cached_property
    def categories(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.features for name in term.categories))

    @cached_property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(factor.variable.column for term in self.features for factor in term.factors))

    @cached_property
    def required(self) -> list[str]:
        """The columns that a row is dropped for lacking."""
        return [self.target.column, *roles(self.spec)] if self.spec.missing == "impute" else list(self.columns)

    @property
    def uses_every_row(self) -> bool:
        return not self.spec.weights and not any(self.columns[name].missing for name in self.required)

    @property
    def is_penalized(self) -> bool:
        return self.spec.penalty is not None and self.spec.penalty.alpha != 0

    def check_losses(self, missing: Mapping[str, int], dropped: int, total: int) -> None:
        """Refuse to drop rows that the request does not allow to be dropped."""
        rule = self.spec.missing
        if dropped and (rule == "error" or dropped == total or (rule is None and 2 * dropped > total)):
            others = '"impute"' if dropped == total else '"impute" or "drop"'
            way_out = "" if rule == "impute" else f" Leave such columns out, or set missing to {others}."
            detail = f"At least {dropped:,} of {total:,} rows lack a value: {worst_columns(missing)}.{way_out}"
            raise InvalidError("missing_values", detail)

    def check_width(self, n_levels: Mapping[str, int]) -> None:
        """Refuse a design with too many coefficients, given what is known of the categories' levels."""
        widths = {term.text: term.width(n_levels) for term in self.features}
        if sum(widths.values()) > self.limits.max_coefficients:
            widest = max(widths, key=widths.__getitem__)
            raise InvalidError(
                "too_many_coefficients",
                f"The features expand to more columns than {self.limits.describe('max_coefficients')}. "
                f"The widest is {quoted(widest)}, with {min(widths[widest], 10**18):,}. Leave some features out.",
            )

    def check_folds(self, folds: int) -> None:
        if folds > self.limits.max_folds:
            raise InvalidError("too_many_folds", f"{folds:,} folds are over {self.limits.describe('max_folds')}.")

    def check_memory(self, size: int, what: str, way_out: str) -> None:
        if size > self.limits.max_fit_bytes:
            detail = f"{what} would take {size:,} bytes, over {self.limits.describe('max_fit_bytes')}. {way_out}"
            raise InvalidError("fit_too_large", detail)

    def check_mini_batches(self, n_rows: int, n_columns: int) -> None:
        way_out = "Leave batch_size out, or use the closed form: neither holds the rows in memory."
        self.check_memory(8 * n_rows * n_columns, "Mini-batch descent", way_out)


def worst_columns(missing: Mapping[str, int]) -> str:
    worst = sorted((name for name in missing if missing[name]), key=missing.__getitem__, reverse=True)
    more = f", and {len(worst) - 8} more columns" if len(worst) > 8 else ""
    return ", ".join(f"{quoted(name)} is missing in {missing[name]:,}" for name in worst[:8]) + more


def plan_fit(
    spec: FitSpec, summary: Summary, validation: Summary | None, limits: Limits, terms: ModelTerms | None = None
) -> Plan:
    """`terms` are those of a model that was fitted from this spec, whose text is then not parsed again."""
    columns = {column.name: column for column in summary.columns}
    for name in (*spec.exclude, *roles(spec)):
        if name not in columns:
            raise unknown_column(name, _types(summary))
    if not summary.n_rows:
        raise InvalidError("no_rows", "The dataset has no rows to fit.")
    terms, warnings = (terms, []) if terms else _parse_terms(spec, summary, limits)

    solver = spec.solver.filled() if isinstance(spec.solver, GradientDescent) else spec.solver
    filled = spec.model_copy(update={"features": [term.text for term in terms.features], "solver": solver})
    bases = (terms.target, *(factor for term in terms.features for factor in term.factors))
    used = [*(basis.variable.column for basis in bases), *roles(spec)]
    plan = Plan(filled, terms, {name: columns[name] for name in used}, summary.n_rows, warnings, limits)
    _check_columns(plan)
    _check_terms(plan)
    _check_values(plan)
    _check_weights(plan)
    _check_solver(plan)
    _check_split(plan)
    if validation is not None:
        _check_second_dataset(plan, validation)
    return plan


def _types(summary: Summary) -> dict[str, ColumnType]:
    return {column.name: column.type for column in summary.columns}


def _parse_terms(spec: FitSpec, summary: Summary, limits: Limits) -> tuple[ModelTerms, list[Notice]]:
    types = _types(summary)
    target = _target(parse_term(spec.target, types), summary)
    texts, warnings = (
        default_features(spec, summary, target.variable, limits) if spec.features is None else (spec.features, [])
    )
    return ModelTerms(target, tuple(parse_term(text, types) for text in dict.fromkeys(texts))), warnings


def _target(term: Term, summary: Summary) -> Polynomial:
    first = term.factors[0]
    check_readable(next(column for column in summary.columns if column.name == first.variable.column))
    if len(term.factors) == 1 and isinstance(first, Polynomial) and first.degree == 1:
        return first
    cause = "is a category" if isinstance(first, Category) else "is not one number"
    way_out = f"Give a column of numbers, or {' or '.join(FUNCTIONS)} of one."
    raise InvalidError("invalid_target", f"The target {quoted(term.text)} {cause}. {way_out}")


def _check_columns(plan: Plan) -> None:
    as_labels = {*plan.categories, *(name for name, role in roles(plan.spec).items() if role != "weights")}
    for name, column in plan.columns.items():
        check_readable(column)
        if column.missing == plan.n_rows:
            raise InvalidError("missing_values", f"Column {quoted(name)} is empty.")
        if column.rounded and name in as_labels:
            raise InvalidError(
                "unreadable_column",
                f"Column {quoted(name)} has integers past 2^53, which numbers cannot tell apart. "
                "Upload it with the type category.",
            )


def _check_terms(plan: Plan) -> None:
    if plan.target.column in plan.inputs:
        raise InvalidError("invalid_term", f"The target's column {quoted(plan.target.column)} cannot be a feature too.")
    if excluded := sorted(set(plan.spec.exclude).intersection(plan.inputs)):
        raise InvalidError("invalid_term", f"{listed(excluded)} cannot be both in features and in exclude.")
    if not plan.features and not plan.spec.intercept:
        raise InvalidError("no_features", "There is nothing to fit: give features, or an intercept.")
    for term in plan.features:
        degrees = (factor.degree for factor in term.factors if isinstance(factor, Polynomial))
        if max([len(term.factors), *degrees]) > plan.limits.max_degree:
            detail = f"The degree of {quoted(term.text)} is over {plan.limits.describe('max_degree')}."
            raise InvalidError("degree_too_high", detail)
    # Dropped rows' levels get slots too, so the schema's count is the one that matters.
    plan.check_width({name: plan.columns[name].distinct or 1 for name in plan.categories})
    _check_distinct(plan.features)


def _check_distinct(terms: Sequence[Term]) -> None:
    first_use: dict[frozenset[object], int] = {}
    for product in products(terms):
        columns = ((basis.variable, basis.name(number)) for basis, number in product.columns)
        first = first_use.setdefault(frozenset((*columns, *product.categories)), product.feature)
        if first != product.feature:
            both = f"{quoted(terms[first].text)} and {quoted(terms[product.feature].text)}"
            raise InvalidError("invalid_term", f"The features {both} give the same column. Leave one of them out.")


def _check_values(plan: Plan) -> None:
    """What holds whichever rows turn out to be used. The survey of the rows finds the rest."""
    if not plan.spec.weights:
        missing = {name: plan.columns[name].missing for name in plan.required}
        plan.check_losses(missing, max(missing.values()), plan.n_rows)
    for variable in plan.variables if plan.uses_every_row else ():
        least = plan.columns[variable.column].min or 0.0
        if variable.function and variable.outside_domain(np.array(least)):
            raise InvalidError("outside_domain", f"{variable.domain_error(least)}. Use the column as it is instead.")


def _check_weights(plan: Plan) -> None:
    if not plan.spec.weights:
        return
    column = plan.columns[plan.spec.weights.column]
    if column.type not in ("number", "boolean") or column.min is None or column.max is None:
        cause = f"is a {column.type}, and weights are numbers"
    elif column.min < 0:
        cause = f"has the negative weight {column.min:g}. Weights are 0 or more; 0 leaves a row out"
    elif not 1 / _LARGEST_WEIGHT < column.max < _LARGEST_WEIGHT:
        cause = f"has {column.max:g} as its largest weight. Rescale it to between 1e-100 and 1e100"
    else:
        return
    raise InvalidError("invalid_weights", f"Column {quoted(column.name)} {cause}.")


def _check_solver(plan: Plan) -> None:
    solver, penalty = plan.spec.solver, plan.spec.penalty
    if not isinstance(solver, GradientDescent):
        return
    if (solver.epochs or 0) > plan.limits.max_epochs:
        raise InvalidError(
            "too_many_epochs", f"{solver.epochs:,} epochs are over {plan.limits.describe('max_epochs')}."
        )
    if penalty and plan.is_penalized and penalty.l1_ratio and solver.optimizer != "auto":
        detail = f'Optimizer {solver.optimizer} cannot take an L1 penalty. Use "auto", or an l1_ratio of 0.'
        raise InvalidError("invalid_solver", detail)
    if solver.batch_size and solver.batch_size < (n_rows := _fewest_training_rows(plan)):
        plan.check_mini_batches(n_rows, 1 + sum(term.width({}) for term in plan.features))


def _fewest_training_rows(plan: Plan) -> int:
    if plan.spec.weights and not plan.columns[plan.spec.weights.column].min:
        return 0
    incomplete = sum(plan.columns[name].missing for name in plan.required)
    fraction = plan.spec.validation and plan.spec.validation.fraction
    return plan.n_rows - incomplete - round((fraction or 0) * plan.n_rows)


def _check_split(plan: Plan) -> None:
    validation = plan.spec.validation
    if validation and validation.fraction:
        held_out = Split.of(plan.spec, plan.n_rows).n_held_out
        if held_out in (0, plan.n_rows):
            detail = (
                f"A fraction of {validation.fraction} holds out {held_out} of {plan.n_rows} rows. Both parts need some."
            )
            raise InvalidError("invalid_validation", detail)
    if validation and validation.folds:
        plan.check_folds(validation.folds)
        if validation.folds > plan.n_rows:
            raise InvalidError("invalid_validation", f"{plan.n_rows} rows cannot fill {validation.folds} folds.")


def _check_second_dataset(plan: Plan, validation: Summary) -> None:
    columns = {column.name: column for column in validation.columns}
    weights = [plan.spec.weights.column] if plan.spec.weights and plan.spec.weights.column in columns else []
    for name in (plan.target.column, *plan.inputs, *weights):
        if name not in columns:
            raise InvalidError("unknown_column", f"The validation dataset has no column {quoted(name)}.")
        column, wanted = columns[name], plan.columns[name].type
        check_readable(column)
        check_format(column, plan.columns[name].format)
        if column.missing < validation.n_rows and column.type != wanted:
            raise InvalidError(
                "invalid_validation",
                f"Column {quoted(name)} is a {wanted} in the training dataset and a {column.type} in the validation "
                "dataset. Upload one of them again with that column's type given.",
            )
