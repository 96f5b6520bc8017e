"""Each row's residual, leverage and influence, by the definitions of R's hatvalues, rstudent and cooks.distance."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats, Integers
from fitline.engine import Threads
from fitline.inference.absorbed_leverage import AbsorbedLeverage
from fitline.inference.scored_rows import DatasetRows, ScoredRows, dataset_rows, partitions_from
from fitline.limits import Limits
from fitline.prediction.absorbed import AbsorbedPredictor
from fitline.prediction.groups.models import GroupRows, require_one_fit
from fitline.prediction.linear_predictor import DesignInputs, LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.prediction.validation import InputValidator
from fitline.regression.covariance import FULL_LEVERAGE
from fitline.schemas.questions import Residual, ResidualOptions
from fitline.tables.keeping import kept_columns, names_beside
from fitline.tables.source import Source
from fitline.tables.storage.reading import without_dictionaries
from fitline.terms.weights import are_frequencies

# Gives some training rows their leverages, each at a weight of 1.
Leverage = Callable[[DesignInputs], Floats]


def residual_tables(
    model: FittedModel,
    details: Details,
    data: Source,
    options: ResidualOptions,
    limits: Limits,
    among: GroupRows | None = None,
) -> Iterator[pa.Table]:
    """The rows that the model was trained on or held out, some at a time. There is always a first table."""
    require_one_fit(model, "Leverages and residuals")
    kept = kept_columns(options.keep, [column.name for column in data.summary.columns])
    names = names_beside(kept, Residual.model_fields)
    predictor = Predictor(model, lambda: details, limits)
    measures = _InfluenceMeasures(predictor, details, dataset_rows(predictor, data, limits))
    rows = DatasetRows(predictor, data, limits, among)

    def measured(batches: Iterable[ScoredRows]) -> Iterator[list[pa.Array]]:
        wanted = data.summary.n_rows if options.limit is None else options.limit
        for scored in batches:
            chosen = np.flatnonzero(scored.counted)[:wanted]
            yield measures.columns(scored, chosen)
            if not (wanted := wanted - len(chosen)):
                return

    parts: Iterable[list[pa.Array]] = measured(rows.skipping(options.offset))
    if options.limit is None and not options.offset:
        # Where a page lies depends on the rows before it, but all rows can be measured side by side.
        parts = chain.from_iterable(Threads().map(lambda each: list(measured(rows.of([each]))), rows.partitions))
    extra = _KeptRows(data, kept, options.offset)
    for number, columns in enumerate(parts):
        if len(columns[0]) or not number:
            yield pa.table([*extra.columns(columns[0].to_numpy()), *columns], names=[*names, *Residual.model_fields])


class _KeptRows:
    """Further columns of a dataset, which is read from row `start` on as its rows are asked for."""

    def __init__(self, data: Source, names: list[str], start: int) -> None:
        self._names = names
        partitions = partitions_from(data, start)
        self._batches = (batch for partition in partitions for batch in partition.read(names))
        self._batch = next(self._batches) if names else pa.record_batch({})
        self._first = partitions[0].offset

    def columns(self, numbers: Integers) -> list[pa.ChunkedArray]:
        """At these row numbers, which ascend within a call and from one call to the next."""
        parts = []
        while self._names:
            end = self._first + len(self._batch)
            inside = int(np.searchsorted(numbers, end))
            parts.append(without_dictionaries(pa.table(self._batch.take(numbers[:inside] - self._first))))
            numbers = numbers[inside:]
            if not len(numbers):
                return list(pa.concat_tables(parts).columns)
            self._batch = next(self._batches)
            self._first = end
        return []


class _InfluenceMeasures:
    """They describe a fit whose estimates solve its own normal equations, whatever its standard errors are."""

    def __init__(self, predictor: Predictor, details: Details, dataset: Iterable[ScoredRows]) -> None:
        """`dataset` is read only for absorbed effects."""
        self._model = model = predictor.model
        self._linear = linear = predictor.linear
        self._validator = InputValidator(model, linear)
        self._noise = float(details.covariance.noise) if details.covariance else 0.0
        self._leverage: Leverage | None = None
        if details.covariance and not isinstance(linear, AbsorbedPredictor):
            # At a variance of 1, a prediction's standard error is the length of its whitened row.
            plain = replace(details.covariance, noise=np.ones(()), sandwich_root=None)
            whitened = LinearPredictor(model, lambda: replace(details, covariance=plain))
            self._leverage = lambda values: (whitened.standard_errors(values) / linear.unit) ** 2
        elif details.covariance and isinstance(linear, AbsorbedPredictor) and len(linear.tables.sets) == 1:
            self._leverage = AbsorbedLeverage(linear, len(details.covariance.whitener), self._validator, dataset)

    @np.errstate(all="ignore")
    def columns(self, scored: ScoredRows, rows: Integers) -> list[pa.Array]:
        """The fields of `Residual`, for some rows of a batch."""
        held_out = scored.held_out[rows]
        measures = np.full((3, len(rows)), np.nan)
        if self._leverage and not held_out.all():
            measures[:, ~held_out] = self._measures(self._leverage, scored, rows[~held_out])
        numbers = (scored.predicted[rows], scored.actual[rows] - scored.predicted[rows], *measures)
        floats = (pa.array(each, mask=~np.isfinite(each)) for each in numbers)
        return [pa.array(scored.numbers[rows]), *floats, pa.array(held_out)]

    def _measures(self, leverage_of: Leverage, scored: ScoredRows, rows: Integers) -> tuple[Floats, ...]:
        """Leverages, studentized residuals and Cook's distances. With frequency weights, those of one copy of a row."""
        model = self._model
        family = model.family
        statistics = model.metrics.statistics
        values = self._validator.check(scored.batch, scoring=True).values.among(rows)
        is_weighted = scored.weights is not None and not are_frequencies(model.spec.weights)
        precisions = scored.weights[rows] if scored.weights is not None and is_weighted else np.ones(len(rows))
        unit = self._linear.unit
        fitted = family.fitted_rows(scored.actual[rows] / unit, self._linear.predict(values) / unit, precisions)
        working = family.working(fitted)
        weights = precisions if working.weights is None else working.weights
        leverage = np.minimum(weights * leverage_of(values), 1.0)
        if not (self._noise and (family.is_least_squares or family.has_link)):
            return leverage, leverage * np.nan, leverage * np.nan

        # A row of leverage 1 cannot be predicted without itself.
        remaining = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        pearson = weights * working.residuals**2
        deviances = precisions * family.deviances(fitted)
        # A group that the pooled fit serves has no degrees of freedom of its own.
        df = np.nan if statistics.df_residual is None else statistics.df_residual
        variance: Floats | float = 1.0
        if family.is_least_squares or statistics.dispersion is not None:
            total = self._noise * df if family.is_least_squares else statistics.deviance or 0.0
            variance = (total - deviances / remaining) / (df - 1 or np.nan)
        studentized = np.sign(fitted.residuals) * np.sqrt((deviances + leverage * pearson / remaining) / variance)
        rank = sum(row.estimate is not None for row in model.coefficients)
        if isinstance(self._linear, AbsorbedPredictor):
            rank += len(self._linear.tables.sets[0].effects) - 1
        return leverage, studentized, pearson * leverage / remaining**2 / (rank * self._noise)
