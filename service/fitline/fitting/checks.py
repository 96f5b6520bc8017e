"""What a plan can be refused for from the datasets' summaries alone, before any row is read."""

from collections.abc import Sequence

import numpy as np

from fitline.errors import InvalidError, listed, quoted
from fitline.fitting.absorbing.checks import check_absorbing
from fitline.fitting.columns import check_readable, roles
from fitline.fitting.family_checks import check_family
from fitline.fitting.groups.checks import check_grouping
from fitline.fitting.latest import n_latest
from fitline.fitting.plan import Plan
from fitline.fitting.split import Split
from fitline.schemas.fit import GradientDescent
from fitline.tables.schema import Summary, check_format
from fitline.terms.bases import Polynomial
from fitline.terms.design import products
from fitline.terms.term import Term

# Weights are squared for robust errors, and must stay far inside the range of float64.
_LARGEST_WEIGHT = 1e100


def check_plan(plan: Plan, validation: Summary | None) -> None:
    """Raises InvalidError for the first check that fails. `validation` describes any validation dataset."""
    _check_columns(plan)
    check_grouping(plan)
    _check_terms(plan)
    _check_values(plan)
    _check_weights(plan)
    check_absorbing(plan)
    check_family(plan)
    _check_solver(plan)
    _check_split(plan)
    if validation is not None:
        _check_validation_dataset(plan, validation)


def check_engine(plan: Plan, uses_dask: bool) -> None:
    if uses_dask and (plan.spec.absorb or plan.grouped_by):
        option = "absorb" if plan.spec.absorb else "group_by"
        raise InvalidError(
            "invalid_absorb" if plan.spec.absorb else "invalid_request",
            f"External datasets are fitted on Dask here, which does not take {option}: that needs every row's levels "
            "in one process. Upload the table, or use a service without FITLINE_DASK_SCHEDULER.",
        )


def _check_columns(plan: Plan) -> None:
    as_labels = {
        *plan.categories,
        *plan.terms.absorbed_variables,
        *(name for name, role in roles(plan.spec).items() if role != "weights"),
    }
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
    # `log(price / area) ~ area` is sound, since its features leave the price unknown.
    if set(plan.target.sources) <= set(plan.inputs):
        raise InvalidError(
            "invalid_term", f"The target's column {listed(plan.target.sources)} cannot be a feature too."
        )
    if twice := sorted(plan.computed.keys() & plan.columns.keys()):
        detail = f"{listed(twice)} is both a column of the dataset and a computed one. Write it with other spacing."
        raise InvalidError("invalid_term", detail)
    for name, role in roles(plan.spec).items():
        if name in plan.pooled and role != "weights":
            detail = f"Column {quoted(name)} holds the {role}, so min cannot pool its levels. Use a copy of it for one."
            raise InvalidError("invalid_term", detail)
    of_features = (name for term in plan.features for factor in term.factors for name in factor.variable.sources)
    if excluded := sorted(set(plan.spec.exclude).intersection(of_features)):
        raise InvalidError("invalid_term", f"{listed(excluded)} cannot be both in features and in exclude.")
    if not plan.features and not plan.spec.intercept and not plan.spec.absorb:
        raise InvalidError("no_features", "There is nothing to fit: give features, or an intercept.")
    for term in plan.features:
        degrees = (factor.degree for factor in term.factors if isinstance(factor, Polynomial))
        if max([len(term.factors), *degrees]) > plan.limits.max_degree:
            detail = f"The degree of {quoted(term.text)} is over {plan.limits.describe('max_degree')}."
            raise InvalidError("degree_too_high", detail)
    # Dropped rows' levels get slots too, so the schema's count is the one that matters.
    plan.check_width(plan.known_levels)
    _check_distinct(plan.features)


def _check_distinct(terms: Sequence[Term]) -> None:
    # Only terms of the same variables can give the same column.
    if len({frozenset(factor.variable for factor in term.factors) for term in terms}) == len(terms):
        return
    first_use: dict[frozenset[object], int] = {}
    for product in products(terms):
        columns = ((basis.variable, basis.name(number)) for basis, number in product.columns)
        first = first_use.setdefault(frozenset((*columns, *product.categories)), product.feature)
        if first != product.feature:
            both = f"{quoted(terms[first].text)} and {quoted(terms[product.feature].text)}"
            raise InvalidError("invalid_term", f"The features {both} give the same column. Leave one of them out.")


def _check_values(plan: Plan) -> None:
    """What holds whichever rows turn out to be used. The pass that collects their statistics finds the rest."""
    if not plan.spec.weights:
        missing = {name: plan.columns[name].missing for name in plan.required}
        plan.check_dropped(missing, max(missing.values()), plan.n_rows)
    for variable in plan.variables if plan.uses_every_row else ():
        least = plan.column(variable.column).min or 0.0
        if variable.function and not variable.computation and variable.outside_domain(np.array(least)):
            raise InvalidError("outside_domain", f"{variable.domain_error(least)}. Use the column as it is instead.")


def _check_weights(plan: Plan) -> None:
    if not plan.spec.weights:
        return
    if plan.spec.weights.kind == "frequency" and plan.spec.covariance.type == "HAC":
        cause = "HAC errors need the observations in order, and a row with a frequency weight stands for several"
        raise InvalidError("invalid_weights", f'{cause}. Give each its own row, or use weights of kind "precision".')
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
    solver = plan.spec.solver
    penalty = plan.spec.penalty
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
    if plan.spec.validation and plan.spec.validation.last:
        return 0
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
    if validation and validation.last and validation.by is not None:
        by = plan.columns[validation.by]
        if by.type not in ("date", "number"):
            detail = f"Column {quoted(by.name)} is a {by.type}, and the latest rows are found by dates or numbers."
            raise InvalidError("invalid_validation", detail)
        n_latest(validation.last, by, plan.n_rows)
    if validation and validation.folds:
        plan.check_folds(validation.folds)
        if validation.folds > plan.n_rows:
            raise InvalidError("invalid_validation", f"{plan.n_rows} rows cannot fill {validation.folds} folds.")


def _check_validation_dataset(plan: Plan, validation: Summary) -> None:
    columns = {column.name: column for column in validation.columns}
    weights = [plan.spec.weights.column] if plan.spec.weights and plan.spec.weights.column in columns else []
    for name in (*plan.target.sources, *plan.inputs, *weights):
        if name not in columns:
            raise InvalidError("unknown_column", f"The validation dataset has no column {quoted(name)}.")
        column = columns[name]
        wanted = plan.columns[name].type
        check_readable(column)
        check_format(column, plan.columns[name].format)
        if column.missing < validation.n_rows and column.type != wanted:
            raise InvalidError(
                "invalid_validation",
                f"Column {quoted(name)} is a {wanted} in the training dataset and a {column.type} in the validation "
                "dataset. Upload one of them again with that column's type given.",
            )
