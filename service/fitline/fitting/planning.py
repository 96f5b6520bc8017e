"""From a request and a dataset's summary to a plan: terms are parsed, defaults filled in, and the whole checked."""

from dataclasses import replace
from functools import partial

from fitline.errors import InvalidError, Notice, quoted
from fitline.fitting.absorbing.terms import parse_absorbed
from fitline.fitting.checks import check_plan
from fitline.fitting.columns import check_readable, offset_of, ordered_by, roles, scope_of
from fitline.fitting.default_features import default_features
from fitline.fitting.formulas import expand_formula
from fitline.fitting.plan import Plan
from fitline.fitting.where import at_best, parse_where
from fitline.limits import Limits
from fitline.schemas.fit import FitSpec, GradientDescent
from fitline.tables.schema import Summary
from fitline.terms.bases import Category, Polynomial
from fitline.terms.computations import YesOrNo
from fitline.terms.formula import parse_features
from fitline.terms.language.scanner import unknown_column
from fitline.terms.parser import parse_target
from fitline.terms.settling import settled
from fitline.terms.term import ModelTerms, Term
from fitline.terms.variable import Variable


def plan_fit(
    spec: FitSpec, summary: Summary, validation: Summary | None, limits: Limits, terms: ModelTerms | None = None
) -> Plan:
    """`terms` are those of a model that was fitted from this spec, whose text is then not parsed again."""
    planner = partial(_plan, spec, validation=validation, limits=limits, terms=terms)
    if spec.where is None:
        return planner(summary)
    draft = planner(at_best(summary))
    columns = {column.name: column for column in summary.columns if column.name in draft.columns}
    return replace(draft, columns=columns, for_rows=planner)


def _plan(
    spec: FitSpec, summary: Summary, validation: Summary | None, limits: Limits, terms: ModelTerms | None
) -> Plan:
    spec, of_formula = (spec, []) if terms else expand_formula(spec, summary, limits)
    columns = {column.name: column for column in summary.columns}
    for name in (*spec.exclude, *roles(spec), *ordered_by(spec)):
        if name not in columns:
            raise unknown_column(name, scope_of(summary).types)
    if not summary.n_rows:
        raise InvalidError("no_rows", "The dataset has no rows to fit.")
    warnings: list[Notice] = []
    if not terms:
        terms, warnings = _parse_terms(spec, summary, limits)
        terms = settled(terms, spec.timezone)

    solver = spec.solver.filled() if isinstance(spec.solver, GradientDescent) else spec.solver
    filled = spec.model_copy(update={"features": [term.text for term in terms.features], "solver": solver})
    if terms.absorbed:
        filled = filled.model_copy(update={"absorb": [term.text for term in terms.absorbed], "intercept": False})
    if spec.family == "quantile":
        filled = filled.model_copy(update={"quantile": spec.quantile or 0.5})
    used = [*(name for basis in terms.bases for name in basis.variable.sources), *roles(spec), *ordered_by(spec)]
    plan = Plan(filled, terms, {name: columns[name] for name in used}, summary.n_rows, of_formula + warnings, limits)
    check_plan(plan, validation)
    return plan


def _parse_terms(spec: FitSpec, summary: Summary, limits: Limits) -> tuple[ModelTerms, list[Notice]]:
    scope = scope_of(summary)
    target = _target(parse_target(spec.target, scope), spec, summary)
    texts, warnings = (
        default_features(spec, summary, target.variable, limits) if spec.features is None else (spec.features, [])
    )
    features = tuple(parse_features(texts, scope, limits))
    absorbed = parse_absorbed(spec.absorb, scope)
    return ModelTerms(target, features, parse_where(spec, summary), offset_of(spec, summary), absorbed), warnings


def _target(term: Term, spec: FitSpec, summary: Summary) -> Polynomial:
    first = term.factors[0]
    for column in summary.columns:
        if column.name in first.variable.sources:
            check_readable(column)
    if len(term.factors) == 1 and isinstance(first, Polynomial) and first.degree == 1:
        return first
    way_out = "Give a column of numbers, or an expression such as log(price) or I(price / area)."
    if len(term.factors) == 1 and isinstance(first, Category):
        name = first.variable.column
        if spec.family == "binomial" and not (first.variable.computation or first.least_rows):
            column = next(column for column in summary.columns if column.name == name)
            coding = YesOrNo(name, column.type, column.format, () if first.reference is None else (first.reference,))
            return Polynomial(Variable(f"C({name})", computation=coding))
        advice = 'For a column of two levels, set family to "binomial".'
        raise InvalidError("invalid_target", f"The target {quoted(term.text)} is a category. {way_out}", advice=advice)
    raise InvalidError("invalid_target", f"The target {quoted(term.text)} is not one number. {way_out}")
