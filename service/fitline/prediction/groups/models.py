"""A group as the model that a separate fit would give. Pages of groups, summaries and tests are all made from that."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, NotFoundError, Notice, Remedy, listed, quoted
from fitline.prediction.groups.predictor import GroupedPredictor
from fitline.prediction.groups.table import error_sums
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Collinearity, CovarianceFactors, Details, FittedModel
from fitline.regression.covariance import NO_ERROR, CoefficientCovariance, square_root
from fitline.regression.newey_west import default_lags
from fitline.regression.scores import ErrorSums
from fitline.schemas.groups import Group, GroupsQuery
from fitline.schemas.resources import Page
from fitline.schemas.results import Coefficient, Input, Metrics, Statistics, finite
from fitline.terms.levels import Levels
from fitline.terms.weights import are_frequencies, scores


class GroupRows(NamedTuple):
    """A group's rows in its model's dataset: those that have the one level of `levels` in this column."""

    column: str
    levels: Levels


class Asked(NamedTuple):
    """The fit that a question is put to: a model, or one of its groups. It can be sent to a worker process."""

    model: FittedModel
    load_details: Callable[[], Details]
    rows: GroupRows | None = None


def one_group(linear: LinearPredictor, label: str) -> Asked:
    grouped = _grouped(linear)
    code = _code_of(grouped, label)
    labels = grouped.table.labels
    model, details = _GroupFit(grouped, code).described()
    rows = GroupRows(str(grouped.model.spec.group_by), Levels(labels.type, [labels.value(code)]))
    return Asked(model, partial(replace, details), rows)


def group_items(linear: LinearPredictor, label: str | None, start: int = 0) -> Iterator[Group]:
    """The group with this label, or else all from a place on, in the order of their labels."""
    grouped = _grouped(linear)
    codes = range(start, len(grouped.table.labels)) if label is None else [_code_of(grouped, label)]
    return (_GroupFit(grouped, code).item() for code in codes)


def groups_page(linear: LinearPredictor, query: GroupsQuery) -> Page[Group]:
    return query.page(group_items(linear, query.group, query.start))


def require_one_fit(model: FittedModel, what: str) -> None:
    """For what is measured on the training rows by a single fit's coefficients and covariance."""
    if model.spec.group_by is not None:
        remedy = Remedy(parameter="group")
        detail = f"{what} are those of a single fit, and group_by gave this model one for each group."
        raise InvalidError("group_needed", detail, remedy, advice=f"Pick one with {remedy}.")


def _grouped(linear: LinearPredictor) -> GroupedPredictor:
    if not isinstance(linear, GroupedPredictor):
        raise InvalidError("not_grouped", "This model has no groups, since it was fitted without group_by.")
    return linear


def _code_of(linear: GroupedPredictor, label: str) -> int:
    labels = linear.table.labels
    if (code := labels.find(label)) is None:
        detail = f"The model has no group {quoted(label)}. Its groups are {labels.listed(range(len(labels)))}."
        raise NotFoundError("group_not_found", detail)
    return code


class _GroupFit:
    """One row of the table. Arrays run over the group's own regressors, which its levels decide."""

    def __init__(self, linear: GroupedPredictor, code: int) -> None:
        self._linear = linear
        self._model = linear.model
        self._table = table = linear.table
        self._code = code
        self._label = table.labels.label(code)
        self._is_pooled = bool(table.pooled[code])
        self._present = {name: counts[code] > 0 for name, counts in table.level_counts.items()}
        has_all = all(flags.all() for flags in self._present.values())
        self._regressors = linear.regressors if has_all else linear.design.regressors(self._present)
        self._slots = np.array([regressor.slot for regressor in self._regressors], dtype=np.int64)
        self._kept: Flags = table.dropped[code, self._slots] == 0
        self._train = error_sums(table.train[code])
        self._units = linear.design.units[self._slots]

        # The table's columns of whitened values have the same order, with zeros for a dropped regressor.
        self._ranks = np.flatnonzero(self._kept)
        self._covariance = None
        if table.df[code] and len(self._ranks) and not self._is_pooled:
            noise = float(table.noise[code])
            is_robust = table.meats.size and noise
            root = square_root(table.meats[code][np.ix_(self._ranks, self._ranks)]) if is_robust else None
            self._covariance = CoefficientCovariance(noise, int(table.df[code]), root)

    def item(self) -> Group:
        return Group(
            group=self._label,
            n_rows=self._train.rows,
            pooled=self._is_pooled,
            coefficients=self._coefficients(),
            metrics=self._metrics(),
        )

    def described(self) -> tuple[FittedModel, Details]:
        model = self._model
        internals = model.internals.model_copy(update={"table_bytes": 0, "profile": None, **self._internals()})
        covariance = model.spec.covariance
        if covariance.type == "HAC" and covariance.lags is None:
            lags = default_lags((model.n_rows or 0) if self._is_pooled else self._train.rows)
            covariance = covariance.model_copy(update={"lags": lags})
        changes = {
            "spec": model.spec.model_copy(update={"group_by": None, "covariance": covariance}),
            "inputs": [self._input(column) for column in model.inputs if column.name != model.spec.group_by],
            "n_rows": self._train.rows,
            "rows_dropped": None,
            "coefficients": self._coefficients(),
            "warnings": self._warnings(),
            "metrics": self._metrics(),
            "internals": internals,
        }
        details = replace(self._linear.details, tables={}) if self._is_pooled else Details(self._factors())
        return model.model_copy(update=changes), details

    def _whitener(self, half: Floats) -> Floats:
        """(rank, regressors), from one group's (width, k)."""
        return half.take(self._slots, 0).take(self._ranks, 1).T

    @np.errstate(all="ignore")
    def _coefficients(self) -> list[Coefficient]:
        if self._is_pooled:
            return self._model.coefficients
        scales = self._linear.unit / self._units
        columns = {"estimate": self._table.slopes[self._code, 0, self._slots] * scales + 0.0}
        if covariance := self._covariance:
            whitened = self._whitener(self._table.whiteners[self._code]).T
            errors = covariance.errors(whitened)
            errors[errors < NO_ERROR * replace(covariance, root=None).errors(whitened)] = np.nan
            columns |= covariance.tests(columns["estimate"], errors * scales)
        rows = np.where(self._kept, list(columns.values()), np.nan).T.tolist()
        return [
            Coefficient(term=regressor.name, **dict(zip(columns, map(finite, row), strict=True)))
            for regressor, row in zip(self._regressors, rows, strict=True)
        ]

    def _metrics(self) -> Metrics:
        model = self._model
        validation = error_sums(self._table.validation[self._code])
        about = (self._linear.unit, model.spec.weights, model.family)
        statistics = {} if self._is_pooled else self._statistics(self._train)
        return Metrics(
            train=scores(self._train, *about),
            validation=scores(validation, *about) if validation.rows else None,
            statistics=Statistics.model_validate({name: finite(value) for name, value in statistics.items()}),
        )

    @np.errstate(all="ignore")
    def _statistics(self, train: ErrorSums) -> dict[str, float]:
        spec = self._model.spec
        unit = self._linear.unit
        n = round(train.weight) if are_frequencies(spec.weights) else train.rows
        rank = len(self._ranks)
        likelihood = self._model.family.likelihood(train, unit, n, float(self._table.log_weights[self._code]))
        is_penalized = not self._table.whiteners.size
        statistics = likelihood.statistics(n, None if is_penalized else rank)
        if not spec.intercept and (squares := self._table.squares[self._code]):
            statistics["r2_uncentered"] = 1 - train.squared_error / squares
        if is_penalized or not rank:
            return statistics
        whitener = self._whitener(self._table.whiteners[self._code])
        statistics["df_residual"] = n - rank
        statistics["condition_number"] = np.linalg.cond((whitener * (self._units.min() / self._units))[:, self._kept])
        statistics["residual_std_error"] = math.sqrt(self._table.noise[self._code]) * unit
        if spec.intercept:
            statistics["adjusted_r2"] = 1 - (1 - train.r2) * (n - 1) / (n - rank)
        if self._covariance:
            effects = self._table.effects[self._code, self._ranks]
            statistics["f_statistic"], statistics["f_p_value"] = self._covariance.wald_test(effects, spec.intercept)
        return statistics

    def _input(self, column: Input) -> Input:
        if column.levels is None:
            return column
        return column.model_copy(update={"levels": list(compress(column.levels, self._present[column.name]))})

    def _internals(self) -> dict[str, object]:
        if self._is_pooled:
            return {}
        table = self._table
        code = self._code
        present = self._present
        design = self._linear.design
        relations = zip(table.relations[code, self._slots].T, table.relation_sizes[code], strict=True)
        values = self._model.internals.level_values
        return {
            "level_values": {name: list(compress(values[name], flags)) for name, flags in present.items()},
            "level_counts": {name: table.level_counts[name][code, flags].tolist() for name, flags in present.items()},
            "computed": list(map(self._input, self._model.internals.computed)),
            "smearing": self._model.internals.smearing and float(table.smearing[code]),
            "offset_mean": float(table.means[code, 0, design.offset_slot]) if design.offset else 0.0,
            "corrections": table.slopes[code, 1, self._slots].tolist(),
            "means": list(zip(*table.means[code][:, self._slots].tolist(), strict=True)),
            "collinearities": [
                Collinearity(factors=[(int(at), factors[at]) for at in np.flatnonzero(factors)], size=size)
                for factors, size in relations
                if factors.any()
            ],
            "df": self._covariance and self._covariance.df,
        }

    def _factors(self) -> CovarianceFactors | None:
        if not self._covariance:
            return None
        table = self._table
        low = table.exact_whiteners(np.array([self._code])).low[0] if table.precise[self._code] else None
        return CovarianceFactors(
            self._whitener(table.whiteners[self._code]),
            np.array(self._covariance.noise),
            None if low is None else self._whitener(low),
            self._covariance.root,
        )

    def _warnings(self) -> list[Notice]:
        group = f"group {quoted(self._label)}"
        if self._is_pooled:
            message = f"The coefficients are the pooled fit's, since {group} has too few rows for its own."
            return [Notice(code="groups_pooled", message=message)]
        dropped = [regressor.name for regressor in compress(self._regressors, ~self._kept)]
        message = f"No estimate for {listed(dropped, 5)}: constant in {group}, or determined there by other columns."
        return [Notice(code="collinear", message=message)] if dropped else []
